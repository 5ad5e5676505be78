"""What a function uses, and telling whether any of that has changed.

A `stamp` is a hash of the code as it was loaded. It tells whether a cached kernel is out of date.
A `fingerprint` is a hash of the source, and is the same in every Python version, so it can be
written down. It tells whether a function of the textbook has been edited.
"""

import ast
import contextlib
import dis
import functools
import hashlib
import linecache
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import config

LIBRARIES = ("builtins", "math", "operator", "numpy", "scipy", "numba", "llvmlite")  # not edited

Function = Callable[..., Any]  # of Python, or under @njit or @kernel


def is_compiled(value: object) -> bool:
    return callable(value) and hasattr(value, "py_func")


def python_of(function: Function) -> FunctionType:
    """The function under its decorator."""
    return getattr(function, "py_func", function)  # type: ignore[arg-type]


def as_written(function: Function) -> FunctionType:
    """The same or, if that is a rebuilt copy, its original."""
    return getattr(python_of(function), "original", python_of(function))


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in LIBRARIES


@functools.cache
def _global_names(outer: CodeType) -> list[str]:
    steps = [step for code in _with_inner(outer) for step in dis.get_instructions(code)]
    return [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]


def used_by(function: FunctionType) -> dict[str, Any]:
    """What a function takes from outside itself, by name: `relu`, `ZERO`, `dense.matvec`."""
    names = [name for code in _with_inner(function.__code__) for name in code.co_names]
    known = function.__globals__
    # Attributes have names too, as in W.shape, and a user may have a global of the same name.
    is_ours = str(function.__module__).startswith("jitdigits.")
    wanted = names if is_ours else _global_names(function.__code__)
    used = {name: known[name] for name in wanted if name in known}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        used[name] = cell.cell_contents
    modules = list(used.items())
    for prefix, module in modules:  # the list grows with each submodule that is found
        if isinstance(module, ModuleType) and not _is_library(module.__name__):
            for name in sorted(vars(module).keys() & set(names) - set(prefix.split("."))):
                used[f"{prefix}.{name}"] = getattr(module, name)
                modules.append((f"{prefix}.{name}", getattr(module, name)))
    return used


def is_callee(value: object, caller: Function) -> bool:
    """Whether `value` is a part of the caller's mathematics, as a library's function is not."""
    may_call_python = config.DISABLE_JIT or not is_compiled(caller)
    if not (may_call_python and isinstance(value, FunctionType)):
        return is_compiled(value)
    # Under NUMBA_DISABLE_JIT=1, @njit leaves no mark on a function, so its module has to tell.
    uses_numba = "njit" in value.__globals__ or "numba" in value.__globals__
    return uses_numba or value.__module__ == caller.__module__ or value is not as_written(value)


def with_callees(*roots: Function) -> list[Function]:
    """These functions, and all that they call."""
    found = list(roots)
    for caller in found:  # the list grows
        for value in used_by(python_of(caller)).values():
            if is_callee(value, python_of(caller)) and value not in found:  # with or without @njit
                found.append(value)
    return found


@functools.lru_cache(256)
def _file_digest(function: FunctionType) -> bytes | None:
    with contextlib.suppress(OSError):
        return hashlib.sha256(Path(function.__code__.co_filename).read_bytes()).digest()
    return None


def _instructions(outer: CodeType) -> list[tuple[object, ...]]:
    """What the code does, wherever it stands in its file."""
    return [
        (c.co_code, c.co_names, c.co_varnames, [k for k in c.co_consts if type(k) is not CodeType])
        for c in _with_inner(outer)
    ]


def _facts(value: Any, seen: set[int]) -> Iterator[object]:
    """All about `value` that can change the machine code of a kernel that uses it."""
    function = getattr(value, "__wrapped__", value)  # inside a kernel, or one of Numba's wrappers
    if isinstance(value, np.ndarray):
        yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        for item in value:
            yield from _facts(item, seen)
    elif not isinstance(function, FunctionType) or _is_library(function.__module__):
        yield getattr(value, "__name__", None) or value, getattr(value, "_fields", None)
    elif id(function) not in seen:
        seen.add(id(function))
        yield _instructions(function.__code__), function.__defaults__
        if is_compiled(value):
            yield vars(value).get("options") or vars(value)["targetoptions"]
        elif len(seen) > 1:  # an intrinsic or an overload has a compiled half in its file
            yield _file_digest(function)
            yield from _facts(vars(function).get("chooses_from"), seen)
        for name, used in used_by(function).items():
            yield name
            yield from _facts(used, seen)


def digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def stamp(function: Function) -> str:
    return digest(list(_facts(function, set())))


