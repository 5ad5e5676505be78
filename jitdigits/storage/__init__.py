"""What users keep: model files, pickles and the loss log. docs/formats.md describes them."""

import sys
from types import ModuleType
from typing import Self


class _Values(tuple):
    """Takes the place of a class that a pickle of format 1 names."""

    def __new__(cls, *values: object) -> Self:
        return super().__new__(cls, values)


for _module, _name in [("jitdigits.style", "Style"), ("jitdigits.neighbours", "Index")]:
    sys.modules[_module] = ModuleType(_module)
    setattr(sys.modules[_module], _name, _Values)
