"""Reading order: from scattered symbols to lines, numbers and columns.

Distances are in heights of a digit. "Along" and "down" follow the page, however it is tilted.
"""

import math
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from jitdigits.photo.reading import LEAST_SIGN, Character, Line, Number, Reading

TILTS = np.radians(np.arange(-18, 18.1, 0.5))
NEIGHBOURS, REACH = 12, 8  # how many neighbours may show a digit's line, and how far away
LEVEL = 0.2  # two digits that differ by about this much are still level with each other
TILT_COST = 5  # a tilt must line up this many more pairs per radian than no tilt does
SAME_LINE = 0.62  # the most that a digit may lie above or below its line
STACKED = 0.2  # a digit that is no further along than this cannot follow on the same line

NUMBER_GAP = 0.6  # a wider gap separates two numbers
# A grid has so many gaps, and this share of wide ones. Its narrow gaps are LOOSE, and their digits
# stand nearly as far apart as the others. Its columns are this share of the usual pitch at least.
FEWEST_IN_GRID, LEAST_WIDE, LOOSE, ALIKE_PITCH, NARROWEST_COLUMN = 3, 0.2, 0.3, 1.6, 0.5
NARROWEST = 0.45  # a 1 counts as this wide, since people leave it the room of any digit
GAP_DOUBTS = (0.6, 1), (0, 0.5)  # by the ratio of the two gaps
DASH_DOUBTS = (0.75, 1.2), (0, 0.5)  # by the length of a minus, which may only fill a form's cell
SIGN_GAP, SIGN_DOWN = 0.6, 0.75  # how far from a digit a sign may lie, along and down
SIGN_SCALE = 1.8  # how much its size may differ from what the digit calls for
LEADING_POINT = 0.95  # the confidence that the point of ".5" needs, since specks are common
BORDER_REACH, BORDER_INK = 0.58, 0.5  # a cell's border goes this far up and down, and is this dark


def tilt_of(digits: list[Character]) -> float:
    """The angle at which the most pairs of neighbours are level."""
    if len(digits) < 2:
        return 0
    places = np.array([(d.x, d.y) for d in digits])
    heights = np.array([d.height for d in digits])
    _, near = KDTree(places).query(places, min(len(digits), NEIGHBOURS))
    offsets = (places[near] - places[:, None]) / heights[:, None, None]
    dx, dy = offsets[(offsets[..., 0] > 0) & (offsets[..., 0] < REACH)].T
    level = [np.exp(-(((dy * np.cos(a) - dx * np.sin(a)) / LEVEL) ** 2)).sum() for a in TILTS]
    return float(TILTS[np.argmax(level - TILT_COST * np.abs(TILTS))])


def on_page(symbol: Character, tilt: float) -> tuple[float, float]:
    """Its place along and down, in pixels."""
    cos, sin = math.cos(tilt), math.sin(tilt)
    return symbol.x * cos + symbol.y * sin, symbol.y * cos - symbol.x * sin


def in_rows(digits: list[Character], tilt: float) -> list[list[Character]]:
    """From the left, each digit joins the row whose end it continues best, so rows may bend."""
    rows: list[list[Character]] = []
    ends: list[tuple[float, float, float]] = []  # each row's along, down and height there
    for digit in sorted(digits, key=lambda d: on_page(d, tilt)):
        along, down = on_page(digit, tilt)
        offsets = [
            abs(down - end_down) / max(height, digit.height)
            if along - end_along > STACKED * min(height, digit.height)
            else math.inf
            for end_along, end_down, height in ends
        ]
        if offsets and min(offsets) < SAME_LINE:
            best = int(np.argmin(offsets))
            rows[best].append(digit)
            ends[best] = along, (ends[best][1] + down) / 2, (ends[best][2] + digit.height) / 2
        else:
            rows.append([digit])
            ends.append((along, down, digit.height))
    return sorted(rows, key=lambda row: np.mean([on_page(d, tilt)[1] for d in row]))


