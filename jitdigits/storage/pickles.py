"""Pickles. One holds the model file's entries, so it does not depend on where our modules are.

Those of format 1 hold the object's attributes instead, and name two modules that have since moved.
"""

import sys
from types import ModuleType
from typing import Any

from jitdigits.inputs.style import Style
from jitdigits.training.memory import Memory

_RENAMED = {"_style": "style_", "_checksum": "data_checksum_"}


def is_plain(name: str, value: Any) -> bool:
    """Whether an attribute may be pickled as it is. Our own helpers are rebuilt instead."""
    return name == name.strip("_") or not type(value).__module__.startswith("jitdigits.")


def attributes_of_format_1(state: dict[str, Any]) -> dict[str, Any]:
    attributes = {_RENAMED.get(name, name): value for name, value in state.items()}
    if "_moments" in attributes:  # a CNN, which had no batch norm
        attributes["memory_"] = Memory(attributes.pop("_steps"), attributes.pop("_moments"), {})
    elif "W" in attributes:
        attributes["memory_"] = Memory.new(attributes["W"], attributes["b"])
    return attributes


class _Discarded:
    """KNN's index, which is built anew from the images."""


for _module, _name, _class in [("style", "Style", Style), ("neighbours", "Index", _Discarded)]:
    sys.modules[f"jitdigits.{_module}"] = ModuleType(f"jitdigits.{_module}")
    setattr(sys.modules[f"jitdigits.{_module}"], _name, _class)
