"""Opening files, and writing them so that a failure never costs the user what was there."""

import contextlib
import json
import os
import re
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from jitdigits import interrupts
from jitdigits.errors import PASSED_ON, InputError

PathLike = str | os.PathLike[str]
Outputs = Mapping[str, PathLike | None]  # file names, by their flags
Json = dict[str, Any]  # docs/formats.md lists the keys of each kind of report

USUAL_LOG = "training_loss.txt"
LONGEST_NAME = 200  # characters, which leaves room for a prefix


class Kind(NamedTuple):
    name: str
    suffixes: str
    sign: bytes  # a pattern for a file's first and last SIGN_BYTES, joined


SIGN_BYTES = 1 << 16
PLOT = Kind("a plot", ".png .pdf .svg", rb"(\x89PNG|%PDF|<\?xml).*jitdigits")
KINDS = {
    "--save": Kind("a model", ".npz .zip", rb"PK.*method\.npy"),
    "--onnx": Kind("an ONNX file", ".onnx", rb"\x08.{,9}jitdigits"),
    "--json": Kind("a JSON report", ".json .txt", rb'\s*\{\s*"'),
    "--log": Kind("a loss log", ".txt .csv", rb"\d+(,[\d.]+){2,4}\s"),
    "--predictions": Kind("a CSV of predictions", ".csv .txt", rb"\W*index\W[^\n]*predicted"),
    "--out": Kind("a CSV of labels", ".csv .txt", rb"[^\n,]*,Label\s"),
    "--table": Kind("a table", ".csv .xlsx .txt", rb'PK.*xl/workbook|([-\d.,?"]{,999}|\w+)\r?\n'),
    "--review": Kind("a review page", ".html .htm", rb"<!doctype html>.*<title>Check the digits"),
    "--plot": PLOT,
    "--preview": PLOT,
}
# Suffixes that promise a format, with any advice beyond choosing the flag's own.
FORMATS = dict.fromkeys(" ".join(kind.suffixes for kind in KINDS.values()).split(), "")
FORMATS |= dict.fromkeys(re.findall(r"\S+", """
    .jpg .jpeg .jfif .bmp .gif .tif .tiff .webp .avif .heic .heif .pbm .pgm .ppm .pnm .tsv .xls .ods
    .h .hpp .c .cpp .js .py .pt .pth .ckpt .safetensors .h5 .hdf5 .keras .pb .tflite .mlmodel .npy
    .mat .parquet .pkl .pickle .joblib .gz"""), "")  # fmt: skip
FORMATS[".onnx"] = "a network is exported by --onnx"

FOREIGN = {
    rb"PK.{28}[^\0]{,255}/data\.pkl|\x80\x02\x8a\nl\xfc\x9cF": "this is a PyTorch file, whose "
    "pickle could run code; open it with torch.load, and save its data with "
    "numpy.savez('digits.npz', images=X, labels=y), or copy its weights as docs/api.md shows",
    rb"\x08[\x03-\x1f][\x12:]": "this is an ONNX model, which is for other programs to run; "
    "--load and --model take the .npz of --save",
    rb"PK.{28}(indices|row)\.npy": "this is a sparse matrix of SciPy; save "
    "scipy.sparse.load_npz(path).toarray() with numpy.save",
}


class Overwrite(InputError):
    """An output would take the place of an input."""


