"""Listing folders, and the sets of pictures in them: by class or not, perhaps below train/."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitdigits.errors import InputError, notify
from jitdigits.inputs import names
from jitdigits.inputs.named_arrays import CLASS_FOLDERS, PICTURES, Content, NamedArray
from jitdigits.inputs.options import Options

# What a folder holds, in the order that people expect, and without the system's clutter.


DEPTH = 100  # of folders within folders
PICTURE = re.compile(r"(?i)\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf]|pdf)$")
CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "icon\r", "lost+found")


class Tree(NamedTuple):
    folder: Path
    pictures: list[Path]
    others: list[Path]  # files that are not named as pictures
    branches: list["Tree"]

    def all_pictures(self) -> list[Path]:
        return self.pictures + [path for tree in self.branches for path in tree.all_pictures()]

    def all_others(self) -> list[Path]:
        return self.others + [path for tree in self.branches for path in tree.all_others()]

    def branches_with_pictures(self) -> list["Tree"]:
        return [tree for tree in self.branches if tree.pictures or tree.branches_with_pictures()]


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key by which 2.png comes before 10.png."""
    parts = re.split("([0-9]+)", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def entries(folder: Path) -> list[Path]:
    paths = [p for p in folder.iterdir() if p.name[0] != "." and p.name.lower() not in CLUTTER]
    return sorted(paths, key=lambda path: natural(path.name))


def walk(folder: Path, above: tuple[str, ...] = ()) -> Tree:
    if len(above := (*above, os.path.realpath(folder))) > DEPTH:
        raise InputError(f"{folder} lies over {DEPTH} folders deep; move its files up")
    tree = Tree(folder, [], [], [])
    for path in entries(folder):
        if not path.is_dir():
            (tree.pictures if PICTURE.search(path.name) else tree.others).append(path)
        elif os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK):
            notify(f"passed over {path}, which may not be read")
        elif os.path.realpath(path) not in above:  # as a link may be
            tree.branches.append(walk(path, above))
    return tree


def picture_sets(tree: Tree) -> Iterator[NamedArray]:
    inside = tree.branches_with_pictures()
    if _holds_parts(tree) or _holds_sets(tree) or (len(inside) == 1 and _is_wrapper(inside[0])):
        if tree.pictures:
            yield _flat(tree, [])
        for branch in inside:
            yield from picture_sets(branch)
    elif len(tree.pictures) > sum(len(branch.pictures) for branch in inside) and len(inside) < 2:
        yield _flat(tree, [path for branch in inside for path in branch.all_pictures()])
    elif inside:
        yield _by_class(tree)


def _part(tree: Tree) -> str | None:
    return names.part(tree.folder.name, allow_short=False)


def _holds_parts(tree: Tree) -> bool:
    """Whether the subfolders lead to training and test sets. A class may be called train, too."""
    inside = tree.branches_with_pictures()
    return len({_part(branch) for branch in inside} - {None}) > 1 or _has_part_with_classes(tree)


def _holds_sets(tree: Tree) -> bool:
    """Whether each subfolder is named as a piece, or has a table of its own name beside it."""
    inside, tables = tree.branches_with_pictures(), {path.stem for path in tree.others}
    own = [branch.folder.name for branch in inside]
    return len(own) > 1 and all(names.PIECE.search(name) or name in tables for name in own)


def _has_part_with_classes(tree: Tree) -> bool:
    return any(
        (_part(branch) and branch.branches_with_pictures()) or _has_part_with_classes(branch)
        for branch in tree.branches_with_pictures()
    )


def _is_wrapper(tree: Tree) -> bool:
    """Whether a lone subfolder only wraps the set, as unpacking an archive leaves it."""
    return bool(tree.branches_with_pictures() or _part(tree) or names.role(tree.folder.name))


def _flat(tree: Tree, below: list[Path]) -> NamedArray:
    def read(_: Options) -> Content:
        if below:
            notify(f"passed over {len(below)} image(s) in a subfolder, such as {below[0]}")
        return Content(np.array(tree.pictures, object))

    return NamedArray(tree.folder, PICTURES, names.IMAGES, read, files=tree.pictures)


def _by_class(tree: Tree) -> NamedArray:
    classes = tree.branches_with_pictures()
    files = [path for branch in classes for path in branch.all_pictures()]

    def read(options: Options) -> Content:
        _notice_oddities(tree, classes)
        level, components = (
            _level(classes, options),
            [f.relative_to(tree.folder).parts for f in files],
        )
        labels = [unicodedata.normalize("NFC", own[level]) for own in components]  # macOS: e + ´
        return Content(np.array(files, object), np.array(labels))

    kind = CLASS_FOLDERS if len(classes) > 1 else PICTURES
    return NamedArray(tree.folder, kind, names.IMAGES, read, files=files)


def _notice_oddities(tree: Tree, classes: list[Tree]) -> None:
    for branch in tree.branches:
        if not branch.all_pictures():
            notify(f"{branch.folder} holds no images, so it is not a class")
    if loose := tree.pictures:
        notify(f"passed over {len(loose)} image(s) outside the class folders, such as {loose[0]}")
    if others := [path for branch in classes for path in branch.all_others()]:
        notify(f"passed over {len(others)} file(s) not named as images, such as {others[0]}")


def _level(classes: list[Tree], options: Options) -> int:
    """Of the folders whose names are the classes. In writer/digit/, only the user can tell."""
    inner = [{sub.folder.name for sub in branch.branches_with_pictures()} for branch in classes]
    if len(classes) < 2 or len(shared := sorted(set.intersection(*inner))) < 2:
        return 0
    if options.label_column not in (["1"] if any(c.pictures for c in classes) else ["1", "2"]):
        raise InputError(
            f"{classes[0].folder} and those beside it hold the same subfolders "
            f"({', '.join(shared[:10])}); give --label-column 1 if the outer folders are the "
            "classes, or 2 if the inner ones are and hold every picture"
        )
    return int(options.label_column) - 1
