"""Which rows of a table are its title and header, and which columns its index, label and pixels."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import arrays
from jitdigits.inputs.matching import one_hot_rows
from jitdigits.inputs.names import LABEL_NAMES
from jitdigits.inputs.options import Options

INDEX_NAME = re.compile(r"|unnamed: \d+(\.\d+)?|index|idx|row|(image|row)?[ _]?id")
ASK = "say which with --label-column (a name, a number from 1, first or last)"
MOSTLY_ONE_HOT = 0.9  # of the rows; the others are then reported as damaged
MOST_CLASSES = 62  # digits and letters. A column with more values in as many rows holds no labels
MOST_SPARE_COLUMNS = 3  # beside the pixels: an index, an id and a label

Row = list[str]


class Plan(NamedTuple):
    pixels: list[int]  # column numbers, from 0
    label: list[int]  # none; one; or the two end pixels, if only their contents can tell
    one_hot: list[int] = []  # the label's columns, if the header sets them apart
    id: int | None = None  # a column that names the rows, or may do so


def as_number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _numbers(cells: Row) -> list[float]:
    return [number for number in map(as_number, cells) if number is not None]


def is_title(row: Row, width: int) -> bool:
    """A few words. A short row of numbers is a damaged image, and must not be passed over."""
    filled = [cell for cell in row if cell]
    numbers = len(_numbers(filled))
    return 2 * len(filled) < width and numbers <= 2 * (len(filled) - numbers)


def is_header(row: Row) -> bool:
    """Mostly names, or columns numbered 0, 1, 2, ... as pandas writes them."""
    numbers = _numbers(row)
    rises = int((np.diff(numbers) == 1).sum())
    return 2 * len(numbers) < sum(map(bool, row)) or rises >= max(3, len(numbers) - 3)


def plan(header: Row | None, rows: list[Row], options: Options) -> Plan:
    """From the first rows. Each rule sets some columns aside, and the rest are the pixels."""
    names, width = [name.lower() for name in header or []], len(rows[0])
    is_near = 0 <= width - (options.pixels or -width) <= MOST_SPARE_COLUMNS
    known = options.pixels if is_near or options.shape else None

    def is_image(count: int) -> bool:
        if known:
            return count in (known, 3 * known)
        return math.isqrt(count) ** 2 == count or arrays.colour_side(count) is not None

    columns = [c for c in range(width) if any(row[c] for row in [*rows, header] if row)]
    if not header and not is_image(len(columns) - 1):  # then an empty column is missing pixels
        columns = list(range(columns[0], columns[-1] + 1))
    indices = _leading_indices(columns, names, rows, is_image)
    columns = columns[len(indices) :]

    odd, given = _unlike_the_rest(columns, names), options.label_column
    if is_image(len(columns)) and not odd:  # all are pixels, so the flag is for another table
        given = None
    ids = [c for c in indices[::-1] + odd if names and names[c].endswith("id")]
    may_tell = len(rows) > MOST_CLASSES or not options.expects_labels
    unique = [c for c in odd if may_tell and len({row[c] for row in rows}) == len(rows)]
    unique = [c for c in unique if names[c] not in (*LABEL_NAMES, str(given).lower())]
    rest = [c for c in odd if c not in ids + unique]
    if is_image(len(columns) - len(odd)) and not rest and str(given).lower() not in names:
        columns, given = [c for c in columns if c not in odd], None
    label, one_hot = _label_columns(columns, rest, names, rows, given)
    pixels = _in_order([c for c in columns if c not in odd + label], names)
    id_column = next((c for c in ids + unique + indices[::-1] if c not in label), None)
    if ignored := [names[c] or str(c + 1) for c in odd if c not in (*label, *one_hot, id_column)]:
        notify(f"columns that are neither label nor pixels were passed over: {', '.join(ignored)}")

    has_no_label = not options.expects_labels and not is_image(len(columns) - 1)
    if label or one_hot or is_image(len(columns)) or has_no_label:
        return Plan(pixels, label, one_hot, id_column)
    return Plan(columns, [columns[0], columns[-1]], id=id_column)


def _leading_indices(
    columns: list[int], names: Row, rows: list[Row], is_image: Callable[[int], bool]
) -> list[int]:
    """The first columns, as far as they only number or name the rows."""
    rest = list(columns)
    while names and len(rest) > 2 and INDEX_NAME.fullmatch(names[rest[0]]):
        if not names[rest[0]] and is_image(len(rest) - 1) and not _counts(rows, rest[0]):
            break  # an unnamed label
        del rest[0]
    is_unnamed = len(_numbers(names)) == len(names)
    if is_unnamed and len(rest) > 2 and not is_image(len(rest)):
        has_two_spare = is_image(len(rest) - 2)
        has_room = has_two_spare or not is_image(len(rest) - 1) or len(rows) > MOST_CLASSES
        if has_room and _counts(rows, rest[0], in_order=not has_two_spare):
            del rest[0]
    return columns[: len(columns) - len(rest)]


def _unlike_the_rest(columns: list[int], names: Row) -> list[int]:
    """Pixel columns are named alike, as pixel17 or 3x14. A label's name stands out."""
    forms = {c: re.sub(r"\d+", "0", names[c]) for c in columns if names}
    form, count = Counter(forms.values()).most_common(1)[0] if forms else ("", 0)
    return [c for c in columns if forms[c] != form] if 2 * count > len(columns) else []


