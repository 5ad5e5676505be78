"""What all five methods share: scikit-learn's interface, input checks, saving and loading.

A method supplies `_fit`, `_scores`, `_arrays` and `_restore`. Those see only checked 8-bit images,
(n, height, width), and targets that number the classes from 0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from jitdigits import arrays, modelfile, warps
from jitdigits.errors import InputError, blaming, notify
from jitdigits.files import PathLike
from jitdigits.modelfile import ModelFile, damaged
from jitdigits.settings import checked, declared, optional, setting, switch, whole
from jitdigits.style import Style
from jitdigits.threads import core_count, in_parallel, pieces

MAX_CLASSES = 4096


@dataclass(kw_only=True, eq=False)
class Classifier:
    method: ClassVar[str]  # its name in model files and reports

    seed: int = setting(0, whole(0, 2**63 - 1), "seed of every random choice")
    threads: int | None = setting(
        None, optional(whole(1, 1024)), "threads to use (default: every core)"
    )
    deskew: bool = setting(False, switch, "centre each image and straighten its slant")

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from images `X`, (n, height, width) or (n, pixels), and their labels `y`."""
        images, targets = self._start(X, y)
        self._fit(self._deskewed(images), targets)
        self._fitted = True
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The label of each image. A tie goes to the lowest label."""
        best = self._scores(self._prepare(X)).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any) -> float:
        """The share of images labelled correctly, from 0 to 1."""
        return float(self._correct(self.predict(X), y).mean())

    def save(self, path: PathLike) -> None:
        self._require_fitted()
        common = {
            "method": self.method,
            "settings": self.settings_,
            "classes": self.classes_,
            "image_shape": self.image_shape_,
            "style": self._style._asdict(),
        }
        modelfile.write(path, common | self._arrays())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with blaming(path):
            return cls._from_file(ModelFile(path))

    # What a method supplies.

    def _fit(self, images: np.ndarray, targets: np.ndarray) -> None:
        raise NotImplementedError

    def _scores(self, images: np.ndarray) -> np.ndarray:
        """(n, classes), from 0 to 1: probabilities, or shares of a vote. The largest wins."""
        raise NotImplementedError

    def _arrays(self) -> dict[str, Any]:
        """What the model file must hold for this method."""
        raise NotImplementedError

    def _restore(self, stored: ModelFile) -> None:
        raise NotImplementedError

    def _confidences(self, X: Any) -> np.ndarray:
        """`_scores` for a user's images, as `predict_proba` would give them."""
        return self._scores(self._prepare(X))

    def _facts(self) -> dict[str, Any]:
        """What --json reports for this method alone."""
        return {}

    # What a method may use.

    @property
    def _threads(self) -> int:
        return self.threads or core_count()

    def _in_pieces(
        self, function: Callable[[np.ndarray], np.ndarray], images: np.ndarray, size: int
    ) -> np.ndarray:
        """`function(images)`, computed `size` images at a time on every thread."""
        parts = [images[part] for part in pieces(len(images), size)]
        return np.concatenate(in_parallel(function, parts, self._threads, "Testing"))

    # The checks that stand between a user's input and the kernels.

    def _resolved(self) -> dict[str, Any]:
        """Every setting that shapes the result, checked."""
        settings = {
            name: checked(name, s.check, getattr(self, name))
            for name, s in declared(type(self)).items()
        }
        del settings["threads"]
        return settings

    def _start(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        settings = self._resolved()
        images = arrays.as_images(X)
        classes, targets = np.unique(arrays.as_labels(y, len(images)), return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"the training set has only one class ({classes[0]}); give images of at least two"
            )
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{len(classes):,} classes are over the limit of {MAX_CLASSES:,}; check the labels"
            )
        if images[:256].max() == 1 and images.max() == 1:
            notify(
                "whole-number pixels count from 0 to 255, but these only reach 1; "
                "multiply them by 255"
            )
        self._fitted = False
        self._describe(settings, classes, images.shape[1:], Style.of(images))
        return images, targets

    def _describe(
        self, settings: dict[str, Any], classes: np.ndarray, shape: tuple[int, ...], style: Style
    ) -> None:
        self.settings_, self.classes_, self.image_shape_, self._style = (
            settings,
            classes,
            shape,
            style,
        )
        self.n_features_in_ = math.prod(shape)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError(
                f"this {type(self).__name__} is not fitted yet; call fit or load first"
            )

    def _prepare(self, X: Any) -> np.ndarray:
        self._require_fitted()
        return self._deskewed(
            arrays.fit_shape(arrays.as_images(X), self.image_shape_, np.ndim(X) == 2)
        )

    def _correct(self, predicted: np.ndarray, y: Any) -> np.ndarray:
        true = arrays.class_numbers(self.classes_, arrays.as_labels(y, len(predicted)))
        return arrays.class_numbers(self.classes_, predicted) == true

    def _deskewed(self, images: np.ndarray) -> np.ndarray:
        return warps.deskew(images, self._threads) if self.settings_["deskew"] else images

    @classmethod
    def _from_file(cls, stored: ModelFile) -> Self:
        if (method := str(stored.entry("method"))) != cls.method:
            raise InputError(
                f"this holds a {method} model, not {cls.method}; open it with that method"
            )
        given = stored.mapping("settings")
        try:
            model = cls().set_params(**given)
            settings = model._resolved()
        except InputError as error:
            raise damaged(f"settings: {error}") from None
        classes = stored.entry("classes")
        sound = (
            classes.ndim == 1 and classes.dtype.kind in "buiU" and 2 <= len(classes) <= MAX_CLASSES
        )
        if not sound or len(np.unique(classes)) != len(classes):
            raise damaged("classes is not a list of distinct labels")
        shape = tuple(stored.array("image_shape", np.int64, (2,), least=1).tolist())
        arrays.check_size(1, math.prod(shape))
        model._describe(settings, classes, shape, Style.from_file(stored))
        model._restore(stored)
        model._fitted = True
        return model

    # What scikit-learn asks of an estimator.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in declared(type(self))}

    def set_params(self, /, **params: Any) -> Self:
        known = declared(type(self))
        if unknown := params.keys() - known.keys():
            raise InputError(
                f"{self.method} has no setting {min(unknown)}; it has {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_fitted", False)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(three_d_array=True, positive_only=True),
        )
