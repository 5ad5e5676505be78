"""Which kernels of the textbook have been edited.

fingerprints.txt holds the fingerprint of each as we wrote it. `make fingerprints` writes it anew.
"""

import functools
import sys
from pathlib import Path
from typing import Any

from jitdigits.errors import notify
from jitdigits.jit.compiler import USED, Choice, Kernel
from jitdigits.jit.stamps import fields_of, fingerprint, used_by

FINGERPRINTS = Path(__file__).with_name("fingerprints.txt")


@functools.cache
def _as_written() -> dict[str, str]:
    return dict(line.split() for line in FINGERPRINTS.read_text("ascii").splitlines())


def full_name(kernel: Kernel) -> str:
    """As in "jitdigits.kernels.dense.relu", or "mlp_mnist.sgd_step" even while that script runs."""
    file, module = Path(kernel.py_func.__code__.co_filename), kernel.__module__
    return f"{module if '.' in module else file.stem}.{kernel.__name__}"


def is_edited(kernel: Kernel) -> bool:
    """A new kernel counts as edited too."""
    return fingerprint(kernel) != _as_written().get(full_name(kernel))


def kernels_in(*roots: Any) -> list[Kernel]:
    """The kernels among these, in their fields, and all that those call."""
    found: dict[Kernel, None] = {}
    waiting = list(roots)
    for value in waiting:  # the list grows
        if isinstance(value, Choice):
            waiting += fields_of(value).values()
        elif isinstance(value, Kernel) and value not in found:
            found[value] = None
            waiting += used_by(value.py_func).values()
    return list(found)


def edited_in(*roots: Any) -> list[Kernel]:
    return list(filter(is_edited, kernels_in(*roots)))


def notice_unused() -> None:
    """Name each edited kernel that this process has had no use for."""
    used = kernels_in(*USED)
    for name in _as_written():
        module, _, function = name.rpartition(".")
        kernel = getattr(sys.modules.get(module), function, None)
        if isinstance(kernel, Kernel) and kernel not in used and is_edited(kernel):
            notify(f"{function} has been edited, but this run has no use for it")
