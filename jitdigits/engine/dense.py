"""The stand-ins for a dense network's kernels. The types of a call's arguments choose the code."""

import functools
from collections.abc import Callable

from numba import types
from numba.extending import overload

from jitdigits.engine import first_layer, later_layers, narrow
from jitdigits.jit.cache import INNER_OPTIONS
from jitdigits.jit.compiler import rebuilt
from jitdigits.jit.stamps import Function, python_of
from jitdigits.kernels import batches, dense, optimisers


def _kind(given: types.Type) -> str:
    if isinstance(given, types.Array):
        is_contiguous = given.layout == "C" and given.dtype.name in ("float32", "uint8", "int64")
        return f"{given.dtype}_{given.ndim}d" if is_contiguous else "other"
    return getattr(given, "kind", "")


def _by_types(textbook: Function, tuned: dict[str, Function]) -> Callable[..., None]:
    """A stand-in takes only the kinds of array that its key lists. Other calls go to the textbook,
    which fails to compile if one of them is packed."""
    kernels = tuple(tuned.items())

    def either(*args: object) -> None:
        textbook(*args)

    @overload(either, strict=False, jit_options=INNER_OPTIONS | {"_nrt": False})
    def _compiled(*args: types.Type) -> Function:
        kinds = " ".join(filter(None, map(_kind, args))).replace("float32_1d", "vector")
        return rebuilt(dict(kernels).get(kinds, textbook)).py_func

    variant = [getattr(python_of(kernel), "variant", None) for kernel in tuned.values()]
    vars(either).update(suits_kernels=True, chooses_from=kernels, variant=variant)
    return either


scaled_pixels = _by_types(
    dense.scaled_pixels,
    {
        "uint8_2d int64_1d Group": first_layer.scaled_pixels,
        "uint8_2d int64_1d Pixels": narrow.scaled_pixels,
    },
)
matvec = _by_types(
    dense.matvec,
    {
        "FirstWeights Group vector vector": first_layer.matvec,
        "FirstWeights Pixels vector vector": narrow.matvec,
        "Matrix vector vector vector": later_layers.matvec,
    },
)
matvec_backward = _by_types(
    dense.matvec_backward, {"Matrix vector vector": later_layers.matvec_backward}
)
sgd_update = _by_types(
    dense.sgd_update,
    {
        "FirstWeights vector Group vector": first_layer.sgd_update,
        "FirstWeights vector Pixels vector": narrow.sgd_update,
        "Matrix vector vector vector": later_layers.sgd_update,
    },
)
add_gradient = _by_types(
    batches.add_gradient,
    {
        "FirstSums vector Group vector": first_layer.add_gradient,
        "Matrix vector vector vector": later_layers.add_gradient,
    },
)


@functools.cache
def optimiser_step_with(descend: Function) -> Callable[..., None]:
    """`descend` has the optimiser built in."""
    textbook, first, later = (
        rebuilt(module.optimiser_step, {optimisers.descend: descend})
        for module in (batches, first_layer, later_layers)
    )
    return _by_types(textbook, {"FirstWeights vector": first, "Matrix vector": later})
