"""Giving each image its label from another array or table: by name if there is one, else by row."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, product

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import names
from jitdigits.inputs.found import Content, Options
from jitdigits.inputs.listing import PICTURE

Steps = tuple[str, ...]  # of a path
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


def join(images: Content, labels: Content) -> Content:
    """The images that have a label, with those labels. `labels.values` is a vector."""
    if images.holds_files:
        by_name = _by_file_name(images.values, labels) if labels.ids else Content(images.values)
        if by_name.labels is None and (rows := _rows_by_parts(images.values, labels.cells)):
            return images._replace(labels=labels.values[rows])
        if labels.ids:
            return by_name
        notify("the labels name no files, so they are taken in the order of the file names")
    if images.ids and labels.ids and images.ids != labels.ids:
        row = {name: i for i, name in enumerate(labels.ids)}
        if len(row) == len(labels.ids) and row.keys() == set(images.ids):
            return images._replace(labels=labels.values[[row[name] for name in images.ids]])
        notify("the images and the labels have different ids, so they are paired row by row")
    return images._replace(labels=labels.values)


def _parts(files: np.ndarray) -> list[tuple[str, ...]]:
    """The first word or number of every name, the second, and so on. 007 is 7."""
    stems = [PICTURE.sub("", file.name).partition("~")[0] for file in files]
    split = [[word.lstrip("0") or "0" for word in names.tokens(stem)] for stem in stems]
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


def labels_in_names(files: np.ndarray, options: Options) -> np.ndarray | None:
    """The part of the names that takes few values, as the 3 does in id_7_label_3.png."""
    parts, known = _parts(files), options.classes
    could = [k for k, part in enumerate(parts) if 1 < len(set(part)) <= len(part) / 2]
    could = [k for k in could if k and parts[k - 1][0].lower() in names.LABEL_NAMES] or could
    if (options.label_column or "").isdecimal():
        could = [int(options.label_column or 0) - 1]
    could = [
        k for k in (could if options.name_part is None else [options.name_part]) if k < len(parts)
    ]
    if known is not None:  # a test set has the classes of the training set
        could = [k for k in could if np.isin(parts[k], known.astype(str)).mean() > 0.5]
    shown = [f"part {k + 1} ({', '.join(sorted(set(parts[k]))[:5])}, ...)" for k in could]
    if len(could) > 1:
        raise InputError(
            f"in names such as {files[0].name}, the label could be {' or '.join(shown)}; "
            "give its number to --label-column"
        )
    if could:
        notify(f"the label is taken from {shown[0]} of names such as {files[0].name}")
        options.name_part = could[0]
    return np.array(parts[could[0]]) if could else None


def _steps(name: str) -> Steps:
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    return tuple(step for step in PICTURE.sub("", name).split("/") if step not in ("", ".", ".."))


def _by_file_name(files: np.ndarray, table: Content) -> Content:
    """A row names a picture by the end of its path, with or without the suffix."""
    rows = list(map(_steps, table.ids or []))
    paths = [_steps(str(file.absolute())) for file in files]
    labels = _look_up(paths, rows, table.values)
    if not labels:  # the table may have been written in another folder, or in another letter case
        own_part = names.part(files[0].parent.name, allow_short=False)
        fits = [
            names.part("/".join(row[-2:-1]), allow_short=False) in (None, own_part) for row in rows
        ]
        rows = [row for row, fit in zip(rows, fits, strict=True) if fit]
        for kept in (2, 1):  # a file's name with its folder's, and then without
            ends = [[tuple(map(str.lower, p[-kept:])) for p in each] for each in (paths, rows)]
            labels = labels or _look_up(ends[0], ends[1], table.values[fits])
    if not labels:
        return Content(files)
    if unlisted := [file for i, file in enumerate(files) if i not in labels]:
        notify(f"passed over {len(unlisted):,} picture(s) with no label, such as {unlisted[0]}")
    if len(set(rows)) > len(labels):
        notify(f"{len(set(rows)) - len(labels):,} row(s) of the labels name no picture of this set")
    return Content(files[list(labels)], np.array(list(labels.values())))


def _look_up(paths: list[Steps], rows: list[Steps], values: np.ndarray) -> dict[int, object]:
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
