"""Which functions of the textbook have been edited, and short errors for slips in them.

fingerprints.txt lists each as we wrote it, and each file of kernels. `make fingerprints` writes it.
"""

import dis
import functools
import importlib
import linecache
import os
import re
import traceback
from pathlib import Path

from jitdigits.errors import KernelError, notify
from jitdigits.jit.stamps import Function, as_written, digest, fingerprint, with_callees

FINGERPRINTS = Path(__file__).with_name("fingerprints.txt")
KERNELS = Path(__file__).parents[1] / "kernels"
TEXTBOOK = "jitdigits.kernels.", "jitdigits.network.layers"  # and all that lies outside the package
MOST_NAMED = 4  # of the edited functions, if the line is not known

used: set[Function] = set()  # the functions, as written, that this process has had a use for


@functools.cache
def accepted() -> dict[str, str]:
    """Each fingerprint's owner, as "jitdigits.kernels.dense:relu" or "jitdigits.kernels.dense"."""
    return dict(line.split() for line in FINGERPRINTS.read_text("ascii").splitlines())


def file_fingerprints() -> dict[str, str]:
    files = [file for file in sorted(KERNELS.glob("[a-z]*.py")) if file.stem.isidentifier()]
    return {digest(f.read_text("utf-8"))[:8]: f"jitdigits.kernels.{f.stem}" for f in files}


def is_textbook(function: Function) -> bool:
    module = str(function.__module__)
    return module.startswith(TEXTBOOK) or not module.startswith("jitdigits.")


def is_edited(function: Function) -> bool:
    """A new function counts as edited too. An unchanged copy, in whatever file, does not."""
    return is_textbook(function) and fingerprint(function) not in accepted()


def edited_in(*roots: Function) -> list[Function]:
    return list(filter(is_edited, with_callees(*roots)))


def notice_unused() -> None:
    """Name each edited kernel that this process has had no use for."""
    for mark, module in file_fingerprints().items():
        if mark not in accepted():
            for name, function in vars(importlib.import_module(module)).items():
                is_ours = f"{module}:{name}" in accepted().values()
                if is_ours and as_written(function) not in used and is_edited(function):
                    notify(f"{name} has been edited, but this run has no use for it")


def explained(error: Exception, edited: list[Function]) -> KernelError:
    """The cause and its place in the edited code, without the story of Numba's compiler."""
    story = [line.strip() for line in str(error).splitlines() if line.strip()]
    story = [line for line in story if not line.startswith("Failed in nopython")] or [""]
    cause = story[0] if type(error).__module__ != "builtins" else f"{type(error).__name__}: {error}"
    if cause.endswith(":"):  # the types of the arguments follow
        cause += "".join(story[1:2]).replace(">>>", "")

    frames = traceback.extract_tb(error.__traceback__)[::-1]
    places = [(frame.filename, frame.lineno) for frame in frames]
    places += [(file, int(n)) for file, n in re.findall(r"(?:at|from) (.+?) \((\d+)\)", str(error))]
    unknown = re.findall(r"(?:name|attribute) '(\w+)'", cause)
    owners, uses = {}, []
    for function in map(as_written, edited):
        for instruction in dis.get_instructions(function):
            place = (
                function.__code__.co_filename,
                instruction.positions and instruction.positions.lineno,
            )
            owners[place] = function
            if instruction.opname.startswith("LOAD") and instruction.argval in unknown:
                uses.append(place)

    for file, line in uses + places:
        if line and (file, line) in owners:
            where = f"{_short(file)}, line {line}, in {owners[file, line].__name__}"
            return KernelError(f"{where}:\n    {linecache.getline(file, line).strip()}\n{cause}")
    codes = [as_written(function).__code__ for function in edited[:MOST_NAMED]]
    names = [f"{c.co_name} ({_short(c.co_filename)}, line {c.co_firstlineno})" for c in codes]
    return KernelError(
        f"{cause}\nCheck the edit to {' and '.join(names)}. NUMBA_DISABLE_JIT=1 shows the line."
    )


def _short(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep)
