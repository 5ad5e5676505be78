"""From a path to the named arrays that it holds, whatever the container."""

import contextlib
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from idx import MAX_BYTES
from jitdigits.errors import USER_ERRORS, InputError
from jitdigits.inputs import array_files, folders, names, text_files
from jitdigits.inputs.named_arrays import CLASS_FOLDERS, PICTURES, NamedArray
from jitdigits.support.opening import decompressed, foreign_kind

# What kind of file this is, by its name and its first bytes, and what to say if it is not read.


HEAD_BYTES = 1 << 16
IDX_NAME = re.compile(r"(?i)(idx\d?([-_.](u?byte|short|int|float|double))?|ubyte)(\.gz)?$")
PACKED = re.compile(rb"\x1f\x8b\x08|BZh\d|\xfd7zXZ")

# A pattern for the name, and one for the first bytes. The first to fit decides.
KINDS = {
    "pickle": (r"\.(pkl|pickle|pth?|joblib)(\.\w+)?$", rb"\x80[\x02-\x05]"),
    "xlsx": (r"\.xls[xm]$", rb"(?!)"),
    "spreadsheet": (r"\.(xls|ods)$", rb"\xd0\xcf\x11\xe0"),
    "hdf5": (r"\.(h5|hdf5)$", rb"\x89HDF|MATLAB 7\.3"),
    "npz": (r"\.npz$", rb"(?!)"),
    "npy": (r"\.npy$", rb"\x93NUMPY"),
    "mat": (r"\.mat$", rb"MATLAB"),
    "parquet": (r"\.parquet$", rb"PAR1"),
    "archive": (r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)$", rb"PK\x03\x04|.{257}ustar"),
    "other archive": (r"\.(7z|rar|zst)$", rb"7z\xbc\xaf|Rar!"),
    "idx": (IDX_NAME.pattern.removeprefix("(?i)"), rb"\0\0[\x08\x09\x0b-\x0e]"),
    "arff": (r"\.arff(\.\w+)?$", rb"(?i)(\s|%[^\n]*\n)*@relation"),
    "json": (r"\.jsonl?(\.\w+)?$", rb"\s*(\{\s*\"|\[\s*[\[{])"),
    "text": (r"\.(csv|tsv|tab)(\.\w+)?$", rb"\xff\xfe|\xfe\xff|(?!%PDF|P[1-6]\s)[^\0]*\Z"),
}
TOLD_BY_CONTENT = "text", "mat"  # their names may hide another kind, as .mat does HDF5
MAY_BE_PACKED = "text", "arff", "json", "idx", "pickle", "archive", None
REFUSALS = {
    "pickle": "this is a pickle, which can run any code when it is opened, so jitdigits never "
    "opens one; if you trust it, load it yourself and call "
    "numpy.savez('digits.npz', images=X, labels=y)",
    "spreadsheet": "save this spreadsheet as .xlsx or CSV",
    "other archive": "7z, RAR and Zstandard are not read; unpack it first",
    "json": "JSON is not read; save the data as CSV, or with numpy.savez",
    "packed": "this kind of file is not read while it is compressed; unpack it first",
    "packed twice": "it is compressed twice; unpack it once",
    None: "unknown kind of file; give a table, .npz, .npy, .mat, HDF5, Parquet, IDX, a folder or "
    "an archive",
}


def kind_of(file: Path) -> str | None:
    head = b""
    with contextlib.suppress(InputError), decompressed(file) as stream:  # or its reader says why
        head = stream.read(HEAD_BYTES)
    if PACKED.match(head):
        return "packed twice"
    named = [kind for kind, (name, _) in KINDS.items() if re.search(name, file.name, re.I)]
    fitting = [k for k, (_, start) in KINDS.items() if k in named or re.match(start, head, re.S)]
    kind = next(iter([kind for kind in named if kind not in TOLD_BY_CONTENT] + fitting), None)
    with open(file, "rb") as stream:
        return "packed" if PACKED.match(stream.read(8)) and kind not in MAY_BE_PACKED else kind


NOT_DATA = re.compile(r"(?i)\.(md|json|ipynb|py|html?|xml|svg|onnx)$|submission|_loss\..*txt$")
READERS: dict[str, Callable[[Path], list[NamedArray]]] = {
    "npz": array_files.from_npz,
    "npy": array_files.from_npy,
    "mat": array_files.from_mat,
    "hdf5": array_files.from_hdf5,
    "parquet": array_files.columns_of,
    "idx": array_files.from_idx,
    "picture": array_files.from_sheet_of_tiles,
}


@dataclass(eq=False)
class Listing:
    place: Path  # the folder or file, unpacked if need be
    found: list[NamedArray]
    named: list[NamedArray]  # those that the path itself points at
    faults: list[BaseException]  # of files in a folder that could not be opened
    archives: list[Path]

    @functools.cached_property
    def with_relatives(self) -> list[NamedArray]:
        """If it is a single array, also what the files beside it hold."""
        is_single = self.place.is_file() and len(self.found) == 1
        return self.found + relatives(self.place) if is_single else self.found

    def holds_pictures(self) -> bool:
        """As its main content. A stray plot beside train.csv and test.csv does not count."""
        images = [array for array in self.found if array.role == names.IMAGES]
        kinds = {array.kind for array in images if array.part} or {array.kind for array in images}
        return bool(kinds & {CLASS_FOLDERS, PICTURES})