@functools.lru_cache(64)
def _functions_in(source: str) -> list[tuple[CodeType, ast.FunctionDef]]:
    """Each function of a file, or of a class in it: compiled, and as a syntax tree."""
    with contextlib.suppress(SyntaxError):
        tree = ast.parse(source)
        codes = _with_inner(compile(tree, "", "exec", dont_inherit=True))
        by_place = {(code.co_name, code.co_firstlineno): code for code in codes}
        classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
        nodes = tree.body + [node for owner in classes for node in owner.body]
        functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
        return [(by_place[f.name, _first_line(f)], f) for f in functions]
    return []


def _first_line(function: ast.FunctionDef) -> int:
    return min([function.lineno, *(decorator.lineno for decorator in function.decorator_list)])


def meaning(node: object) -> object:
    """A syntax tree as nested lists, without docstrings, annotations and empty fields."""
    if isinstance(node, list):
        return [meaning(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = [(name, value) for name, value in ast.iter_fields(node) if value not in (None, [])]
    kept = [(name, meaning(v)) for name, v in fields if name not in ("annotation", "returns")]
    return type(node).__name__, kept


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@functools.cache
def _text(loaded: CodeType, _file: str) -> str:
    """Empty if its file no longer holds the code that was loaded."""
    linecache.checkcache(loaded.co_filename)
    for code, node in _functions_in("".join(linecache.getlines(loaded.co_filename))):
        if code.co_name == loaded.co_name and _instructions(code) == _instructions(loaded):
            return digest(meaning(node))
    return ""


def fingerprint(function: Function) -> str:
    """Eight digits that change with its code and constants, but not with its comments or file."""
    code = as_written(function).__code__
    parts = [_text(code, code.co_filename)]
    for name, used in sorted(used_by(as_written(function)).items()):
        if isinstance(python_of(used), FunctionType):
            parts.append(f"{name} is {used.__name__}")
        elif not callable(used) and not isinstance(used, ModuleType):
            parts.append(f"{name} = {used!s}")
    return digest(parts)[:8]


def draws_random_numbers(*roots: Function) -> bool:
    """Whether any of this code uses np.random or the module `random`, in whatever way."""
    for function in map(as_written, with_callees(*roots)):
        names = {name for code in _with_inner(function.__code__) for name in code.co_names}
        for used in used_by(function).values():
            owner = type(getattr(used, "__self__", None)).__module__  # as of `from random import`
            names |= {*owner.split("."), *str(getattr(used, "__name__", "")).split(".")}
        if "random" in names:
            return True
    return False


def is_outdated(function: Function) -> bool:
    """Whether its module has been loaded again, as %autoreload does, and now says otherwise."""
    old = as_written(function)
    new = as_written(getattr(sys.modules.get(old.__module__), old.__qualname__, old))
    if not isinstance(new, FunctionType) or new.__code__.co_filename != old.__code__.co_filename:
        return False
    return new.__name__ == old.__name__ and _instructions(new.__code__) != _instructions(
        old.__code__
    )


def arrays_in(value: object) -> list[np.ndarray]:
    if isinstance(value, tuple):
        return [array for item in value for array in arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


class Watch:
    """Tells in microseconds whether a name that some code uses has been given another meaning."""

    def __init__(self, *roots: Function) -> None:
        """A class stands for its methods."""
        classes = {base for root in roots if isinstance(root, type) for base in root.__mro__[:-1]}
        methods = [member for base in classes for member in vars(base).values()]
        functions = [f for f in (*roots, *methods) if isinstance(python_of(f), FunctionType)]
        # Each name, with the dictionary that holds it. A subclass may gain a pass of its own.
        passes = "forward", "backward"
        places: list[tuple[Any, str]] = [
            (vars(base), name) for base in classes for name in {*vars(base), *passes}
        ]
        self.frozen = []  # the arrays that Numba builds into compiled code, each with its bytes
        callees = with_callees(*functions)
        for function in callees:
            written = as_written(function)
            places.append((written.__globals__, written.__name__))
            used = used_by(written)
            for path, value in used.items():
                module, _, name = path.rpartition(".")
                places.append((vars(used[module]) if module else written.__globals__, name))
                if is_compiled(function):
                    self.frozen += [(name, array, array.tobytes()) for array in arrays_in(value)]
        unique = {(id(owner), name): (owner, name) for owner, name in places if name[:2] != "__"}
        self.names = [(owner, name, owner.get(name)) for owner, name in unique.values()]
        self.codes = [(written, written.__code__) for written in map(as_written, callees)]

    def changed(self) -> str | None:
        """The first name that has changed."""
        for owner, name, value in self.names:
            if owner.get(name) is not value:
                return name
        for function, code in self.codes:
            if function.__code__ is not code:
                return function.__name__
        for name, array, content in self.frozen:
            if array.tobytes() != content:
                return name
        return None
