"""What every network is: how its training starts, stops and goes on, and what it can be asked.

A script writes `initial_weights` and `train`, and names the functions that take a step.
"""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from jitdigits import learnt, sampling, settings
from jitdigits.classifier import Classifier, guarded
from jitdigits.errors import Diverged, InputError, collecting_notices, notify, prefix_errors
from jitdigits.features import refuse_features
from jitdigits.inputs import style
from jitdigits.jit import edits
from jitdigits.jit.stamps import Function, Watch
from jitdigits.kernels.optimisers import OPTIMISERS, Optimiser, descend
from jitdigits.network import recorder, weights
from jitdigits.network.kept import Kept, Loader, Thing
from jitdigits.network.options import PLAIN_SGD, learning_rates
from jitdigits.network.options import TrainingOptions as TrainingOptions  # for the scripts
from jitdigits.network.own import OwnArrays
from jitdigits.network.progress import NEVER_BEST, Progress
from jitdigits.network.recorder import MEASURED_IMAGES, Recorder
from jitdigits.network.weights import Arrays, OptimiserState, Results, Shapes
from jitdigits.sampling import file_order as file_order
from jitdigits.settings import Settings, number, setting, switch, whole
from jitdigits.storage.losslog import Epoch, sentence
from jitdigits.storage.modelfile import Entries, ModelFile
from jitdigits.support.files import Json, PathLike

Examples = tuple[np.ndarray, np.ndarray]  # checked images, and their targets
Validation = tuple[ArrayLike, ArrayLike] | None  # X and y, as a user gives them
Epochs = Iterator[Epoch]
# Copies of W, of b and of any learnt own arrays, and what gives each image's loss with them.
InFloat64 = tuple[Arrays, Arrays, dict[str, np.ndarray], Callable[[np.ndarray], np.ndarray]]


