"""Compiling on a second core. Numba compiles one kernel at a time, so that takes a second process.

The helper works through the list from its end, and leaves the code in the cache on disk. This
process starts at the front, and after a while finds the rest there. It never waits for the helper.
"""

import contextlib
import pickle
import pkgutil
import subprocess
import sys

from jitdigits.jit.compiler import Kernel, rebuilt

LEAST_KERNELS = 12  # that are not in the cache. The helper takes as long to start as some four do

Wanted = list[tuple[Kernel, tuple[object, ...]]]  # each with the types of its arguments


def compile_together(wanted: Wanted) -> None:
    missing = [(kernel, types) for kernel, types in wanted if not kernel.is_cached(types)]
    if len(missing) < LEAST_KERNELS:
        return
    named = [(f"{k.__module__}:{k.__name__}", types) for k, types in missing if _is_ours(k)]
    code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as h; h.main()"
    quiet = subprocess.DEVNULL
    with contextlib.ExitStack() as cleanup:
        with contextlib.suppress(OSError):  # where no process can be started, this one does it all
            command = [sys.executable, "-c", code]
            helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
            cleanup.enter_context(helper)
            cleanup.callback(helper.kill)
            assert helper.stdin
            helper.stdin.write(pickle.dumps(named[::-1]))
            helper.stdin.close()
        for kernel, types in missing:
            kernel.for_types(types)


def _is_ours(kernel: Kernel) -> bool:
    """The helper must not import a user's script, which might run it."""
    return kernel.__module__.startswith("jitdigits.")


def main() -> None:
    for name, types in pickle.load(sys.stdin.buffer):
        rebuilt(pkgutil.resolve_name(name)).for_types(types)
