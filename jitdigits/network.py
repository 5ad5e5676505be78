"""The training loop of the MLP, the ANN and the CNN: epochs, shuffling, history and resuming.

A network supplies `_shapes`, `_initialise`, `_train_epoch` and `_scores`.
"""

import math
import zlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from jitdigits import arrays, warps
from jitdigits.classifier import Classifier
from jitdigits.errors import Diverged, InputError, notify
from jitdigits.layouts import aligned
from jitdigits.losslog import COLUMNS, Epoch
from jitdigits.modelfile import ModelFile
from jitdigits.settings import choice, flag, number, setting, switch, whole
from jitdigits.stopwatch import Stopwatch
from jitdigits.threads import in_background, pieces, progress

MAX_WEIGHTS = 1 << 27
DIVERGED_LOSS = 100  # guessing among 4096 classes costs 8.3


class Chunk(NamedTuple):
    """The next stretch of an epoch, in training order."""

    images: Any  # (n, pixels) bytes, or what the network's `encode` made of them
    targets: np.ndarray
    rates: np.ndarray  # the learning rate at each image


Chunks = Callable[..., Iterator[Chunk]]  # chunks(size), or chunks(size, encode), is one epoch


def _rows(images: np.ndarray, which: np.ndarray) -> np.ndarray:
    return images.take(which, axis=0).reshape(len(which), -1)


