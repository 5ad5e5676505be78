"""From ink to symbols: find the connected marks, and drop those that are not writing."""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage, spatial

from jitdigits.errors import InputError
from jitdigits.inputs.style import stroke_width

# A piece of ink, and its measures.


# A mark is bent if its variance across is this share of that along it, and of its stroke squared.
BENT, BENT_IN_STROKES = 0.02, 0.4
ALONG_EDGE = 0.65  # the share of a mark near the picture's edge at which it runs along it


class Mark(NamedTuple):
    """Some connected ink, or several strokes that belong together."""

    points: np.ndarray  # (n, 2): x and y
    box: tuple[int, int, int, int]  # left, top, right, bottom
    level: float  # how dark it is
    stroke: float  # how wide its line is
    on_edge: float  # the share of it that runs along the picture's edge

    @property
    def width(self) -> int:
        return self.box[2] - self.box[0]

    @property
    def height(self) -> int:
        return self.box[3] - self.box[1]

    @property
    def size(self) -> int:
        return max(self.width, self.height)

    @property
    def is_bent(self) -> bool:
        across, along = np.linalg.eigvalsh(np.cov(self.sample(200).T))
        return bool(across > max(BENT * along, BENT_IN_STROKES * self.stroke**2))

    @property
    def slenderness(self) -> float:
        return self.size / self.stroke

    @property
    def is_along_edge(self) -> bool:
        return self.on_edge > ALONG_EDGE

    def sample(self, count: int) -> np.ndarray:
        return self.points[:: 1 + len(self.points) // count]

    def joined(self, other: Self) -> Self:
        a, b = self.box, other.box
        box = min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
        return self._replace(points=np.concatenate([self.points, other.points]), box=box)

    def ink(self, darkness: np.ndarray) -> np.ndarray:
        """This mark alone, with its soft edge: paper is 0 and ink 1."""
        left, top = max(0, self.box[0] - 2), max(0, self.box[1] - 2)
        crop = darkness[top : self.box[3] + 2, left : self.box[2] + 2]
        mine = np.zeros(crop.shape, bool)
        mine[self.points[:, 1] - top, self.points[:, 0] - left] = True
        return (crop / self.level).clip(0, 1) * ndimage.maximum_filter(mine, 3)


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
    """Ink has one even shade around it. The rim of a sheet has two, and a desk's grain many."""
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


# Joining the separate strokes of one symbol. Lengths are in heights of a symbol.


FARTHEST = 0.4  # marks that are further apart are never joined
FULL_HEIGHT, MANY = 0.7, 4  # with this many marks so tall, the main mark is a whole symbol
WIDEST, WIDEST_OF_MANY, TALLEST_OF_MANY = 1.7, 1.45, 1.5  # of a joined symbol
SPECK = 2.2  # in widths of its own stroke
FLAT, PART = 0.42, 0.78  # the heights of a roof or foot, and of a part of a symbol

# The gap that may lie between two strokes, for each way in which they can belong together.
SKIPPED_PEN, SPECK_GAP, ROOF_GAP, CORNER_GAP, OVERLAID_GAP = 0.035, 0.08, 0.27, 0.14, 0.08
STACKED_GAP, STACKED_PART_GAP = 0.09, 0.22


def join_strokes(marks: list[Mark], main: Mark) -> list[Mark]:
    """Join the closest pairs first, as long as the result is still shaped like one symbol."""
    boxes, pairs = np.array([mark.box for mark in marks]), []
    for i, mark in enumerate(marks):
        apart = np.maximum(boxes[i, :2] - boxes[:i, 2:], boxes[:i, :2] - boxes[i, 2:]).max(axis=1)
        if len(near := np.flatnonzero(apart < FARTHEST * main.size)):
            tree = spatial.KDTree(mark.sample(1000))
            pairs += [(tree.query(marks[j].sample(300))[0].min(), i, j) for j in near]

    groups, owner = dict(enumerate(marks)), np.arange(len(marks))
    many = sum(mark.height > FULL_HEIGHT * main.height for mark in marks) >= MANY
    for gap, i, j in sorted(pairs):
        big, small = sorted((owner[i], owner[j]), key=lambda group: -groups[group].height)
        if big != small and _belong(groups[big], groups[small], gap, main, many):
            groups[big] = groups[big].joined(groups.pop(small))
            owner[owner == small] = big
    return list(groups.values())


def _belong(big: Mark, small: Mark, gap: float, main: Mark, many: bool) -> bool:
    both = big.joined(small)
    size = max(both.height, main.height)
    is_wider = both.width > 1.1 * max(big.width, small.width)
    if is_wider and both.width > (WIDEST_OF_MANY if many else WIDEST) * size:
        return False
    if many and both.height > TALLEST_OF_MANY * max(main.height, PART * big.height):
        return False
    is_part = small.height < PART * both.height
    if is_part and gap <= max(2.5, SKIPPED_PEN * size):
        return True
    if small.is_along_edge > big.is_along_edge or small.level < big.level / 2:
        return False
    if small.size < SPECK * small.stroke:
        return gap < SPECK_GAP * size
    if small.height < FLAT * size:  # the roof of a 5, the foot of a 1
        return gap < ROOF_GAP * size
    overlap = (big.width + small.width - both.width) / min(big.width, small.width)
    if big.height + small.height < 1.25 * both.height:  # one above the other
        are_parts = many or max(big.width / big.height, small.width / small.height) > 1.25
        return overlap > 0 and gap < (STACKED_PART_GAP if are_parts else STACKED_GAP) * both.height
    if is_part and both.width < 1.1 * size:  # the open corner of a 4, which ends above its foot
        return gap < CORNER_GAP * size and small.box[3] < big.box[3] - size / 5
    return overlap > PART and gap < OVERLAID_GAP * size
