"""Accept the textbook as it stands, so that it no longer counts as edited: make fingerprints

Each method first learns from a few images on both engines, as if the edits had been accepted.
If the engines then disagree, a stand-in would hide an edit, and nothing is written.
"""

import importlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitdigits import datasets
from jitdigits.errors import Diverged, one_line_errors
from jitdigits.jit import edits
from jitdigits.jit.stamps import fingerprint, python_of
from jitdigits.methods import METHODS, class_of
from jitdigits.network.layers import LAYERS
from jitdigits.settings import Settings

IMAGES = 3  # so few steps that rounding has no time to grow
LONG_STEP = 0.1  # a rate at which a small penalty or a clipped gradient shows
TOLERANCES = {"mlp": 1e-5, "ann": 1e-5, "cnn": 1e-4, "knn": 0, "svm": 1e-4}  # of the largest value
CONVOLUTIONS = "conv7x3same-norm-max2-{}-drop20-conv9x3-mean2-dense20"


def textbook() -> dict[str, str]:
    """The fingerprint of each file of kernels, function and layer pass."""
    found = edits.file_fingerprints()
    modules = [*found.values(), "jitdigits.network.layers", *(m for m, _ in METHODS.values())]
    for module in modules:
        members = dict(vars(importlib.import_module(module)))
        for name, kind in [item for item in members.items() if isinstance(item[1], type)]:
            members |= {f"{name}.{p}": getattr(kind, p, None) for p in ("forward", "backward")}
        for name, value in members.items():
            is_function = hasattr(python_of(value), "__code__") and name != "main"
            if is_function and value.__module__ == module:
                found.setdefault(fingerprint(value), f"{module}:{name}")
    return found


def trials() -> Iterator[tuple[str, Settings]]:
    mlp = importlib.import_module("mlp_mnist")
    for lr in (0.01, LONG_STEP):
        once = {"epochs": 1, "lr": lr}
        yield from (("mlp", once | {"activation": name}) for name in mlp.ACTIVATIONS)
        yield from (("mlp", once | {"loss": name, "dropout": 0.2}) for name in mlp.LOSSES)
        yield "mlp", once | {"batch": 2, "momentum": 0.5}
        yield "mlp", once | {"momentum": 0.5, "decay": 0.1}  # whose rows catch up when read
    yield "mlp", {"epochs": 1, "batch": 8, "features": "directions"}
    yield "ann", {"epochs": 1, "lr": 100}  # its gentle slope bears that
    names = "-".join(name for name in mlp.ACTIVATIONS if name in LAYERS)
    yield "cnn", {"epochs": 2, "layers": CONVOLUTIONS.format(names), "label_smoothing": 0.1}
    yield "knn", {}
    yield from (("svm", {"kernel": name, "tol": 1e-6}) for name in ("poly", "rbf"))


def learnt(method: str, settings: Settings, data: datasets.Dataset) -> list[np.ndarray]:
    X, y = data.train.take(slice(IMAGES if method in ("mlp", "ann") else 64))
    try:
        model: Any = class_of(method)(**settings, threads=2).fit(X, y)
    except Diverged:
        return [np.zeros(1)]
    if method in ("knn", "svm"):
        return [getattr(model, "kneighbors" if method == "knn" else "decision_function")(X // 2)[0]]
    return [*model.W, np.concatenate(model.b)]


def disagreement() -> str | None:
    data = datasets.load()
    for method, settings in trials():
        tuned, plain = (learnt(method, settings | {"engine": e}, data) for e in ("tuned", "plain"))
        for ours, theirs in zip(tuned, plain, strict=False):
            if not np.abs(ours - theirs).max() <= TOLERANCES[method] * np.abs(theirs).max():
                return f"the {method.upper()} with {settings}"
    return None


@one_line_errors()
def main() -> None:
    old, new = set(edits.accepted()), textbook()
    edited = [name.partition(":")[2] for mark, name in new.items() if mark not in old]
    edits.accepted().update(new)
    if any(edited) and (where := disagreement()):
        sys.exit(
            f"error: the engines disagree in {where}, so the edit to "
            f"{', '.join(filter(None, edited))} is not accepted; make it in jitdigits/engine/ too"
        )
    lines = [f"{mark} {name}\n" for mark, name in sorted(new.items(), key=lambda item: item[1])]
    edits.FINGERPRINTS.write_text("".join(lines), "ascii")


if __name__ == "__main__":
    main()
