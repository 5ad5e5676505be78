"""Choosing between the plain kernels and their tuned stand-ins, so that edits always take effect.

The tuned engine calls the textbook wherever it has no stand-in. Where it has one, it first checks
that the textbook kernel is unedited. If not, it says so, and the plain kernel runs.
"""

import ast
import importlib
from functools import partial
from types import FunctionType
from typing import Any

from jitdigits.errors import notify
from jitdigits.kernels.compiler import Kernel
from jitdigits.kernels.stamps import definition, fingerprint, stamp, used_by
from jitdigits.kernels.tuned import STAND_INS

_tuned_copies: dict[tuple[Kernel, bytes], Kernel] = {}


def has_stand_in(kernel: Any) -> bool:
    return isinstance(kernel, Kernel) and kernel.__name__ in STAND_INS


def _tuned_module(kernel: Any) -> Any:
    return importlib.import_module(f"jitdigits.kernels.tuned.{STAND_INS[kernel.__name__][0]}")


def unedited(*kernels: Any) -> bool:
    """Whether these are still what their stand-ins were written for. Gives a notice if not."""
    for kernel in kernels:
        _, expected = STAND_INS.get(kernel.__name__, ("", ""))
        if fingerprint(kernel) != expected:
            notify(
                f"{kernel.__name__}, or something that it uses, has been edited and its tuned "
                "stand-in has not, so the slower plain code runs"
            )
            return False
    return True


def tuned_calls(calls: list[Any]) -> list[Any]:
    """The same calls, each `partial(kernel, *arguments)`, with stand-ins wherever they may be."""
    kernels = dict.fromkeys(getattr(call, "func", None) for call in calls)
    modules = {k: _tuned_module(k) for k in kernels if has_stand_in(k) and unedited(k)}

    def tuned(call: Any) -> Any:
        module: Any = modules.get(getattr(call, "func", None))
        if not hasattr(module, "stand_in") or call.keywords:  # stand-ins are chosen by position
            return call
        stand_in = module.stand_in(call.func.__name__, call.args)
        return partial(stand_in, *call.args) if stand_in else call

    return list(map(tuned, calls))


def tuned_copy(kernel: Kernel, packed: set[str]) -> Kernel | None:
    """The same kernel, calling the stand-ins. None, with a notice, if that would miss an edit.

    The arguments named in `packed` are in a layout that only stand-ins can read.
    """
    key = kernel, stamp(kernel)
    if key not in _tuned_copies:
        if not unedited(*filter(has_stand_in, _called_by(kernel))):
            return None
        if reader := _direct_reader(kernel, packed):
            notify(f"{reader}, which the tuned engine keeps packed, so the slower plain code runs")
            return None
        _tuned_copies[key] = _with_stand_ins(kernel)
    return _tuned_copies[key]


def _callees(kernel: Kernel) -> dict[str, Kernel]:
    used = used_by(kernel.py_func).items()
    return {name: k for name, k in used if isinstance(k, Kernel) and k is not kernel}


def _called_by(kernel: Kernel) -> list[Kernel]:
    """Directly or through others."""
    return [k for callee in _callees(kernel).values() for k in [callee, *_called_by(callee)]]


def _with_stand_ins(kernel: Kernel) -> Any:
    if has_stand_in(kernel):
        return getattr(_tuned_module(kernel), kernel.__name__)
    if not any(map(has_stand_in, _called_by(kernel))):
        return kernel
    plain = kernel.py_func
    names = plain.__globals__ | {name: _with_stand_ins(k) for name, k in _callees(kernel).items()}
    copy = FunctionType(plain.__code__, names, None, plain.__defaults__, plain.__closure__)
    copy.__qualname__ += "_tuned"
    return Kernel(copy)


def _direct_reader(kernel: Kernel, packed: set[str]) -> str | None:
    """Says where a packed argument is used for anything but being handed on to a stand-in."""
    tree = definition(kernel)
    if tree is None or not packed <= set(_parameters(kernel)):
        return f"{kernel.__name__} may read the first layer directly"
    callees = _callees(kernel)
    handed_on: set[ast.AST] = set()
    for call in ast.walk(tree):
        if not (isinstance(call, ast.Call) and getattr(call.func, "id", None) in callees):
            continue
        callee = callees[ast.unparse(call.func)]
        arrays = [arg.value if isinstance(arg, ast.Subscript) else arg for arg in call.args]
        given = {
            parameter: array
            for parameter, array in zip(_parameters(callee), arrays, strict=False)
            if isinstance(array, ast.Name) and array.id in packed
        }
        if has_stand_in(callee):
            # Only W[0] and the image are packed, and they must be passed together.
            if "W" in given and ("x" in given) == ast.unparse(call.args[0]).endswith("[0]"):
                handed_on.update(given.values())
        elif given and (reader := _direct_reader(callee, set(given))):
            return reader
        else:
            handed_on.update(given.values())
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in packed and node not in handed_on:
            return f"{kernel.__name__} uses {node.id} directly (line {node.lineno})"
    return None


def _parameters(kernel: Kernel) -> tuple[str, ...]:
    code = kernel.py_func.__code__
    return code.co_varnames[: code.co_argcount]
