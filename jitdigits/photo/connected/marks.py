"""From ink to symbols: find the connected marks, and drop those that are not writing."""

import numpy as np
from scipy import ndimage

from jitdigits.errors import InputError
from jitdigits.inputs.style import stroke_width
from jitdigits.photo.connected.joining import join_strokes
from jitdigits.photo.connected.mark import Mark

MAX_MARKS = 2500
FAINTEST, DARK = 0.09, 0.3  # the least darkness that can be ink, and that surely is
# As shares of the main writing's darkness: where a mark's outline lies, and what it must reach.
OUTLINE, LEAST_LEVEL = 0.3, 0.42
FIRST_OUTLINE = 0.12  # the darkness of an outline at most, before the main writing is known
# How uneven the paper around a mark may be, beside the mark's own darkness. A shadow may cross
# a dark, bent mark, which cannot be the rim of the sheet.
UNEVEN, UNEVEN_IF_BENT = 0.3, 1.2
FLUSH = 0.85  # the share of its length at which a mark lies flush with the picture's edge
FILLS, LONG = 0.8, 0.6  # shares of the picture: a tightly cropped symbol, and a strip of desk

# The least size of the main writing as a share of the picture, if it is dark, bent or neither.
LEAST_DARK, LEAST_BENT, LEAST_STRAIGHT, LEAST_PIXELS = 1 / 80, 1 / 50, 1 / 12, 8
SLENDER, SLENDER_IF_LARGE, SLENDER_SYMBOL, FINE = 4.5, 2.4, 3.2, 9  # sizes, in strokes
# Beside the main writing.
SMALLEST_PIECE, LARGEST, THINNEST, THICKEST, ALIKE = 1 / 12, 5, 1 / 6, 3.5, 1.65
LOWEST, LOWEST_IF_FINE = 0.45, 0.3
WIDEST_WRITING, WIDEST_SYMBOL, WIDEST_SURE = 6, 2.5, 1.7  # in its own heights
MOST_DOUBT = 0.6  # that dropped ink leaves, when there is as much of it as in a whole symbol

COMPASS = np.array([(np.cos(a), np.sin(a)) for a in np.arange(8) * np.pi / 4])


def find(darkness: np.ndarray, grey: np.ndarray) -> list[Mark]:
    """The connected marks that lie on paper and are about as dark as the main writing."""
    outline = min(OUTLINE * float(darkness.max()), FIRST_OUTLINE)
    if not (first := _connected(darkness, grey, outline, FAINTEST)):
        return []
    level = typical(first).level
    return _connected(darkness, grey, OUTLINE * level, max(FAINTEST, LEAST_LEVEL * level))


def _connected(
    darkness: np.ndarray, grey: np.ndarray, threshold: float, least_level: float
) -> list[Mark]:
    threshold = max(threshold, FAINTEST / 2)
    labels, count = ndimage.label(darkness > threshold, np.ones((3, 3)))
    areas = np.bincount(labels[darkness > max(threshold, least_level)], minlength=count + 1)
    boxes, (height, width) = ndimage.find_objects(labels), darkness.shape
    found = []
    for number in np.argsort(-areas, kind="stable")[: 2 * MAX_MARKS]:
        if areas[number] < 3:
            break
        rows, columns = boxes[number - 1]
        mine = labels[rows, columns] == number
        values = darkness[rows, columns] * mine
        level = float(np.percentile(values[mine], 85))
        if level < least_level:
            continue
        stroke = float(stroke_width((values / level).clip(0, 1)))
        y, x = np.nonzero(mine)
        x, y = x + columns.start, y + rows.start
        to_edge = np.minimum(np.minimum(x, width - 1 - x), np.minimum(y, height - 1 - y))
        on_edge = np.mean(to_edge <= 1.5 * stroke) if to_edge.min() <= 1 else 0
        box = columns.start, rows.start, columns.stop, rows.stop
        mark = Mark(np.stack([x, y], axis=1), box, level, stroke, float(on_edge))
        if not _is_edge(mark, darkness.shape) and _is_on_paper(mark, labels, grey):
            found.append(mark)
        if len(found) == MAX_MARKS:  # the rest are smaller, so they are dust if this one is
            if mark.size > SMALLEST_PIECE * typical(found).size:
                raise InputError(f"over {MAX_MARKS:,} marks; crop the picture to the digits")
            break
    return found


