"""How kernels are compiled, cached, swapped for their stand-ins, and run on several threads."""
