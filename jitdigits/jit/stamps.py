"""Telling whether code has changed, together with the functions and constants that it uses.

A `stamp` is a hash of the code as it was loaded. It tells whether a cached kernel is out of date.
A `fingerprint` is a hash of the source, and is the same in every Python version, so it can be
written down. It tells whether a textbook kernel has been edited.
"""

import ast
import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from jitdigits.jit.compiler import Choice, Kernel

LIBRARIES = ("builtins", "math", "operator", "numpy", "scipy", "numba", "llvmlite")  # not edited


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in LIBRARIES


def used_by(function: Any) -> dict[str, Any]:
    """What a function takes from outside itself, by name: `relu`, `ZERO`, `dense.matvec`."""
    names = [name for code in _with_inner(function.__code__) for name in code.co_names]
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        used[name] = cell.cell_contents
    modules = list(used.items())
    for prefix, module in modules:  # the list grows with each submodule that is found
        if isinstance(module, ModuleType) and not _is_library(module.__name__):
            for name in sorted(vars(module).keys() & set(names) - set(prefix.split("."))):
                used[f"{prefix}.{name}"] = getattr(module, name)
                modules.append((f"{prefix}.{name}", getattr(module, name)))
    return used


def fields_of(choice: Any) -> dict[str, Any]:
    return {field.name: getattr(choice, field.name) for field in dataclasses.fields(choice)}


@functools.lru_cache(256)
def _file_digest(function: FunctionType) -> bytes | None:
    with contextlib.suppress(OSError):
        return hashlib.sha256(Path(function.__code__.co_filename).read_bytes()).digest()
    return None


def _facts(value: Any, seen: set[int]) -> Iterator[Any]:
    """All about `value` that can change the machine code of a kernel that uses it."""
    function = getattr(value, "__wrapped__", value)  # inside a kernel, or one of Numba's wrappers
    if isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        for item in value:
            yield from _facts(item, seen)
    elif isinstance(value, Choice):
        yield from _facts(tuple(fields_of(value).items()), seen)
    elif not isinstance(function, FunctionType) or _is_library(function.__module__):
        yield getattr(value, "__name__", None) or value, getattr(value, "_fields", None)
    elif id(function) not in seen:
        seen.add(id(function))
        for code in _with_inner(function.__code__):
            constants = [c for c in code.co_consts if not isinstance(c, CodeType)]
            yield code.co_code, code.co_names, code.co_varnames, constants
        yield function.__defaults__, isinstance(value, Kernel) and value.borrows
        if not isinstance(value, Kernel) and len(seen) > 1:
            # An intrinsic or an overload has a compiled half, somewhere else in its file.
            yield _file_digest(function)
        for name, used in used_by(function).items():
            yield name
            yield from _facts(used, seen)


def stamp(function: Any) -> bytes:
    return hashlib.sha256(repr(list(_facts(function, set()))).encode()).digest()


@functools.cache
def _functions_in(source: str) -> list[ast.FunctionDef]:
    with contextlib.suppress(SyntaxError):
        statements = list(ast.parse(source).body)
        for statement in statements:  # the list grows with the statements inside each
            for part in ("body", "orelse"):
                statements += getattr(statement, part, [])
        return [node for node in statements if isinstance(node, ast.FunctionDef)]
    return []


def definition(kernel: Kernel) -> ast.FunctionDef | None:
    """A kernel's syntax tree, if its source is known."""
    first_line = kernel.py_func.__code__.co_firstlineno
    for node in _functions_in("".join(kernel.file_lines)):
        if first_line == (node.decorator_list[0] if node.decorator_list else node).lineno:
            return node
    return None


def _meaning(node: Any) -> Any:
    """A syntax tree as nested lists, without docstrings, annotations and empty fields."""
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = [(name, value) for name, value in ast.iter_fields(node) if value not in (None, [])]
    kept = [(name, _meaning(v)) for name, v in fields if name not in ("annotation", "returns")]
    return type(node).__name__, kept


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@functools.cache
def _text(kernel: Kernel) -> str:
    return repr(_meaning(definition(kernel)))


def fingerprint(kernel: Kernel) -> str:
    """Eight digits that change with a kernel's code and constants, but not with its comments."""
    parts = [_text(kernel)]
    for name, used in sorted(used_by(kernel.py_func).items()):
        if isinstance(used, Kernel):
            parts.append(f"{name} is {used.__name__}")
        elif not callable(used) and not isinstance(used, ModuleType):
            parts.append(f"{name} = {used!s}")
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