@contextlib.contextmanager
def decompressed(path: PathLike) -> Iterator[BinaryIO]:
    """A file's bytes, whether it is plain or packed by gzip, bzip2 or xz."""
    from xopen import xopen  # slow to import

    # xopen gets the file without its name, so that it goes by the content: browsers unpack .gz.
    with open(path, "rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        try:
            with xopen(file, "rb", threads=0) as stream:
                yield stream
        except PASSED_ON:
            raise
        except Exception:  # each decompressor fails in its own way
            raise InputError("the packed data is truncated or damaged; copy it again") from None


def foreign_kind(path: PathLike) -> str:
    """What a file of another program is, and how to convert it. Empty for any other."""
    with open(path, "rb") as file:
        head = file.read(SIGN_BYTES)
    return next((words for sign, words in FOREIGN.items() if re.match(sign, head, re.DOTALL)), "")


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with interrupts.leaving_nothing(Path(tempfile.mkdtemp(prefix="jitdigits-"))) as folder:
        yield folder


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only when the block has finished."""
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with interrupts.leaving_nothing(draft):
            with open(draft, "wb") as file:
                if target.exists():
                    with contextlib.suppress(OSError):  # some file systems have no modes
                        shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def write_json(path: PathLike, content: object) -> None:
    with replacing(path) as file:
        text = json.dumps(content, ensure_ascii=False) + "\n"
        file.write(text.encode(errors="backslashreplace"))


def check_suffix(flag: str, name: PathLike) -> None:
    """Refuse a name that promises another format than the flag writes."""
    kind, suffix = KINDS[flag], Path(name).suffix.lower()
    is_free = suffix not in FORMATS and kind is not PLOT  # a plot's name chooses its format
    if suffix not in kind.suffixes.split() and not is_free:
        advice = FORMATS.get(suffix) or f"end its name in {kind.suffixes.split()[0]}"
        raise InputError(f"{flag} {name}: it writes {kind.name}, and not {suffix}; {advice}")


def check_kind(flag: str, name: PathLike) -> None:
    """Refuse to replace a file of another kind, as when `--table *.jpg` lacks its own name."""
    is_cut_short = Path(name).suffix == ".npz" and not zipfile.is_zipfile(name)  # and so of no use
    is_spare = is_cut_short or Path(name).name == USUAL_LOG
    if not is_spare and os.path.isfile(name) and (size := os.path.getsize(name)):
        with open(name, "rb") as file:
            head = file.read(SIGN_BYTES)
            file.seek(max(len(head), size - SIGN_BYTES))
            if not re.match(KINDS[flag].sign, head + file.read(), re.DOTALL):
                raise InputError(
                    f"{flag} {name}: this file is not {KINDS[flag].name} that we wrote, and may be "
                    "an input; choose another name, or remove it"
                )
    check_suffix(flag, name)


def check_outputs(outputs: Outputs, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any work is done, an output that is unwritable, or would overwrite a file of
    another kind or another file of the run."""
    protect(outputs, inputs)
    mark = f".{uuid.uuid4().hex[:8]}"
    probes: dict[str, Path] = {}
    with contextlib.ExitStack() as cleanup:
        for flag, name in outputs.items():
            if name is None:
                continue
            path = Path(name)
            if path.is_dir() or os.fspath(name).endswith(("/", os.sep)):
                raise InputError(f"{flag} {name}: this is a folder; name a file")
            if path.exists() and not path.is_file():
                continue
            if flag in KINDS:
                check_kind(flag, name)
            path = path.resolve()
            if not path.parent.is_dir():
                raise InputError(
                    f"{flag} {name}: its folder does not exist; create it or choose another"
                )
            # A probe with the name's own letters lets the file system say which names are one.
            probe = path.with_name(mark + path.name[-LONGEST_NAME:])
            for other, its_probe in probes.items():
                if probe.exists() and probe.samefile(its_probe):
                    raise InputError(
                        f"{flag} {name}: this file is also {other}; choose another name"
                    )
            try:
                probes[flag] = cleanup.enter_context(interrupts.leaving_nothing(probe))
                probe.touch()
                if path.exists():
                    path.open("ab").close()
            except OSError as error:
                raise InputError(
                    f"{flag} {name}: cannot write there ({error.strerror}); choose another place"
                ) from None


def protect(outputs: Outputs, inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is one of the inputs, under whatever name, link or letter case."""
    existing = {flag: name for flag, name in outputs.items() if name and os.path.isfile(name)}
    for path in inputs if existing else ():
        for flag, name in existing.items():
            if path and os.path.isfile(path) and os.path.samefile(path, name):
                raise Overwrite(f"{flag} {name}: this file is also an input; choose another name")