def _label_columns(
    columns: list[int], odd: list[int], names: Row, rows: list[Row], given: str | None
) -> tuple[list[int], list[int]]:
    """The label's column, if a flag or a name tells it; or else its one-hot columns."""
    known = [c for c in odd or columns if names and names[c] in LABEL_NAMES]
    label = [named(given, names, columns, len(rows[0]))] if given else known or odd
    one_hot = _headed_one_hot(rows, [] if known else odd)
    if one_hot and (not given or label[0] in one_hot):
        return [], one_hot
    if len(label) > 1:
        raise InputError(f"the label could be {' or '.join(names[c] for c in label[:5])}; {ASK}")
    return label, []


def _headed_one_hot(rows: list[Row], candidates: list[int]) -> list[int]:
    """Of the columns that are not named like pixels, those that hold a one-hot label."""
    binary = [c for c in candidates if all(as_number(row[c]) in (0, 1) for row in rows)]
    marks = np.array([[float(row[c]) for c in binary] for row in rows])
    return binary if len(binary) > 1 and _is_one_hot(marks, 1) else []


def one_hot_block(matrix: np.ndarray) -> slice | None:
    """The columns at either end of a table of numbers that hold one-hot labels, if any do."""
    width = matrix.shape[1]
    for at_end in (True, False):
        inwards = matrix[:, ::-1] if at_end else matrix
        reach = int((inwards[:4096] != 0).argmax(axis=1).max()) + 1  # of every row's outermost mark
        to_square = [width - side**2 for side in range(math.isqrt(width), 1, -1)]
        for size in [*to_square[:4], reach]:
            if 1 < size < width and _is_one_hot(inwards[:, :size], 2):
                return slice(width - size, width) if at_end else slice(size)
    return None


def _is_one_hot(block: np.ndarray, least_classes: int) -> bool:
    if one_hot_rows(block[:64]).mean() < MOSTLY_ONE_HOT / 2:  # a quick look at the first rows
        return False
    is_hot = one_hot_rows(block)
    return is_hot.mean() >= MOSTLY_ONE_HOT and block[is_hot].any(axis=0).sum() >= least_classes


def class_names(headings: Row, count: int) -> np.ndarray:
    """Of one-hot columns: label_3 and label_7 are 3 and 7. Without headings, they count from 0."""
    if len(set(headings)) < count:
        return np.arange(count)
    prefix = os.path.commonprefix(headings).rstrip("0123456789")
    if not all(heading[len(prefix) :].isdecimal() for heading in headings):
        prefix = re.sub(r"[^\W_]*$", "", prefix)  # cat and car keep their letters
    return np.array([heading[len(prefix) :] for heading in headings])


def _in_order(pixels: list[int], names: Row) -> list[int]:
    """By their numbers, for some programs sort the columns as pixel1, pixel10, pixel100."""
    if not names or len({re.sub(r"\d+", "0", names[c]) for c in pixels}) > 1:
        return pixels
    numbers = {c: tuple(map(int, re.findall(r"\d{1,9}", names[c]))) for c in pixels}
    is_x_then_y = pixels == sorted(pixels, key=lambda c: numbers[c][::-1])
    is_numbered = len(set(numbers.values())) == len(pixels)
    return sorted(pixels, key=lambda c: numbers[c]) if is_numbered and not is_x_then_y else pixels


def _counts(rows: list[Row], column: int, in_order: bool = False) -> bool:
    """Whether a column numbers the rows, as a saved index does."""
    cells = [row[column] for row in rows]
    numbers = _numbers(cells)
    if len(set(numbers)) < len(cells):
        return False
    return not in_order or (len(cells) > 2 and bool((np.diff(numbers) == 1).all()))


def named(label: str, names: Row, columns: list[int], width: int) -> int:
    word = label.strip().lower()
    if word in ("first", "last") and word not in names:
        return columns[0 if word == "first" else -1]
    if word.isdecimal() and 1 <= int(word) <= width:
        return int(word) - 1
    if names.count(word) != 1:
        raise InputError(f"{names.count(word) or 'no'} columns are called {label!r}; {ASK}")
    return names.index(word)


def label_end(first: Row, last: Row, inner: np.ndarray) -> int:
    """0 if the first column holds the labels, 1 if the last. `inner` is the pixels between them."""
    ranks = [_rank(first, inner[:, 0]), _rank(last, inner[:, -1])]
    if max(ranks) < 1 or ranks[0] == ranks[1]:
        raise InputError(f"cannot tell whether the first or the last column is the label; {ASK}")
    return ranks.index(max(ranks))


def _rank(cells: Row, neighbour: np.ndarray) -> int:
    """2 for words, 1 for numbers that look like labels, 0 for what could be a corner pixel."""
    numbers = np.array(_numbers(cells))
    if 2 * len(numbers) < len(cells):
        return 2
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    mostly_blank = counts.max(initial=len(values) == 0) >= 0.8 * counts.sum()
    if mostly_blank or counts[values != np.rint(values)].sum() > 1:
        return 0
    shades = len(values) > 100 or (3 * len(values) > len(cells) and values[-1] > MOST_CLASSES)
    like_neighbour = abs(numbers.mean() - neighbour.mean()) < 0.25 * numbers.std()
    return int(not shades and not like_neighbour)
