"""From a path to the named arrays that it holds, whatever the container."""

import contextlib
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from idx import MAX_BYTES
from jitdigits.errors import USER_ERRORS, InputError, blaming
from jitdigits.inputs import array_files, folders, listing, names
from jitdigits.inputs.found import FEWEST_PIXELS, TABLE, Content, Found, Options
from jitdigits.support.files import decompressed

HEAD_BYTES = 1 << 16  # enough of a file to tell its kind
MOST_CLASSES_IN_A_ROW = 63  # a wider table that is named as labels holds images too
IDX_NAME = re.compile(r"(?i)(idx\d?([-_.](u?byte|short|int|float|double))?|ubyte)(\.gz)?$")
NOT_DATA = re.compile(r"(?i)\.(md|json|ipynb|py|html?|xml|svg|onnx)$|submission|_loss\.txt$")
LIBSVM_ROW = re.compile(rb"[^\w#]*[\d.]+(\s+\d+:[-+\d.eE]+)+\s*(#.*)?")
PICKLE = (
    "this is a pickle, which can run any code when it is opened, so jitdigits never opens one; if "
    "you trust it, load it yourself and call numpy.savez('digits.npz', images=X, labels=y)"
)
HDF5 = "HDF5 is not read; in MATLAB, save it with -v7, and in Python, with numpy.savez"
UNKNOWN = (
    "unknown kind of file; give a table, .npz, .npy, .mat, Parquet, IDX, a folder or an archive"
)

# Each kind of file: a pattern for its name, and one for its first bytes. The first to fit decides.
KINDS = {
    "pickle": (r"\.(pkl|pickle|pth?|joblib)(\.\w+)?$", rb"\x80[\x02-\x05]"),
    "spreadsheet": (r"\.(xlsx?|ods)$", rb"\xd0\xcf\x11\xe0"),
    "hdf5": (r"\.(h5|hdf5)$", rb"\x89HDF|MATLAB 7\.3"),
    "npz": (r"\.npz$", rb"(?!)"),
    "npy": (r"\.npy$", rb"\x93NUMPY"),
    "mat": (r"\.mat$", rb"MATLAB"),
    "parquet": (r"\.parquet$", rb"PAR1"),
    "archive": (r"\.(zip|tgz|tar(\.\w+)?)$", rb"PK\x03\x04|.{257}ustar"),
    "idx": (IDX_NAME.pattern.removeprefix("(?i)"), rb"\0\0[\x08\x09\x0b-\x0e]"),
    "text": (r"\.(csv|tsv|tab)(\.\w+)?$", rb"\xff\xfe|\xfe\xff|(?!%PDF|P[1-6]\s)[^\0]*\Z"),
}
TOLD_BY_CONTENT = "text", "mat"  # their names may hide another kind, as .mat does HDF5
REFUSALS = {"pickle": PICKLE, "hdf5": HDF5, "spreadsheet": "save this spreadsheet as CSV"}
READERS: dict[str, Callable[[Path], list[Found]]] = {
    "npz": array_files.from_npz,
    "npy": array_files.from_npy,
    "mat": array_files.from_mat,
    "parquet": array_files.from_parquet,
    "idx": array_files.from_idx,
}


class Holdings(NamedTuple):
    place: Path  # the folder or file, unpacked if need be
    found: list[Found]
    named: list[Found]  # those that the path itself points at
    faults: list[BaseException]  # of files in a folder that could not be opened


def search(path: Path, scratch: contextlib.ExitStack, role: str = names.IMAGES) -> Holdings:
    """`path` may go on inside a file, as in digits.zip/train.csv or digits.npz/x_train.

    `role` is what a lone table is taken for. Unpacked files last until `scratch` is closed.
    """
    outer = next(place for place in (path, *path.parents) if place.exists())
    inner = path.relative_to(outer)
    if outer.is_dir():
        if inner.parts:
            raise InputError(f"{path}: no such file or folder; check the path")
        return _in_folder(outer, scratch)
    kind = kind_of(outer)
    if kind == "archive":
        return search(_unpacked(outer, scratch) / inner, scratch, role)
    found = _keyed(_in_file(outer, kind, role), outer.parent)
    named = [array for array in found if Path(array.inner).is_relative_to(inner)]
    if inner.parts and not named:
        there = ", ".join(array.inner for array in found if array.inner) or "no named arrays"
        raise InputError(f"{outer} holds nothing called {inner}; it has {there}")
    if len(named) == 1 and (inner.parts or role == names.LABELS or not names.role(named[0].key)):
        named[0].role = role  # the flag says what it is
    return Holdings(outer, found, named, [])


