"""The checks that stand between a user's input and the kernels."""

import contextlib
import math
from typing import Any, ClassVar, Self

import numpy as np

from jitdigits.augmentation import BLACK_PAPER, Paper, deskew
from jitdigits.classifier import checksums
from jitdigits.classifier.estimator import Estimator
from jitdigits.errors import InputError, notify
from jitdigits.inputs import arrays, pixel_range
from jitdigits.inputs.style import Style

MAX_CLASSES = 4096
KNOWN_IMAGES = 128  # of the training set, whose checksums a model keeps, to know them again
KNOWN_SHARE = 0.03  # of those that a set must hold to count as trained on; fewer may be duplicates
DARKEST_PAPER = 8  # a background below this grey level counts as black


class Checked(Estimator):
    ignores_scale: ClassVar[bool] = False  # whether pixels of 0..16 would do as well as 0..255

    def begin_fit(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Check the settings and the data, and forget the last fit. Returns images and targets."""
        values = self.checked_settings()
        pixels = arrays.as_numbers(X)
        white = pixel_range.white_of(pixels, self.ignores_scale)
        images = arrays.as_grey(arrays.scaled_to_bytes(pixels, white))
        classes, targets = np.unique(arrays.as_labels(y, len(images)), return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"the training set has only one class ({classes[0]}); give images of at least two"
            )
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{len(classes):,} classes are over the limit of {MAX_CLASSES:,}; check the labels"
            )
        self.mark_fitted(False)
        self.describe(values, classes, images.shape[1:], Style.of(images))
        self.white_, self.data_checksum_ = white, checksums.of_set(images, targets)
        self.paper_ = _paper(self.style_)
        self.known_images_ = checksums.of_images(images[:: -(-len(images) // KNOWN_IMAGES)])
        self.name_features(arrays.column_names(X))
        return images, targets

    def mark_fitted(self, is_fitted: bool = True) -> Self:
        self._fitted = is_fitted
        return self

    def prepare(self, X: Any) -> np.ndarray:
        """A user's images, checked and made like the training images."""
        images = self.checked_images(X)
        self._notice_changed_settings()
        return self.deskewed(images)

    def checked_images(self, X: Any) -> np.ndarray:
        """Bytes in the shape and on the scale of the training images."""
        self.require_fitted()
        names, fitted = arrays.column_names(X), getattr(self, "feature_names_in_", None)
        if names is not None and fitted is not None and not np.array_equal(names, fitted):
            raise InputError(
                "the feature names should match those that were passed during fit, in the same "
                "order; give X[model.feature_names_in_]"
            )
        pixels = arrays.as_numbers(arrays.as_batch(X, self.image_shape_))
        images = arrays.as_grey(pixel_range.as_trained(pixels, self.white_, self.style_))
        images = arrays.fit_shape(images, self.image_shape_, pixels.ndim == 2)
        pixel_range.notice_inversion(images, self.style_)
        return images

    def was_trained_on(self, X: Any) -> bool:
        """Whether these images include training images, as far as the kept sample can tell."""
        known = np.isin(self.known_images_, checksums.of_images(self.checked_images(X)))
        return bool(known.sum() > KNOWN_SHARE * len(known))

    def _notice_changed_settings(self) -> None:
        with contextlib.suppress(InputError):  # a bad value is refused by the next fit
            for name, value in self.checked_settings().items():
                fitted = self.settings_[name]
                was_worked_out = isinstance(fitted, float) and not isinstance(value, float)
                if value != fitted and not was_worked_out:  # as a number is from gamma="scale"
                    notify(
                        f"{name}={value} takes effect at the next fit; until then it is {fitted}"
                    )

    def name_features(self, names: np.ndarray | None) -> None:
        vars(self).pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = names.astype(object)

    def deskewed(self, images: np.ndarray) -> np.ndarray:
        if not self.settings_["deskew"]:
            return images
        return deskew(images, self.thread_count(), self.paper_)

    def describe(
        self, values: dict[str, Any], classes: np.ndarray, shape: tuple[int, ...], style: Style
    ) -> None:
        self.settings_, self.classes_, self.style_ = values, classes, style
        self.image_shape_, self.n_features_in_ = shape, math.prod(shape)

    def require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError(
                f"this {type(self).__name__} is not fitted yet; call fit or load first"
            )
        self.check_arrays()

    def check_arrays(self) -> None:
        """Refuse public arrays that a user has replaced with ones that do not fit."""

    def class_numbers(self, y: Any, count: int) -> np.ndarray:
        """Each label's place in `classes_`, or -1."""
        return arrays.class_numbers(self.classes_, arrays.as_labels(y, count))


def _paper(style: Style) -> Paper:
    """Images with no plain background, such as photos, count as on black."""
    if style.plain < pixel_range.LEAST_PLAIN or style.paper < DARKEST_PAPER:
        return BLACK_PAPER
    level = round(style.paper)
    return Paper(level, 255 if style.ink > style.paper and level < 255 else 0)
