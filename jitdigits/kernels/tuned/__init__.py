"""Faster stand-ins for the hot kernels of the textbook. jit/engines.py has their table."""
