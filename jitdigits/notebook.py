"""In our notebooks, a user's slip is one line that names their variable. So is a notice."""

import os
import re
import sys
import warnings
from pathlib import Path
from types import TracebackType
from typing import Any

from IPython import InteractiveShell, get_ipython
from IPython.display import Markdown

from jitdigits.errors import USER_ERRORS, InputError, Notice, describe
from jitdigits.inputs.options import READING

VARIABLES = {"data": "DATA", "test_data": "TEST_DATA"}
VARIABLES |= {"validation": "VALIDATION_IMAGES", "train_limit": "TRAINING_IMAGES"}
MANUAL = Path(__file__).parents[1] / "docs"

_show_warning = warnings.showwarning
_noticed: set[str] = set()  # in the cell that is running


def speak_plainly() -> None:
    get_ipython().set_custom_exc(USER_ERRORS, _one_line)
    get_ipython().events.register("pre_run_cell", _forget_notices)
    warnings.showwarning = _sentence
    warnings.simplefilter("always", Notice)  # a cell may be run again


def manual(page: str, heading: str) -> Markdown:
    """A section of the manual, to show in a cell. Jupyter would open a link to it as raw text."""
    text = (MANUAL / f"{page}.md").read_text("utf-8")
    section = re.split(r"\n#+ ", text.partition(f"# {heading}\n")[2])[0]
    return Markdown(re.sub(r"\[([^][]*)\]\([^)]*\)", r"\1", section))


def reading(flags: dict[str, object]) -> dict[str, object]:
    """The READING of a notebook, with its names checked."""
    known = *READING, "labels", "test_labels", "test_limit"
    if unknown := flags.keys() - set(known):
        raise InputError(f"READING has no {min(unknown)}; it may have {', '.join(known)}")
    return flags


def _in_our_words(message: str) -> str:
    """Each flag becomes the notebook's variable for it, or else the keyword of the same name."""
    names = get_ipython().user_ns

    def replacement(flag: re.Match[str]) -> str:
        keyword = flag[1].replace("-", "_")
        return VARIABLES[keyword] if VARIABLES.get(keyword) in names else keyword

    return re.sub(r"(?<![^\s(])--([a-z][a-z-]*)", replacement, message)


def _one_line(
    shell: InteractiveShell, kind: type, error: Exception, traceback: TracebackType, **_: object
) -> None:
    line = _in_our_words(describe(error))
    for name, value in shell.user_ns.items():
        for given in value if isinstance(value, list) and name.isupper() else [value]:
            is_suspect = name.isupper() and isinstance(given, str) and given and name not in line
            if is_suspect and os.path.expanduser(given) in line:
                line = f"{name}: {line}"
    vars(error)["_render_traceback_"] = lambda: [f"Error: {line}"]  # IPython's own hook
    shell.showtraceback((kind, error, traceback))


def _forget_notices(_cell: object) -> None:
    _noticed.clear()


def _sentence(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
    if not issubclass(category, Notice):
        _show_warning(message, category, *where, **more)
    elif str(message) not in _noticed:
        _noticed.add(str(message))
        print(f"Note: {_in_our_words(str(message))}.", file=sys.stderr)
