"""The engine makes the textbook fast from outside: it rebuilds a function with callees swapped.

A stand-in is a tuned kernel that takes a plain one's place. It is right only while the textbook
says what it said when the stand-in was written, so after an edit the plain kernel runs instead.
"""

import pkgutil
import random
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from jitdigits.errors import KernelError, notify
from jitdigits.jit import edits
from jitdigits.jit.compiler import (
    HAS_TESTED_NUMBA,
    NO_SWAPS,
    TESTED_NUMBA,
    Options,
    Swaps,
    kernel,
    options_of,
    rebuilt,
)
from jitdigits.jit.stamps import Function, as_written, with_callees
from jitdigits.kernels.activations import ACTIVATIONS
from jitdigits.kernels.losses import LOSSES

# These check their arrays' shapes themselves. Bounds checks would slow them tenfold.
MATRIX_KERNELS = "matvec", "matvec_backward", "sgd_update", "add_gradient"
ON_PACKED = *MATRIX_KERNELS, "scaled_pixels", "optimiser_step"  # all are swapped, or none
# The name in the textbook: the module of its stand-in, which is imported when it is first needed.
STAND_INS = {
    "exp": "activations",
    **dict.fromkeys(ON_PACKED, "dense"),
    **dict.fromkeys(["conv_forward", "conv_input_gradient"], "conv"),
    **dict.fromkeys(["conv_weight_gradient", "dense_weight_gradient"], "conv"),
    **dict.fromkeys(["max_pool", "max_pool_backward"], "pool"),
    **dict.fromkeys(["mean_pool", "mean_pool_backward"], "pool"),
    "direction_features": "directions",
    "brute_force": "knn_index",
    "solve_pairs": "svm_solver",
    "kernel_matrix_against": "kernel_matrix",
}
IN_SCRIPTS = "brute_force", "solve_pairs"  # the others are in kernels/
# The axes of each array that a kernel takes. In those of the tables, all are alike.
AXES = {"matvec": "ji i j j", "matvec_backward": "ji j i"}
AXES |= dict.fromkeys(["sgd_update", "add_gradient"], "ji j i j")
AXES |= {f.__name__: "j j j" for entry in ACTIVATIONS.values() for f in entry[:2]}
AXES |= {f.__name__: "j j j" for entry in LOSSES.values() for f in entry[:3]}


def check_shapes(function: Function, *args: object) -> None:
    """Run edited code once on these arguments, and stop if a kernel's arrays do not fit."""
    if edits.edited_in(function):
        from jitdigits.jit.rehearsal import rehearse

        rehearse(function, args, AXES)


def has_stand_in(function: Function) -> bool:
    """Whether this is a function that the engine knows, and not a user's with the same name."""
    if function.__name__ not in STAND_INS or not edits.is_textbook(function):
        return False
    is_in_its_place = function.__name__ in IN_SCRIPTS or function.__module__.startswith(
        "jitdigits."
    )
    return is_in_its_place or not edits.is_edited(function)


def may_stand_in(*functions: Function) -> bool:
    """Whether these are as they were when the engine was tuned. Gives a notice if not."""
    if edited := edits.edited_in(*functions):
        notify(
            f"{edited[0].__name__} has been edited and the tuned engine has not, so the slower "
            "plain code runs"
        )
        return False
    return True


def is_tuned(engine: str) -> bool:
    """Whether the setting asks for the tuned engine, and that can run. Gives a notice if not."""
    if engine == "tuned" and not HAS_TESTED_NUMBA:
        notify(
            f"with Numba {numba.__version__} the slower plain kernels run; for the tuned engine, "
            f'run pip install "numba=={TESTED_NUMBA}.*"'
        )
    return engine == "tuned" and HAS_TESTED_NUMBA


def on_engine(
    engine: str, function: Function, swaps: Swaps = NO_SWAPS, borrows: bool = False
) -> Any:
    """What "tuned" or "plain" runs for a function. `borrows` says that it makes no array.

    Edited code, and what it calls, gets bounds checks.
    """
    function = rebuilt(function, swaps)
    callees, edited = with_callees(function), edits.edited_in(function)
    edits.used.update(map(as_written, callees))
    edits.refuse_outdated(callees)
    replaced = filter(has_stand_in, callees) if is_tuned(engine) else ()
    stand_ins = {f: _stand_in(f.__name__) for f in replaced if may_stand_in(f)}
    if function in stand_ins:
        return stand_ins[function]
    function = rebuilt(function, stand_ins)
    if not edited and not borrows:
        return rebuilt(function)
    suspects = set(map(as_written, with_callees(*edits.edited_in(function))))

    def options(callee: Function) -> Options:
        if edits.is_edited(callee):
            return Options(checks_bounds=True)
        is_suspect = as_written(callee) in suspects and callee.__name__ not in MATRIX_KERNELS
        return Options(borrows or options_of(callee).borrows, is_suspect)

    return rebuilt(function, options=options)


def _stand_in(name: str) -> Function:
    found = pkgutil.resolve_name(f"{__name__}.{STAND_INS[name]}:{name}")
    return found if isinstance(found, type) or hasattr(found, "suits_kernels") else rebuilt(found)


@kernel
def seed_random_numbers(seed: int) -> None:
    """Those of compiled code, in this thread. Python's own seeding does not reach them."""
    np.random.seed(seed)
    random.seed(seed)


def compiled(function: Function) -> Function:
    """For Python to call: the function as it is written, with our compiler options and cache."""
    return on_engine("plain", function)


IN_PLACE: Any = None  # the function that `in_place` is given takes this place


@kernel
def call_in_place(arguments: tuple) -> None:
    IN_PLACE(*arguments)


def in_place(function: Function) -> Callable[..., None]:
    """`compiled`, for a function that returns nothing. Its arrays are only lent to it, which spares
    a loop of small steps most of its time. If their shapes do not fit, the error names them."""
    run = on_engine("plain", call_in_place, {"IN_PLACE": function}, borrows=True)

    def call(*arguments: object) -> None:
        try:
            run(arguments)
        except KernelError:
            check_shapes(function, *arguments)
            raise

    return call
