"""A network that is a list of layers, and takes its images a shard at a time: the CNN."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Self
from weakref import proxy

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jitdigits.errors import InputError
from jitdigits.inputs.arrays import as_rows
from jitdigits.jit.compiler import rebuilt
from jitdigits.jit.stamps import Function
from jitdigits.kernels.losses import LOSSES
from jitdigits.kernels.norm import EPSILON
from jitdigits.network import layer_list
from jitdigits.network.base import InFloat64, Network
from jitdigits.network.layers import (
    LAYERS,
    ActivationLayer,
    BatchNorm,
    Convolution,
    Dense,
    Layer,
    Shard,
)
from jitdigits.network.minibatch import MinibatchTrainer
from jitdigits.network.swaps import check_swaps, loss_swaps
from jitdigits.network.weights import Results, Shapes, lengths
from jitdigits.network.workspace import SHARD, ShardPredictor, Stack, Workspace
from jitdigits.settings import Settings
from jitdigits.support.threads import pieces

LOSS_FOR_OUTPUT = {"sigmoid": "squared", "softmax": "cross-entropy"}

# Of the gradient check's network.
MOST_CHANNELS = 5
SIDES = range(4, 257)  # of the images that are tried
MARGIN = 3  # pixels beyond the smallest image that fits, so that some maps are more than a point


class LayeredNetwork(Network):
    def functions(self) -> Function:
        """The script's `backpropagate`, which takes the layers and a shard."""
        raise NotImplementedError

    @property
    def _loss_name(self) -> str:
        return self.settings_["loss"] or LOSS_FOR_OUTPUT[self.settings_["output"]]

    def _needs_shape(self, values: Settings) -> list[str]:
        has_windows = re.search("conv|max|mean", values["layers"])
        return super()._needs_shape(values) + (["layers"] if has_windows else [])

    def _all_layers(self) -> list[Layer]:
        """The hidden layers, and a dense one with an output for each class."""
        text = f"{self.settings_['layers']}-dense{len(self.classes_)}"
        return layer_list.parse(text, (1, *self.image_shape_))

    def summary(self) -> str:
        """A line for each layer, with its output's shape and its number of weights."""
        self._require_fitted()
        return layer_list.summary(self._all_layers())

    def _shapes(self) -> Shapes:
        return layer_list.weight_shapes(self._all_layers())

    def _stack(self, engine: str = "") -> Stack:
        engine = engine or self.settings_["engine"]
        function = rebuilt(self.functions(), loss_swaps(LOSSES[self._loss_name]))
        return Stack(self, self._all_layers(), function, self.n_features_in_, engine)

    def _choices(self) -> object:
        return self.functions(), LOSSES[self._loss_name], dict(LAYERS)

    def _code(self) -> list[Function]:
        members = [m for layer in self._all_layers() for m in (type(layer), *vars(layer).values())]
        return [self.functions(), *filter(callable, [*LOSSES[self._loss_name], *members])]

    def _kept_stack(self) -> Stack:
        return self._kept("stack", type(self)._stack)

    def _check_trainable(self, count: int) -> None:
        check_swaps(self.functions(), loss_swaps(LOSSES[self._loss_name]), "--loss")
        if self._all_settings["label_smoothing"] and not LOSSES[self._loss_name].smooth:
            raise InputError(
                f"the loss {self._loss_name} has no kernel for --label-smoothing; set that to 0, "
                "or give its entry in LOSSES a `smooth`"
            )
        together = min(self._all_settings["batch"], count, self._kept_stack().largest_shard())
        if together == 1:
            for layer in self._all_layers():
                if isinstance(layer, BatchNorm) and layer.source[1:] == (1, 1):
                    raise InputError(
                        "--layers has a norm that would see one value for each unit, and so has no "
                        "variance to divide by; raise --batch, or remove that norm"
                    )

    def trainer(self, targets: np.ndarray) -> MinibatchTrainer:
        if self.own._arrays:
            raise InputError("own arrays are the MLP's and the ANN's; give the CNN a layer instead")
        smoothing, classes = self._all_settings["label_smoothing"], len(self.classes_)
        least = LOSSES[self._loss_name].least
        target = (1 - smoothing) * (np.arange(classes) == 0) + smoothing / classes
        stack, threads = self._kept_stack(), self.thread_count()
        stack.least_loss = least(target) if least else 0

        def build(own: Self) -> MinibatchTrainer:
            redraw = partial(type(self).drawn_by_weight, own)
            return MinibatchTrainer(stack, own._all_settings, targets, threads, own.paper_, redraw)

        return self._kept("trainer", build, stack, len(targets), threads)

    def _layer_list(self) -> tuple[list, str]:
        return self._all_layers(), self._loss_name

    def _evaluate(self, images: np.ndarray, targets: np.ndarray | None) -> Results:
        targets = np.zeros(len(images), np.int64) if targets is None else targets
        return self._shard_predictor(len(images))(as_rows(images), targets, self.thread_count())

    def _shard_predictor(self, images: int) -> ShardPredictor:
        size = 1 if images == 1 else SHARD
        return self._predictor(lambda own: ShardPredictor(type(self)._stack(own), size), size)

    def _answer_to_one(self) -> Callable[[np.ndarray], np.ndarray | None]:
        predictor, label, network = self._shard_predictor(1), np.zeros(1, np.int64), proxy(self)
        checked = self._cache.check(self)

        def answer(rows: np.ndarray) -> np.ndarray | None:
            is_loaded = predictor.loaded is checked and checked.still_holds(network)
            return predictor.on_part(rows, label)[0] if is_loaded else None

        return answer

    def _traced(
        self, images: np.ndarray, targets: np.ndarray, backward: bool
    ) -> Iterator[tuple[list[Layer], Shard, int]]:
        """Take each shard through the layers. Yields them, and how many images they hold."""
        stack = self._kept_stack()
        size = min(SHARD, stack.largest_shard())
        shard = Workspace(stack, size).shard(size, self.W, self.b, self.statistics_)
        if backward:  # the weights' gradients are made on the way, and not used
            dW, db = (tuple(map(np.zeros_like, part)) for part in (self.W, self.b))
            shard = shard._replace(dW=dW, db=db)
        layers = layer_list.connect(stack.layers, shard, is_inspected=backward)
        for part in pieces(len(images), size):
            n = part.stop - part.start
            shard.x[:, :n] = as_rows(images[part]).T / np.float32(255)
            shard.labels[:n] = targets[part]
            stack.backpropagate(layers, shard)
            yield layers, shard, n

    def _layer_outputs(self, images: np.ndarray) -> list[np.ndarray]:
        parts = []
        for layers, shard, n in self._traced(images, np.zeros(len(images), np.int64), False):
            maps = [x.y for x in layers if isinstance(x, ActivationLayer)]
            maps = [np.moveaxis(y[:, 0, 0] if y.shape[1:3] == (1, 1) else y, -1, 0) for y in maps]
            parts.append([array[:n].copy() for array in (*maps, shard.outputs)])
        return list(map(np.concatenate, zip(*parts, strict=True)))

    def _pixel_gradients(self, images: np.ndarray, targets: np.ndarray) -> np.ndarray:
        passes = self._traced(images, targets, backward=True)
        return np.concatenate([np.moveaxis(x[0].dx[0], 2, 0)[:n].copy() for x, _, n in passes])

    def _gradient_norms(self, images: np.ndarray, targets: np.ndarray) -> Callable[[], np.ndarray]:
        def norms() -> np.ndarray:
            parts = [
                [_gradient_norms(layer)[:n] for layer in layer_list.with_weights(layers)]
                for layers, _, n in self._traced(images, targets, backward=True)
            ]
            return np.concatenate(parts, axis=1)

        return norms

    def _in_miniature(self) -> tuple[Settings, tuple[int, ...]]:
        """The same kinds of layer, but narrow, on the smallest images that they fit."""
        text = "-".join(map(_narrowed, self.checked_settings()["layers"].split("-")))
        for side in SIDES:
            with contextlib.suppress(InputError):
                layer_list.parse(text, (1, side, side))
                return {"layers": text, "batch": SHARD}, (side + MARGIN, side + MARGIN + 1)
        raise InputError(f"--check-gradients needs --layers that fit a side of {SIDES[-1]}")

    def _in_float64(self, targets: np.ndarray, seed: int | None) -> InFloat64:
        stack, size = self._stack("plain"), len(targets)
        W, b = (tuple(p.astype(np.float64) for p in part) for part in (self.W, self.b))
        statistics = {n: values.astype(np.float64) for n, values in self.statistics_.items()}
        shard = Workspace(stack, size, np.float64).shard(size, W, b, statistics)
        if seed is not None:
            shard = shard._replace(
                counter=np.zeros(1, np.int64), measured=np.zeros(len(W), np.int64)
            )
            shard = shard._replace(smoothing=np.array([self.settings_["label_smoothing"]]))
        shard.labels[:], calls = targets, stack.calls(shard)

        def losses(pixels: np.ndarray) -> np.ndarray:
            shard.x[:], shard.counter[:] = pixels.T, seed or 0
            for call in calls:
                call()
            return shard.losses.copy()

        return W, b, {}, losses

    def _layer_names(self) -> list[str]:
        """Each layer with weights, and those that follow it."""
        names: list[str] = []
        for layer in self._all_layers():
            if layer.weight_shape:
                names.append(layer.word)
            elif names and not layer.word.startswith("conv"):
                names[-1] += f"-{layer.word}"
        return names


def _narrowed(word: str) -> str:
    form, numbers = layer_list.look_up(word)
    if "C" not in form:
        return word
    return re.sub("[0-9]+", str(min(numbers[0], MOST_CHANNELS)), word, count=1)


# The length of each image's own gradient, layer by layer, which shows where gradients vanish.


def _gradient_norms(layer: Layer) -> np.ndarray:
    """|dL/dW| for each image of a shard that has gone forward and backward."""
    x, dy = (np.moveaxis(maps, 3, 0).copy() for maps in (layer.x, layer.dy))  # images first
    images, channels = dy.shape[:2]
    if isinstance(layer, Dense):
        return lengths(dy) * lengths(x)
    if isinstance(layer, Convolution):
        windows = sliding_window_view(x, dy.shape[2:], axis=(2, 3))  # one for each weight
        windows = windows.reshape(images, -1, dy[0, 0].size)
        return lengths(windows @ dy.reshape(images, channels, -1).mT)
    if isinstance(layer, BatchNorm):
        mean, variance = layer.shard.statistics[layer.n][:, :, None, None]
        return lengths((dy * (x - mean) / np.sqrt(variance + EPSILON)).sum(axis=(2, 3)))
    return np.full(images, np.nan)  # a new kind of layer: the record then has no norms