def search(path: Path, scratch: contextlib.ExitStack, role: str = names.IMAGES) -> Listing:
    """`path` may go on inside a file, as in digits.zip/train.csv or digits.npz/x_train.

    `role` is what a lone table is taken for. Unpacked files last until `scratch` is closed.
    """
    outer = next(place for place in (path, *path.parents) if place.exists())
    inner = path.relative_to(outer)
    if outer.is_dir():
        if inner.parts:
            raise InputError(f"{path}: no such file or folder; check the path")
        return _in_folder(outer, scratch)
    kind = "picture" if folders.PICTURE.search(outer.name) else kind_of(outer)
    if kind == "archive" and not foreign_kind(outer):
        return search(unpacked(outer, scratch) / inner, scratch, role)
    found = _keyed(_in_file(outer, kind, role), outer.parent)
    found = found if inner.parts else _in_pieces(found)
    named = [array for array in found if Path(array.inner).is_relative_to(inner)]
    if inner.parts and not named:
        there = ", ".join(array.inner for array in found if array.inner) or "no named arrays"
        raise InputError(f"{outer} holds nothing called {inner.as_posix()}; it has {there}")
    if len(named) == 1 and (inner.parts or role == names.LABELS or not names.role(named[0].key)):
        named[0].role = role  # the flag says what it is
    return Listing(outer, found, named, [], [])


def relatives(file: Path) -> list[NamedArray]:
    """The arrays in the files beside this one whose names differ only in part, role and format."""

    def is_related(path: Path) -> bool:
        is_same_piece = names.PIECE.findall(path.name) == names.PIECE.findall(file.name)
        return path != file and is_same_piece and names.family(path.name) == names.family(file.name)

    def is_wrapper(folder: Path) -> bool:  # Kaggle puts each IDX file in a folder of its own name
        return folder.is_dir() and bool(IDX_NAME.search(folder.name))

    folder = file.parent.parent if is_wrapper(file.parent) else file.parent
    found = []
    for entry in filter(is_related, folders.entries(folder)):
        for path in filter(is_related, folders.entries(entry) if is_wrapper(entry) else [entry]):
            with contextlib.suppress(*USER_ERRORS):
                if _may_be_data(path):
                    found += _keyed(_in_file(path, kind_of(path)), path.parent)
    return found


def is_picture(path: Path) -> bool:
    """Whether a path is best tried as a picture: it is named as one, or is nothing else."""
    if path.is_dir() or any(map(Path.is_file, path.parents)):
        return False
    return bool(folders.PICTURE.search(path.name)) or not path.is_file() or not kind_of(path)


def _may_be_data(path: Path) -> bool:
    is_named_as_data = path.stem.lower() in ("train", "test") and path.suffix == ".json"
    return path.is_file() and (is_named_as_data or not NOT_DATA.search(path.name))


def unpacked(archive: Path, scratch: contextlib.ExitStack, most_bytes: int = MAX_BYTES) -> Path:
    from jitdigits.inputs import archives  # the named sets start sooner without it

    return scratch.enter_context(archives.unpacked(archive, most_bytes))


def _keyed(found: list[NamedArray], root: Path, prefix: str = "") -> list[NamedArray]:
    for array in found:
        key = Path(prefix, array.path.relative_to(root), array.inner).as_posix()
        array.mark, array.key = " ".join(names.PIECE.findall(key)).lower(), names.PIECE.sub("", key)
    return found


def _in_pieces(found: list[NamedArray]) -> list[NamedArray]:
    """With one array in the place of those that say that they are the pieces of one."""
    groups: dict[object, list[NamedArray]] = {}
    for array in found:
        key = (array.key, array.kind, array.role) if array.mark else array
        groups.setdefault(key, []).append(array)

    def as_one(pieces: list[NamedArray]) -> NamedArray:
        files = [file for piece in pieces for file in piece.files or [piece.path]]
        return replace(pieces[0], pieces=pieces, files=files)

    return [as_one(group) if len(group) > 1 else group[0] for group in groups.values()]


def _in_folder(folder: Path, scratch: contextlib.ExitStack) -> Listing:
    found, faults, packed = _scan(folder)
    # Archives are opened only if there are no images beside them, as in a zip of two zips.
    if not any(array.role == names.IMAGES for array in found):
        for archive in packed:
            inside = unpacked(archive, scratch, MAX_BYTES // len(packed))
            more, more_faults, _ = _scan(inside, archive.name.partition(".")[0])
            found, faults = found + more, faults + more_faults
    else:
        for archive in packed:
            faults.append(InputError(f"{archive}, since it is packed and other data here is not"))
    found = _in_pieces(found)
    return Listing(folder, found, found, faults, packed)


def _scan(
    folder: Path, prefix: str = ""
) -> tuple[list[NamedArray], list[BaseException], list[Path]]:
    """The arrays in and below a folder, the faults of files that would not open, and archives."""
    tree = folders.walk(folder)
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


def _in_file(path: Path, kind: str | None, role: str | None = None) -> list[NamedArray]:
    if kind not in (*READERS, *text_files.LINES) or foreign_kind(path):
        raise InputError(f"{path}: {foreign_kind(path) or REFUSALS[kind]}")
    with array_files.library_errors(path):
        if kind in READERS:
            return array_files.with_ids(READERS[kind](path))
        return text_files.tables_in(path, kind, role)
