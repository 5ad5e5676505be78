"""Hyperparameters. One line in a class declares a constructor argument, a flag and its check:

    lr: float = setting(0.01, number(above=0), "learning rate")

The settings that several methods have are declared at the end of this file.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from jitdigits.errors import InputError
from jitdigits.support.flags import Check, brief, choice, from_text, optional, switch, whole
from jitdigits.support.flags import number as number  # scripts take it from here

MAX_HIDDEN_LAYERS = 998  # Numba takes no tuple of 1,000 arrays

Settings = dict[str, Any]  # by name. The check that each is declared with gives it its type
Presets = dict[str, Settings]


class Setting(NamedTuple):
    default: object
    check: Check
    help: str
    fixed: bool  # whether a resumed run must leave it as it was


def setting(default: object, check: Check, help: str, fixed: bool = False) -> Any:
    details = {"check": check, "help": help, "fixed": fixed}
    return dataclasses.field(default=default, metadata=details)


def one_of(table: Collection[str], default: str | None, help: str, fixed: bool = False) -> Any:
    """A setting that names an entry of a table. --help lists them all."""
    check = choice(*table) if default else optional(choice(*table))
    return setting(default, check, f"{help}: {', '.join(table)}", fixed)


def declared(cls: type) -> dict[str, Setting]:
    """The settings of a class, by name. A subclass may change a default: `lr: float = 0.1`."""
    return _declared(cls)


@functools.lru_cache(64)
def _declared(cls: type) -> dict[str, Setting]:
    details = {
        name: field.metadata
        for base in reversed(cls.__mro__)
        for name, field in getattr(base, "__dataclass_fields__", {}).items()
        if field.metadata
    }
    return {name: Setting(getattr(cls, name), **details[name]) for name in details}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(name: str, check: Check, value: object) -> Any:
    try:
        return check(value)
    except ValueError as error:
        raise InputError(f"{flag(name)} {error}; got {brief(value)}") from None


def preset(presets: Presets, name: str, method: str) -> Settings:
    if name not in presets:
        raise InputError(f"--preset: {method} has no preset {name!r}; it has {', '.join(presets)}")
    return presets[name]


def widths(value: Any) -> list[int]:
    """Layer widths, given as 128, "256-128" or (256, 128). No layer is "none", None or ()."""
    if value is None or str(value).lower() == "none":
        return []
    parts = [from_text(part) for part in value.split("-")] if isinstance(value, str) else value
    parts = list(parts) if np.iterable(parts) else [parts]
    if len(parts) > MAX_HIDDEN_LAYERS:
        raise ValueError(f"must be {MAX_HIDDEN_LAYERS} layers at most")
    with contextlib.suppress(ValueError):
        return [whole(1)(part) for part in parts]
    raise ValueError("must be positive widths, such as 128 or 256-128, or none")


def class_weights(value: Any) -> str | dict[str, float] | None:
    """None, "balanced", or a weight for some classes: as a dict, or as 3=2,7=0.5."""
    if value == "balanced" or str(value).lower() == "none":
        return "balanced" if value == "balanced" else None
    with contextlib.suppress(ValueError, TypeError):
        pairs = [part.rsplit("=", 1) for part in value.split(",")] if type(value) is str else value
        return {str(label): number(above=0)(float(w)) for label, w in dict(pairs).items()}
    raise ValueError(
        "must be balanced, none, or a positive weight for some classes, as in 3=2,7=.5"
    )


SEED = setting(0, whole(0, 2**63 - 1), "seed of every random choice")
THREADS = setting(None, optional(whole(1, 1024)), "threads to use (default: every core)")
DESKEW = setting(False, switch, "centre each image and straighten its slant", fixed=True)
ENGINE = setting(
    "tuned",
    choice("tuned", "plain"),
    "tuned runs the fast kernels, and plain only the textbook loops",
)

CLASS_WEIGHT = setting(
    None, class_weights, "balanced makes all classes count equally; or weights, as in 3=2,7=0.5"
)
