"""What kind of file this is, by its name and its first bytes, and what to say if it is not read."""

import contextlib
import re
from pathlib import Path

from jitdigits.errors import InputError
from jitdigits.support.files import decompressed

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
