"""A network of dense layers that a script's `@njit` functions define: the MLP and the ANN."""

from collections.abc import Callable
from itertools import pairwise
from typing import Self

import numpy as np
from numba import config

from jitdigits import features
from jitdigits.engine import compiled, is_tuned
from jitdigits.errors import InputError
from jitdigits.jit import edits
from jitdigits.jit.compiler import Swaps, rebuilt
from jitdigits.jit.stamps import Function, is_compiled
from jitdigits.kernels.activations import ACTIVATIONS
from jitdigits.kernels.batches import optimiser_step, update_own
from jitdigits.kernels.dense import matvec_backward, scaled_pixels
from jitdigits.kernels.dropout import dropout
from jitdigits.kernels.losses import LOSSES
from jitdigits.network import passes
from jitdigits.network.base import InFloat64, Network
from jitdigits.network.passes import ARGUMENTS, Passes, can_call
from jitdigits.network.per_sample import Functions, PerSampleTrainer, Stepper
from jitdigits.network.swaps import activation_swaps, check_swaps, loss_swaps
from jitdigits.network.weights import Results, Shapes, chunk_size, lengths
from jitdigits.settings import Settings, widths
from jitdigits.support.threads import in_parallel, pieces

WIDEST_CHECKED = 16  # units in a layer of the gradient check's network