@dataclass(kw_only=True, eq=False)
class Network(Classifier):
    epochs: int = setting(10, whole(0), "passes over the training set; 0 only initialises")
    lr: float = setting(0.01, number(above=0), "learning rate")
    shuffle: bool = setting(True, switch, "reshuffle the training set each epoch")

    def fit(self, X: Any, y: Any) -> Self:
        for _ in self._training(X, y):
            pass
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes): the outputs, scaled to sum to 1 where they are separate sigmoids."""
        outputs = self._scores(self._prepare(X)).astype(np.float64)
        return outputs / outputs.sum(axis=1, keepdims=True)

    _confidences = predict_proba

    # What a network supplies.

    def _shapes(self) -> list[tuple[int, ...]]:
        """The shape of each layer's weights, outputs first."""
        raise NotImplementedError

    def _initialise(self, rng: np.random.Generator) -> None:
        """Fill `self.W` and `self.b`, which start as zeros."""
        raise NotImplementedError

    def _train_epoch(self, chunks: Chunks) -> float:
        """Update `self.W` and `self.b` from every chunk, and return the sum of the losses."""
        raise NotImplementedError

    def _losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The loss of each validation image: cross-entropy, unless a network says otherwise."""
        return -np.log(outputs[np.arange(len(targets)), targets].clip(1e-30))

    # The loop.

    def _training(
        self, X: Any, y: Any, validation: Any = None, resume: bool = False
    ) -> Generator[Epoch | None, None, None]:
        """Train. Yields None once all is checked and ready, then each epoch as it ends."""
        images, targets = self._continue(X, y) if resume else self._begin(X, y)
        yield None
        order = np.arange(len(images))
        if (
            not self.shuffle
            and len(targets) >= 10 * len(self.classes_)
            and arrays.is_grouped(targets)
        ):
            notify(
                "the images are sorted by class, so they are interleaved for unshuffled training"
            )
            order = arrays.interleave(targets)
        for epoch in range(len(self.history_), self.epochs):
            with Stopwatch() as watch:
                loss = self._train_epoch(self._chunks(images, targets, order, epoch)) / len(images)
                record = {"epoch": epoch + 1, "loss": float(loss), "seconds": watch.seconds}
            if not self._is_stable(loss):
                self._fitted = False
                raise Diverged(
                    f"training diverged in epoch {epoch + 1} (loss {loss:.3g}); "
                    f"lower the learning rate (--lr, now {self.lr:g})"
                )
            self.history_.append(record | (self._validate(*validation) if validation else {}))
            yield self.history_[-1]

    def _is_stable(self, loss: float) -> bool:
        limit = max(DIVERGED_LOSS, len(self.classes_))  # squared error can reach classes / 2
        return loss < limit and all(p.min() > -1e6 and p.max() < 1e6 for p in self.W + self.b)

    def _begin(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        images, targets = self._start(X, y)
        shapes = self._shapes()
        if (count := sum(map(math.prod, shapes))) > MAX_WEIGHTS:
            raise InputError(
                f"{count:,} weights are over the limit of {MAX_WEIGHTS:,}; "
                "use smaller --hidden or --layers"
            )
        self.W = tuple(aligned(shape) for shape in shapes)
        self.b = tuple(aligned(shape[:1]) for shape in shapes)
        self._initialise(np.random.default_rng([self.seed, 0]))
        self.history_: list[Epoch] = []
        self._checksum = _checksum(images, targets)
        self._fitted = True
        return images, targets

    def _continue(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        settings = self._resolved()
        for name in ("hidden", "layers", "optimizer", "deskew"):
            if settings.get(name) != self.settings_.get(name):
                raise InputError(
                    f"--resume: the model has {flag(name)} {self.settings_[name]}; "
                    "leave that as it is"
                )
        if self.epochs < len(self.history_):
            raise InputError(
                f"--resume: the model has had {len(self.history_)} epochs; raise --epochs"
            )
        images = arrays.fit_shape(arrays.as_images(X), self.image_shape_)
        targets = arrays.class_numbers(self.classes_, arrays.as_labels(y, len(images)))
        if targets.min() < 0:
            raise InputError(
                "--resume: the data has classes that the model lacks; give the same --data"
            )
        if (checksum := _checksum(images, targets)) != self._checksum:
            notify(
                "resuming on other training images; "
                "to go on as before, repeat --data, --train-limit and --validation"
            )
        self.settings_, self._checksum = settings, checksum
        return images, targets

    def _chunks(
        self, images: np.ndarray, targets: np.ndarray, order: np.ndarray, epoch: int
    ) -> Chunks:
        """One epoch's images. They depend on the seed and the epoch alone, so resuming is exact."""
        rng = np.random.default_rng([self.seed, 1 + epoch])
        order = rng.permutation(len(images)) if self.shuffle else order
        warp = self._warp(rng)

        def chunks(size: int, encode: Callable[..., Any] = _rows) -> Iterator[Chunk]:
            def prepare(part: slice) -> Chunk:
                source, which = images, order[part]
                if warp.active:
                    source, which = warp(images.take(which, axis=0)), np.arange(len(which))
                done = (epoch + np.arange(part.start, part.stop) / len(images)) / self.epochs
                return Chunk(encode(source, which), targets[order[part]], self._rates(done))

            parts = pieces(len(images), size)
            # One helper at most, so that random draws keep their order.
            helpers = min(1, self._threads - 1, len(parts) - 1)
            return iter(
                progress(in_background(prepare, parts, helpers), f"Epoch {epoch + 1}", len(parts))
            )

        return chunks

    def _chunk_size(self) -> int:
        """As many images as stay in the cache and take well under a second."""
        weights = sum(W.size for W in self.W)
        return max(1, min(2048, (1 << 20) // self.n_features_in_, (1 << 28) // weights))

    def _warp(self, rng: np.random.Generator) -> warps.Warp:
        return warps.Warp(self.image_shape_, rng, self.deskew)

    def _rates(self, done: np.ndarray) -> np.ndarray:
        return np.full(len(done), self.lr, np.float32)

    def _validate(self, X: Any, y: Any) -> Epoch:
        outputs = self._scores(self._prepare(X))
        targets = arrays.class_numbers(self.classes_, arrays.as_labels(y, len(outputs)))
        known = targets >= 0
        return {
            "validation_loss": float(
                self._losses(outputs[known], targets[known]).sum() / max(1, known.sum())
            ),
            "validation_accuracy": float(np.mean(outputs.argmax(axis=1) == targets)),
        }

    # The model file.

    def _arrays(self) -> dict[str, Any]:
        rows = [[epoch.get(name, -1) for name in COLUMNS] for epoch in self.history_]
        stored = {
            "history": np.array(rows, np.float64).reshape(-1, len(COLUMNS)),
            "data_checksum": self._checksum,
        }
        for n, (W, b) in enumerate(zip(self.W, self.b, strict=True), 1):
            stored |= {f"W{n}": W, f"b{n}": b}
        return stored

    def _restore(self, stored: ModelFile) -> None:
        shapes = list(enumerate(self._shapes(), 1))
        self.W = tuple(stored.array(f"W{n}", np.float32, shape) for n, shape in shapes)
        self.b = tuple(stored.array(f"b{n}", np.float32, shape[:1]) for n, shape in shapes)
        self._checksum = int(stored.array("data_checksum", np.int64, ()))
        self.history_ = []
        for n, row in enumerate(
            stored.array("history", np.float64, (None, len(COLUMNS))).tolist(), 1
        ):
            self.history_.append(
                dict(zip(COLUMNS, [n, *(row[1:] if row[-1] >= 0 else row[1:3])], strict=False))
            )

    def _facts(self) -> dict[str, Any]:
        return {"epochs": self.history_}


def _checksum(images: np.ndarray, targets: np.ndarray) -> int:
    """Enough of the training set to notice that a resumed run was given another."""
    return zlib.crc32(
        images[:: max(1, len(images) // 256)].tobytes() + targets.astype("<i4").tobytes()
    )


def squared_errors(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Half the squared distance from each row of outputs to its one-hot target."""
    return 0.5 * ((outputs - (np.arange(outputs.shape[1]) == targets[:, None])) ** 2).sum(axis=1)


# The share of --lr that is used when a share `done` of the training has passed.
SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "onecycle": lambda done: np.interp(done, [0, 0.15, 1], [0.04, 1, 0]),
}


@dataclass(kw_only=True, eq=False)
class AugmentedNetwork(Network):
    """A network with the settings that the `fast` and `best` presets add.

    All are off by default.
    """

    schedule: str = setting(
        "constant", choice(*SCHEDULES), "learning rate over time: constant, linear or onecycle"
    )
    rotate: float = setting(
        0.0, number(least=0, most=180), "turn training images by up to this many degrees"
    )
    zoom: float = setting(0.0, number(least=0, most=0.9), "stretch each axis by up to this share")
    shift: float = setting(
        0.0, number(least=0, most=1), "move training images by up to this share of their size"
    )
    elastic: float = setting(
        0.0, number(least=0, most=1), "bend training images by about this share of their size"
    )
    skip_below: float = setting(
        0.0, number(least=0), "skip the backward pass of images whose loss is below this"
    )

    def _warp(self, rng: np.random.Generator) -> warps.Warp:
        return warps.Warp(
            self.image_shape_, rng, self.deskew, self.rotate, self.zoom, self.shift, self.elastic
        )

    def _rates(self, done: np.ndarray) -> np.ndarray:
        return (self.lr * SCHEDULES[self.schedule](done)).astype(np.float32)
