"""Giving each image its label from another array or table: by name if there is one, else by row."""

import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import names
from jitdigits.inputs.found import Content
from jitdigits.inputs.listing import PICTURE

Steps = tuple[str, ...]  # of a path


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
    are_files = images.values.dtype == object and isinstance(images.values.flat[0], Path)
    if are_files and labels.ids:
        return _by_file_name(images.values, labels)
    if are_files:
        notify("the labels name no files, so they are taken in the order of the file names")
    if images.ids and labels.ids and images.ids != labels.ids:
        row = {name: i for i, name in enumerate(labels.ids)}
        if len(row) == len(labels.ids) and row.keys() == set(images.ids):
            return images._replace(labels=labels.values[[row[name] for name in images.ids]])
        notify("the images and the labels have different ids, so they are paired row by row")
    return images._replace(labels=labels.values)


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