class DenseNetwork(Network):
    """`W[n]` is (outputs, inputs) and `b[n]` is (outputs,)."""

    def functions(self) -> Functions:
        raise NotImplementedError

    def swaps(self) -> Swaps:
        """What the settings put in the place of kernels and constants that those functions use."""
        swaps = activation_swaps(ACTIVATIONS[self.settings_["activation"]])
        return swaps | loss_swaps(LOSSES[self.settings_["loss"]])

    def left_out(self) -> list[float]:
        """The factor that makes each layer's dz the true gradient."""
        return [1.0] * len(self.W)

    def _shapes(self) -> Shapes:
        inputs = features.row_length(self._all_settings, self.n_features_in_)
        sizes = [inputs, *widths(self.settings_["hidden"]), len(self.classes_)]
        return [(outputs, inputs) for inputs, outputs in pairwise(sizes)]

    def _check_trainable(self, count: int) -> None:
        given, train_on = self.settings_, self._checked_functions().train_on
        for function in self.functions():
            if not is_compiled(function) and not config.DISABLE_JIT:
                raise InputError(f"{function.__name__} needs @njit; see also NUMBA_DISABLE_JIT=1")
        if "activation" in given:
            activation = ACTIVATIONS[given["activation"]]
            check_swaps(train_on, activation_swaps(activation), "--activation")
        if "loss" in given:
            check_swaps(train_on, loss_swaps(LOSSES[given["loss"]]), "--loss")
        if given.get("dropout"):
            check_swaps(train_on, [dropout], "--dropout")

    def _checked_functions(self, depth: int = passes.OUTPUTS) -> Functions:
        functions = self.functions()
        if functions.train_on is None:
            raise InputError(
                "this script is a copy of an earlier release's; CHANGELOG.md says how to upgrade it"
            )
        for name in list(ARGUMENTS)[: depth + 1]:
            if not can_call(functions, name):
                raise InputError(
                    f"{name} no longer takes its usual arguments, so only train_on can call it; "
                    "give each new one a default, or hand it over as one of the script's own arrays"
                )
        return functions

    def _rows(self, images: np.ndarray) -> np.ndarray:
        """The first layer's input, as bytes: the pixels, or the --features."""
        return features.rows(images, self._all_settings, self.thread_count())

    def _choices(self) -> object:
        return self.functions(), self.swaps()

    def _code(self) -> list[Function]:
        return [*self._checked_functions(), *filter(callable, self.swaps().values())]

    def trainer(self, images: np.ndarray) -> PerSampleTrainer:
        threads, train_on = self.thread_count(), self.functions().train_on

        def build(own: Self) -> Stepper:
            if self.own._learnt:
                check_swaps(train_on, [update_own], f"learning own.{self.own._learnt[0]}")
            stepper = Stepper(own, train_on, self.swaps(), self._all_settings, threads)
            if stepper.descend:
                flags = "--batch, --optimizer, --momentum or --decay"
                check_swaps(train_on, [optimiser_step], flags)
            return stepper

        return PerSampleTrainer(self._kept("stepper", build, threads), images, self.paper_)

    def _passes(self, depth: int) -> Passes:
        """What runs the script's functions with the present weights, up to this depth.

        Unedited functions are compiled once, to the full depth. Edited ones go no deeper than is
        asked, since a new `backward` need not work for predicting.
        """

        def build(own: Self) -> Passes:
            functions = self._checked_functions(depth)
            may_tune = is_tuned(self.settings_["engine"])
            if depth < passes.GRADIENTS and not edits.edited_in(*functions[:3]):
                return type(self)._passes(own, passes.GRADIENTS)
            return Passes(own, functions, self.swaps(), may_tune, depth)

        return self._predictor(build, depth)

    def _answer_to_one(self) -> Callable[[np.ndarray], np.ndarray | None] | None:
        def build(own: Self) -> Callable | None:
            from jitdigits.network.one_image import DenseAnswer

            forward, swaps = self._checked_functions().forward, self.swaps()
            is_ours = not edits.edited_in(rebuilt(forward, swaps), scaled_pixels)
            takes_pixels = self._all_settings["features"] == "pixels"
            return DenseAnswer(own, forward, swaps) if is_ours and takes_pixels else None

        self._cache.check(self)
        return self._kept("answer", build, *map(id, self.W + self.b))

    def _evaluate(self, images: np.ndarray, targets: np.ndarray | None) -> Results:
        depth, rows = passes.OUTPUTS if targets is None else passes.LOSSES, self._rows(images)
        answer = self._answer_to_one() if len(rows) == 1 and targets is None else None
        if answer and (outputs := answer(rows)) is not None:
            return outputs, np.full(1, np.nan)
        run = self._passes(depth)

        def on_part(part: slice) -> Results:
            return run(rows[part], None if targets is None else targets[part], depth)[:2]

        parts = pieces(len(rows), chunk_size(self, rows.shape[1]))
        done = in_parallel(on_part, parts, self.thread_count(), "Testing")
        outputs, losses = map(np.concatenate, zip(*done, strict=True))
        return outputs, losses

    def _layer_outputs(self, images: np.ndarray) -> list[np.ndarray]:
        run = self._passes(passes.OUTPUTS)
        traces = run(self._rows(images), None, passes.OUTPUTS, traced=True).traces
        return [a.copy() for a in run.by_layer(traces[:, 0])]

    def _pixel_gradients(self, images: np.ndarray, targets: np.ndarray) -> np.ndarray:
        run, backward = self._passes(passes.GRADIENTS), compiled(matvec_backward)
        traces = run(self._rows(images), targets, passes.GRADIENTS).traces
        dx = np.empty((len(images), self.n_features_in_), np.float32)
        for n, dz in enumerate(run.by_layer(traces[:, 1])[0]):
            backward(self.W[0], dz, dx[n])
        return dx * np.float32(self.left_out()[0])

    def _gradient_norms(self, images: np.ndarray, targets: np.ndarray) -> Callable[[], np.ndarray]:
        """dW = dz xᵀ, so |dW| = |dz| |x|."""
        if not all(can_call(self.functions(), name) for name in ARGUMENTS):
            return lambda: np.full((len(self.W), 1), np.nan)
        rows = self._rows(images)
        image_lengths = lengths(rows) / 255

        def norms() -> np.ndarray:
            run = self._passes(passes.GRADIENTS)
            traces = run(rows, targets, passes.GRADIENTS).traces
            a, dz = run.by_layer(traces[:, 0]), run.by_layer(traces[:, 1])
            inputs = [image_lengths, *map(lengths, a[:-1])]
            return np.multiply(list(map(lengths, dz)), inputs) * np.c_[self.left_out()]

        return norms

    def _in_miniature(self) -> tuple[Settings, tuple[int, ...]]:
        given = self.get_params()
        hidden = [min(width, WIDEST_CHECKED) for width in widths(given["hidden"])]
        changes: Settings = {"features": "pixels"} if "features" in given else {}
        return changes | {"hidden": hidden[0] if len(hidden) == 1 else hidden}, (3, 4)

    def _in_float64(self, targets: np.ndarray, seed: int | None) -> InFloat64:
        functions = self._checked_functions(passes.LOSSES)
        dropping = (0, 0) if seed is None else (self._all_settings["dropout"], seed)
        run = Passes(self, functions, self.swaps(), False, passes.LOSSES, np.float64, dropping)
        (W, b, _), own = run.idle[0], self.own._copies(np.float64)

        def losses(pixels: np.ndarray) -> np.ndarray:
            return run(255 * pixels, targets, passes.LOSSES, own=own).losses

        return W, b, {name: getattr(own, name) for name in self.own._learnt}, losses

    def _layer_names(self) -> list[str]:
        return [f"{len(W)} units" for W in self.W]