@dataclass(kw_only=True, eq=False)
class Network(Classifier):
    if TYPE_CHECKING:  # these are no settings. weights.py says what they hold
        W: Arrays = field(init=False)
        b: Arrays = field(init=False)
        statistics_: dict[int, np.ndarray] = field(init=False)
        optimiser_state_: OptimiserState = field(init=False)
        own: OwnArrays = field(init=False)

    epochs: int = setting(10, whole(0), "passes over the training set; 0 only initialises")
    lr: float = setting(0.01, number(above=0), "learning rate")
    shuffle: bool = setting(True, switch, "reshuffle the training set each epoch")
    engine: str = settings.ENGINE
    class_weight: str | dict | None = settings.CLASS_WEIGHT
    patience: int = setting(
        0, whole(0), "stop after this many epochs with no better validation loss, and keep the best"
    )

    # What a script writes.

    def initial_weights(self, rng: np.random.Generator) -> None:
        """Fill in W and b, which start at 0."""
        raise NotImplementedError

    def train(self, images: np.ndarray, labels: np.ndarray, validation: Validation) -> Epochs:
        """Do the epochs that are left, and yield the record of each."""
        raise NotImplementedError

    # What each kind of network adds. All of these run the script's own functions.

    def _shapes(self) -> Shapes:
        raise NotImplementedError

    def _evaluate(self, images: np.ndarray, targets: np.ndarray | None) -> Results:
        raise NotImplementedError

    def _answer_to_one(self) -> Callable[[np.ndarray], np.ndarray | None] | None:
        """What gives the outputs for one row of pixels with the least delay, if anything does."""
        raise NotImplementedError

    def _layer_outputs(self, images: np.ndarray) -> list[np.ndarray]:
        raise NotImplementedError

    def _pixel_gradients(self, images: np.ndarray, targets: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _gradient_norms(self, images: np.ndarray, targets: np.ndarray) -> Callable[[], np.ndarray]:
        """What gives |dL/dW| for each layer and image, (layers, n), whenever it is called."""
        raise NotImplementedError

    def _in_miniature(self) -> tuple[Settings, tuple[int, ...]]:
        """For the gradient check: settings that make it small, and the shape of some images."""
        raise NotImplementedError

    def _in_float64(self, targets: np.ndarray, seed: int | None) -> InFloat64:
        """With a `seed` for dropout the losses are those of training, and else of prediction."""
        raise NotImplementedError

    def _layer_names(self) -> list[str]:
        """A name for each layer that has weights, for the gradient check's report."""
        raise NotImplementedError

    def _choices(self) -> object:
        """The script's functions, and the entries of the tables that the settings name."""
        raise NotImplementedError

    def _code(self) -> list[Function]:
        """The functions and classes of its step, as they are written."""
        raise NotImplementedError

    def _layer_list(self) -> tuple[list, str] | None:
        """For --onnx: the layers and the name of the loss, unless the settings say it all."""
        return None

    def _check_trainable(self, count: int) -> None:
        """Refuse settings that cannot learn from this many images."""

    # Starting, and going on.

    @property
    def _all_settings(self) -> Settings:
        """The fit's settings. The ANN has no `batch`, for one, so plain SGD's values fill in."""
        return PLAIN_SGD | self.settings_

    @property
    def _optimiser(self) -> Optimiser:
        return OPTIMISERS[self._all_settings["optimizer"]]

    @property
    def history_(self) -> list[Epoch]:
        return self._progress.history

    def _describe(self, *facts: Any) -> None:
        super()._describe(*facts)
        self._cache = Kept()
        self._image_weights: np.ndarray | None = None  # how often the present run draws each

    def _kept(self, name: str, build: Callable[[Self], Thing], *key: object) -> Thing:
        """Call `build(self)` once, and keep its result until the settings, code or key change."""
        key += (self.settings_ | {"epochs": None}, self._choices(), self._optimiser)
        network = weakref.proxy(self)  # or the network and what it keeps would never be freed
        code = partial(_with_optimiser, self)
        return self._cache.get(name, key, partial(build, network), code)

    def _predictor(self, build: Callable[[Self], Loader], kind: int = 0) -> Loader:
        """A predictor has its own copy of the weights, which is renewed whenever they change."""
        checked, predictor = self._cache.check(self), self._kept(f"predictor {kind}", build)
        if predictor.loaded is not checked:
            predictor.load_weights()
            predictor.loaded = checked
        return predictor

    @guarded
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        validation: Validation = None,
        verbose: bool = False,
        start_from: "Network | PathLike | None" = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """`validation` is (X, y) too, and is scored after each epoch. `start_from` is a trained
        network, or its file. Images are drawn in proportion to their `sample_weight`."""
        if start_from is not None:
            from jitdigits.network import fine_tuning

            start_from = fine_tuning.source_for(self, start_from)
            validation = fine_tuning.new_to(start_from, _pair(validation))
        images, targets = self._initialise(X, y, start_from, sample_weight)
        try:
            for epoch in self.train(images, targets, validation):
                if verbose:
                    print(sentence(epoch, with_accuracy=True), flush=True)
        finally:  # after Ctrl-C too
            self._progress.go_back_to_best(self)
            self._image_weights, self._cache = None, Kept()
        return self

    def _initialise(
        self,
        X: ArrayLike,
        y: ArrayLike,
        start_from: "Network | PathLike | None" = None,
        sample_weight: ArrayLike | None = None,
    ) -> Examples:
        if start_from is not None:
            from jitdigits.network import fine_tuning

            source = fine_tuning.source_for(self, start_from)
        images, targets = self.begin_fit(X, y)
        if start_from is not None:
            targets = fine_tuning.add_classes(self, source, targets)
        if self.epochs == 0:
            self.learnt_ = learnt.Learnt()
        if start_from is not None:
            self.learnt_ = source.learnt_.with_more(self.learnt_.hashes)
        self._check_trainable(len(images))
        # Fine-tuning measures the loss of the weights that it starts from.
        start_loss = NEVER_BEST if start_from is None else None
        self._progress = Progress(np.zeros(0), start_loss=start_loss)
        self._weigh(targets, sample_weight)
        weights.allocate(self)
        self.initial_weights(np.random.default_rng([self.seed, 0]))
        if self.own._close()._learnt:
            weights.new_optimiser_state(self)
        if start_from is not None:
            fine_tuning.take_weights(self, source, images)
        self.mark_fitted()
        return images, targets

    def _weigh(self, targets: np.ndarray, sample_weight: ArrayLike | None = None) -> None:
        rule = self.settings_["class_weight"]
        self._progress.class_counts = np.bincount(targets, minlength=len(self.classes_))
        self._image_weights = sampling.image_weights(targets, self.classes_, rule, sample_weight)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """One more epoch, on these images, from the present weights and at a constant rate.

        The first call on an unfitted network needs `classes` if `y` does not hold them all.
        """
        from jitdigits.network import going_on

        going_on.partial_fit(self, X, y, classes)
        return self

    # The pieces of a script's epoch loop.

    def epochs_left(self, validation: Validation) -> Iterator[int]:
        """Yield the number of each epoch that is still to do, counted from 0.

        With --patience this may stop early, and it leaves the network with its best weights.
        """
        patience = self.settings_["patience"]
        if patience and validation is None:
            raise InputError("--patience needs --validation, or fit(X, y, validation=(X, y))")
        for epoch in self._progress.epochs_left(self, self.settings_["epochs"], patience):
            self._progress.is_annealed |= self._all_settings["schedule"] != "constant"
            yield epoch

    def drawn_by_weight(self, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An order with more of the images that weigh more. Without weights, `order` itself."""
        if self._image_weights is None:
            return order
        return sampling.drawn_by_weight(order, self._image_weights, rng)

    def learning_rates(self, epoch: int, count: int) -> np.ndarray:
        """The learning rate at each of an epoch's images. A batch's all have that of its first."""
        lr, schedule, epochs = (self._all_settings[name] for name in ("lr", "schedule", "epochs"))
        batch = min(self._all_settings["batch"], count)
        return learning_rates(lr, schedule, epoch, epochs, count)[::batch].repeat(batch)[:count]

    def recorder(self, images: np.ndarray, targets: np.ndarray, validation: Validation) -> Recorder:
        """`record(loss, accuracy, seconds)`, which ends each epoch of training on these images."""
        some = np.random.default_rng(0).permutation(len(images))[:MEASURED_IMAGES]
        norms = self._gradient_norms(self.deskewed(images[some]), targets[some])
        if (validation := _pair(validation)) is None:
            return partial(self._record, norms, dict)
        with prefix_errors("validation"):
            checked = self.prepare(validation[0])
            labels = self._known_classes(validation[1], len(checked))
        judge = partial(recorder.validation_scores, self._evaluate, checked, labels)
        progress = self._progress
        # The weights that a resumed or fine-tuned run starts from may turn out to be its best.
        if self.settings_["patience"] and progress.history and progress.best is None:
            progress.history[-1] = progress.history[-1] | judge()
        elif self.settings_["patience"] and progress.start_loss is None:
            progress.start_loss = judge()["validation_loss"]
        return partial(self._record, norms, judge)

    def _record(
        self, norms: Callable, judge: Callable, loss: float, accuracy: float, seconds: float
    ) -> Epoch:
        number = len(self.history_) + 1
        try:
            recorder.refuse_divergence(self, number, loss, self.lr)
        except Diverged:
            self.mark_fitted(False)
            raise
        scores = recorder.training_scores(loss, accuracy, seconds, norms()) | judge()
        self.history_.append({"epoch": number} | scores)
        return self.history_[-1]

    # What a trained network can be asked.

    def scores(self, images: np.ndarray) -> np.ndarray:
        return self._evaluate(images, None)[0]

    def _scores_of(self, X: ArrayLike) -> np.ndarray:
        shortcut = self._cache.shortcut if hasattr(self, "_cache") else None
        if shortcut and (scores := shortcut(self, X)) is not None:
            return scores
        with collecting_notices() as notices:
            images = self.prepare(X)
        for notice in notices:
            notify(notice)
        scores = self.scores(images)
        is_one_of_bytes = len(images) == 1 and getattr(X, "dtype", None) == np.uint8
        if is_one_of_bytes and not notices and self._takes_bytes_as_they_are():
            from jitdigits.network.one_image import Shortcut

            if answer := self._answer_to_one():
                self._cache.shortcut = Shortcut(self, answer, self._kept("watch", _watch))
        return scores

    def _takes_bytes_as_they_are(self) -> bool:
        is_bright = max(self.style_.paper, self.style_.ink) >= style.DIM
        has_own_scores = type(self).scores is not Network.scores
        return self.white_ == style.BYTE and is_bright and not has_own_scores

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The outputs, scaled to sum to 1, which separate sigmoids do not. Outputs that are no
        probabilities, as those of a hinge loss, go through a softmax, which keeps their order."""
        outputs = self._scores_of(X).astype(np.float64)
        top = outputs.max(axis=1, keepdims=True)
        are_shares = (outputs.min(axis=1, keepdims=True) >= 0) & (top > 0) & (top <= 1)
        outputs = np.where(are_shares, outputs, np.exp(outputs - top))
        return outputs / outputs.sum(axis=1, keepdims=True)

    def activations(self, X: ArrayLike) -> list[np.ndarray]:
        """What each activation function puts out, and last the scores.

        Each array is (n, units), or (n, channels, height, width) after a convolution.
        """
        return self._layer_outputs(self.prepare(X))

    def input_gradient(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The gradient of each image's loss with respect to its pixels, counted from 0 to 1.

        It has the shape of grey `X`. With `deskew`, an image's centre and slant count as constants.
        """
        images = self._checked_images(X)
        refuse_features(self.settings_, "input_gradient")
        targets = self._class_numbers(np.ravel(y), len(images))
        if targets.min() < 0:
            raise InputError(f"the model has no class {np.ravel(y)[targets.argmin()]}")
        seen = self.deskewed(images)
        gradient = self._pixel_gradients(seen, targets).reshape(images.shape)
        if edited := edits.edited_in(*filter(edits.is_function, self._code())):
            from jitdigits.network import differences

            differences.check_pixels(self._pixel_gradients, self._in_float64, seen, targets, edited)
        if self.settings_["deskew"]:
            from jitdigits.augmentation import deskew_backward

            gradient = deskew_backward(images, gradient, self.paper_)
        return gradient.reshape(np.shape(X)) if gradient.size == np.size(X) else gradient

    def to_onnx(self, path: PathLike) -> None:
        """Write the network as an ONNX file. Its metadata holds `classes`, as JSON."""
        from jitdigits.network import onnx_file

        onnx_file.write(self, path, self._layer_list())

    def _facts(self) -> Json:
        best = {"best_epoch": self._progress.best_epoch()}
        return {"epochs": self.history_} | (best if self.settings_["patience"] else {})

    # The model file.

    def save(self, path: PathLike) -> None:
        """In the middle of a run too, the file holds the weights that --patience would keep."""
        self._require_fitted()
        is_under_way = self._progress.go_back_to_best(self)
        try:
            super().save(path)
        finally:
            if is_under_way:
                self._progress.go_back_to_last(self)

    def _check_arrays(self) -> None:
        self._cache.check(self)

    def _forget_training(self) -> None:
        weights.forget_training(self)
        counts, history = np.zeros(len(self.classes_), np.int64), vars(self).pop("history_")
        is_annealed = self._all_settings["schedule"] != "constant"
        self._progress = Progress(counts, history, is_annealed, start_loss=None)

    def _on_other_answers(self) -> None:
        raise InputError(
            f"this {self.method} model was trained with another forward pass, and this code gives "
            "other answers with it; open it with the script that trained it, or undo the edit"
        )

    def _saved_state(self) -> np.ndarray | None:
        """The optimiser's state as the file holds it. SGD without momentum has none."""
        values = self.optimiser_state_.values
        if self._all_settings["optimizer"] == "sgd" and not self._all_settings["momentum"]:
            return None
        return values[0] if len(values) == 1 else values

    def arrays(self) -> Entries:
        entries = weights.entries(self) | self._progress.entries(len(self.W))
        if (state := self._saved_state()) is not None:
            entries[self._optimiser.saved_as] = state
        return entries | {"data_checksum": self.data_checksum_}

    def restore(self, stored: ModelFile) -> None:
        weights.restore(self, stored)
        if (state := self._saved_state()) is not None:
            state[...] = stored.array(self._optimiser.saved_as, np.float32, state.shape)
        self.data_checksum_ = int(stored.array("data_checksum", np.int64, ()))
        has_schedule = self._all_settings["schedule"] != "constant"
        self._progress = Progress.from_file(stored, self, has_schedule)


def _pair(validation: Validation) -> Validation:
    if validation is not None and not (
        isinstance(validation, tuple | list) and len(validation) == 2
    ):
        raise InputError("validation is a pair (X, y); hold some images out of X for it")
    return validation


def _watch(network: Network) -> Watch:
    return Watch(*network._code())


def _with_optimiser(network: Network) -> list[Function]:
    return [*network._code(), descend, network._optimiser.direction]