def _is_on_paper(mark: Mark, labels: np.ndarray, grey: np.ndarray) -> bool:
    """Ink has one even shade around it.

    The rim of a sheet has two, and the grain of a desk many.
    """
    some = mark.sample(60)
    around = (some[:, None] + np.rint((mark.stroke + 4) * COMPASS).astype(int)).reshape(-1, 2)
    x, y = around[((around >= 0) & (around < grey.shape[::-1])).all(axis=1)].T
    shades = grey[y, x][labels[y, x] == 0]
    if len(shades) < 8:
        return True
    dark, light = np.percentile(shades, [20, 80])
    unevenness = (light - dark) / max(light, 1) / mark.level
    return bool(unevenness < (UNEVEN_IF_BENT if mark.level > DARK and mark.is_bent else UNEVEN))


def _is_edge(mark: Mark, shape: tuple[int, ...]) -> bool:
    """A sliver of desk or shadow along the picture's edge. A symbol only touches it."""
    is_bold = mark.level > DARK and mark.stroke > min(shape) / 14
    is_tight = is_bold and mark.size > FILLS * max(shape)
    is_tight_one = is_tight and mark.stroke > min(shape) / 6 and max(shape) > 1.5 * min(shape)
    if not mark.on_edge or is_tight_one:
        return False
    x, y = mark.points.T
    sides = x == 0, y == 0, x == shape[1] - 1, y == shape[0] - 1
    if max(map(np.count_nonzero, sides)) > FLUSH * mark.size:
        return True
    is_long = mark.width > LONG * shape[1] or mark.height > LONG * shape[0]
    return mark.is_along_edge and not is_tight and (is_long or mark.level < DARK or mark.is_bent)


def typical(marks: list[Mark]) -> Mark:
    """The mark that best stands for the writing: long, dark and inside the picture count most."""

    def weight(mark: Mark) -> float:
        slender = min(mark.slenderness, 12) ** 3
        upright = min(1, mark.height / mark.width) ** 2
        return slender * upright * mark.level**2 * mark.size**0.5 * (0.05 if mark.on_edge else 1)

    marks = sorted(marks, key=lambda mark: mark.size)
    share = np.cumsum([weight(mark) for mark in marks])
    return marks[np.searchsorted(share, share[-1] / 2)]


def symbols(marks: list[Mark], shape: tuple[int, ...]) -> tuple[list[Mark], float]:
    """Whole symbols, and the doubt, from 0 to 1, that the rest of the ink leaves."""
    if not (writing := [mark for mark in marks if _is_writing(mark, shape)]):
        return [], 0
    main = typical(writing)
    marks = [m for m in marks if m.size > SMALLEST_PIECE * main.size]
    marks = [m for m in marks if m.stroke < THICKEST * main.stroke]
    marks = join_strokes(marks, main)
    main = typical([mark for mark in marks if _is_writing(mark, shape)] or [main])

    kept = [mark for mark in marks if _is_symbol(mark, main)]
    lost = sum(len(m.points) for m in marks if not _is_symbol(m, main) and not m.is_along_edge)
    # A very wide mark may be several symbols that touch, of which only one will be read.
    lost += sum(len(m.points) // 2 for m in kept if m.width > WIDEST_SURE * m.height)
    return kept, MOST_DOUBT * min(1, lost / len(main.points))


def _is_writing(mark: Mark, shape: tuple[int, ...]) -> bool:
    """Whether it could be the main writing."""
    least = LEAST_BENT if mark.is_bent else LEAST_STRAIGHT
    if mark.level > DARK:
        least = LEAST_DARK
    elif mark.on_edge:
        return False
    slender = SLENDER_IF_LARGE if mark.size > min(shape) / 4 else SLENDER
    is_large_enough = mark.size >= max(LEAST_PIXELS, least * max(shape))
    is_upright = mark.width < WIDEST_WRITING * mark.height
    return is_large_enough and is_upright and mark.slenderness > slender


def _is_symbol(mark: Mark, main: Mark) -> bool:
    ratios = mark.height / main.height, mark.stroke / main.stroke, mark.level / main.level
    if mark.on_edge and not all(1 / ALIKE < ratio < ALIKE for ratio in ratios):
        return False
    is_scattered = len(mark.points) < 0.7 * mark.size * mark.stroke
    if is_scattered or mark.stroke < THINNEST * main.stroke:
        return False
    is_slender = mark.slenderness > min(SLENDER_SYMBOL, main.slenderness / ALIKE)
    is_tall = mark.height > (LOWEST_IF_FINE if mark.slenderness > FINE else LOWEST) * main.height
    fits = mark.width < WIDEST_SYMBOL * mark.height and mark.size < LARGEST * main.size
    return is_slender and is_tall and fits
