"""In our notebooks, a user's slip is one line that names their variable. So is a notice."""

import os
import re
import sys
import warnings
from typing import Any

from IPython import get_ipython

from jitdigits.errors import USER_ERRORS, Notice, describe

VARIABLES = {"data": "DATA", "test_data": "TEST_DATA"}
VARIABLES |= {"validation": "VALIDATION_IMAGES", "train_limit": "TRAINING_IMAGES"}


def in_our_words(message: str) -> str:
    """Each flag becomes the notebook's variable for it, or else the keyword of the same name."""
    names = get_ipython().user_ns

    def replacement(flag: re.Match[str]) -> str:
        keyword = flag[1].replace("-", "_")
        return VARIABLES[keyword] if VARIABLES.get(keyword) in names else keyword

    return re.sub(r"(?<![^\s(])--([a-z][a-z-]*)", replacement, message)


def _one_line(shell: Any, kind: Any, error: Any, traceback: Any, tb_offset: Any = None) -> None:
    line = in_our_words(describe(error))
    for name, value in shell.user_ns.items():
        for given in value if isinstance(value, list) and name.isupper() else [value]:
            is_blamed = name.isupper() and isinstance(given, str) and given and name not in line
            if is_blamed and os.path.expanduser(given) in line:
                line = f"{name}: {line}"
    error._render_traceback_ = lambda: [f"Error: {line}"]  # noqa: SLF001 (IPython's own hook)
    shell.showtraceback((kind, error, traceback))


def _sentence(message: Any, category: Any, *where: Any, **more: Any) -> None:
    if issubclass(category, Notice):
        print(f"Note: {in_our_words(str(message))}.", file=sys.stderr)
    else:
        _show_warning(message, category, *where, **more)


def speak_plainly() -> None:
    get_ipython().set_custom_exc(USER_ERRORS, _one_line)
    warnings.showwarning = _sentence  # type: ignore[assignment]
    warnings.simplefilter("always", Notice)  # a cell may be run again


_show_warning = warnings.showwarning
