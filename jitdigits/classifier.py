"""The base class of every method. A method's script writes four things:

    fit(X, y)         learn from images and labels; it is @guarded, and starts with `begin_fit`
    scores(images)    (n, classes), from 0 to 1: probabilities, or shares of a vote
    arrays()          what the model file must hold for this method
    restore(stored)   take those back from a model file

They deal in checked 8-bit images, (n, height, width), and in targets that number the classes from
0. A setting's attribute, such as `self.k`, says what the next fit will use. `settings_` is the
record of the last fit: the model file holds it, and predictions follow it.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numba import config
from numpy.typing import ArrayLike

from jitdigits import learnt, settings
from jitdigits.errors import InputError, collecting_notices, notify, prefix_errors
from jitdigits.inputs import arrays
from jitdigits.inputs.arrays import MAX_CLASSES
from jitdigits.inputs.style import (
    Style,
    as_trained,
    notice_inversion,
    paper_of,
    white_of,
)
from jitdigits.settings import Settings, checked, declared, flag
from jitdigits.storage import modelfile
from jitdigits.storage.modelfile import Entries, ModelFile
from jitdigits.support.files import Json, PathLike
from jitdigits.support.threads import default_threads

SPATIAL = "deskew", "rotate", "zoom", "shift", "elastic", "flip", "features", "shortlist", "virtual"
LEAST_LEAD = 0.02  # a model must beat guessing by this and two standard errors
TRIED_IMAGES = 192

Fit = TypeVar("Fit", bound=Callable[..., object])


@dataclass(kw_only=True, eq=False)
class Classifier:
    method: ClassVar[str]  # its name in model files and reports
    advice: ClassVar[str] = "try another --lr, more --epochs or more images"  # if it learns nothing
    uses_seed: ClassVar[bool] = True
    _apply_at_once: ClassVar[tuple[str, ...]] = ()  # settings that need no new fit
    ignores_scale: ClassVar[bool] = False  # whether pixels of 0..16 would do as well as 0..255

    seed: int = settings.SEED
    threads: int | None = settings.THREADS
    deskew: bool = settings.DESKEW

    # What a method's script writes.

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        raise NotImplementedError

    def scores(self, images: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def arrays(self) -> Entries:
        raise NotImplementedError

    def restore(self, stored: ModelFile) -> None:
        raise NotImplementedError

    # Answers.

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The label of each image. A tie goes to the lowest label."""
        best = self._scores_of(X).argmax(axis=1)
        return self.classes_[best]

    def _scores_of(self, X: ArrayLike) -> np.ndarray:
        return self.scores(self.prepare(X))

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """The share of images labelled correctly, from 0 to 1."""
        return float(self._correct(self.predict(X), y).mean())

    def _confidences(self, X: ArrayLike) -> np.ndarray:
        """`predict_proba`, or the shares of a vote where the method has no probabilities."""
        if hasattr(self, "predict_proba"):
            return self.predict_proba(X)
        return self.scores(self.prepare(X))

    def _correct(self, predicted: np.ndarray, y: ArrayLike) -> np.ndarray:
        count = len(predicted)
        return self._class_numbers(predicted, count) == self._known_classes(y, count)

    def _facts(self) -> Json:
        """What --json reports for this method alone."""
        return {}

    def _tried_images(self) -> int:
        """How many training images are predicted, to see whether a fit has learnt anything."""
        return TRIED_IMAGES

    # The settings, and what scikit-learn asks of an estimator.

    def checked_settings(self) -> Settings:
        """Every setting that shapes the result."""
        known = declared(type(self)).items()
        values = {name: checked(name, s.check, getattr(self, name)) for name, s in known}
        del values["threads"]
        return values

    def thread_count(self) -> int:
        return 1 if config.DISABLE_JIT else self.threads or default_threads()  # for a debugger

    def get_params(self, deep: bool = True) -> Settings:
        return {name: getattr(self, name) for name in declared(type(self))}

    def set_params(self, /, **params: object) -> Self:
        known = declared(type(self))
        if unknown := params.keys() - known.keys():
            raise InputError(
                f"{self.method} has no setting {min(unknown)}; it has {', '.join(known)}"
            )
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_fitted", False)

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(three_d_array=True, positive_only=True),
        )

    # The checks that stand between a user's input and the kernels.

    def begin_fit(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Check the settings and the data, and forget the last fit. Returns images and targets."""
        values = self.checked_settings()
        pixels = arrays.as_numbers(X)
        arrays.refuse_label_column(pixels, y)
        white = white_of(pixels, self.ignores_scale)
        images = arrays.as_grey(arrays.scaled_to_bytes(pixels, white))
        classes, targets = np.unique(arrays.as_labels(y, len(images)), return_inverse=True)
        if images.shape[1] == 1 and (needs_shape := self._needs_shape(values)):
            raise InputError(
                f"{flag(needs_shape[0])} needs the images' height and width, and {images.shape[2]} "
                "pixels make no square; give --shape HxW or, in Python, X as (n, height, width)"
            )
        if len(classes) < 2:
            raise InputError(
                f"the training set has only one class ({classes[0]}); give images of at least two"
            )
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{len(classes):,} classes are over the limit of {MAX_CLASSES:,}; check the labels"
            )
        self.mark_fitted(False)
        self._describe(values, classes, images.shape[1:], Style.of(images))
        self.white_, self.paper_ = white, paper_of(self.style_)
        self.reading_: Settings = {}  # the data flags, which a command fills in
        hashes = learnt.hashes(images, self.thread_count())
        self.learnt_ = learnt.Learnt().with_more(hashes)
        self.data_checksum_ = learnt.checksum(hashes, targets)
        self._name_features(arrays.column_names(X))
        return images, targets

    def _needs_shape(self, values: Settings) -> list[str]:
        """The settings that act on neighbouring pixels."""
        return [name for name in SPATIAL if values.get(name) not in (None, 0, "pixels")]

    @contextlib.contextmanager
    def _restored_on_error(self) -> Iterator[None]:
        """For a block that replaces attributes, and changes none of the old ones in place."""
        before = dict(vars(self))
        try:
            yield
        except Exception:
            vars(self).clear()
            vars(self).update(before)
            raise

    def mark_fitted(self, is_fitted: bool = True) -> Self:
        self._fitted = is_fitted
        return self

    def prepare(self, X: ArrayLike) -> np.ndarray:
        """A user's images, checked and made like the training images."""
        images = self._checked_images(X)
        self._notice_changed_settings()
        return self.deskewed(images)

    def _checked_images(self, X: ArrayLike) -> np.ndarray:
        """Bytes in the shape and on the scale of the training images."""
        self._require_fitted()
        names, fitted = arrays.column_names(X), getattr(self, "feature_names_in_", None)
        if names is not None and fitted is not None and not np.array_equal(names, fitted):
            raise InputError(
                "the feature names should match those that were passed during fit, in the same "
                "order; give X[model.feature_names_in_]"
            )
        pixels = arrays.as_numbers(arrays.as_batch(X, self.image_shape_))
        images = arrays.as_grey(as_trained(pixels, self.white_, self.style_))
        images = arrays.fit_shape(images, self.image_shape_, pixels.ndim == 2)
        notice_inversion(images, self.style_)
        return images

    def _has_learnt(self, X: ArrayLike) -> np.ndarray:
        """For each image, whether the model has been trained on it."""
        return self.learnt_.includes(self._checked_images(X))

    def _notice_changed_settings(self) -> None:
        for name, fitted in self.settings_.items():
            given = getattr(self, name)
            if given is fitted or (type(given) is type(fitted) and given == fitted):
                continue  # which spares a call on one image most of its time
            with contextlib.suppress(InputError):  # a bad value is refused by the next fit
                value = checked(name, declared(type(self))[name].check, given)
                was_worked_out = isinstance(fitted, float) and not isinstance(value, float)
                if value != fitted and not was_worked_out:  # as a number is from gamma="scale"
                    notify(
                        f"{name}={value} takes effect at the next fit; until then it is {fitted}"
                    )

    def _name_features(self, names: np.ndarray | None) -> None:
        vars(self).pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = names.astype(object)

    def deskewed(self, images: np.ndarray) -> np.ndarray:
        if not self.settings_["deskew"]:
            return images
        from jitdigits.augmentation import deskew

        return deskew(images, self.thread_count(), self.paper_)

    def _describe(
        self, values: Settings, classes: np.ndarray, shape: tuple[int, ...], style: Style
    ) -> None:
        self.settings_, self.classes_, self.style_ = values, classes, style
        self.image_shape_, self.n_features_in_ = shape, math.prod(shape)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError(
                f"this {type(self).__name__} is not fitted yet; call fit or load first"
            )
        self._check_arrays()
        for name in self._apply_at_once:
            check = declared(type(self))[name].check
            self.settings_ = self.settings_ | {name: checked(name, check, getattr(self, name))}

    def _check_arrays(self) -> None:
        """Refuse public arrays that a user has replaced with ones that do not fit."""

    def _class_numbers(self, y: ArrayLike, count: int) -> np.ndarray:
        """Each label's place in `classes_`, or -1."""
        return arrays.class_numbers(self.classes_, arrays.as_labels(y, count))

    def _known_classes(self, y: ArrayLike, count: int) -> np.ndarray:
        """The same, for labels to judge the model by. Some of them must be its own."""
        targets = self._class_numbers(y, count)
        if targets.max() < 0:
            raise InputError(
                f"none of these labels, such as {np.ravel(y)[0]}, is one of the model's, such as "
                f"{self.classes_[0]}; give the labels as they were given to fit"
            )
        return targets

    # The model file. classifier_file.py does the work, and is loaded only when it is needed.

    def probe_answers(self, probe: np.ndarray) -> np.ndarray:
        """Numbers that would change with the mathematics. The model file keeps them."""
        return np.log(self.scores(probe).astype(np.float64).clip(1e-15))

    def save(self, path: PathLike) -> None:
        from jitdigits import classifier_file

        self._require_fitted()
        modelfile.write(path, classifier_file.entries(self))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with prefix_errors(path):
            return cls._from_file(modelfile.read(path))

    @classmethod
    def _from_file(cls, stored: ModelFile) -> Self:
        from jitdigits import classifier_file

        model = cls()
        classifier_file.take(model, stored)
        return model

    def _on_other_answers(self) -> None:
        notify(
            f"the code no longer gives the answers that this {self.method} model gave when "
            "it was saved; undo the edit to the mathematics, or train the model again"
        )

    def __getstate__(self) -> dict[str, object]:
        from jitdigits import classifier_file

        return classifier_file.pickled(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from jitdigits import classifier_file

        classifier_file.unpickle(self, state)


def guarded(fit: Fit) -> Fit:
    """A fit that fails leaves the model as it was, and one that has learnt nothing says so."""

    @functools.wraps(fit)
    def guarded_fit(
        model: Classifier, X: ArrayLike, y: ArrayLike, *more: object, **options: object
    ) -> Classifier:
        with model._restored_on_error():
            fit(model, X, y, *more, **options)
        if model.settings_.get("epochs") != 0:
            images, labels = np.asarray(X), arrays.as_labels(y, len(np.asarray(y)))
            some = np.random.default_rng(0).permutation(len(labels))[: model._tried_images()]
            with collecting_notices():  # which the fit has given
                predicted = model.predict(images[some])
            warn_if_useless(confusion(model.classes_, labels[some], predicted)[1], model.advice)
        return model

    return guarded_fit  # type: ignore[return-value]


def confusion(
    classes: np.ndarray, true: ArrayLike, predicted: np.ndarray
) -> tuple[list, np.ndarray]:
    """The labels, and counts[true, predicted]. Labels that are none of the classes come last."""
    true = arrays.as_labels(true, len(predicted))
    rows, columns = arrays.class_numbers(classes, true), arrays.class_numbers(classes, predicted)
    others, which = np.unique(true[rows < 0], return_inverse=True)
    rows[rows < 0] = len(classes) + which
    labels = classes.tolist() + others.tolist()
    counts = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(counts, (rows, columns), 1)
    return labels, counts


def warn_if_useless(counts: np.ndarray, advice: str) -> None:
    """Judged by the mean recall, so that a rare class counts as much as a common one."""
    true, predicted = counts.sum(axis=1), counts.sum(axis=0)
    occurs = true > 0
    if occurs.sum() < 2 or true.sum() < 10:
        return
    recall = counts.diagonal()[occurs] / true[occurs]
    chance = predicted[occurs] / true.sum()  # each class's recall, if guesses ignore the image
    error = np.sqrt(np.sum(chance * (1 - chance) / true[occurs])) / occurs.sum()
    if np.count_nonzero(predicted) == 1:
        notify(f"the model predicts one class for every image, which is chance level; {advice}")
    elif recall.mean() < chance.mean() + LEAST_LEAD + 2 * error:
        notify(f"the accuracy is at chance level; check the labels, or {advice}")
