"""From ink to digits: drop what is not writing, join separate strokes, and sort into lines."""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage, spatial

from jitdigits.errors import InputError
from jitdigits.inputs.style import stroke_width

FAINTEST = 0.09  # the least darkness that can be ink
MAX_MARKS = 5000
COMPASS = np.array([(np.cos(a), np.sin(a)) for a in np.arange(8) * np.pi / 4])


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
        across, along = np.linalg.eigvalsh(np.cov(self.points[:: 1 + len(self.points) // 200].T))
        return bool(across > max(0.02 * along, 0.4 * self.stroke**2))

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


def find(darkness: np.ndarray, grey: np.ndarray) -> list[Mark]:
    """The connected marks that lie on paper and are about as dark as the main writing."""
    peak = float(darkness.max())
    first = _connected(darkness, grey, max(FAINTEST / 2, min(0.3 * peak, 0.12)), FAINTEST)
    if not first:
        return []
    level = typical(first).level
    return _connected(darkness, grey, max(FAINTEST / 2, 0.3 * level), max(FAINTEST, 0.42 * level))


def _connected(
    darkness: np.ndarray, grey: np.ndarray, threshold: float, least_level: float
) -> list[Mark]:
    labels, count = ndimage.label(darkness > threshold, np.ones((3, 3)))
    areas = np.bincount(labels[darkness > max(threshold, least_level)], minlength=count + 1)
    boxes, (height, width) = ndimage.find_objects(labels), darkness.shape
    found = []
    for number in np.argsort(-areas, kind="stable")[:MAX_MARKS]:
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
    return found


def _is_on_paper(mark: Mark, labels: np.ndarray, grey: np.ndarray) -> bool:
    """Ink has one even shade around it.

    The rim of a sheet has two, and the grain of a desk many.
    """
    some = mark.points[:: 1 + len(mark.points) // 60]
    around = (some[:, None] + np.rint((mark.stroke + 4) * COMPASS).astype(int)).reshape(-1, 2)
    x, y = around[((around >= 0) & (around < grey.shape[::-1])).all(axis=1)].T
    shades = grey[y, x][labels[y, x] == 0]
    if len(shades) < 8:
        return True
    dark, light = np.percentile(shades, [20, 80])
    unevenness = (light - dark) / max(light, 1) / mark.level
    # A dark, bent mark is no rim: a shadow may be crossing it.
    return bool(unevenness < 0.3 or (unevenness < 1.2 and mark.level > 0.3 and mark.is_bent))


def _is_edge(mark: Mark, shape: tuple[int, ...]) -> bool:
    """A sliver of desk or shadow along the picture's edge. A digit only touches it."""
    is_tight = mark.level > 0.4 and mark.size > 0.8 * max(shape) and mark.stroke > min(shape) / 14
    if not mark.on_edge or (
        is_tight and mark.stroke > min(shape) / 6 and max(shape) > 1.5 * min(shape)
    ):
        return False  # the second is a tightly cropped 1
    x, y = mark.points.T
    sides = x == 0, y == 0, x == shape[1] - 1, y == shape[0] - 1
    if max(map(np.count_nonzero, sides)) > 0.85 * mark.size:
        return True
    is_long = mark.width > 0.6 * shape[1] or mark.height > 0.6 * shape[0]
    return mark.on_edge > 0.7 and not is_tight and (is_long or mark.level < 0.3 or mark.is_bent)


def typical(marks: list[Mark]) -> Mark:
    """The mark that best stands for the writing: long, dark and inside the picture count most."""

    def weight(mark: Mark) -> float:
        slender = min(mark.size / mark.stroke, 12) ** 3
        upright = min(1, mark.height / mark.width) ** 2
        return slender * upright * mark.level**2 * mark.size**0.5 * (0.05 if mark.on_edge else 1)

    marks = sorted(marks, key=lambda mark: mark.size)
    share = np.cumsum([weight(mark) for mark in marks])
    return marks[np.searchsorted(share, share[-1] / 2)]


def digits(marks: list[Mark], shape: tuple[int, ...]) -> list[Mark]:
    """Whole digits, and nothing else."""

    def is_writing(mark: Mark) -> bool:
        least = max(shape) / (80 if mark.level > 0.3 else 50 if mark.is_bent else 12)
        if mark.size < max(8, least) or (mark.on_edge and mark.level < 0.25):
            return False
        slender = mark.size / mark.stroke > (2.4 if mark.size > min(shape) / 4 else 4.5)
        return slender and mark.width < 6 * mark.height

    if not (writing := list(filter(is_writing, marks))):
        return []
    main = typical(writing)
    marks = [m for m in marks if m.size > main.size / 12 and m.stroke < 3.5 * main.stroke]
    if len(marks) >= MAX_MARKS / 2:
        raise InputError(f"over {MAX_MARKS // 2:,} marks; crop the picture to the digits")
    marks = _join_strokes(marks, main)
    main = typical([m for m in marks if is_writing(m)] or [main])

    def is_digit(mark: Mark) -> bool:
        alike = 0.6 < mark.height / main.height < 1.6 and 0.6 < mark.stroke / main.stroke < 1.7
        if mark.on_edge and not (alike and mark.level > 0.7 * main.level):
            return False
        if len(mark.points) < 0.7 * mark.size * mark.stroke or mark.stroke < main.stroke / 6:
            return False  # scattered bits, or a hairline
        slender = mark.size / mark.stroke > min(3.2, 0.6 * main.size / main.stroke)
        tall = mark.height > (0.3 if mark.size / mark.stroke > 9 else 0.45) * main.height
        return slender and tall and mark.width < 2.5 * mark.height and mark.size < 5 * main.size

    return list(filter(is_digit, marks))


def _join_strokes(marks: list[Mark], main: Mark) -> list[Mark]:
    """Join the closest pairs first, as long as the result is still shaped like one digit."""
    boxes, pairs = np.array([mark.box for mark in marks]), []
    for i, mark in enumerate(marks):
        apart = np.maximum(boxes[i, :2] - boxes[:i, 2:], boxes[:i, :2] - boxes[i, 2:]).max(axis=1)
        if len(near := np.flatnonzero(apart < 0.4 * main.size)):
            tree = spatial.KDTree(mark.points[:: 1 + len(mark.points) // 1000])
            for j in near:
                gap = tree.query(marks[j].points[:: 1 + len(marks[j].points) // 300])[0].min()
                pairs.append((gap, i, j))

    groups, owner = dict(enumerate(marks)), np.arange(len(marks))
    many = sum(mark.height > 0.7 * main.height for mark in marks) >= 4
    for gap, i, j in sorted(pairs):
        big, small = sorted((owner[i], owner[j]), key=lambda group: -groups[group].height)
        if big != small and _belong(groups[big], groups[small], gap, main, many):
            groups[big] = groups[big].joined(groups.pop(small))
            owner[owner == small] = big
    return list(groups.values())


def _belong(big: Mark, small: Mark, gap: float, main: Mark, many: bool) -> bool:
    """Whether two marks are strokes of one digit. `many` says that `main` is a whole digit."""
    both = big.joined(small)
    size = max(both.height, main.height)
    if both.width > max((1.45 if many else 1.7) * size, 1.1 * big.width, 1.1 * small.width) or (
        many and both.height > 1.5 * max(main.height, 0.75 * big.height)
    ):
        return False
    if gap <= max(2.5, 0.035 * size) and small.height < 0.8 * both.height:  # a pen that skipped
        return True
    if small.on_edge > 0.6 > big.on_edge or small.level < 0.5 * big.level:
        return False
    if small.size < 2.2 * small.stroke:  # a speck, unless it nearly touches
        return gap < 0.08 * size
    if small.height < 0.42 * size:  # the roof of a 5, the foot of a 1
        return gap < 0.27 * size
    overlap = (big.width + small.width - both.width) / min(big.width, small.width)
    if big.height + small.height < 1.25 * both.height:  # one above the other
        is_part = many or max(big.width / big.height, small.width / small.height) > 1.25
        return overlap > 0 and gap < (0.22 if is_part else 0.09) * both.height
    if small.height < 0.78 * both.height and both.width < 1.1 * size:  # the open corner of a 4
        return gap < 0.14 * size and small.box[3] < big.box[3] - 0.2 * size
    return overlap > 0.8 and gap < 0.08 * size


def in_lines(marks: list[Mark]) -> list[list[Mark]]:
    """Reading order. From left to right, each digit goes on the line that it continues best."""
    lines: list[list[Mark]] = []

    def shared(line: list[Mark], mark: Mark) -> float:
        last = line[-1]
        common = min(last.box[3], mark.box[3]) - max(last.box[1], mark.box[1])
        return common / min(last.height, mark.height)

    for mark in sorted(marks, key=lambda mark: mark.box[0] + mark.box[2]):
        best = max(lines, key=lambda line: shared(line, mark), default=None)
        if best and shared(best, mark) > 0.25:
            best.append(mark)
        else:
            lines.append([mark])
    return sorted(lines, key=lambda line: np.mean([m.box[1] + m.box[3] for m in line]))
