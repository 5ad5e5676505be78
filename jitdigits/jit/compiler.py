"""The `@kernel` decorator, and rebuilding a function with some of its callees swapped.

`@kernel` is `@njit` with our compiler options and our cache. The textbook has a bare `@njit`, and
becomes kernels when it is rebuilt.
"""

import functools
import zlib
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import CellType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.errors import NumbaError

from jitdigits.errors import KernelError, notify
from jitdigits.jit import edits, stamps
from jitdigits.jit.stamps import Function, as_written, is_callee, is_compiled, python_of

TESTED_NUMBA = "0.68"  # the cache and the tuned engine lean on its private parts
HAS_TESTED_NUMBA = numba.__version__.startswith(TESTED_NUMBA + ".")
if HAS_TESTED_NUMBA:
    from jitdigits.jit import cache as cache
else:
    from jitdigits.jit import public as cache  # type: ignore[no-redef]

Dispatcher = Any  # what numba.njit gives
Swaps = Mapping[Any, object]  # for a function itself, or for the name of a constant
NO_SWAPS: Swaps = MappingProxyType({})
BARE_NJIT = {"nopython": True, "boundscheck": None}  # Numba's record of a decorator without options

# While this holds a list, a kernel that Python calls is written down there, and does not run.
recording: ContextVar[list[functools.partial] | None] = ContextVar("recording", default=None)


class Options(NamedTuple):
    borrows: bool = False  # it neither makes nor returns an array, and so need not count references
    checks_bounds: bool = False
    is_interpreted: bool = False


DEFAULTS = Options()


class Kernel:
    """A function that is compiled on first use. Python and other kernels can both call it."""

    def __init__(self, function: Function, options: Options = DEFAULTS) -> None:
        self.py_func, self.options = python_of(function), options
        self.__name__, self.__module__ = function.__name__, function.__module__
        self.__doc__, self.__wrapped__ = function.__doc__, self.py_func

    def _njit(self, **options: object) -> Dispatcher:
        if self.options.checks_bounds:
            options["boundscheck"] = True
        if HAS_TESTED_NUMBA:
            options["_nrt"] = not self.options.borrows
        return numba.njit(self.py_func, **options)

    @functools.cached_property
    def compiled(self) -> Dispatcher:
        if (copy := rebuilt(self)) is not self:
            return copy.compiled
        edits.used.update(map(as_written, stamps.with_callees(self)))
        if numba.config.DISABLE_JIT or self.options.is_interpreted:
            return self.py_func
        stamp = stamps.stamp(self)
        self.py_func.__qualname__ += f"_{stamp[:8]}"  # machine code is found by its name
        return cache.with_cache(self._njit(**cache.OPTIONS), str(_variant(self)), stamp)

    @functools.cached_property
    def for_kernels(self) -> Dispatcher:
        return self._njit(**cache.INNER_OPTIONS)

    @property
    def _numba_type_(self) -> object:
        """What Numba asks for when it meets this kernel inside another."""
        return numba.typeof(rebuilt(self).for_kernels)

    def __call__(self, *args: object, **keywords: object) -> Any:
        if (calls := recording.get()) is not None:
            return calls.append(functools.partial(self, *args, **keywords))
        return self._explaining(self.compiled, *args, **keywords)

    def for_arguments_like(self, *args: object) -> Function:
        return self if numba.config.DISABLE_JIT else self.for_types(tuple(map(numba.typeof, args)))

    def for_types(self, signature: tuple[object, ...]) -> Function:
        """The machine code for these types, and no others. It spares each call the millisecond
        that Numba takes to find the types of many arrays in tuples."""
        code = self._explaining(self.compiled.compile, signature)
        return functools.partial(self._explaining, code)

    def if_it_compiles(self, *args: object) -> Function | None:
        """`for_arguments_like`, or else None. The cache keeps a failure too."""
        signature = tuple(map(numba.typeof, args))
        if cache.has_failed(self.compiled, signature):
            return None
        try:
            return self.for_types(signature)
        except (KernelError, NumbaError):
            cache.note_failure(self.compiled, signature)
            return None

    def address(self, signature: tuple[object, ...]) -> int:
        """Of the machine code, for another kernel to call."""
        self.for_types(signature)
        result = self.overloads[signature]
        return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    def is_cached(self, signature: tuple[object, ...]) -> bool:
        return signature in self.overloads or cache.has_file(self.compiled, signature)

    def _explaining(self, function: Function, /, *args: object, **keywords: object) -> Any:
        try:
            return function(*args, **keywords)
        except Exception as error:
            callees = stamps.with_callees(self)
            is_checked = any(options_of(callee).checks_bounds for callee in callees)
            is_slip = isinstance(error, NumbaError) or (is_checked and is_compiled(self.compiled))
            if is_slip and (edited := edits.edited_in(self)):
                from jitdigits.jit.slips import explained

                raise explained(error, edited) from None
            raise

    def __getattr__(self, name: str) -> Any:
        """Numba's own members, such as `signatures` and `inspect_asm`."""
        if name.startswith("_") or name in ("compiled", "for_kernels"):
            raise AttributeError(name)
        return getattr(self.compiled, name)

    def __reduce__(self) -> str:
        return self.__name__  # pickled by name, as a function is


