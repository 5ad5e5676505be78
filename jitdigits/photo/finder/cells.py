"""What the finder sees, and what it says about each cell of 4x4 pixels.

Rendered scenes and real pictures go through the same `planes`, so they look alike to the network.
"""

import math
from typing import NamedTuple

import numpy as np

from jitdigits.jit.compiler import kernel
from jitdigits.kernels.dense import cross_entropy, softmax

CELL = 4  # pixels

# A cell's class says what is centred there. 0 to 9 are the digits. A bracket is an operator too.
MINUS, POINT, COMMA, SLASH, COLON, LETTER, OPERATOR = range(10, 17)
PUZZLE = 17  # what only a person can settle: a digit that is struck out, or a fraction's bar
TURNED = 18  # a digit or a letter that is not upright
SMALL = 19  # handwritten digits that are too small to read at this size
NOTHING = 20
CLASSES, CHARACTERS = NOTHING + 1, "0123456789-.,/:"
OPTIONAL = 100  # added to the class of a cell that may also say "nothing"
IGNORED = 255  # the class of a cell that has no loss

# Its measures: the centre's x and y, the logarithms of height and width, and whether it is print.
MEASURES = 5
OFFSET_SPAN, LOG_SPAN = 12, 3  # the range of each that a byte holds
PRINT_FROM = -0.05  # print is taught as 0.2 and handwriting as -0.2, which is far more common
USUAL_HEIGHT, USUAL_WIDTH = 19, 10

# Symbols of HEIGHTS must be found. Clearly smaller and larger ones must not, so that the loop of a
# large 8 is no 0. Those in between are optional, and so are the cells around a symbol's core.
HEIGHTS, OPTIONAL_HEIGHTS, SMALLEST = (14, 25), (11.5, 30), 4.5
CORE, SURROUND = (2.4, 4), (4.4, 7.5)  # x and y from a centre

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


@kernel
def mark_cells(symbols: np.ndarray, wanted: np.ndarray) -> None:
    """Write the right answers for a scene. Each cell learns of the symbol that is nearest to it.

    `symbols` has a Symbol in each row. `wanted` is (1 + MEASURES, rows, columns) bytes: the class,
    and then the measures, with -0.5..0.5 as 0..255.
    """
    for row, column in np.ndindex(wanted.shape[1:]):
        wanted[0, row, column], nearest = NOTHING, np.inf
        for k in range(len(symbols)):
            x, y = symbols[k, 1] - CELL * (column + 0.5), symbols[k, 2] - CELL * (row + 0.5)
            if abs(x) > SURROUND[0] or abs(y) > SURROUND[1]:
                continue
            label, _, _, height, width, is_print = symbols[k]
            distance = max(abs(x) / CORE[0], abs(y) / CORE[1])
            is_small = SMALLEST < height <= OPTIONAL_HEIGHTS[0]
            if OPTIONAL_HEIGHTS[0] < height < OPTIONAL_HEIGHTS[1] and distance < nearest:
                is_optional = distance > 1 or not HEIGHTS[0] <= height <= HEIGHTS[1]
                if is_optional and label < OPTIONAL:
                    label += OPTIONAL
                wanted[0, row, column], nearest = label, distance
                tall = math.log(height / USUAL_HEIGHT) / LOG_SPAN
                wide = math.log(width / USUAL_WIDTH) / LOG_SPAN
                measures = x / OFFSET_SPAN, y / OFFSET_SPAN, tall, wide, 0.2 if is_print else -0.2
                for m, value in enumerate(measures):
                    wanted[1 + m, row, column] = min(255, max(0, round(255 * (value + 0.5))))
            elif is_small and label < MINUS and not is_print and nearest == np.inf:
                wanted[0, row, column] = SMALL


def measured(z: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The reverse of `mark_cells`: from the measures' outputs at n cells, (MEASURES, n), to the x,
    y, height, width and is_print of their symbols."""
    x, y, height, width, is_print = (z / MEASURE_SPAN).clip(-0.5, 0.5)
    x, y = CELL * (columns + 0.5) + OFFSET_SPAN * x, CELL * (rows + 0.5) + OFFSET_SPAN * y
    height, width = USUAL_HEIGHT * np.exp(LOG_SPAN * height), USUAL_WIDTH * np.exp(LOG_SPAN * width)
    return np.array([x, y, height, width, is_print > PRINT_FROM])


# The finder's loss.


# Relative to the cross-entropy at a symbol's core.
WEIGHT_OF_NOTHING, WEIGHT_OF_SMALL, WEIGHT_OF_OPTIONAL, WEIGHT_OF_MEASURES = 0.5, 0.15, 0.2, 0.25
MEASURE_SPAN = 12  # a target of 0..1 is an output of -6..6
NEGLIGIBLE = 1e-9  # a smaller gradient is dropped before it becomes a denormal, which is slow


@kernel
def cell_losses(z: np.ndarray, targets: np.ndarray, losses: np.ndarray, dz: np.ndarray) -> None:
    """Summed over the cells of each scene.

    z and dz are (CLASSES + MEASURES, cells, scenes). `targets` is (1 + MEASURES, cells, scenes),
    the bytes of `mark_cells` / 255. The classes have a softmax with cross-entropy. An optional
    cell's softmax leaves out "nothing", so it learns what is there, but not whether to say so.
    Each measure of a symbol has Huber's loss: squared up to an error of 1, then linear.
    """
    column, p = np.empty(CLASSES, z.dtype), np.empty(CLASSES, z.dtype)
    losses[:] = 0
    dz[:] = 0
    for cell, n in np.ndindex(z.shape[1:]):
        label, classes, weight = round(255 * targets[0, cell, n]), CLASSES, 1.0
        if label == IGNORED:
            continue
        if label >= OPTIONAL:
            label, classes, weight = label - OPTIONAL, NOTHING, WEIGHT_OF_OPTIONAL
        elif label >= SMALL:
            weight = WEIGHT_OF_SMALL if label == SMALL else WEIGHT_OF_NOTHING
        for k in range(classes):
            column[k] = z[k, cell, n]
        softmax(column[:classes], p[:classes])
        losses[n] += weight * cross_entropy(column[:classes], p[:classes], label)
        for k in range(classes):
            if k == label or p[k] > NEGLIGIBLE:
                dz[k, cell, n] = weight * (p[k] - (k == label))
        if label < SMALL:
            for k in range(MEASURES):
                error = z[CLASSES + k, cell, n] - MEASURE_SPAN * (targets[1 + k, cell, n] - 0.5)
                slope = min(max(error, -1), 1)
                losses[n] += weight * WEIGHT_OF_MEASURES * slope * (error - slope / 2)
                dz[CLASSES + k, cell, n] = weight * WEIGHT_OF_MEASURES * slope
