"""Every compiled function: arrays in, arrays out; no files, printing or global random state.

Kernels trust their arguments. Shapes and labels are checked before they get here.
"""
