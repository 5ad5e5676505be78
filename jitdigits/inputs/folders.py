"""Folders of pictures: one subfolder for each class or none, perhaps below train/ and test/."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from jitdigits.errors import notify
from jitdigits.inputs import names
from jitdigits.inputs.found import CLASS_FOLDERS, PICTURES, Content, Found, Options
from jitdigits.inputs.listing import Tree

PIECE = re.compile("(?i)part|piece|batch|chunk|shard")


def picture_sets(tree: Tree) -> Iterator[Found]:
    inside = tree.branches_with_pictures()
    if _holds_parts(tree) or _holds_pieces(tree) or (len(inside) == 1 and _is_wrapper(inside[0])):
        if tree.pictures:
            yield _flat(tree)
        for branch in inside:
            yield from picture_sets(branch)
    elif len(inside) == 1 and len(tree.pictures) > len(inside[0].pictures):
        yield _flat(tree)
    elif inside:
        yield _by_class(tree)
    elif tree.pictures:
        yield _flat(tree)


def _part(tree: Tree) -> str | None:
    return names.part(tree.folder.name, allow_short=False)


def _holds_parts(tree: Tree) -> bool:
    """Whether the subfolders lead to training and test sets. A class may be called train, too."""
    inside = tree.branches_with_pictures()
    return len({_part(branch) for branch in inside} - {None}) > 1 or _has_part_with_classes(tree)


def _holds_pieces(tree: Tree) -> bool:
    """As training-a/ and training-b/ are. So might classes be, but for their names or tables."""
    inside, tables = tree.branches_with_pictures(), {path.stem for path in tree.others}

    def is_piece(branch: Tree) -> bool:
        name, has_table = branch.folder.name, any(p.suffix == ".csv" for p in branch.others)
        return bool(_part(branch) or PIECE.match(name) or has_table or name in tables)

    has_pieces = len(inside) > 1 and all(map(is_piece, inside))
    return has_pieces and names.are_pieces([branch.folder.name for branch in inside])


def _has_part_with_classes(tree: Tree) -> bool:
    return any(
        (_part(branch) and branch.branches_with_pictures()) or _has_part_with_classes(branch)
        for branch in tree.branches_with_pictures()
    )


def _is_wrapper(tree: Tree) -> bool:
    """Whether a lone subfolder only wraps the set, as unpacking an archive leaves it."""
    return bool(tree.branches_with_pictures() or _part(tree) or names.role(tree.folder.name))


def _flat(tree: Tree) -> Found:
    content = Content(np.array(tree.pictures, object))
    return Found(tree.folder, PICTURES, names.IMAGES, lambda _: content, files=tree.pictures)


def _by_class(tree: Tree) -> Found:
    classes = tree.branches_with_pictures()
    files, labels = [], []
    for branch in classes:
        pictures = branch.all_pictures()
        files += pictures
        labels += [unicodedata.normalize("NFC", branch.folder.name)] * len(pictures)  # macOS: e + ´

    def read(_: Options) -> Content:
        _notice_oddities(tree, classes)
        return Content(np.array(files, object), np.array(labels))

    kind = CLASS_FOLDERS if len(classes) > 1 else PICTURES
    return Found(tree.folder, kind, names.IMAGES, read, files=files)


def _notice_oddities(tree: Tree, classes: list[Tree]) -> None:
    for branch in tree.branches:
        if not branch.all_pictures():
            notify(f"{branch.folder} holds no images, so it is not a class")
    if loose := tree.pictures:
        notify(f"passed over {len(loose)} image(s) outside the class folders, such as {loose[0]}")
    if others := [path for branch in classes for path in branch.all_others()]:
        notify(f"passed over {len(others)} file(s) not named as images, such as {others[0]}")
    inner = [{sub.folder.name for sub in branch.branches_with_pictures()} for branch in classes]
    if len(classes) > 1 and len(shared := sorted(set.intersection(*inner))) > 1:
        notify(
            f"the classes are {classes[0].folder.name}, {classes[1].folder.name} and so on, but "
            f"each holds the same subfolders ({', '.join(shared[:10])}); if those are the classes, "
            "move them to the top, or list the files and their labels for --labels"
        )
