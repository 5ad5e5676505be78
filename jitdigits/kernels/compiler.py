"""The `@kernel` decorator: Numba compiles the function on first use, and keeps it on disk.

Numba is not even imported until then, so `--help` is quick and data can load in the meantime.
"""

import functools
import linecache
from collections.abc import Callable
from typing import Any


class Kernel:
    """A compiled function, which Python and other kernels can both call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func: Any = function
        self.__name__, self.__module__ = function.__name__, function.__module__
        self.__doc__, self.__wrapped__ = function.__doc__, function
        # The file may be edited later, so keep the text that this function came from.
        linecache.checkcache(function.__code__.co_filename)
        self.file_lines = linecache.getlines(function.__code__.co_filename)

    @functools.cached_property
    def compiled(self) -> Any:
        from jitdigits.kernels import cache

        return cache.for_python(self.py_func)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.compiled(*args, **keywords)

    @property
    def _numba_type_(self) -> Any:
        """What Numba asks for when it meets this kernel inside another."""
        from jitdigits.kernels import cache

        return cache.for_kernels(self.py_func)

    def __getattr__(self, name: str) -> Any:
        """Numba's own members, such as `signatures` and `inspect_asm`."""
        if name.startswith("_") or name == "compiled":
            raise AttributeError(name)
        return getattr(self.compiled, name)

    def __reduce__(self) -> str:
        return self.__name__  # pickled by name, as a function is


def uncompiled(function: Callable[..., Any]) -> Kernel:
    """For a textbook function that stays Python, but has a stand-in: edits to it are noticed."""
    result = Kernel(function)
    result.compiled = function
    return result


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile `function` so that it releases the GIL and may reorder sums (NaN stays NaN)."""
    return Kernel(function)
