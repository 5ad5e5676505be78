"""A network of dense layers that a script's `@njit` functions define: the MLP and the ANN."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from numba import config
from numpy.typing import DTypeLike

from jitdigits import features
from jitdigits.engine import compiled
from jitdigits.errors import InputError
from jitdigits.jit.compiler import Swaps, kernel, rebuilt
from jitdigits.jit.stamps import Function, is_compiled
from jitdigits.kernels.activations import ACTIVATIONS, Activation, tanh, tanh_backward
from jitdigits.kernels.dense import matvec_backward
from jitdigits.kernels.losses import LOSSES
from jitdigits.network.base import InFloat64, Network, check_swaps, loss_swaps
from jitdigits.network.per_sample import Functions, PerSampleTrainer, Predictor, Stepper
from jitdigits.network.trainer import Results, chunk_size
from jitdigits.network.weights import Shapes, lengths, split
from jitdigits.settings import Settings, widths
from jitdigits.support.threads import in_parallel, pieces

WIDEST_CHECKED = 16  # units in a layer of the gradient check's network


@kernel
def backward_from_z(z: np.ndarray, da: np.ndarray, dz: np.ndarray) -> None:
    """In the place of relu_backward, for an activation whose slope is found from its output."""
    tanh(z, dz)
    tanh_backward(dz, da, dz)


def activation_swaps(activation: Activation) -> dict[str, Function]:
    forward, backward = activation.forward, activation.backward
    if activation.reads_output:
        backward = rebuilt(backward_from_z, {"tanh": forward, "tanh_backward": backward})
    return {} if activation is ACTIVATIONS["relu"] else {"relu": forward, "relu_backward": backward}


class DenseNetwork(Network):
    """`W[n]` is (outputs, inputs) and `b[n]` is (outputs,)."""

    def functions(self) -> Functions:
        raise NotImplementedError

    def swaps(self) -> Swaps:
        """What the settings put in the place of names that those functions use."""
        swaps = activation_swaps(ACTIVATIONS[self.settings_["activation"]])
        return swaps | loss_swaps(LOSSES[self.settings_["loss"]])

    def left_out(self) -> list[float]:
        """The factor that makes each layer's dz the true gradient."""
        return [1.0] * len(self.W)

    def shapes(self) -> Shapes:
        inputs = features.row_length(self.all_settings, self.n_features_in_)
        sizes = [inputs, *widths(self.settings_["hidden"]), len(self.classes_)]
        return [(outputs, inputs) for inputs, outputs in pairwise(sizes)]

    def check_trainable(self, count: int) -> None:
        given, train_on = self.settings_, self.functions().train_on
        for function in self.functions() if not config.DISABLE_JIT else ():
            if not is_compiled(function):
                raise InputError(f"{function.__name__} needs @njit; see also NUMBA_DISABLE_JIT=1")
        if "activation" in given:
            activation = ACTIVATIONS[given["activation"]]
            check_swaps(train_on, activation_swaps(activation), "--activation")
        if "loss" in given:
            check_swaps(train_on, loss_swaps(LOSSES[given["loss"]]), "--loss")
        if given.get("dropout"):
            check_swaps(train_on, {"dropout": None}, "--dropout")

    def rows(self, images: np.ndarray) -> np.ndarray:
        """The first layer's input, as bytes: the pixels, or the --features."""
        return features.rows(images, self.all_settings, self.thread_count())

    def choices(self) -> object:
        return self.functions(), self.swaps()

    def code(self) -> list[Function]:
        return [*self.functions(), *filter(callable, self.swaps().values())]

    def trainer(self, labels: np.ndarray) -> PerSampleTrainer:
        threads, stepper = self.thread_count(), self._kept_stepper()
        build = partial(PerSampleTrainer, stepper, labels, threads, self.paper_)
        return self.kept("trainer", lambda _: build(), stepper, len(labels))

    def _kept_stepper(self) -> Stepper:
        threads = self.thread_count()
        return self.kept("stepper", partial(type(self).stepper, threads=threads), threads)

    def stepper(
        self, threads: int = 1, dtype: DTypeLike = np.float32, **changes: object
    ) -> Stepper:
        settings = self.all_settings | changes
        return Stepper(self, self.functions(), self.swaps(), settings, threads, dtype)

    def evaluate(self, images: np.ndarray, targets: np.ndarray) -> Results:
        predictor = self.predictor(
            lambda own: Predictor(own, self.functions(), self.swaps(), self.all_settings)
        )
        rows, threads = self.rows(images), self.thread_count()
        parts = pieces(len(rows), chunk_size(self, rows.shape[1]))
        done = in_parallel(lambda p: predictor(rows[p], targets[p]), parts, threads, "Testing")
        outputs, losses = map(np.concatenate, zip(*done, strict=True))
        return outputs, losses

    def layer_outputs(self, images: np.ndarray) -> list[np.ndarray]:
        trace = self.stepper().trace(self.rows(images), np.zeros(len(images), np.int64))
        return [a.copy() for a in trace.a]

    def pixel_gradients(self, images: np.ndarray, targets: np.ndarray) -> np.ndarray:
        dx = np.empty((len(images), self.n_features_in_), np.float32)
        backward = compiled(matvec_backward)
        for n, dz in enumerate(self.stepper().trace(self.rows(images), targets).dz[0]):
            backward(self.W[0], dz, dx[n])
        return dx * np.float32(self.left_out()[0])

    def gradient_norms(self, images: np.ndarray, targets: np.ndarray) -> Callable[[], np.ndarray]:
        """dW = dz xᵀ, so |dW| = |dz| |x|."""
        stepper, rows = self._kept_stepper(), self.rows(images)
        image_lengths = lengths(rows) / 255

        def norms() -> np.ndarray:
            stepper.load_weights()
            a, dz, _ = stepper.trace(rows, targets)
            inputs = [image_lengths, *map(lengths, a[:-1])]
            return np.multiply(list(map(lengths, dz)), inputs) * np.c_[self.left_out()]

        return norms

    def in_miniature(self) -> tuple[Settings, tuple[int, ...]]:
        given = self.get_params()
        hidden = [min(width, WIDEST_CHECKED) for width in widths(given["hidden"])]
        changes: Settings = {"features": "pixels"} if "features" in given else {}
        return changes | {"hidden": hidden[0] if len(hidden) == 1 else hidden}, (3, 4)

    def in_float64(self, images: np.ndarray, targets: np.ndarray, seed: int) -> InFloat64:
        stepper = self.stepper(dtype=np.float64, engine="plain", batch=1)
        W, b = split(stepper.store[0], self.shapes())
        rows = self.rows(images)
        return W, b, lambda: stepper.trace(rows, targets, seed).losses.mean()

    def layer_names(self) -> list[str]:
        return [f"{len(W)} units" for W in self.W]
