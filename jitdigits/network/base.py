"""What every network is: how its training starts, stops and goes on, and what it can be asked.

A script writes `initial_weights` and `train`, and names the functions that take a step.
"""

import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from jitdigits import augmentation, learnt, sampling, settings
from jitdigits.classifier import Classifier
from jitdigits.errors import Diverged, InputError, notify, prefix_errors
from jitdigits.features import refuse_features
from jitdigits.inputs import arrays
from jitdigits.jit import edits
from jitdigits.jit.stamps import Function, with_callees
from jitdigits.kernels.losses import LOSSES, Loss
from jitdigits.kernels.optimisers import OPTIMISERS, Optimiser, descend
from jitdigits.network import weights
from jitdigits.network.weights import Arrays, Kept, Loader, OptimiserState, Shapes, Thing
from jitdigits.settings import Settings, declared, flag, number, one_of, setting, switch, whole
from jitdigits.storage import migrations
from jitdigits.storage.losslog import Epoch, history_entries, history_from, sentence
from jitdigits.storage.modelfile import Entries, ModelFile
from jitdigits.support.files import Json, PathLike

# The share of --lr that is used when a share `done` of the training has passed.
SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "onecycle": lambda done: np.interp(done, [0, 0.15, 1], [0.04, 1, 0]),
}
SORTED_RUN = 10  # images of a class in a row, on average, at which the order starts to matter
FRACTION = number(least=0, most=1)


@dataclass(kw_only=True, eq=False)
class TrainingOptions:
    """Of the MLP and the CNN. With these defaults, training is plain SGD on one image at a time."""

    batch: int = setting(1, whole(1), "images for each step")
    optimizer: str = one_of(OPTIMISERS, "sgd", "the optimiser", fixed=True)
    momentum: float = setting(
        0.0, number(least=0, most=0.9999), "momentum of SGD; with Adam, it replaces the first beta"
    )
    decay: float = setting(
        0.0, number(least=0), "weight decay: each step also subtracts lr x decay x the weight"
    )
    schedule: str = one_of(SCHEDULES, "constant", "learning rate over time")
    skip_below: float = setting(
        0.0, number(least=0), "skip the backward pass of images whose loss is below this"
    )
    rotate: float = setting(
        0.0, number(least=0, most=180), "rotate training images by up to this many degrees"
    )
    zoom: float = setting(
        0.0, number(least=0, most=0.9), "stretch each axis by up to this fraction"
    )
    shift: float = setting(0.0, FRACTION, "shift images by up to this fraction of their size")
    elastic: float = setting(0.0, FRACTION, "distort images by about this fraction of their size")
    flip: bool = setting(False, switch, "mirror half of the training images, left to right")


# What holds for a network that lacks one of these settings.
PLAIN_SGD = {name: option.default for name, option in declared(TrainingOptions).items()}
PLAIN_SGD |= {"dropout": 0.0, "label_smoothing": 0.0, "class_weight": None, "features": "pixels"}


def learning_rates(lr: float, schedule: str, epoch: int, epochs: int, count: int) -> np.ndarray:
    """The rate at each of an epoch's `count` images."""
    done = (epoch + np.arange(count) / count) / epochs
    return (lr * SCHEDULES[schedule](done)).astype(np.float32)


def file_order(targets: np.ndarray) -> np.ndarray:
    """0, 1, 2, ..., unless the images are sorted by class, which SGD cannot learn from."""
    if len(targets) >= SORTED_RUN * (targets.max() + 1) and sampling.is_grouped(targets):
        notify("the images are sorted by class, so they are interleaved for unshuffled training")
        return sampling.interleave(targets)
    return np.arange(len(targets))


DIVERGED_LOSS = 100  # guessing among 4096 classes costs 8.3
DIVERGED_WEIGHT = 1e6
ANNEALED_SHARE = 1 / 20  # of a schedule's peak rate, for `partial_fit` after that schedule
NEVER_BEST = 1e30  # as the loss of random weights, which --patience does not go back to
MEASURED_IMAGES = 256  # of the training set, for the norms of the gradients

