"""A short error for a slip in edited code, in the place of the compiler's long story."""

import dis
import linecache
import os
import re
import traceback

from jitdigits.errors import KernelError
from jitdigits.jit.edits import DECLARE_IT
from jitdigits.jit.stamps import (
    Function,
    as_written,
)

MOST_NAMED = 4  # of the edited functions, if the line is not known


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
