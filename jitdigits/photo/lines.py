"""Reading order: from scattered symbols to lines, numbers and columns.

Distances are in heights of a digit. "Along" and "down" follow the page, however it is tilted.
"""

import math
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from jitdigits.photo.reading import Character, Line, Number, Reading

TILTS = np.radians(np.arange(-18, 18.1, 0.5))
NEIGHBOURS, REACH = 12, 8  # how many neighbours may show a digit's line, and how far away
LEVEL = 0.2  # two digits that differ by about this much are still level with each other
TILT_COST = 5  # a tilt must line up this many more pairs per radian than no tilt does
SAME_LINE = 0.62  # the most that a digit may lie above or below its line
STACKED = 0.2  # a digit that is no further along than this cannot follow on the same line

NUMBER_GAP = 0.6  # a wider gap separates two numbers
NARROWEST = 0.45  # a 1 counts as this wide, since people leave it the room of any digit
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
    steps = (places[near] - places[:, None]) / heights[:, None, None]
    dx, dy = steps[(steps[..., 0] > 0) & (steps[..., 0] < REACH)].T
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


def arranged(symbols: list[Character], grey: np.ndarray) -> tuple[list[Line], float]:
    """The lines and their tilt. `grey` is the picture as dark on light, to look for borders in."""
    digits, signs = [s for s in symbols if not s.is_sign], [s for s in symbols if s.is_sign]
    tilt = tilt_of(digits)
    lines = []
    for row in in_rows(digits, tilt):
        line: Line = [_signs_before(row[0], None, signs, tilt) + row[:1]]
        for left, right in pairwise(row):
            between = _signs_before(right, left, signs, tilt)
            steps = pairwise([left, *between[:1], right])
            is_far = any(_gap(a, b, tilt) > NUMBER_GAP for a, b in steps)
            if is_far or _has_border(left, right, grey, tilt):
                line.append([*_signs_before(right, None, between, tilt), right])
            else:
                line[-1] += [*between[:1], right]
        lines.append(line)
    return lines, tilt


def _gap(left: Character, right: Character, tilt: float) -> float:
    height = max(left.height, right.height)
    widths = [s.width if s.is_sign else max(s.width, NARROWEST * height) for s in (left, right)]
    return (on_page(right, tilt)[0] - on_page(left, tilt)[0] - sum(widths) / 2) / height


def _signs_before(
    digit: Character, last: Character | None, signs: list[Character], tilt: float
) -> list[Character]:
    """The surest sign between the last digit and this one, or that starts a number, if any."""
    along, down = on_page(digit, tilt)
    fitting = []
    for sign in signs:
        sign_along, sign_down = on_page(sign, tilt)
        lower = (sign_down - down) / digit.height
        is_in_place = abs(lower) < SIGN_DOWN / 2 if sign.label == "-" else 0 < lower < SIGN_DOWN
        if last:
            may_stand = sign_along > on_page(last, tilt)[0]
        else:
            may_stand = sign.label == "-" or (sign.label == "." and sign.confidence > LEADING_POINT)
        is_near = sign_along < along and _gap(sign, digit, tilt) < SIGN_GAP
        is_in_scale = 1 / SIGN_SCALE < sign.height / digit.height < SIGN_SCALE
        if is_in_place and may_stand and is_near and is_in_scale:
            fitting.append(sign)
    return sorted(fitting, key=lambda sign: -sign.confidence)[:1]


def _has_border(left: Character, right: Character, grey: np.ndarray, tilt: float) -> bool:
    """Whether a line that is taller than the digits, and about as dark, runs between them."""
    height, shares = max(left.height, right.height), np.linspace(0, 1, 96)
    down = np.linspace(-BORDER_REACH, BORDER_REACH, 24)[:, None] * height
    x = left.x + shares * (right.x - left.x) - down * math.sin(tilt)
    y = left.y + shares * (right.y - left.y) + down * math.cos(tilt)
    patch = ndimage.map_coordinates(grey, [y, x], float, order=0, mode="nearest")
    dark = ndimage.maximum_filter1d(np.percentile(patch, 75) - patch, 9, axis=1)
    start, end = np.array([left.width, right.width]) / 2 / max(1, right.x - left.x)
    in_gap = (start < shares) & (shares < 1 - end)
    ink = np.percentile(dark[4:-4, ~in_gap].max(axis=1), 50)
    return bool(dark.min(axis=0)[in_gap].max(initial=0) > BORDER_INK * max(ink, 1))


def table(reading: Reading) -> list[list[str]]:
    """The numbers in rows and columns. A cell with nothing written in it stays empty."""

    def span(number: Number) -> tuple[float, float]:
        first, last = number[0], number[-1]
        return (
            on_page(first, reading.tilt)[0] - max(first.width, first.height) / 2,
            on_page(last, reading.tilt)[0] + max(last.width, last.height) / 2,
        )

    cells = [(row, number) for row, line in enumerate(reading.lines) for number in line]
    columns: list[dict[int, str]] = []
    column_end = -math.inf
    for row, number in sorted(cells, key=lambda cell: sum(span(cell[1]))):
        start, end = span(number)
        if start > column_end or row in columns[-1]:
            columns.append({})
            column_end = end
        columns[-1][row], column_end = reading.spelt(number), (column_end + end) / 2
    return [[column.get(row, "") for column in columns] for row in range(len(reading.lines))]
