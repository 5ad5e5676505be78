"""How far training has come: what --resume and --patience need beside the weights."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from jitdigits.errors import InputError
from jitdigits.network import weights
from jitdigits.network.weights import Weights
from jitdigits.storage.losslog import Epoch, history_entries, history_from
from jitdigits.storage.modelfile import Entries, ModelFile

NEVER_BEST = 1e30  # stands for the loss of random weights, so that --patience never keeps those


@dataclass
class Progress:
    class_counts: np.ndarray  # of the training images so far
    history: list[Epoch] = field(default_factory=list)
    is_annealed: bool = False  # whether a schedule has taken the rate down from `lr`
    # The validation loss before the first epoch. Fine-tuning starts with None, and measures it.
    start_loss: float | None = NEVER_BEST
    # With --patience, a copy of the weights after the best epoch so far.
    best: np.ndarray | None = None
    # Once the network has gone back to those, a copy of the last epoch's weights, for --resume.
    last: np.ndarray | None = None

    def best_epoch(self) -> int:
        """The first epoch with the least validation loss, where 0 stands for the weights that
        training began with. Without a validation set, it is the last epoch."""
        losses = [NEVER_BEST if self.start_loss is None else self.start_loss]
        losses += [epoch.get("validation_loss", NEVER_BEST) for epoch in self.history]
        return losses.index(min(losses)) if min(losses) < NEVER_BEST else len(self.history)

    def epochs_left(self, network: Weights, epochs: int, patience: int) -> Iterator[int]:
        """Their numbers, from 0. With `patience` they may stop early, at the best weights."""
        if not patience:
            self.best = None
        elif self.best is None and self.best_epoch() < len(self.history):
            raise InputError(
                f"--patience: this model was at its best in epoch {self.best_epoch()}, and "
                "those weights were not kept; train it anew with --patience"
            )
        for epoch in range(len(self.history), epochs):
            if patience and epoch - self.best_epoch() >= patience:
                break
            if patience and self.best_epoch() == epoch:
                self.best = weights.snapshot(network)
            yield epoch
        self.go_back_to_best(network)

    def go_back_to_best(self, network: Weights) -> bool:
        """Give the network the weights that --patience has kept. Returns whether they differ."""
        if self.best is None or self.last is not None or self.best_epoch() == len(self.history):
            return False
        self.last = weights.snapshot(network)
        weights.go_back_to(network, self.best)
        return True

    def go_back_to_last(self, network: Weights) -> None:
        if self.last is not None:
            weights.go_back_to(network, self.last)
        self.last = None

    def entries(self, layers: int) -> Entries:
        optional = {"best_weights": self.best, "last_weights": self.last}
        entries = history_entries(self.history, layers)
        entries |= {"annealed": int(self.is_annealed), "class_counts": self.class_counts}
        if self.start_loss is not None:
            entries["start_loss"] = self.start_loss
        return entries | {name: values for name, values in optional.items() if values is not None}

    @classmethod
    def from_file(cls, stored: ModelFile, network: Weights, has_schedule: bool) -> Self:
        history, unknown = history_from(stored, len(network.W)), np.zeros(len(network.b[-1]))
        now, had_schedule = weights.snapshot(network), int(has_schedule and bool(history))
        best, last = (
            stored.array(key, now.dtype, now.shape) if key in stored.entries else None
            for key in ("best_weights", "last_weights")
        )
        return cls(
            class_counts=stored.array("class_counts", np.int64, unknown.shape, 0, absent=unknown),
            history=history,
            is_annealed=bool(stored.array("annealed", np.int64, (), absent=had_schedule)),
            start_loss=float(stored.array("start_loss", np.float64, (), absent=NEVER_BEST)),
            best=best,
            last=last,
        )
