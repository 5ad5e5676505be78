"""Refusing a bad name for an output, before any work is done."""

import contextlib
import os
import re
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from jitdigits import interrupts
from jitdigits.errors import InputError
from jitdigits.support.files import PathLike, is_same_file, is_stream

Outputs = Mapping[str, PathLike | None]  # file names, by their flags

LONGEST_NAME = 200  # characters, which leaves room for a prefix


class Format(NamedTuple):
    name: str
    suffixes: str


PLOT = Format("a plot", ".png .pdf .svg")
FORMATS = {
    "--save": Format("a model", ".npz .zip"),
    "--onnx": Format("an ONNX file", ".onnx"),
    "--json": Format("a JSON report", ".json .txt"),
    "--log": Format("a loss log", ".txt .csv"),
    "--predictions": Format("a CSV of predictions", ".csv .txt"),
    "--out": Format("a CSV of labels", ".csv .txt"),
    "--table": Format("a table", ".csv .xlsx .txt"),
    "--review": Format("a review page", ".html .htm"),
    "--plot": PLOT,
    "--preview": PLOT,
}
# Suffixes that promise a format, with any advice beyond choosing the flag's own.
SUFFIXES = dict.fromkeys(" ".join(kind.suffixes for kind in FORMATS.values()).split(), "")
SUFFIXES |= dict.fromkeys(re.findall(r"\S+", """
    .jpg .jpeg .jfif .bmp .gif .tif .tiff .webp .avif .heic .heif .pbm .pgm .ppm .pnm .tsv .xls .ods
    .h .hpp .c .cpp .js .py .pt .pth .ckpt .safetensors .h5 .hdf5 .keras .pb .tflite .mlmodel .npy
    .mat .parquet .pkl .pickle .joblib .gz"""), "")  # fmt: skip
SUFFIXES[".onnx"] = "a network is exported by --onnx"


class Overwrite(InputError):
    """An output would take the place of an input."""


def check_suffix(flag: str, name: PathLike) -> None:
    """Refuse a name that promises another format than the flag writes."""
    kind, suffix = FORMATS[flag], Path(name).suffix.lower()
    is_free = suffix not in SUFFIXES and kind is not PLOT  # a plot's name chooses its format
    if suffix not in kind.suffixes.split() and not is_free:
        advice = SUFFIXES.get(suffix) or f"end its name in {kind.suffixes.split()[0]}"
        if os.path.isfile(name):  # as when `--table *.jpg` lacks a name of its own
            advice = f"that file may be an input, so {advice}"
        raise InputError(f"{flag} {name}: it writes {kind.name}, and not {suffix}; {advice}")


def check_outputs(outputs: Outputs, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse an output that cannot be written, or that is another file of the same run."""
    protect(outputs, inputs)
    mark = f".{uuid.uuid4().hex[:8]}"
    probes: dict[str, Path] = {}
    with contextlib.ExitStack() as cleanup:
        for flag, name in outputs.items():
            if name is None:
                continue
            if Path(name).is_dir() or os.fspath(name).endswith(("/", os.sep)):
                raise InputError(f"{flag} {name}: this is a folder; name a file")
            if is_stream(name):
                continue
            if flag in FORMATS:
                check_suffix(flag, name)
            path = Path(name).resolve()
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
    """Refuse an output that is one of the inputs."""
    existing = {flag: name for flag, name in outputs.items() if name and os.path.isfile(name)}
    if not existing:
        return
    for path in inputs:
        for flag, name in existing.items():
            if is_same_file(path, name):
                raise Overwrite(f"{flag} {name}: this file is also an input; choose another name")
