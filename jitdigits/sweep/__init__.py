"""Many runs at once, for compare_methods.py.

runs.py does one run, workers.py shares the runs out, store.py keeps their results, and table.py
sums them up.
"""
