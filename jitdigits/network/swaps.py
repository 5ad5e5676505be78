"""What --activation, --loss and --optimizer put in the place of the kernels that a script calls."""

from collections.abc import Iterable

import numpy as np

from jitdigits.errors import InputError
from jitdigits.jit.compiler import Kernel, kernel, rebuilt
from jitdigits.jit.stamps import Function, as_written, with_callees
from jitdigits.kernels.activations import ACTIVATIONS, Activation, tanh, tanh_backward
from jitdigits.kernels.losses import LOSSES, Loss
from jitdigits.kernels.optimisers import Optimiser, descend, sgd


@kernel
def backward_from_z(z: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """In the place of relu_backward, for an activation whose slope is found from its output."""
    tanh(z, dz)
    tanh_backward(dz, da, dz)


def activation_swaps(activation: Activation) -> dict[Function, Function]:
    usual, forward, backward = ACTIVATIONS["relu"], activation.forward, activation.backward
    if activation is usual:
        return {}
    if activation.reads_output:
        backward = rebuilt(backward_from_z, {tanh: forward, tanh_backward: backward})
    return {usual.forward: forward, usual.backward: backward}


def loss_swaps(loss: Loss) -> dict[Function, Function]:
    """For softmax and cross-entropy."""
    usual = LOSSES["cross-entropy"]
    if loss is usual:
        return {}
    names = "output", "value", "backward", "smooth"
    parts = [(getattr(usual, name), getattr(loss, name)) for name in names]
    return {old: new for old, new in parts if new and new is not old}


def descend_with(optimiser: Optimiser) -> Kernel:
    return rebuilt(descend, {sgd: optimiser.direction})


def check_swaps(function: Function, swapped: Iterable[Function], flag: str) -> None:
    """Refuse a flag that an edit has left with nothing to act on."""
    for old in swapped:
        is_called = as_written(old) in map(as_written, with_callees(function))
        if not is_called and old is not LOSSES["cross-entropy"].smooth:
            raise InputError(
                f"{flag} acts on {old.__name__} of jitdigits/kernels, which the script does not "
                "call; leave it out"
            )