def arranged(
    symbols: list[Character], others: list[Character], grey: np.ndarray, tilt: float
) -> list[Line]:
    """`others` are letters and operators. `grey` is dark on light, to look for borders in."""
    digits = [s for s in symbols if not s.is_sign]
    signs = [s for s in symbols if s.is_sign and s.confidence >= LEAST_SIGN]
    faint_signs = [s for s in symbols if s.is_sign and s.confidence < LEAST_SIGN]
    rows, lines = in_rows(digits, tilt), []
    page_pitch = _grid_pitch([pair for row in rows for pair in pairwise(row)], tilt)
    for row in rows:
        grid_pitch = page_pitch or _grid_pitch(list(pairwise(row)), tilt)
        for k, last in enumerate([None, *row[:-1]]):
            for sign in _signs_before(row[k], last, faint_signs, tilt):
                row[k] = row[k]._replace(doubt=sign.confidence**2)
        line: Line = [_signs_before(row[0], None, signs, tilt) + row[:1]]
        narrowest = math.inf  # of the gaps that part two numbers with nothing else to show it
        for left, right in pairwise(row):
            between = _signs_before(right, left, signs, tilt)
            pairs = pairwise([left, *between[:1], right])
            is_far = any(_gap(a, b, tilt) > NUMBER_GAP for a, b in pairs)
            if grid_pitch and _pitch(left, right, tilt) > NARROWEST_COLUMN * grid_pitch:
                is_far |= not between or between[0].label == "-"
            borders = _borders(left, right, grey, tilt)
            if is_far or borders or _is_between(others, left, right, tilt):
                number = [*_signs_before(right, None, between, tilt), right]
                follows_mark = _is_between(others + signs, left, right, tilt)
                empty_cells = max(0, borders - 1)
                number[0] = number[0]._replace(follows_mark=follows_mark, empty_cells=empty_cells)
                line.append(number)
                if not (borders or follows_mark):
                    narrowest = min(narrowest, _gap(left, right, tilt))
            else:
                line[-1] += [*between[:1], right]
        lines.append([_with_doubts(number, narrowest, tilt) for number in line])
    return lines


def _with_doubts(number: Number, narrowest: float, tilt: float) -> Number:
    """A gap within a number is doubtful if one not much wider parts two numbers of its line.
    So is a long minus."""
    judged = number[:1]
    for left, right in pairwise(number):
        doubt = np.interp(_gap(left, right, tilt) / max(narrowest, NUMBER_GAP), *GAP_DOUBTS)
        if left.label == "-":
            doubt = max(doubt, np.interp(left.width / right.height, *DASH_DOUBTS))
        judged.append(right._replace(doubt=max(right.doubt, float(doubt))))
    return judged


def with_marks(lines: list[Line], marks: list[Character], tilt: float) -> list[Line]:
    """The lines, with each mark put in its place. Nothing that they hold moves or is lost."""
    lines, strays = [[list(number) for number in line] for line in lines], []
    places = [(line, s) for line in lines for number in line for s in number if not s.is_sign]
    for mark in marks:
        along, down = on_page(mark, tilt)
        level = [p for p in places if abs(on_page(p[1], tilt)[1] - down) < SAME_LINE * p[1].height]
        if not level:
            strays.append(mark)
            continue
        line, nearest = min(level, key=lambda place: math.dist(place[1][2:4], mark[2:4]))
        [number] = [number for number in line if any(s is nearest for s in number)]
        is_inside = on_page(number[0], tilt)[0] < along < on_page(number[-1], tilt)[0]
        gap = max(_gap(nearest, mark, tilt), _gap(mark, nearest, tilt))
        if is_inside or (gap < NUMBER_GAP and mark.height < SIGN_SCALE * nearest.height):
            number.insert(sum(on_page(s, tilt)[0] < along for s in number), mark)
        else:
            line.insert(sum(on_page(n[0], tilt)[0] < along for n in line), [mark])
    for row in in_rows(strays, tilt):
        above = sum(on_page(line[0][-1], tilt)[1] < on_page(row[0], tilt)[1] for line in lines)
        lines.insert(above, [[mark] for mark in row])
    return lines


def _grid_pitch(pairs: list[tuple[Character, Character]], tilt: float) -> float | None:
    """The distance from digit to digit, if the page is a grid of single digits.

    A page of numbers has two kinds of gap. In a grid the narrow gaps are much like the wide ones.
    """
    gaps = np.array([_gap(*pair, tilt) for pair in pairs])
    pitches = np.array([_pitch(*pair, tilt) for pair in pairs])
    is_wide = gaps > NUMBER_GAP
    if len(pairs) < FEWEST_IN_GRID or not LEAST_WIDE <= is_wide.mean() < 1:
        return None
    are_alike = np.median(pitches[is_wide]) < ALIKE_PITCH * np.median(pitches[~is_wide])
    is_loose = np.median(gaps[~is_wide]) > LOOSE
    return float(np.median(pitches)) if are_alike and is_loose else None


def _pitch(left: Character, right: Character, tilt: float) -> float:
    return on_page(right, tilt)[0] - on_page(left, tilt)[0]


