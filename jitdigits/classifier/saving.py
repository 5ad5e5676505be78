"""A model's file and its pickle, which holds the same entries and so names none of our modules."""

import math
from typing import Any, Self

import numpy as np

from jitdigits import compat
from jitdigits.augmentation import BLACK_PAPER, Paper
from jitdigits.classifier.checks import MAX_CLASSES, Checked
from jitdigits.classifier.checksums import probe_image
from jitdigits.errors import InputError, blaming, notify
from jitdigits.inputs import arrays
from jitdigits.inputs.style import Style
from jitdigits.settings import declared, number
from jitdigits.storage import modelfile
from jitdigits.storage.modelfile import ModelFile, damaged
from jitdigits.support.files import PathLike

PROBE_TOLERANCE = 1e-3  # of the largest answer: far above rounding, on any processor


class Saved(Checked, compat.UnderscoredMethods):
    def probe_answers(self, probe: np.ndarray) -> np.ndarray:
        """Numbers that would change with the mathematics. The model file keeps them."""
        return np.log(self.scores(probe).astype(np.float64).clip(1e-15))

    def save(self, path: PathLike) -> None:
        self.require_fitted()
        modelfile.write(path, self._entries())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with blaming(path):
            return cls.from_file(modelfile.read(path))

    @classmethod
    def from_file(cls, stored: ModelFile) -> Self:
        model = cls()
        model._take(stored)
        return model

    def _entries(self, with_probe: bool = True) -> dict[str, np.ndarray]:
        content: dict[str, Any] = {
            "method": self.method,
            "settings": self.settings_,
            "classes": self.classes_,
            "image_shape": self.image_shape_,
            "style": self.style_._asdict(),
        }
        if with_probe:  # a pickle of format 1 has none of these
            content |= {"white": self.white_, "known_images": self.known_images_}
            content["paper"] = self.paper_
            if hasattr(self, "feature_names_in_"):
                content["feature_names"] = self.feature_names_in_.astype(str)
            content["probe_answers"] = self._probe()
        return modelfile.pack(content | self.arrays())

    def _probe(self) -> np.ndarray:
        return self.probe_answers(probe_image(self.image_shape_)).astype(np.float64).ravel()

    def _take(self, stored: ModelFile) -> None:
        if (method := str(stored.entry("method"))) != self.method:
            raise InputError(
                f"this holds a {method} model, not {self.method}; open it with that method"
            )
        given = stored.mapping("settings")
        defaults = {name: s.default for name, s in declared(type(self)).items()}
        try:
            values = self.set_params(**defaults | given).checked_settings()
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
        self.describe(values, classes, shape, _style(stored))
        self.white_ = float(stored.array("white", np.float64, (), least=1, below=256, absent=255))
        self.known_images_ = stored.array("known_images", np.int64, (None,), absent=[])
        paper = stored.array("paper", np.int64, (2,), least=0, below=256, absent=BLACK_PAPER)
        if paper[0] == paper[1]:
            raise damaged("paper has the shade of its ink")
        self.paper_ = Paper(*paper.tolist())
        names = stored.entries.get("feature_names")
        if names is not None and (names.dtype.kind, names.shape) != ("U", (self.n_features_in_,)):
            raise damaged("feature_names is not a name for each pixel")
        self.name_features(names)
        self.restore(stored)
        self.mark_fitted()

        if "probe_answers" in stored.entries:
            now = self._probe()
            then = stored.array("probe_answers", np.float64, now.shape)
            if not np.abs(now - then).max() <= PROBE_TOLERANCE * max(1, np.abs(then).max()):
                notify(
                    f"the code no longer gives the answers that this {self.method} model gave when "
                    "it was saved; undo the edit to the mathematics, or train the model again"
                )

    def __getstate__(self) -> dict[str, Any]:
        """The model file's entries, and the attributes that hold none of our inner objects."""
        if self.__sklearn_is_fitted__():
            self.check_arrays()
        plain = {name: value for name, value in vars(self).items() if _is_plain(name, value)}
        entries = self._entries() if self.__sklearn_is_fitted__() else None
        return {"model_file": entries, "attributes": plain}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "model_file" not in state:
            compat.adopt_pickle_of_format_1(self, state, Style)
            entries = self._entries(with_probe=False) if self.__sklearn_is_fitted__() else None
            state = {"model_file": entries, "attributes": self.get_params()}
        vars(self).update(state["attributes"])
        arguments = self.get_params()
        if state["model_file"] is not None:
            self._take(ModelFile(state["model_file"]))
        self.set_params(**arguments)


def _is_plain(name: str, value: Any) -> bool:
    """Whether an attribute may be pickled as it is. Our own helpers are rebuilt instead."""
    is_ours = type(value).__module__.startswith("jitdigits.") or name == "_search"  # KNN's
    return name == name.strip("_") or not is_ours


def _style(stored: ModelFile) -> Style:
    given, most = stored.mapping("style"), {"paper": 255, "ink": 255, "stroke": 2}
    try:
        return Style(*(number(least=0, most=most.get(k, 1))(given.get(k)) for k in Style._fields))
    except ValueError as error:
        raise damaged(f"each figure of style {error}") from None
