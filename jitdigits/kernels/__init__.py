"""The textbook: each equation as plain loops. Start with dense.py. They know nothing of the engine.

Arrays go in and arrays come out: no files, printing or global random state. Kernels trust their
arguments, so shapes and labels are checked before they get here.
"""