def _is_between(marks: list[Character], left: Character, right: Character, tilt: float) -> bool:
    (start, top), (end, bottom) = on_page(left, tilt), on_page(right, tilt)
    return any(
        start + left.width / 2 < along < end - right.width / 2
        and abs(down - (top + bottom) / 2) < max(left.height, right.height) / 2
        for along, down in (on_page(mark, tilt) for mark in marks)
    )


def _gap(left: Character, right: Character, tilt: float) -> float:
    height = max(left.height, right.height)
    widths = [s.width if s.is_sign else max(s.width, NARROWEST * height) for s in (left, right)]
    return (_pitch(left, right, tilt) - sum(widths) / 2) / height


def _signs_before(
    digit: Character, last: Character | None, signs: list[Character], tilt: float
) -> list[Character]:
    """The surest sign between the last digit and this one, or that starts a number, if any."""
    along, down = on_page(digit, tilt)
    fitting = []
    for sign in signs:
        sign_along, sign_down = on_page(sign, tilt)
        lower = (sign_down - down) / digit.height
        is_in_place = (
            0 < lower < SIGN_DOWN if sign.label in (".", ",") else abs(lower) < SIGN_DOWN / 2
        )
        if last:
            may_stand = sign_along > on_page(last, tilt)[0]
        else:
            may_stand = sign.label == "-" or (sign.label == "." and sign.confidence > LEADING_POINT)
        is_near = sign_along < along and _gap(sign, digit, tilt) < SIGN_GAP
        is_in_scale = 1 / SIGN_SCALE < sign.height / digit.height < SIGN_SCALE
        if is_in_place and may_stand and is_near and is_in_scale:
            fitting.append(sign)
    return sorted(fitting, key=lambda sign: -sign.confidence)[:1]


def _borders(left: Character, right: Character, grey: np.ndarray, tilt: float) -> int:
    """How many lines run between two digits that are taller than they, and about as dark.

    Lines that have no room for a digit between them count as one.
    """
    height = max(left.height, right.height)
    count = 48 * max(2, round(_pitch(left, right, tilt) / height))
    shares = np.linspace(0, 1, count)
    down = np.linspace(-BORDER_REACH, BORDER_REACH, 24)[:, None] * height
    x = left.x + shares * (right.x - left.x) - down * math.sin(tilt)
    y = left.y + shares * (right.y - left.y) + down * math.cos(tilt)
    patch = ndimage.map_coordinates(grey, [y, x], float, order=0, mode="nearest")
    dark = ndimage.maximum_filter1d(np.percentile(patch, 75) - patch, 9, axis=1)
    start, end = np.array([left.width, right.width]) / 2 / max(1, right.x - left.x)
    in_gap = (start < shares) & (shares < 1 - end)
    ink = np.percentile(dark[4:-4, ~in_gap].max(axis=1), 50)
    places = shares[in_gap & (dark.min(axis=0) > BORDER_INK * max(ink, 1))] * (right.x - left.x)
    return int(np.count_nonzero(np.diff(places, prepend=-np.inf) > height))


def has_digits(line: Line) -> bool:
    """And not only marks that were left out."""
    return any(symbol.confidence and not symbol.is_sign for number in line for symbol in number)


def table(reading: Reading) -> list[list[Number]]:
    """The numbers in rows and columns. A cell with nothing written in it stays empty."""

    def span(number: Number) -> tuple[float, float]:
        first, last = number[0], number[-1]
        height = first.height if has_digits([number]) else 0  # a mark may be a tall bracket
        return (
            on_page(first, reading.tilt)[0] - max(first.width, height) / 2,
            on_page(last, reading.tilt)[0] + max(last.width, height) / 2,
        )

    lines = list(filter(has_digits, reading.with_doubts))
    cells = [(row, number) for row, line in enumerate(lines) for number in line]
    columns: list[dict[int, Number]] = []
    column_end = -math.inf
    for row, number in sorted(cells, key=lambda cell: sum(span(cell[1]))):
        start, end = span(number)
        if start > column_end or row in columns[-1]:
            columns.append({})
            column_end = end
        columns[-1][row], column_end = number, (column_end + end) / 2

    with_empty = columns[:1]
    for before, column in pairwise(columns):
        skipped = [number[0].empty_cells for row, number in column.items() if row in before]
        with_empty += [{}] * min(skipped, default=0) + [column]
    return [[column.get(row, []) for column in with_empty] for row in range(len(lines))]
