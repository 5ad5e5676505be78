"""Which functions of the textbook have been edited, and short errors for slips in them.

fingerprints.txt lists each as we wrote it, and each file of kernels. See tools/fingerprints.py.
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
from jitdigits.jit.stamps import (
    Function,
    Watch,
    as_written,
    digest,
    fingerprint,
    is_outdated,
    python_of,
    with_callees,
)

FINGERPRINTS = Path(__file__).with_name("fingerprints.txt")
KERNELS = Path(__file__).parents[1] / "kernels"
TEXTBOOK = "jitdigits.kernels.", "jitdigits.network.layers"  # and all that lies outside the package
MOST_NAMED = 4  # of the edited functions, if the line is not known
DECLARE_IT = "make it one of the script's own arrays, as docs/extending.md shows"

used: set[Function] = set()  # the functions, as written, that this process has had a use for


@functools.cache
def accepted() -> dict[str, str]:
    """Each fingerprint's owner, as "jitdigits.kernels.dense:relu" or "jitdigits.kernels.dense"."""
    return dict(line.split() for line in FINGERPRINTS.read_text("ascii").splitlines())


def file_fingerprints() -> dict[str, str]:
    files = [file for file in sorted(KERNELS.glob("[a-z]*.py")) if file.stem.isidentifier()]
    return {digest(f.read_text("utf-8"))[:8]: f"jitdigits.kernels.{f.stem}" for f in files}


def is_function(value: object) -> bool:
    return hasattr(python_of(value), "__code__")  # type: ignore[arg-type]


def is_textbook(function: Function) -> bool:
    module = str(function.__module__)
    return module.startswith(TEXTBOOK) or not module.startswith("jitdigits.")


def is_edited(function: Function) -> bool:
    """A new function counts as edited too. An unchanged copy, in whatever file, does not."""
    return is_textbook(function) and fingerprint(function) not in accepted()


def edited_in(*roots: Function) -> list[Function]:
    return list(filter(is_edited, with_callees(*roots)))


def refuse_change(watch: Watch) -> None:
    """For the middle of a run, whose code cannot follow a change."""
    if name := watch.changed():
        raise KernelError(
            f"{name} has changed during training, but Numba froze it when it compiled; {DECLARE_IT}"
        )


def refuse_outdated(functions: list[Function]) -> None:
    for function in filter(is_outdated, functions):
        raise KernelError(
            f"{function.__name__} has been edited and loaded again, but its callers still have the "
            "old code; restart the notebook's kernel"
        )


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
    if isinstance(error, AssertionError) and not str(error):
        cause = "an assert has failed, such as a kernel's that its arrays' shapes fit"
    elif cause.endswith(":"):  # the types of the arguments follow
        cause += "".join(story[1:2]).replace(">>>", "")
    if "readonly" in cause:
        cause += f" Numba freezes a global array; {DECLARE_IT}"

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
