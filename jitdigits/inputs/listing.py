"""What a folder holds, in the order that people expect, and without the system's clutter."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from jitdigits.errors import InputError, notify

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
