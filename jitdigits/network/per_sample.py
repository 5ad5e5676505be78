"""The per-sample trainer, for the MLP and the ANN under every setting."""

import numpy as np

from jitdigits.augmentation import Warp
from jitdigits.inputs.arrays import as_rows
from jitdigits.network.shards import BATCH
from jitdigits.network.stepper import STATE, WEIGHTS, Stepper
from jitdigits.network.trainer import Trainer, Worker
from jitdigits.network.weights import split

LEAST_RATE = 1e-20  # for the step, since the gradient is its move divided by its rate


class PerSampleTrainer(Trainer):
    def __init__(self, stepper: Stepper, targets: np.ndarray, threads: int) -> None:
        super().__init__(stepper.network, stepper.recipe, targets, stepper.shapes[0][1])
        self.stepper, self.threads = stepper, threads
        self.state_rows = range(0 if stepper.in_place else self.optimiser.rows)

    def begin(
        self,
        images: np.ndarray,
        order: np.ndarray,
        warp: Warp,
        rates: np.ndarray,
        rng: np.random.Generator,
    ) -> bool:
        stepper, network = self.stepper, self.network
        helpers = int(warp.is_active and stepper.layout.threads == 1)  # to prepare the images
        self.team.limit(min(self.threads, stepper.layout.threads + helpers))
        stepper.load(WEIGHTS, network.W, network.b)
        for row in self.state_rows:
            stepper.load(STATE + row, *split(network.optimiser_state_.values[row], stepper.shapes))
        stepper.ahead[:] = stepper.store[WEIGHTS, : stepper.ahead.shape[1]]

        self.batches, self.seed = np.zeros(0, BATCH), int(rng.integers(1 << 32))
        if not stepper.in_place:  # a batch's moves add up to -lr times its mean gradient
            self.batches = self.new_batches(rates)
            lr, sizes = self.batches["lr"].clip(LEAST_RATE), self.batches["size"]
            rates, self.batches["scale"] = np.repeat(lr / sizes, sizes), -1 / lr
        if self.recipe["class_weight"]:  # to weight an image's gradient is to scale its step
            rates = rates * self.class_weights[self.targets]
        if warp.is_active:
            images, order = self.prepared, np.arange(len(order)) % len(self.prepared)
        self.epoch = as_rows(images), order, self.targets, rates.astype(np.float32)
        return warp.is_active

    def workers(self, threads: int, signals: np.ndarray) -> list[Worker]:
        self.stepper.layout.copy_tail(self.stepper.store)
        results = self.losses, self.is_right, np.empty((0, 0), np.float32)
        return self.stepper.workers(threads, signals, self.epoch, results, self.batches, self.seed)

    def finish(self) -> None:
        stepper, state = self.stepper, self.network.optimiser_state_
        stepper.unload(WEIGHTS, self.network.W, self.network.b)
        for row in self.state_rows:
            stepper.unload(STATE + row, *split(state.values[row], stepper.shapes))
        state.steps += len(self.batches)
