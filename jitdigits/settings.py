"""Hyperparameters. One line in a class declares a constructor argument, a flag and its check:

lr: float = setting(0.01, number(above=0), "learning rate")

A subclass changes the default with a plain `lr: float = 0.1`.
"""

import contextlib
import dataclasses
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitdigits.errors import InputError

Check = Callable[[Any], Any]  # returns the value as JSON stores it, or raises InputError


class Setting(NamedTuple):
    default: Any
    check: Check
    help: str


def setting(default: Any, check: Check, help: str) -> Any:
    return dataclasses.field(default=default, metadata={"check": check, "help": help})


def declared(cls: type) -> dict[str, Setting]:
    """The settings of a class, by name."""
    details = {
        name: field.metadata
        for base in reversed(cls.__mro__)
        for name, field in getattr(base, "__dataclass_fields__", {}).items()
        if field.metadata
    }
    return {name: Setting(getattr(cls, name), **details[name]) for name in details}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(name: str, check: Check, value: Any) -> Any:
    try:
        return check(value)
    except InputError as error:
        raise InputError(f"{flag(name)} {error}; got {value!r}") from None


def from_text(text: str) -> Any:
    """What a word on the command line means: a number, true or false, or else the word itself."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def whole(least: int, most: int = 2**31 - 1) -> Check:
    def check(value: Any) -> int:
        if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
            raise InputError(f"must be a whole number, {least} or more")
        if value > most:
            raise InputError(f"must be at most {most:,}")
        return int(value)

    return check


def number(*, above: float | None = None, least: float = -1e30, most: float = 1e30) -> Check:
    def check(value: Any) -> float:
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            raise InputError("must be a number")
        if above is not None and not float(value) > above:
            raise InputError(f"must be a positive number, above {above:g}")
        if not least <= float(value) <= most:
            raise InputError(
                f"must be a number from {above if above is not None else least:g} to {most:g}"
            )
        return float(value)

    return check


def choice(*names: str) -> Check:
    def check(value: Any) -> str:
        if value not in names:
            raise InputError(f"must be one of {', '.join(names)}")
        return str(value)

    return check


def switch(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError("must be true or false")
    return bool(value)


def optional(check: Check) -> Check:
    return lambda value: None if value is None else check(value)


def widths(value: Any) -> list[int]:
    """Layer widths, given as 128, "256-128" or (256, 128)."""
    parts = [from_text(part) for part in value.split("-")] if isinstance(value, str) else value
    with contextlib.suppress(InputError):
        if result := [whole(1)(part) for part in (parts if np.iterable(parts) else [parts])]:
            return result
    raise InputError("must be one or more positive widths, such as 128 or 256-128")
