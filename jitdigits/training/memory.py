"""What mini-batch training carries from one epoch to the next, besides the weights."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jitdigits.storage.modelfile import ModelFile
from jitdigits.storage.weights import Layers


@dataclass
class Memory:
    steps: int  # that the optimiser has taken
    moments: np.ndarray  # (2, parameters), for W1, b1, W2, ...: Adam's averages, or SGD's velocity
    statistics: dict[int, np.ndarray]  # for batch norm n: its running means and variances

    @classmethod
    def new(cls, W: Layers, b: Layers) -> Self:
        moments = np.zeros((2, sum(p.size for p in W + b)), np.float32)
        norms = {n: len(scale) for n, scale in enumerate(W) if scale.ndim == 1}
        unit = np.array([[0], [1]], np.float32)  # a mean of 0 and a variance of 1
        return cls(0, moments, {n: unit.repeat(size, axis=1) for n, size in norms.items()})

    def entries(self, settings: dict[str, Any]) -> dict[str, Any]:
        """For the model file."""
        entries: dict[str, Any] = {"steps": self.steps}
        if settings["optimizer"] == "adam":
            entries["adam_moments"] = self.moments
        elif settings.get("momentum"):
            entries["velocity"] = self.moments[0]
        for n, (mean, variance) in self.statistics.items():
            entries |= {f"mean{n + 1}": mean, f"variance{n + 1}": variance}
        return entries

    @classmethod
    def from_file(cls, stored: ModelFile, W: Layers, b: Layers, settings: dict[str, Any]) -> Self:
        memory = cls.new(W, b)
        absent = 0 if str(stored.entry("method")) == "mlp" else None  # as in format 1
        memory.steps = int(stored.array("steps", np.int64, (), least=0, absent=absent))
        if settings["optimizer"] == "adam":
            memory.moments = stored.array("adam_moments", np.float32, memory.moments.shape)
        elif settings["momentum"]:
            memory.moments[0] = stored.array("velocity", np.float32, memory.moments[0].shape)
        for n, (mean, variance) in memory.statistics.items():
            mean[:] = stored.array(f"mean{n + 1}", np.float32, mean.shape)
            variance[:] = stored.array(f"variance{n + 1}", np.float32, mean.shape, least=0)
        return memory
