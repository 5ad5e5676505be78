"""The finder's loss."""

import numpy as np

from jitdigits.jit.compiler import kernel
from jitdigits.kernels.dense import cross_entropy, softmax

WEIGHT_OF_NOTHING, WEIGHT_OF_MEASURES = 0.5, 0.25  # relative to the cross-entropy of a symbol
MEASURE_SPAN = 12  # a target of 0..1 is an output of -6..6
NEGLIGIBLE = 1e-9  # a smaller gradient is dropped before it becomes a denormal, which is slow


@kernel
def cell_losses(z: np.ndarray, targets: np.ndarray, losses: np.ndarray, dz: np.ndarray) -> None:
    """Summed over the cells of each scene.

    z and dz are (classes + measures, cells, scenes). `targets` is (1 + measures, cells, scenes),
    in 0..1: the class / 255, then the measures. The last class is "nothing", and a cell with a
    class beyond it has no loss. The classes have a softmax with cross-entropy. Where there is
    something, each measure has Huber's loss: squared up to an error of 1, then linear.
    """
    measures = len(targets) - 1
    classes = len(z) - measures
    column, p = np.empty(classes, z.dtype), np.empty(classes, z.dtype)
    losses[:] = 0
    dz[:] = 0
    for cell, n in np.ndindex(z.shape[1:]):
        label = round(255 * targets[0, cell, n])
        if label >= classes:
            continue
        weight = WEIGHT_OF_NOTHING if label == classes - 1 else 1.0
        for k in range(classes):
            column[k] = z[k, cell, n]
        softmax(column, p)
        losses[n] += weight * cross_entropy(column, p, label)
        for k in range(classes):
            if k == label or p[k] > NEGLIGIBLE:
                dz[k, cell, n] = weight * (p[k] - (k == label))
        for k in range(measures if label < classes - 1 else 0):
            error = z[classes + k, cell, n] - MEASURE_SPAN * (targets[1 + k, cell, n] - 0.5)
            slope = min(max(error, -1), 1)
            losses[n] += WEIGHT_OF_MEASURES * slope * (error - slope / 2)
            dz[classes + k, cell, n] = WEIGHT_OF_MEASURES * slope
