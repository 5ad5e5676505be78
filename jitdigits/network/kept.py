"""What a network sets up once and keeps, so that a call on a few images does not pay for it again.

Users may change the weights or the code between two calls, so both are looked at every time.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from jitdigits.jit.stamps import Function, Watch
from jitdigits.network.weights import Weights, check, learnt


class HoldsACopy(Protocol):
    loaded: object  # by which the network tells whether its weights are there

    def load_weights(self) -> None: ...


Thing = TypeVar("Thing")
Loader = TypeVar("Loader", bound=HoldsACopy)


class Checked:
    """A network's arrays as they were when they passed `check`."""

    def __init__(self, network: Weights) -> None:
        check(network)
        self.holders, self.arrays = self._holders(network), learnt(network)
        self.forms, self.copies = self._forms(), [bytearray(array.data) for array in self.arrays]

    def _holders(self, network: Weights) -> list[object]:
        statistics = network.statistics_
        return [
            network.W,
            network.b,
            network.own,
            *(statistics.values() if type(statistics) is dict else [0]),
        ]

    def _forms(self) -> list[tuple[object, np.dtype]]:
        return [(array.shape, array.dtype) for array in self.arrays]

    def still_holds(self, network: Weights) -> bool:
        holders = self._holders(network)
        return (
            len(holders) == len(self.holders)
            and all(map(operator.is_, holders, self.holders))
            and self.forms == self._forms()
            and all(map(operator.eq, self.copies, self.arrays))  # as bytes, which is quick
        )


class Kept:
    def __init__(self) -> None:
        self.things: dict[str, tuple[object, Watch, Any]] = {}
        self.checked: Checked | None = None
        self.shortcut: Callable | None = None  # of one_image.py

    def check(self, network: Weights) -> Checked:
        """Refuse arrays that do not fit. Returns the same object for as long as none changes."""
        if self.checked is None or not self.checked.still_holds(network):
            self.checked = Checked(network)
        return self.checked

    def get(
        self, name: str, key: object, build: Callable[[], Thing], code: Callable[[], list[Function]]
    ) -> Thing:
        """What `build` gave last time, unless the key or the code has changed since."""
        entry = self.things.get(name)
        if entry is None or entry[0] != key or entry[1].changed():
            self.things[name] = entry = key, Watch(*code()), build()
        return entry[2]
