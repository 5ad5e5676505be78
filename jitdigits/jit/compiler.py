"""The `@kernel` decorator: Numba compiles the function on first use, and keeps it on disk.

Numba is not even imported until then, so `--help` is quick and data can load in the meantime.
"""

import functools
import linecache
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

USED: WeakSet["Kernel"] = WeakSet()  # the kernels that Python has called, or handed to an engine


class Kernel:
    """A compiled function, which Python and other kernels can both call."""

    def __init__(
        self, function: Callable[..., Any], is_compiled: bool = True, borrows: bool = False
    ) -> None:
        self.py_func: Any = function
        self.is_compiled, self.borrows = is_compiled, borrows
        self.__name__, self.__module__ = function.__name__, function.__module__
        self.__doc__, self.__wrapped__ = function.__doc__, function
        # The file may be edited later, so keep the text that this function came from.
        linecache.checkcache(function.__code__.co_filename)
        self.file_lines = linecache.getlines(function.__code__.co_filename)

    @functools.cached_property
    def compiled(self) -> Any:
        USED.add(self)
        if not self.is_compiled:
            return self.py_func
        from jitdigits.jit import cache

        return cache.for_python(self.py_func, self.borrows)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.compiled(*args, **keywords)

    def for_arguments_like(self, *args: Any) -> Callable[..., Any]:
        """The machine code for these types, and no others. It spares each call the millisecond
        that Numba takes to find the types of many arrays in tuples."""
        from numba import config, typeof

        return self if config.DISABLE_JIT else self.compiled.compile(tuple(map(typeof, args)))

    @property
    def _numba_type_(self) -> Any:
        """What Numba asks for when it meets this kernel inside another."""
        from jitdigits.jit import cache

        return cache.for_kernels(self.py_func, self.borrows)

    def __getattr__(self, name: str) -> Any:
        """Numba's own members, such as `signatures` and `inspect_asm`."""
        if name.startswith("_") or name == "compiled":
            raise AttributeError(name)
        return getattr(self.compiled, name)

    def __reduce__(self) -> str:
        return self.__name__  # pickled by name, as a function is


class Choice:
    """An entry of a table, which a kernel can take as an argument: `activation.forward(z, a)`.

    Subclasses are frozen dataclasses. Their fields are built into the kernel, which is compiled
    once for each entry, so choosing costs nothing while it runs.
    """

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from jitdigits.jit import choices

        return choices.type_of(self)


def uncompiled(function: Callable[..., Any]) -> Kernel:
    """For a textbook function that stays Python, but has a stand-in: edits to it are noticed."""
    return Kernel(function, is_compiled=False)


def borrowing_kernel(function: Callable[..., Any]) -> Kernel:
    """A kernel that neither makes nor returns an array, and so need not count references."""
    return Kernel(function, borrows=True)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile `function` so that it releases the GIL and may reorder sums (NaN stays NaN)."""
    return Kernel(function)