Examples = tuple[np.ndarray, np.ndarray]  # checked images, and their targets
Validation = tuple[ArrayLike, ArrayLike] | None  # X and y, as a user gives them
InFloat64 = tuple[Arrays, Arrays, Callable[[], float]]  # copies of W and b, and the mean loss there
Epochs = Iterator[Epoch]
Recorder = Callable[[float, float, float], Epoch]


@dataclass(kw_only=True, eq=False)
class Network(Classifier):
    if TYPE_CHECKING:  # these are no settings. weights.py says what they hold
        W: Arrays = field(init=False)
        b: Arrays = field(init=False)
        statistics_: dict[int, np.ndarray] = field(init=False)
        optimiser_state_: OptimiserState = field(init=False)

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

    def shapes(self) -> Shapes:
        raise NotImplementedError

    def evaluate(self, images: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, (n, classes), and the losses, (n,)."""
        raise NotImplementedError

    def layer_outputs(self, images: np.ndarray) -> list[np.ndarray]:
        raise NotImplementedError

    def pixel_gradients(self, images: np.ndarray, targets: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def gradient_norms(self, images: np.ndarray, targets: np.ndarray) -> Callable[[], np.ndarray]:
        """What gives |dL/dW| for each layer and image, (layers, n), whenever it is called."""
        raise NotImplementedError

    def in_miniature(self) -> tuple[Settings, tuple[int, ...]]:
        """For the gradient check: settings that make it small, and the shape of some images."""
        raise NotImplementedError

    def in_float64(self, images: np.ndarray, targets: np.ndarray, seed: int) -> InFloat64:
        """`seed` is dropout's."""
        raise NotImplementedError

    def layer_names(self) -> list[str]:
        """Of the layers with weights."""
        raise NotImplementedError

    def choices(self) -> object:
        """The script's functions, and the entries of the tables that the settings name."""
        raise NotImplementedError

    def code(self) -> list[Function]:
        """The functions and classes of its step, as they are written."""
        raise NotImplementedError

    def check_trainable(self, count: int) -> None:
        """Refuse settings that cannot learn from this many images."""

    # Starting, and going on.

    @property
    def all_settings(self) -> Settings:
        """With those of plain SGD for any that this network lacks."""
        return PLAIN_SGD | self.settings_

    @property
    def optimiser(self) -> Optimiser:
        return OPTIMISERS[self.all_settings["optimizer"]]

    def describe(self, *facts: Any) -> None:
        super().describe(*facts)
        self._kept = Kept()

    def kept(self, name: str, build: Callable[[Self], Thing], *key: object) -> Thing:
        """`build(self)`, or what that gave before, with the same settings, code and key."""
        key += (self.settings_ | {"epochs": None}, self.choices(), self.optimiser)
        network = weakref.proxy(self)  # or the two would keep each other alive
        code = partial(_with_optimiser, self)
        return self._kept.get(name, key, partial(build, network), code)

    def predictor(self, build: Callable[[Self], Loader]) -> Loader:
        """Kept too, and loaded again whenever the weights have changed."""
        checked, predictor = self._kept.check(self), self.kept("predictor", build)
        if predictor.loaded is not checked:
            predictor.load_weights()
            predictor.loaded = checked
        return predictor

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
        images, targets = self.initialise(X, y, start_from, sample_weight)
        try:
            for epoch in self.train(images, targets, validation):
                if verbose:
                    print(sentence(epoch, with_accuracy=True), flush=True)
        finally:  # after Ctrl-C too
            self.go_back_to_best()
            self.draw_weights_, self._kept = None, Kept()
        return self

    def initialise(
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
        self.check_trainable(len(images))
        self._weigh(targets, sample_weight)
        weights.allocate(self)
        self.initial_weights(np.random.default_rng([self.seed, 0]))
        if start_from is not None:
            fine_tuning.take_weights(self, source, images)
        self.history_: list[Epoch] = []
        self.best_: np.ndarray | None = None  # with --patience: a snapshot of the best epoch
        self.last_: np.ndarray | None = None  # and of the last, once it has gone back to the best
        # The validation loss before the first epoch: None until it is measured, in fine-tuning.
        self.start_loss_ = NEVER_BEST if start_from is None else None
        self.is_annealed_ = False  # whether a schedule has taken the rate down from `lr`
        self.mark_fitted()
        return images, targets

    def _weigh(self, targets: np.ndarray, sample_weight: ArrayLike | None = None) -> None:
        """How often each image is drawn. To lengthen a rare image's step instead would ruin SGD."""
        rule, self.draw_weights_ = self.settings_["class_weight"], None
        self.class_counts_ = np.bincount(targets, minlength=len(self.classes_))
        if rule or sample_weight is not None:
            own = np.ones(len(targets)) if sample_weight is None else np.asarray(sample_weight, "d")
            if own.shape != targets.shape or not (own.min() >= 0 and 0 < own.sum() < np.inf):
                raise InputError(
                    "sample_weight needs a weight of 0 or more for each image, not all zero"
                )
            self.draw_weights_ = own * sampling.class_weights(targets, self.classes_, rule)[targets]

    def _drawn_by_class_weight(self, targets: np.ndarray) -> np.ndarray | slice:
        """For `partial_fit`, whose images may all be of one class. They are weighed against all
        the images so far, and so a call may draw more images than it was given, or fewer."""
        rule, earlier = self.settings_["class_weight"], self.class_counts_
        self.class_counts_ = counts = earlier + np.bincount(targets, minlength=len(earlier))
        if not rule:
            return slice(None)
        weights = sampling.class_weights(targets, self.classes_, rule, earlier)
        draws = weights[targets] / np.average(weights, weights=counts)  # expected, of each image
        rng = np.random.default_rng([self.seed, 0, counts.sum()])
        count = int(draws.sum() + rng.random())
        return sampling.drawn_by_weight(np.arange(len(targets)), draws, rng, count)

    def resume(self, X: ArrayLike, y: ArrayLike) -> Examples:
        """Check that a trained network can go on with this data."""
        advice = "to begin a new run from its weights, use --start-from"
        done = f"the model has had {len(self.history_)} epochs; raise --epochs or, {advice}"
        with prefix_errors("--resume"):
            if self.epochs < len(self.history_):
                raise InputError(done)
            images, targets = self._go_on_with(X, y)
            hashes = learnt.hashes(images)
            checksum = learnt.checksum(hashes, np.unique(np.ravel(y), return_inverse=True)[1])
            if self.data_checksum_ not in (checksum, migrations.sampled_checksum(images, targets)):
                raise InputError(
                    "these are other training images; repeat --data and the flags that go with "
                    f"it or, {advice}"
                )
        self.data_checksum_, self.learnt_ = checksum, self.learnt_.with_more(hashes)
        self._weigh(targets)
        now = weights.snapshot(self)
        if self.epochs == len(self.history_):
            notify(f"nothing is trained: {done}")
        elif self.last_ is not None:  # the optimiser's state belongs to the last epoch's weights
            self._go_back_to_last()
        elif self.best_epoch() < len(self.history_) and np.all(self.best_ == now):
            notify("this older file lacks its last epoch's weights, so it goes on from its best")
        return images, targets

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """One more epoch, on these images, from the present weights and at a constant rate.

        The first call on an unfitted network needs `classes` if `y` does not hold them all.
        """
        y = np.atleast_1d(y)
        with self.restored_on_error():
            if not self.__sklearn_is_fitted__():
                self._first_partial_fit(X, y, classes)
            images, targets = self._go_on_with(X, y)
            drawn = self._drawn_by_class_weight(targets)
            images, targets = images[drawn], targets[drawn]
            if not len(images):
                return self
            self.learnt_ = self.learnt_.with_more(learnt.hashes(images))
            fitted, before = self.settings_, weights.snapshot(self)
            once = {"epochs": len(self.history_) + 1, "schedule": "constant", "patience": 0}
            once["lr"] = fitted["lr"] * (ANNEALED_SHARE if self.is_annealed_ else 1)
            self.history_, self.last_ = list(self.history_), None
            state = self.optimiser_state_
            self.optimiser_state_ = OptimiserState(state.steps, state.values.copy())
            try:
                self.settings_ = fitted | once
                list(self.train(images, targets, None))
            except BaseException:
                weights.go_back_to(self, before)
                raise
            finally:
                self.settings_ = fitted
        return self

    def _first_partial_fit(self, X: ArrayLike, y: np.ndarray, classes: Any) -> None:
        images = np.asarray(X)
        images = images[None] if len(y) == 1 != len(images) else images  # a single image
        labels = arrays.as_labels(y, len(images))
        every = labels if classes is None else np.concatenate([labels, np.ravel(classes)])
        if len(np.unique(every)) < 2:
            raise InputError(
                "y has only one class; list them all in the first partial_fit's classes"
            )
        self.initialise(images[np.arange(len(every)) % len(images)], every)
        self.name_features(arrays.column_names(X))
        self.class_counts_ = np.zeros_like(self.class_counts_)

    def _go_on_with(self, X: ArrayLike, y: ArrayLike) -> Examples:
        wanted = self.checked_settings()
        for name, declaration in declared(type(self)).items():
            if declaration.fixed and wanted[name] != self.settings_[name]:
                raise InputError(
                    f"the model has {flag(name)} {self.settings_[name]}; leave that as it is"
                )
        images = self.checked_images(X)
        targets = self.class_numbers(y, len(images))
        if targets.min() < 0:
            raise InputError(
                "the data has classes that the model lacks; give the same --data or, at the first "
                "partial_fit, all the classes"
            )
        if wanted["lr"] != self.settings_["lr"]:  # a rate that the user has changed is obeyed
            self.is_annealed_ = False
        if self._saved_state() is None:  # SGD without momentum has no velocity to hand on
            state = self.optimiser_state_
            self.optimiser_state_ = OptimiserState(state.steps, np.zeros_like(state.values))
        self.settings_, self.draw_weights_ = wanted, None
        self.check_trainable(len(images))
        return images, targets

    # The pieces of a script's epoch loop.

    def epochs_left(self, validation: Validation) -> Iterator[int]:
        """Their numbers, from 0. With --patience they may stop early, at the best weights."""
        patience, done = self.settings_["patience"], self.history_
        if patience and validation is None:
            raise InputError("--patience needs --validation, or fit(X, y, validation=(X, y))")
        if not patience:
            self.best_ = None
        elif self.best_ is None and self.best_epoch() < len(done):
            raise InputError(
                f"--patience: this model was at its best in epoch {self.best_epoch()}, and "
                "those weights were not kept; train it anew with --patience"
            )
        for epoch in range(len(done), self.settings_["epochs"]):
            if patience and epoch - self.best_epoch() >= patience:
                break
            if patience and self.best_epoch() == epoch:
                self.best_ = weights.snapshot(self)
            self.is_annealed_ |= self.all_settings["schedule"] != "constant"
            yield epoch
        self.go_back_to_best()

    def best_epoch(self) -> int:
        """The first with the least validation loss, or else the last. 0 is the start."""
        losses = [NEVER_BEST if self.start_loss_ is None else self.start_loss_]
        losses += [epoch.get("validation_loss", NEVER_BEST) for epoch in self.history_]
        return losses.index(min(losses)) if min(losses) < NEVER_BEST else len(self.history_)

    def go_back_to_best(self) -> bool:
        """With --patience. Returns whether that has changed the weights."""
        if self.best_ is None or self.last_ is not None or self.best_epoch() == len(self.history_):
            return False
        self.last_ = weights.snapshot(self)
        weights.go_back_to(self, self.best_)
        return True

    def _go_back_to_last(self) -> None:
        if self.last_ is not None:
            weights.go_back_to(self, self.last_)
        self.last_ = None

    def learning_rates(self, epoch: int, count: int) -> np.ndarray:
        """The learning rate at each of an epoch's images."""
        lr, schedule, epochs = (self.all_settings[name] for name in ("lr", "schedule", "epochs"))
        return learning_rates(lr, schedule, epoch, epochs, count)

    def recorder(self, images: np.ndarray, targets: np.ndarray, validation: Validation) -> Recorder:
        """`record(loss, accuracy, seconds)`, which ends each epoch of training on these images."""
        some = np.random.default_rng(0).permutation(len(images))[:MEASURED_IMAGES]
        norms = self.gradient_norms(self.deskewed(images[some]), targets[some])
        if (validation := _pair(validation)) is None:
            return partial(self._record, norms, dict)
        with prefix_errors("validation"):
            checked = self.prepare(validation[0])
            labels = self.known_classes(validation[1], len(checked))
        judge = partial(self._scores_on, checked, labels)
        if self.settings_["patience"] and self.history_ and self.best_ is None:
            self.history_[-1] |= judge()  # the weights that the run starts from count too
        elif self.settings_["patience"] and self.start_loss_ is None:
            self.start_loss_ = judge()["validation_loss"]
        return partial(self._record, norms, judge)

    def _scores_on(self, images: np.ndarray, targets: np.ndarray) -> Epoch:
        """An image of an unknown class counts as a mistake, but has no loss to count."""
        outputs, losses = self.evaluate(images, targets.clip(0))
        return {
            "validation_loss": float(losses[targets >= 0].mean(dtype=np.float64)),
            "validation_accuracy": float(np.mean(outputs.argmax(axis=1) == targets)),
        }

    def _record(
        self, norms: Callable, judge: Callable, loss: float, accuracy: float, seconds: float
    ) -> Epoch:
        """Add an epoch to `history_`, with any validation scores. Stops a run that has diverged."""
        count = len(self.history_) + 1
        limit = max(DIVERGED_LOSS, len(self.classes_))  # squared error can reach classes / 2
        sizes = (max(p.max(), -p.min()) for p in self.W + self.b)
        if not (loss < limit and all(size < DIVERGED_WEIGHT for size in sizes)):
            self.mark_fitted(False)
            edited = sorted({f.__name__ for f in edits.used if edits.is_edited(f)})
            raise Diverged(
                f"training diverged in epoch {count} (loss {loss:.3g}); "
                + (f"check the edit to {' and '.join(edited)}, or " if edited else "")
                + f"lower the learning rate (--lr, now {self.lr:g})"
            )
        epoch: Epoch = {"epoch": count, "loss": loss, "seconds": seconds}
        epoch["training_accuracy"] = accuracy
        if np.isfinite(means := np.mean(norms(), axis=1)).all():
            epoch["gradient_norms"] = means.tolist()
        self.history_.append(epoch := epoch | judge())
        return epoch

    # What a trained network can be asked.

    def scores(self, images: np.ndarray) -> np.ndarray:
        return self.evaluate(images, np.zeros(len(images), np.int64))[0]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The outputs, scaled to sum to 1, which separate sigmoids do not. Outputs that are no
        probabilities, as those of a hinge loss, go through a softmax, which keeps their order."""
        outputs = self.scores(self.prepare(X)).astype(np.float64)
        top = outputs.max(axis=1, keepdims=True)
        are_shares = (outputs.min(axis=1, keepdims=True) >= 0) & (top > 0) & (top <= 1)
        outputs = np.where(are_shares, outputs, np.exp(outputs - top))
        return outputs / outputs.sum(axis=1, keepdims=True)

    def activations(self, X: ArrayLike) -> list[np.ndarray]:
        """What each activation function puts out, and last the scores.

        Each array is (n, units), or (n, channels, height, width) after a convolution.
        """
        return self.layer_outputs(self.prepare(X))

    def input_gradient(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The gradient of each image's loss with respect to its pixels, counted from 0 to 1.

        It has the shape of grey `X`. With `deskew`, an image's centre and slant count as constants.
        """
        images = self.checked_images(X)
        refuse_features(self.settings_, "input_gradient")
        targets = self.class_numbers(np.ravel(y), len(images))
        if targets.min() < 0:
            raise InputError(f"the model has no class {np.ravel(y)[targets.argmin()]}")
        gradient = self.pixel_gradients(self.deskewed(images), targets).reshape(images.shape)
        if self.settings_["deskew"]:
            gradient = augmentation.deskew_backward(images, gradient, self.paper_)
        return gradient.reshape(np.shape(X)) if gradient.size == np.size(X) else gradient

    def to_onnx(self, path: PathLike) -> None:
        """Write the network as an ONNX file. Its metadata holds `classes`, as JSON."""
        from jitdigits.network import onnx_file

        onnx_file.write(self, path)

    def facts(self) -> Json:
        best = {"best_epoch": self.best_epoch()}
        return {"epochs": self.history_} | (best if self.settings_["patience"] else {})

    # The model file.

    def save(self, path: PathLike) -> None:
        """In the middle of a run too, the file holds the weights that --patience would keep."""
        self.require_fitted()
        is_under_way = self.go_back_to_best()
        try:
            super().save(path)
        finally:
            if is_under_way:
                self._go_back_to_last()

    def check_arrays(self) -> None:
        self._kept.check(self)

    def forget_training(self) -> None:
        weights.forget_training(self)
        self.best_ = self.last_ = self.start_loss_ = None
        self.class_counts_ = np.zeros(len(self.classes_), np.int64)
        self.is_annealed_ = self.all_settings["schedule"] != "constant"

    def _saved_state(self) -> np.ndarray | None:
        """The optimiser's state as the file holds it. SGD without momentum has none."""
        values = self.optimiser_state_.values
        if self.all_settings["optimizer"] == "sgd" and not self.all_settings["momentum"]:
            return None
        return values[0] if len(values) == 1 else values

    def arrays(self) -> Entries:
        optional: dict[str, ArrayLike | None] = {self.optimiser.saved_as: self._saved_state()}
        optional |= {"best_weights": self.best_, "last_weights": self.last_}
        entries = weights.entries(self) | history_entries(self.history_, len(self.W))
        entries |= {"data_checksum": self.data_checksum_, "annealed": int(self.is_annealed_)}
        entries["class_counts"] = self.class_counts_
        optional["start_loss"] = self.start_loss_
        return entries | {name: values for name, values in optional.items() if values is not None}

    def restore(self, stored: ModelFile) -> None:
        weights.restore(self, stored)
        if (state := self._saved_state()) is not None:
            state[...] = stored.array(self.optimiser.saved_as, np.float32, state.shape)
        self.data_checksum_ = int(stored.array("data_checksum", np.int64, ()))
        unknown = np.zeros(len(self.classes_))
        self.class_counts_ = stored.array(
            "class_counts", np.int64, unknown.shape, 0, absent=unknown
        )
        self.history_, self.draw_weights_ = history_from(stored, len(self.W)), None
        self.start_loss_ = float(stored.array("start_loss", np.float64, (), absent=NEVER_BEST))
        had_schedule = int(self.all_settings["schedule"] != "constant" and bool(self.history_))
        self.is_annealed_ = bool(stored.array("annealed", np.int64, (), absent=had_schedule))
        self.best_, self.last_ = (
            stored.array(key, np.float32, weights.snapshot(self).shape)
            if key in stored.entries
            else None
            for key in ("best_weights", "last_weights")
        )


def _pair(validation: Validation) -> Validation:
    if validation is not None and not (
        isinstance(validation, tuple | list) and len(validation) == 2
    ):
        raise InputError("validation is a pair (X, y); hold some images out of X for it")
    return validation


def _with_optimiser(network: Network) -> list[Function]:
    return [*network.code(), descend, network.optimiser.direction]


def loss_swaps(loss: Loss) -> dict[str, Function]:
    """What --loss puts in the place of softmax and cross-entropy."""
    usual = LOSSES["cross-entropy"]
    names = "output", "value", "backward", "smooth"
    parts = [(getattr(usual, name), getattr(loss, name)) for name in names]
    return {old.__name__: new for old, new in parts if new and new is not old}


def check_swaps(function: Function, swaps: Mapping[str, object], flag: str) -> None:
    """Refuse a flag that an edit has left with nothing to act on."""
    called = {callee.__name__ for callee in with_callees(function)} if swaps else set()
    if lost := swaps.keys() - called - {"smooth_cross_entropy"}:
        raise InputError(
            f"{flag} acts on {min(lost)}, which the script does not call; leave it out"
        )
