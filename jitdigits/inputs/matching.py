"""Giving each image its label from another array or table: by name if there is one, else by row."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain, islice, product
from pathlib import Path

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import names
from jitdigits.inputs.folders import PICTURE
from jitdigits.inputs.named_arrays import Content, NamedArray
from jitdigits.inputs.options import Options, Unlabelled

Components = tuple[str, ...]  # of a path
NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
SAID_LABEL = re.compile(rf"(?i){names.LABEL_SAID}(?P<label>-?\d+|\D+?(?=[-_ .(]+(id[-_ ]?)?\d|$))")
CLASS_AND_NUMBER = re.compile(r"^(?P<label>-?\d{1,3}|\D+?)[-_ .(]+(?P<number>\d+)\)?$")
NO_CLASSES = {"img", "image", "dsc", "dscf", "dscn", "pxl", "photo", "scan", "train", "test"}
MOST_TRIED = 1000  # ways in which a table's columns might make up the file names


def as_vector(labels: np.ndarray, counts: tuple[int, ...]) -> np.ndarray:
    """A column, a row or a one-hot matrix, as a vector. Its length is one of `counts`."""
    labels = labels.reshape([side for side in labels.shape if side != 1] or [1])
    if labels.ndim > 2:
        raise InputError("these are images, not labels; check for swapped files")
    if labels.ndim == 1:
        return labels
    for matrix in (labels, labels.T):  # (n, classes), or MATLAB's (classes, n)
        if len(matrix) in counts and matrix.dtype.kind in "buif":
            marks = np.where(matrix == -1, 0, matrix)  # some sets have -1 for the other classes
            if one_hot_rows(marks).all():
                return marks.argmax(axis=1)
    raise InputError(
        f"labels shaped {labels.shape} are multi-label, or not one-hot for each image; "
        "give one label per image"
    )


def one_hot_rows(matrix: np.ndarray) -> np.ndarray:
    return ((matrix == 1).sum(axis=1) == 1) & (np.count_nonzero(matrix, axis=1) == 1)


def join(images: Content, labels: Content, is_table: bool, found: Iterable[NamedArray]) -> Content:
    """The images that have a label, with those labels. `found` is all that lies beside them."""
    count = len(images.values)
    vector = as_vector(labels.values, (count, images.values.shape[-1]))
    if is_table and not labels.ids and len(vector) == count + 1:
        vector = _without_header(vector)
    labels = labels._replace(values=vector)
    if images.holds_files:
        by_name = _by_file_name(images.values, labels, found)
        if by_name.labels is None and (rows := _rows_by_parts(images.values, labels.cells)):
            return images._replace(labels=vector[rows])
        if labels.ids:
            return by_name
        notify("the labels name no files, so they are taken in the order of the file names")
    elif images.ids and labels.ids:
        return images._replace(labels=vector[_rows_by_id(images.ids, labels.ids)])
    elif ids := images.ids or labels.ids:
        keys = list(map(_key, ids))
        are_row_numbers = set(keys) in ({*range(len(keys))}, {*range(1, len(keys) + 1)})
        if are_row_numbers and keys != sorted(keys):
            raise InputError(
                f"the {'images' if images.ids else 'labels'} have shuffled row numbers as ids, and "
                "the other side has none; sort by the ids, or remove them to pair row by row"
            )
    return images._replace(labels=vector)


def _without_header(labels: np.ndarray) -> np.ndarray:
    """For a column with one label too many. pandas heads an unnamed column with 0."""
    if labels[0] == 0 or (labels.dtype.kind == "U" and labels[0] not in labels[1:]):
        notify(f"the first label, {labels[0]}, is taken for a header, as there is one too many")
        return labels[1:]
    return labels


def _key(name: str) -> Decimal | str:
    """An id, as a number if it is one: 0007 is 7."""
    return Decimal(name) if NUMBER.fullmatch(name) else name


def _rows_by_id(images: list[str], labels: list[str]) -> list[int]:
    def first_odd(ids: list[str], others: list[str], side: str) -> list[str]:
        counts, there = Counter(map(_key, ids)), set(map(_key, others))
        odd = (name for name in ids if counts[_key(name)] > 1 or _key(name) not in there)
        return [f"{name} of the {side}" for name in islice(odd, 1)]

    if list(map(_key, images)) == list(map(_key, labels)):
        return list(range(len(labels)))
    if odd := first_odd(images, labels, "images") + first_odd(labels, images, "labels"):
        raise InputError(f"the ids do not pair off, from {' and '.join(odd)} on; mend them")
    row = {_key(name): n for n, name in enumerate(labels)}
    return [row[_key(name)] for name in images]


def _stem(file: Path) -> str:
    return unicodedata.normalize("NFC", PICTURE.sub("", file.name).partition("~")[0])


def _parts(files: np.ndarray) -> list[tuple[str, ...]]:
    """The first word or number of every name, the second, and so on. 007 is 7."""
    split = [[word.lstrip("0") or "0" for word in names.tokens(_stem(file))] for file in files]
    return list(zip(*split, strict=False))


def _rows_by_parts(files: np.ndarray, cells: Sequence[list[str]]) -> list[int]:
    """Each file's row, if some of a table's columns make up the names, as in input_3_7_10.png."""
    columns = [tuple(cell.lstrip("0") or "0" for cell in c) for c in zip(*cells, strict=True)]
    parts = [part for part in _parts(files) if len(set(part)) > 1]
    fitting = [[c for c in columns if sorted(c) == sorted(part)] for part in parts]
    if all(part in own for part, own in zip(parts, fitting, strict=True) if own):
        return list(range(len(files))) if any(fitting) else []  # the order is the same
    pairings = set()
    for chosen in islice(product(*fitting), MOST_TRIED):
        row = {key: i for i, key in enumerate(zip(*chosen, strict=True))}
        if len(row) == len(files) and row.keys() == set(zip(*parts, strict=True)):
            pairings.add(tuple(row[key] for key in zip(*parts, strict=True)))
    if len(pairings) != 1:
        raise InputError(
            "its columns are parts of the file names, in another order; add a column of file names"
        )
    return list(pairings.pop())


def with_labels_in_names(images: Content, options: Options) -> Content:
    """The part of each name that --label-column picks, or that the name says is the label."""
    files, parts = images.values, dict(enumerate(_parts(images.values), 1))
    if (picked := options.label_column or "").isdecimal() and int(picked) in parts:
        return images._replace(labels=np.array(parts[int(picked)]))

    def could_be_classes(values: Sequence[str]) -> bool:
        if options.classes is None:
            return 1 < len(set(values)) <= len(values) / 2
        return bool(np.isin(values, options.classes.astype(str)).mean() > 0.5)

    stems = list(map(_stem, files))
    for pattern in (SAID_LABEL, CLASS_AND_NUMBER):
        found = [match.groupdict() for match in map(pattern.search, stems) if match]
        labels = [str(_key(match["label"])) for match in found]
        if len(found) < len(files) or NO_CLASSES.intersection(map(str.lower, labels)):
            continue
        # Of two numbers, as in 3_17, the one that runs must take more values.
        numbers = {match.get("number", n) for n, match in enumerate(found)}
        runs_on = len(numbers) > len(set(labels)) or not labels[0].isdecimal()
        if could_be_classes(labels) and (runs_on or options.classes is not None):
            notify(f"each label is taken from a name, as {labels[0]} from {files[0].name}")
            return images._replace(labels=np.array(labels))
    few = {k: sorted(set(part))[:5] for k, part in parts.items() if could_be_classes(part)}
    if shown := " or ".join(f"part {k} ({', '.join(values)}, ...)" for k, values in few.items()):
        raise Unlabelled(
            f"names such as {files[0].name} do not say what their label is; if it is {shown}, give "
            "that number to --label-column, or else give --labels"
        )
    return images


def _components(name: str) -> Components:
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    return tuple(
        component
        for component in PICTURE.sub("", name).split("/")
        if component not in ("", ".", "..")
    )


def _last(name: str) -> Decimal | str:
    return _key("".join(_components(name)[-1:]).lower())


def _by_file_name(files: np.ndarray, table: Content, found: Iterable[NamedArray]) -> Content:
    """A row names a picture by the end of its path, with or without the suffix."""
    if not (rows := list(map(_components, table.ids or []))):
        return Content(files)
    paths = [_components(str(file.absolute())) for file in files]
    as_numbers = [[(*p[:-1], str(_key("".join(p[-1:])))) for p in each] for each in (paths, rows)]
    if len(set(as_numbers[0])) == len(set(paths)):  # unless both 7 and 007 are there
        paths, rows = as_numbers
    labels = _look_up(paths, rows, table.values)
    if not labels:  # the table may have been written in another folder, or in another letter case
        own_part = names.part(files[0].parent.name, allow_short=False)
        parts = [names.part("/".join(row[-2:-1]), allow_short=False) for row in rows]
        fits = [part in (None, own_part) for part in parts]
        rows = [row for row, fit in zip(rows, fits, strict=True) if fit]
        for kept in (2, 1):  # a file's name with its folder's, and then without
            ends = [[tuple(map(str.lower, p[-kept:])) for p in each] for each in (paths, rows)]
            labels = labels or _look_up(ends[0], ends[1], table.values[fits])
    if not labels:
        return Content(files)
    if len(set(rows)) > len(labels):
        # The other rows may name the pictures of another part or piece.
        known = {_last(str(f)) for f in chain(files, *(array.files for array in found))}
        if lost := [name for name in table.ids or [] if _last(name) not in known]:
            raise InputError(
                f"it lists {lost[0]}, and there is no such picture; mend or remove its row"
            )
    if unlisted := [file for i, file in enumerate(files) if i not in labels]:
        notify(f"passed over {len(unlisted):,} picture(s) with no label, such as {unlisted[0]}")
    return Content(files[list(labels)], np.array(list(labels.values())))


def _look_up(
    paths: list[Components], rows: list[Components], values: np.ndarray
) -> dict[int, object]:
    given = defaultdict(set)
    for row, label in zip(rows, values.tolist(), strict=True):
        given[row].add(label)
    labels = {}
    for i, path in enumerate(paths):
        if endings := [path[k:] for k in range(len(path)) if path[k:] in given]:
            row = endings[0]
            if len(given[row]) > 1:
                raise InputError(f"{'/'.join(row)} has two different labels; keep one of its rows")
            [labels[i]] = given[row]
    return labels
