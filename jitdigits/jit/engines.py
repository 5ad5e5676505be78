"""Swapping kernels for their tuned stand-ins, in such a way that edits always take effect.

A stand-in is right only while the textbook says what it said when the stand-in was written. So
after an edit the plain kernel runs instead, with a notice.
"""

import ast
import dataclasses
import pkgutil
from functools import partial
from types import FunctionType
from typing import Any

from jitdigits.errors import notify
from jitdigits.jit import edits
from jitdigits.jit.compiler import USED, Choice, Kernel
from jitdigits.jit.stamps import definition, fields_of, stamp, used_by

_TUNED = "jitdigits.kernels.tuned."

# The name in the textbook: its stand-in, which is imported when it is first needed.
STAND_INS = {
    "exp": _TUNED + "activations:exp",
    "scaled_pixels": _TUNED + "dense:scaled_pixels",
    "matvec": _TUNED + "dense:matvec",
    "matvec_backward": _TUNED + "dense:matvec_backward",
    "sgd_update": _TUNED + "dense:sgd_update",
    "conv_forward": _TUNED + "conv:pick_forward",
    "conv_input_gradient": _TUNED + "conv:pick_input_gradient",
    "conv_weight_gradient": _TUNED + "conv:pick_weight_gradient",
    "dense_weight_gradient": _TUNED + "conv:pick_dense_weight_gradient",
    "max_pool": _TUNED + "pool:pick_max_pool",
    "max_pool_backward": _TUNED + "pool:pick_max_pool_backward",
    "mean_pool": _TUNED + "pool:pick_mean_pool",
    "mean_pool_backward": _TUNED + "pool:pick_mean_pool_backward",
    "brute_force": "jitdigits.knn.index:Index",
    "solve_pairs": "jitdigits.svm.solver:solve_pairs",
    "kernel_matrix_against": "jitdigits.svm.kernel_matrix:against",
}

_copies: dict[tuple[Any, bytes], Any] = {}


class ByShape:
    """A stand-in that is one of several kernels. `pick(*arguments)` gives it, or else None."""

    def __init__(self, pick: Any) -> None:
        self.pick = pick


def may_stand_in(*roots: Any) -> bool:
    """Whether each stand-in that these would call is still right. Gives a notice if not."""
    replaced = [kernel for kernel in edits.kernels_in(*roots) if kernel.__name__ in STAND_INS]
    for kernel in edits.edited_in(*replaced):
        notify(
            f"{kernel.__name__} has been edited and the tuned engine has not, so the slower "
            "plain code runs"
        )
        return False
    return True


def on_engine(engine: str, value: Any) -> Any:
    """What the engine runs for a kernel or a `Choice`: itself, its stand-in, or a copy that calls
    stand-ins. Other values come back as they are."""
    kernels = edits.kernels_in(value)
    USED.update(kernels)
    if engine == "plain" or not any(kernel.__name__ in STAND_INS for kernel in kernels):
        return value
    if isinstance(value, Kernel) and value.__name__ in STAND_INS:
        return pkgutil.resolve_name(STAND_INS[value.__name__]) if may_stand_in(value) else value
    may_stand_in(value)  # for its notice, which a copy from the cache would not give
    key = getattr(value, "py_func", type(value)), stamp(value)
    if key not in _copies:
        _copies[key] = _calling_stand_ins(value)
    return _copies[key]


def _calling_stand_ins(value: Any) -> Any:
    if isinstance(value, Choice):
        fields = {name: on_engine("tuned", field) for name, field in fields_of(value).items()}
        return dataclasses.replace(value, **fields)  # type: ignore[type-var]
    plain = value.py_func
    callees = {name: used for name, used in used_by(plain).items() if used is not value}
    names = plain.__globals__ | {name: on_engine("tuned", k) for name, k in callees.items()}
    copy = FunctionType(plain.__code__, names, None, plain.__defaults__, plain.__closure__)
    copy.__qualname__ += "_tuned"
    return Kernel(copy, borrows=not edits.is_edited(value))  # as none of ours makes an array


def calls_on_engine(engine: str, calls: list[Any], swaps: dict | None = None) -> list[Any]:
    """The same for a list of calls, each `partial(kernel, *arguments)`. Lists that share a dict
    of `swaps` check each kernel for edits only once."""
    known = {} if swaps is None else swaps

    def swapped(value: Any) -> Any:
        if not isinstance(value, Kernel | Choice):
            return value
        if id(value) not in known:
            known[id(value)] = on_engine(engine, value)
        return known[id(value)]

    def remade(call: Any) -> Any:
        if not isinstance(call, partial) or call.keywords:  # stand-ins are picked by position
            return call
        function, args = swapped(call.func), list(map(swapped, call.args))
        if isinstance(function, ByShape):
            function = function.pick(*args) or call.func
        return partial(function, *args)

    return list(map(remade, calls))


def only_hands_on(step: Kernel, readers: dict[str, set[str]]) -> bool:
    """Whether `step` does nothing with some arguments but hand each to its `readers`, whose
    stand-ins know how it is packed. Gives a notice if not."""
    tree, code = definition(step), step.py_func.__code__
    fault = "may read its arguments directly"
    if tree is not None and readers.keys() <= set(code.co_varnames[: code.co_argcount]):
        callees = {name: getattr(k, "__name__", "") for name, k in used_by(step.py_func).items()}
        handed_on = set()
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and call.args:
                given = [arg.value if isinstance(arg, ast.Subscript) else arg for arg in call.args]
                names, callee = list(map(ast.unparse, given)), callees.get(ast.unparse(call.func))
                # The image is packed to suit the first layer, so the two must go together.
                if ("x" in names) == ast.unparse(call.args[0]).endswith("[0]"):
                    handed_on |= {n for n in given if callee in readers.get(ast.unparse(n), ())}
        uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        direct = [use for use in uses if use.id in readers and use not in handed_on]
        if not direct:
            return True
        fault = f"uses {direct[0].id} directly (line {direct[0].lineno})"
    notify(f"{step.__name__} {fault}, which the tuned engine packs, so the slower plain code runs")
    return False
