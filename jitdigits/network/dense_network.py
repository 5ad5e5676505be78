"""A network of dense layers that a script's per-sample step defines: the MLP and the ANN."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from jitdigits.inputs.arrays import as_rows
from jitdigits.jit.compiler import Kernel
from jitdigits.kernels.activations import ACTIVATIONS
from jitdigits.kernels.dense import matvec_backward
from jitdigits.kernels.losses import LOSSES
from jitdigits.network import onnx_file
from jitdigits.network.base import Examples, Network
from jitdigits.network.gradient_norms import lengths
from jitdigits.network.shards import BATCH
from jitdigits.network.weights import Arrays, Buffers, Shapes, split
from jitdigits.settings import widths
from jitdigits.support.threads import in_parallel, pieces

WIDEST_CHECKED = 16  # units in a layer of the gradient check's network
TRACED_FLOATS = 1 << 22  # in the buffers of the images that are traced together


class DenseNetwork(Network):
    """`W[n]` is (outputs, inputs) and `b[n]` is (outputs,)."""

    def step(self, recipe: dict[str, Any]) -> tuple[Kernel, tuple[Any, ...]]:
        """The script's step, and its arguments after `lr`."""
        raise NotImplementedError

    def shapes(self) -> Shapes:
        sizes = [self.n_features_in_, *widths(self.settings_["hidden"]), len(self.classes_)]
        return [(outputs, inputs) for inputs, outputs in pairwise(sizes)]

    def trainer(self, targets: np.ndarray) -> Any:
        from jitdigits.network.per_sample import PerSampleTrainer  # and so Numba, which is slow

        threads = self.thread_count()
        return PerSampleTrainer(self._stepper(threads), targets, threads)

    def _stepper(self, threads: int = 1, dtype: Any = np.float32, **changes: Any) -> Any:
        from jitdigits.network.stepper import Stepper

        recipe = self.recipe | changes
        return Stepper(self, *self.step(recipe), recipe, threads, dtype)

    def _run(
        self, stepper: Any, examples: Examples, lr: float, width: int, seed: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Steps that change no weight. Returns `width` values of each one's buffers, and losses."""
        from jitdigits.jit.signals import new_signals

        (images, targets), n = examples, len(examples[0])
        epoch = as_rows(images), np.arange(n), targets.copy(), np.full(n, lr, np.float32)
        results = tuple(np.empty((n, k), stepper.store.dtype) for k in (1, 1, width))
        [work] = stepper.workers(1, new_signals(n), epoch, results, np.zeros(0, BATCH), seed, False)
        work(0, n)
        return results[2], results[0][:, 0]

    def forward(self, images: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At a learning rate of 0, the step stops after its forward pass."""
        from jitdigits.network.trainer import chunk_size

        stepper = self._stepper()

        def piece(part: slice) -> tuple[np.ndarray, np.ndarray]:
            return self._run(stepper, (images[part], targets[part]), 0, len(self.classes_))

        parts = pieces(len(images), chunk_size(self, self.n_features_in_))
        done = in_parallel(piece, parts, self.thread_count(), "Testing")
        outputs, losses = map(np.concatenate, zip(*done, strict=True))
        return outputs, losses

    def _traced(
        self, stepper: Any, examples: Examples, lr: float, take: Callable[[Buffers], Any]
    ) -> list[np.ndarray]:
        """The arrays that `take` picks from the step's buffers, with a row for each image."""
        from jitdigits.network.stepper import new_buffers

        sizes, taken = list(map(len, self.b)), []
        width = len(new_buffers(sizes)[0])
        for part in pieces(len(examples[0]), max(1, TRACED_FLOATS // width)):
            rows = self._run(stepper, (examples[0][part], examples[1][part]), lr, width)[0]
            taken.append([array.copy() for array in take(new_buffers(sizes, rows)[1])])
        return list(map(np.concatenate, zip(*taken, strict=True)))

    def layer_outputs(self, images: np.ndarray) -> list[np.ndarray]:
        examples = images, np.zeros(len(images), np.int64)
        return self._traced(self._stepper(), examples, 0, lambda kept: kept.a)

    def pixel_gradients(self, images: np.ndarray, targets: np.ndarray) -> np.ndarray:
        stepper = self._stepper(skip_below=0.0)
        [dz] = self._traced(stepper, (images, targets), 1, lambda kept: kept.dz[:1])
        dx = np.empty((len(images), self.n_features_in_), np.float32)
        for n in range(len(images)):
            matvec_backward(self.W[0], dz[n], dx[n])
        return dx

    def norms_of(self, examples: Examples) -> Callable[[], Any]:
        """dW = dz xᵀ, so |dW| = |dz| |x|."""
        from jitdigits.network.stepper import WEIGHTS

        stepper, layers = self._stepper(skip_below=0.0), len(self.W)
        image_lengths = lengths(as_rows(examples[0])) / 255

        def norms() -> np.ndarray:
            stepper.load(WEIGHTS, self.W, self.b)
            found = self._traced(stepper, examples, 1, lambda kept: map(lengths, kept.dz + kept.a))
            return np.multiply(found[:layers], [image_lengths, *found[layers:-1]])

        return norms

    def in_miniature(self) -> tuple[dict[str, Any], tuple[int, ...]]:
        given = self.get_params()
        hidden = [min(width, WIDEST_CHECKED) for width in widths(given["hidden"])]
        return {"hidden": hidden[0] if len(hidden) == 1 else hidden}, (3, 4)

    def in_float64(self, examples: Examples, seed: int) -> tuple[Arrays, Arrays, Callable[[], Any]]:
        stepper = self._stepper(dtype=np.float64, engine="plain", batch=1)
        W, b = split(stepper.store[0], self.shapes())
        return W, b, lambda: self._run(stepper, examples, 0, 0, seed)[1].mean()

    def layer_names(self) -> list[str]:
        return [f"{len(W)} units" for W in self.W]

    def onnx_scores(self, node: onnx_file.Graph, x: str) -> str:
        """A network without these settings, as the ANN is, has sigmoids throughout."""
        fitted: Any = {"activation": "sigmoid", "loss": "squared", "slope": 1.0} | self.settings_
        for n, (W, b) in enumerate(zip(self.W, self.b, strict=True)):
            if n:
                x = node.activation(x, fitted["activation"], ACTIVATIONS[fitted["activation"]])
            x = node.dense(x, W * fitted["slope"], b * fitted["slope"])
        return node.output(x, fitted["loss"], LOSSES[fitted["loss"]])
