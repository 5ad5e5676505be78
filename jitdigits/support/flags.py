"""The flag parser, and the checks of a flag's value."""

import argparse
import contextlib
import io
import numbers
import reprlib
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any, NoReturn

import numpy as np

from jitdigits import interrupts

COMMON = "common flags"
NOTEBOOK_KERNELS = "ipykernel_launcher.py", "colab_kernel_launcher.py"

Check = Callable[[object], Any]  # returns the value as JSON stores it, or raises ValueError


class Parser(argparse.ArgumentParser):
    """No abbreviations, and errors of one line."""

    def __init__(
        self, description: str | None, common: Collection[str] = (), usage: str = "[flags]"
    ) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a letter of some label
            sys.stdout.reconfigure(errors="backslashreplace")
        super().__init__(
            usage=f"%(prog)s {usage}",
            description=description,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.common, self.sections = common, {COMMON: self.add_argument_group(COMMON)}

    def section(self, title: str) -> Callable[..., object]:
        """An `add_argument` for a section of --help. The `common` flags go to the first instead."""
        if title not in self.sections:
            self.sections[title] = self.add_argument_group(title)

        def add(name: str, **details: Any) -> object:
            group = self.sections[COMMON if name in self.common else title]
            return group.add_argument(name, **details)

        return add

    def words(self, argv: Sequence[str] | None) -> list[str]:
        """With no `argv`, the process is this command, and so its Ctrl-C is ours."""
        if argv is None and sys.argv[0].endswith(NOTEBOOK_KERNELS):
            return []  # the script has been pasted into a cell, and these flags are the kernel's
        if argv is None:
            interrupts.watch()
        return list(sys.argv[1:] if argv is None else argv)

    def parse(self, argv: Sequence[str] | None) -> argparse.Namespace:
        return self.parse_args(self.words(argv))

    def error(self, message: str) -> NoReturn:
        print(f"error: {message} (see --help)", file=sys.stderr)
        sys.exit(2)


def parse_numbers(description: str | None, argv: Sequence[str] | None, **defaults: float) -> Any:
    """For a small script: a flag for each keyword, which takes a count or a positive number."""
    parser = Parser(description)
    for name, default in defaults.items():
        check = whole(0) if isinstance(default, int) else number(above=0)
        parser.add_argument(
            f"--{name}", type=typed(check), default=default, help=f"default: {default}"
        )
    return parser.parse(argv)


def brief(value: object) -> str:
    """A value for a message, however long it is."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 80
    return short.repr(value)


def typed(check: Check) -> Callable[[str], object]:
    """A check as an argparse type."""

    def convert(text: str) -> object:
        try:
            return check(from_text(text))
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{error}; got {brief(text)}") from None

    return convert


def from_text(text: str) -> float | str:
    """What a word on the command line means: a number, true or false, or else the word itself."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def whole(least: int, most: int = 2**31 - 1) -> Check:
    def check(value: object) -> int:
        if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
            raise ValueError(f"must be a whole number, {least} or more")
        if value > most:
            raise ValueError(f"must be at most {most:,}")
        return int(value)

    return check


def number(*, above: float | None = None, least: float = -1e30, most: float = 1e30) -> Check:
    def check(value: object) -> float:
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            raise ValueError("must be a number")
        exact: Any = value  # a whole number may be too large for a float
        if above is not None and not exact > above:
            raise ValueError(f"must be a positive number, above {above:g}")
        if not least <= exact <= most:
            lowest = least if above is None else above
            raise ValueError(f"must be a number from {lowest:g} to {most:g}")
        return float(value)

    return check


def choice(*names: str) -> Check:
    def check(value: object) -> str:
        if value not in names:
            raise ValueError(f"must be one of {', '.join(names)}")
        return str(value)

    return check


def switch(value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError("must be true or false")
    return bool(value)


def optional(check: Check) -> Check:
    return lambda value: None if value is None else check(value)
