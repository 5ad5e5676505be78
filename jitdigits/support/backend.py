"""Import this before Matplotlib, which fails to import if MPLBACKEND names a backend that it lacks.

Jupyter sets that variable for its shell commands, which may run in another environment. Our figures
need no backend, but the user's own may.
"""

import contextlib
import os
import sys

if "matplotlib" not in sys.modules and (backend := os.environ.pop("MPLBACKEND", "")):
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with contextlib.suppress(ValueError):
        matplotlib.rcParams["backend"] = backend
