"""The record of an epoch: its loss, its gradients' norms and its validation scores."""

from collections.abc import Callable

import numpy as np

from jitdigits.errors import Diverged
from jitdigits.jit import edits
from jitdigits.network.weights import Results, Weights
from jitdigits.storage.losslog import Epoch

DIVERGED_LOSS = 100  # guessing among 4096 classes costs 8.3
DIVERGED_WEIGHT = 1e6
MEASURED_IMAGES = 256  # of the training set, for the norms of the gradients

Recorder = Callable[[float, float, float], Epoch]  # from an epoch's loss, accuracy and seconds


def refuse_divergence(network: Weights, number: int, loss: float, lr: float) -> None:
    limit = max(DIVERGED_LOSS, len(network.b[-1]))  # squared error can reach classes / 2
    own = [getattr(network.own, name) for name in network.own._learnt]
    sizes = (max(p.max(), -p.min()) for p in (*network.W, *network.b, *own))
    if not (loss < limit and all(size < DIVERGED_WEIGHT for size in sizes)):
        edited = sorted({f.__name__ for f in edits.used if edits.is_edited(f)})
        raise Diverged(
            f"training diverged in epoch {number} (loss {loss:.3g}); "
            + (f"check the edit to {' and '.join(edited)}, or " if edited else "")
            + f"lower the learning rate (--lr, now {lr:g})"
        )


def training_scores(loss: float, accuracy: float, seconds: float, norms: np.ndarray) -> Epoch:
    """`norms` is (layers, images), with NaN if the code gives none."""
    scores: Epoch = {"loss": loss, "seconds": seconds, "training_accuracy": accuracy}
    if np.isfinite(means := np.mean(norms, axis=1)).all():
        scores["gradient_norms"] = means.tolist()
    return scores


def validation_scores(
    evaluate: Callable[[np.ndarray, np.ndarray], Results], images: np.ndarray, targets: np.ndarray
) -> Epoch:
    """An image of an unknown class counts as a mistake, but has no loss to count."""
    outputs, losses = evaluate(images, targets.clip(0))
    return {
        "validation_loss": float(losses[targets >= 0].mean(dtype=np.float64)),
        "validation_accuracy": float(np.mean(outputs.argmax(axis=1) == targets)),
    }