def kernel(function: Function) -> Kernel:
    """Compile `function` so that it releases the GIL and may reorder sums (NaN stays NaN)."""
    return Kernel(function)


def borrowing_kernel(function: Function) -> Kernel:
    return Kernel(function, Options(borrows=True))


def options_of(function: Function) -> Options:
    return function.options if isinstance(function, Kernel) else DEFAULTS


def rebuilt(
    function: Function,
    swaps: Swaps = NO_SWAPS,
    options: Callable[[Function], Options] = options_of,
    callers: tuple[Function, ...] = (),
) -> Any:
    """A copy of a function in which each callee is swapped, or else rebuilt in turn.

    A compiled function gives a `Kernel`, with the `options` for it, and one of Python stays Python.
    """
    own_options = _own_options(function)
    is_left_alone = own_options and not swaps and options is options_of
    if is_left_alone or as_written(function) in callers:  # it may call itself
        return function
    if own_options:
        notify(
            f"{function.__name__} is compiled with the engine's options, so its "
            f"@njit({own_options}) does not count; write a bare @njit"
        )
    plain, changes = python_of(function), {}
    used, swaps = stamps.used_by(plain), {as_written(old): new for old, new in swaps.items()}
    for name, value in used.items():
        old = as_written(value) if is_callee(value, function) else name
        if old in swaps and _may_call(function, swaps[old]):
            changes[name] = swaps[old]
        elif is_callee(value, function):
            changes[name] = rebuilt(value, swaps, options, (*callers, as_written(function)))
    changes = {name: value for name, value in changes.items() if value is not used[name]}
    wanted = options(function) if is_compiled(function) else None
    if not changes and plain is not as_written(plain) and wanted in (None, options_of(function)):
        return function

    # One copy serves all who ask for the same, so that it is compiled once.
    key = as_written(plain), plain.__code__, wanted, *map(_identity, _leaves(used | changes))
    if key not in _copies:
        copy = _copy(plain, changes)
        file = wanted and wanted.checks_bounds and plain.__code__.co_filename  # of an experiment
        parts = plain.__qualname__, wanted, file, *map(_variant, (used | changes).values())
        vars(copy)["variant"] = stamps.digest(parts)
        _copies[key] = copy if wanted is None else Kernel(copy, wanted)
    return _copies[key]


_copies: dict[tuple[object, ...], Function] = {}


def _own_options(function: Function) -> str:
    """What a user has written in the brackets of @njit."""
    members = getattr(function, "__dict__", {})
    given = members.get("targetoptions", {}) | {"locals": members.get("locals") or None}
    return ", ".join(f"{k}={v}" for k, v in given.items() if v != BARE_NJIT.get(k))


def _may_call(caller: Function, callee: object) -> bool:
    """Compiled code cannot call Python."""
    is_python = isinstance(callee, FunctionType) and not hasattr(callee, "suits_kernels")
    return numba.config.DISABLE_JIT or not (is_python and is_compiled(caller))


def _leaves(used: dict[str, object]) -> list[object]:
    return [value for value in used.values() if not isinstance(value, ModuleType)]


def _identity(value: object) -> object:
    """Numba builds an array's content into the code, so that counts too."""
    if np.isscalar(value):
        return type(value), value
    return id(value), *(zlib.crc32(array.tobytes()) for array in stamps.arrays_in(value))


def _variant(value: Any) -> object:
    """What tells one choice of flags from another, but is the same after most edits."""
    return value if np.isscalar(value) else getattr(python_of(value), "variant", None)


def _copy(function: FunctionType, changes: dict[str, object]) -> FunctionType:
    names = dict(function.__globals__)
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    names |= {name: cell.cell_contents for name, cell in cells}
    for path, value in changes.items():
        *modules, name = path.split(".")
        owner = names
        for module in modules:  # as in dense.relu: the module is copied too
            members, owner[module] = vars(owner[module]), ModuleType(module)
            owner = vars(owner[module])
            owner.update(members)
        owner[name] = value
    closure = tuple(CellType(names[name]) for name in function.__code__.co_freevars)
    copy = FunctionType(function.__code__, names, None, function.__defaults__, closure)
    copy.__kwdefaults__, vars(copy)["original"] = function.__kwdefaults__, as_written(function)
    return copy