def relatives(file: Path) -> list[Found]:
    """The arrays in the files beside this one whose names differ only in part, role and format."""

    def is_related(path: Path) -> bool:
        return path != file and names.family(path.name) == names.family(file.name)

    def is_wrapper(folder: Path) -> bool:  # Kaggle puts each IDX file in a folder of its own name
        return folder.is_dir() and bool(IDX_NAME.search(folder.name))

    folder = file.parent.parent if is_wrapper(file.parent) else file.parent
    found = []
    for entry in filter(is_related, listing.entries(folder)):
        for path in filter(is_related, listing.entries(entry) if is_wrapper(entry) else [entry]):
            with contextlib.suppress(*USER_ERRORS):
                if _may_be_data(path):
                    found += _keyed(_in_file(path, kind_of(path)), path.parent)
    return found


def is_inside_a_file(path: Path) -> bool:
    return any(outer.is_file() for outer in path.parents)


def is_picture(path: Path) -> bool:
    """Whether a path is best tried as a picture: it is named as one, or is nothing else."""
    if path.is_dir() or is_inside_a_file(path):
        return False
    return bool(listing.PICTURE.search(path.name)) or not path.is_file() or not kind_of(path)


def kind_of(file: Path) -> str | None:
    for kind, (name, _) in KINDS.items():
        if kind not in TOLD_BY_CONTENT and re.search(name, file.name, re.IGNORECASE):
            return kind
    head = _head(file)
    for kind, (name, start) in KINDS.items():
        if re.match(start, head, re.DOTALL) or re.search(name, file.name, re.IGNORECASE):
            return kind
    return None


def _head(file: Path) -> bytes:
    with blaming(file), decompressed(file) as stream:
        return stream.read(HEAD_BYTES)


def _may_be_data(path: Path) -> bool:
    return path.is_file() and not NOT_DATA.search(path.name)


def _unpacked(archive: Path, scratch: contextlib.ExitStack, most_bytes: int = MAX_BYTES) -> Path:
    from jitdigits.inputs import archives  # the named sets start sooner without it

    return scratch.enter_context(archives.unpacked(archive, most_bytes))


def _keyed(found: list[Found], root: Path, prefix: str = "") -> list[Found]:
    for array in found:
        array.key = Path(prefix, array.path.relative_to(root), array.inner).as_posix()
    return found


def _in_folder(folder: Path, scratch: contextlib.ExitStack) -> Holdings:
    found, faults, packed = _scan(folder)
    if not any(array.role == names.IMAGES for array in found):  # as in a zip of two zips
        for archive in packed:
            inside = _unpacked(archive, scratch, MAX_BYTES // len(packed))
            more, more_faults, _ = _scan(inside, archive.name.partition(".")[0])
            found, faults = found + more, faults + more_faults
    return Holdings(folder, found, found, faults)


def _scan(folder: Path, prefix: str = "") -> tuple[list[Found], list[BaseException], list[Path]]:
    """The arrays in and below a folder, the faults of files that would not open, and archives."""
    tree = listing.walk(folder)
    found, packed = list(folders.picture_sets(tree)), []
    faults: list[BaseException] = []
    for path in filter(_may_be_data, tree.all_others()):
        try:
            kind = kind_of(path)
            if kind == "archive":
                packed.append(path)
            elif kind and not any(path in array.files for array in found if kind == "parquet"):
                found += _in_file(path, kind)
        except USER_ERRORS as fault:
            faults.append(fault)
    return _keyed(found, folder, prefix), faults, packed


def _in_file(path: Path, kind: str | None, role: str | None = None) -> list[Found]:
    if kind == "text":
        return [_text(path, role)]
    if kind not in READERS:
        raise InputError(f"{path}: {REFUSALS.get(str(kind), UNKNOWN)}")
    with array_files.library_errors(path):
        return READERS[kind](path)


def _text(path: Path, role: str | None) -> Found:
    head = _head(path).replace(b"\0", b"")  # UTF-16 has a zero beside each letter
    is_libsvm = any(map(LIBSVM_ROW.fullmatch, head.splitlines()))
    role = role or (names.IMAGES if is_libsvm else _table_role(path, head))
    module = "label_tables" if role != names.IMAGES else "libsvm" if is_libsvm else "tables"
    return Found(path, TABLE, role, partial(_read_text, module, path))


def _read_text(module: str, path: Path, options: Options) -> Content:
    return import_module(f"jitdigits.inputs.{module}").read(path, options)  # slow to import


def _table_role(path: Path, head: bytes) -> str | None:
    """Long rows of numbers are images. Short rows are labels, if a name suggests it."""
    rows = head.splitlines()
    widest = max((len(re.findall(rb"\d[\"']?(?:[\s,;|]|$)", row)) for row in rows[:16]), default=0)
    is_named_labels = names.role(path.name) == names.LABELS
    if is_named_labels and (widest <= MOST_CLASSES_IN_A_ROW or len(rows) == 1):
        return names.LABELS
    if widest >= FEWEST_PIXELS:
        return names.IMAGES
    cells = re.split(r"[\s,;|\"]+", head.decode("latin-1"))
    lists_pictures = any(map(listing.PICTURE.search, cells))
    return names.LABELS if lists_pictures or names.part(path.name) else None
