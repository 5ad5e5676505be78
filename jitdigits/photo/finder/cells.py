"""What the finder sees, and what it says about each cell of 4x4 pixels.

Rendered scenes and real pictures go through the same `planes`, so they look alike to the network.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jitdigits.jit.compiler import kernel
from jitdigits.kernels.dense import cross_entropy, softmax

CELL = 4  # pixels

# A cell's class says what is centred there. 0 to 9 are the digits.
MINUS, POINT, COMMA, LETTER, OPERATOR, NOTHING = range(10, 16)  # a bracket is an operator too
CLASSES, IGNORED = NOTHING + 1, 255
CHARACTERS = "0123456789-.,"

# Its measures: the centre's x and y, the logarithms of height and width, and whether it is print.
MEASURES = 5
OFFSET_SPAN, LOG_SPAN = 12, 3  # the range of each that a byte holds
PRINT_FROM = -0.05  # print is taught as 0.2 and handwriting as -0.2, which is far more common
USUAL_HEIGHT, USUAL_WIDTH = 19, 10

# Only symbols of these heights count. Clearly smaller and larger ones are "nothing", so that the
# loop of a large 8 is no 0. Those in between have no loss.
HEIGHTS, DOUBTFUL_HEIGHTS = (14, 25), (11.5, 30)
CORE, SURROUND = (2.4, 4), (4.4, 7.5)  # x and y from a centre: cells with its class, or no loss

WIDEST_STROKE = 13  # pixels. Anything dark and wider, such as a shadow, counts as paper
DARKEST_PAPER = 30  # grey level; below it, noise would look like ink
FAINTEST_INK = 0.04  # local contrast is not stretched beyond this darkness
INSIDE = 40  # added to the second channel, to tell paper from the zeros outside the picture


class Symbol(NamedTuple):
    """Something written, in pixels. A sign or a letter has the height of the digits beside it."""

    label: int
    x: float
    y: float
    height: float
    width: float
    is_print: bool = False


def sliding(extreme: np.ufunc, image: np.ndarray, size: int) -> np.ndarray:
    """The minimum or maximum in every window that fits. The window doubles at each pass."""
    done = 1
    while done < size:
        stride = min(done, size - done)
        image = extreme(image[stride:], image[:-stride])
        image = extreme(image[:, stride:], image[:, :-stride])
        done += stride
    return image


def darkness(grey: np.ndarray) -> np.ndarray:
    """The share of the paper's light that each pixel loses, for 8-bit dark ink on light paper.

    The paper is the picture with every stroke closed over: a maximum, and then a minimum.
    """
    framed = np.pad(grey, WIDEST_STROKE - 1, "symmetric")
    paper = sliding(np.minimum, sliding(np.maximum, framed, WIDEST_STROKE), WIDEST_STROKE)
    return (paper - grey) / np.maximum(paper, DARKEST_PAPER).astype(np.float32)


def planes(dark: np.ndarray) -> np.ndarray:
    """The network's input, (2, height, width) bytes.

    The first channel is the darkness divided by the greatest nearby, which shows faint pencil as
    clearly as ink. The second is the square root of the darkness itself.
    """
    level = (np.sqrt(dark) * (255 - INSIDE)).astype(np.uint8)
    nearby = sliding(np.maximum, np.pad(level, WIDEST_STROKE // 2), WIDEST_STROKE)
    greatest = np.maximum(((nearby + np.float32(1)) / (255 - INSIDE)) ** 2, FAINTEST_INK)
    return np.stack([(255 * dark / greatest).astype(np.uint8), level + INSIDE])


def targets(symbols: Iterable[Symbol], shape: tuple[int, ...]) -> np.ndarray:
    """The right answers for a scene, (1 + MEASURES, rows, columns) bytes: class, then measures."""
    wanted = np.zeros((1 + MEASURES, shape[0] // CELL, shape[1] // CELL), np.uint8)
    wanted[0] = NOTHING
    in_sight = [s for s in symbols if DOUBTFUL_HEIGHTS[0] < s.height < DOUBTFUL_HEIGHTS[1]]
    for symbol in in_sight:
        rows, columns = _cells_near(symbol, SURROUND)
        wanted[0, rows.start : rows.stop, columns.start : columns.stop] = IGNORED
    for symbol in in_sight:
        if symbol.label == IGNORED or not HEIGHTS[0] <= symbol.height <= HEIGHTS[1]:
            continue
        rows, columns = _cells_near(symbol, CORE)
        height = _byte(math.log(symbol.height / USUAL_HEIGHT) / LOG_SPAN)
        width = _byte(math.log(symbol.width / USUAL_WIDTH) / LOG_SPAN)
        is_print = _byte(0.2 if symbol.is_print else -0.2)
        for row in rows[: max(0, wanted.shape[1] - rows.start)]:
            for column in columns[: max(0, wanted.shape[2] - columns.start)]:
                x = _byte((symbol.x - CELL * (column + 0.5)) / OFFSET_SPAN)
                y = _byte((symbol.y - CELL * (row + 0.5)) / OFFSET_SPAN)
                wanted[:, row, column] = symbol.label, x, y, height, width, is_print
    return wanted


def measured(z: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The reverse of `targets`: from the measures' outputs at n cells, (MEASURES, n), to the x,
    y, height, width and is_print of their symbols."""
    x, y, height, width, is_print = (z / MEASURE_SPAN).clip(-0.5, 0.5)
    x, y = CELL * (columns + 0.5) + OFFSET_SPAN * x, CELL * (rows + 0.5) + OFFSET_SPAN * y
    height, width = USUAL_HEIGHT * np.exp(LOG_SPAN * height), USUAL_WIDTH * np.exp(LOG_SPAN * width)
    return np.array([x, y, height, width, is_print > PRINT_FROM])


def _byte(value: float) -> int:
    """-0.5..0.5 as 0..255."""
    return min(255, max(0, round(255 * (value + 0.5))))


def _cells_near(symbol: Symbol, reach: tuple[float, float]) -> tuple[range, range]:
    def along(centre: float, distance: float) -> range:
        first, last = ((centre + side * distance) / CELL - 0.5 for side in (-1, 1))
        return range(max(0, math.ceil(first)), max(0, math.floor(last) + 1))

    return along(symbol.y, reach[1]), along(symbol.x, reach[0])


# The finder's loss.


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
