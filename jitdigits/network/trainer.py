"""What the two trainers share: an epoch's batches, and preparing its images on a team of threads.

An image is known by its position in the epoch.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jitdigits import features
from jitdigits.augmentation import BLACK_PAPER, Augmentation, Paper
from jitdigits.engine.buffers import aligned
from jitdigits.engine.signals import ABORT, END, meet
from jitdigits.engine.team import Job, Team
from jitdigits.jit.compiler import Kernel, rebuilt
from jitdigits.kernels.optimisers import Optimiser, descend
from jitdigits.network.weights import Weights
from jitdigits.sampling import drawn_by_weight
from jitdigits.settings import Settings
from jitdigits.support.threads import pieces

Worker = Callable[[int, int], None]  # one thread's part of the steps from one position to another
Results = tuple[np.ndarray, np.ndarray]  # the outputs, (n, classes), and the losses, (n,)

# What the kernels know of a batch. Its mean gradient is `scale` times what its images add up to.
BATCH = np.dtype(
    [(name, "i8") for name in ("first", "size", "t")]
    + [(name, "f4") for name in ("lr", "momentum", "decay", "scale")]
)


class Plan(NamedTuple):
    """Of an epoch."""

    images: np.ndarray
    order: np.ndarray
    rates: np.ndarray
    is_transformed: bool  # whether the images are deskewed, augmented or turned into features


def batch_records(count: int, size: int) -> np.ndarray:
    batches = np.zeros(-(-count // size), BATCH)
    batches["first"] = np.arange(0, count, size)
    batches["size"] = np.minimum(size, count - batches["first"])
    return batches


def descend_with(optimiser: Optimiser) -> Kernel:
    return rebuilt(descend, {"sgd": optimiser.direction})


def chunk_size(network: Weights, pixels: int) -> int:
    """How many images to take at a time: as many as stay in the cache (a megabyte), and take well
    under a second."""
    return max(1, min(2048, (1 << 20) // pixels, (1 << 28) // sum(W.size for W in network.W)))


class Trainer:
    def __init__(
        self,
        network: Weights,
        settings: Settings,
        targets: np.ndarray,
        pixels: int,
        paper: Paper = BLACK_PAPER,
    ) -> None:
        """For epochs through images with these targets."""
        self.network, self.settings, count = network, settings, len(targets)
        self.paper = paper
        self.batch_size = min(settings["batch"], count)
        self.chunk_size = max(1, chunk_size(network, pixels) // self.batch_size) * self.batch_size
        # Room for two chunks, so that one can be prepared while the other is still read.
        self.prepared = aligned((min(2 * self.chunk_size, count), pixels), np.uint8)
        self.targets = np.zeros(count, np.int64)
        self.losses, self.answers = aligned((count, 1)), aligned((count, 1), np.int64)
        self.team = Team()

    def begin(self, plan: Plan, rng: np.random.Generator) -> bool:
        """Take the network's weights. Returns whether the workers read the images in `prepared`."""
        raise NotImplementedError

    def workers(self, threads: int, first: int, signals: np.ndarray) -> list[Worker]:
        """One for each thread, or fewer. Threads without one only prepare images."""
        raise NotImplementedError

    def finish(self) -> None:
        """Hand the weights back."""
        raise NotImplementedError

    def new_batches(self, rates: np.ndarray) -> np.ndarray:
        batches = batch_records(len(rates), self.batch_size)
        batches["t"] = self.network.optimiser_state_.steps + 1 + np.arange(len(batches))
        batches["lr"], batches["scale"] = rates[batches["first"]], 1 / batches["size"]
        batches["momentum"], batches["decay"] = self.settings["momentum"], self.settings["decay"]
        return batches

    def run(
        self,
        images: np.ndarray,
        targets: np.ndarray,
        order: np.ndarray,
        rates: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[float, float]:
        """One epoch through images[order]. Changes the network. Returns mean loss and accuracy."""
        if (draw_weights := getattr(self.network, "draw_weights_", None)) is not None:
            order = drawn_by_weight(order, draw_weights, rng)
        self.targets[:] = targets[order]
        augmentation = Augmentation(images.shape[1:], self.settings, rng, self.paper)
        chunks = pieces(len(order), self.chunk_size)
        draws = [augmentation.draw(c.stop - c.start) for c in chunks if augmentation.is_active]
        is_transformed = augmentation.is_active or self.settings["features"] != "pixels"
        needs_preparing = self.begin(Plan(images, order, rates, is_transformed), rng)

        def prepare(k: int, start: int, share: int, shares: int) -> None:
            """One share of what is left of chunk k."""
            low, high = (start + (chunks[k].stop - start) * n // shares for n in (share, share + 1))
            own = slice(low - chunks[k].start, high - chunks[k].start)
            out = self.prepared[low % len(self.prepared) :][: high - low]
            drawn = (draws[k][0][own], draws[k][1][own]) if draws else None
            shape = len(out), *images.shape[1:]
            if self.settings["features"] == "pixels":
                augmentation.apply(images, order[low:high], drawn, out.reshape(shape))
            elif len(out):
                seen = np.empty(shape, np.uint8)
                augmentation.apply(images, order[low:high], drawn, seen)
                out[:] = features.rows(seen, self.settings)

        def job(
            thread: int, threads: int, workers: list[Worker], first: int, signals: np.ndarray
        ) -> None:
            if not needs_preparing:
                return workers[thread](first, len(order))
            preparers = range(len(workers), threads) or range(threads)
            for k in range(first // self.chunk_size, len(chunks)):
                start = max(first, chunks[k].start)
                if start >= signals[END] or signals[ABORT]:
                    break
                if thread in preparers:
                    prepare(k, start, preparers.index(thread), len(preparers))
                meet(signals, threads, start)
                if thread < len(workers):
                    workers[thread](start, chunks[k].stop)

        def deal(threads: int, first: int, signals: np.ndarray) -> list[Job]:
            workers = self.workers(threads, first, signals)
            threads = threads if needs_preparing else len(workers)
            return [partial(job, t, threads, workers, first, signals) for t in range(threads)]

        self.team.run(len(order), deal)
        self.finish()
        accuracy = np.mean(self.answers[:, 0] == self.targets)
        return float(self.losses.mean(dtype=np.float64)), float(accuracy)
