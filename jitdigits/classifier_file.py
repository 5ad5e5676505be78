"""The entries that every method's model file has. A pickle holds the same, and so names none of
our modules."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from jitdigits import learnt
from jitdigits.errors import InputError
from jitdigits.inputs import arrays
from jitdigits.inputs.arrays import MAX_CLASSES
from jitdigits.inputs.style import (
    BLACK_PAPER,
    Paper,
    Style,
)
from jitdigits.settings import declared, number
from jitdigits.storage import migrations, modelfile
from jitdigits.storage.modelfile import Entries, ModelFile, damaged

if TYPE_CHECKING:
    from jitdigits.classifier import Classifier

PROBE_TOLERANCE = 1e-3  # of the largest answer: far above rounding, on any processor


def entries(model: Classifier, with_probe: bool = True) -> dict[str, np.ndarray]:
    content: Entries = {
        "method": model.method,
        "settings": model.settings_,
        "classes": model.classes_,
        "image_shape": model.image_shape_,
        "style": model.style_._asdict(),
    }
    if with_probe:  # a pickle of format 1 has none of these
        content |= {"white": model.white_} | model.learnt_.entries()
        content |= {"paper": model.paper_, "reading": model.reading_}
        if hasattr(model, "feature_names_in_"):
            content["feature_names"] = model.feature_names_in_.astype(str)
        content["probe_answers"] = _probe(model)
    return modelfile.pack(content | model.arrays())


def _probe(model: Classifier) -> np.ndarray:
    return model.probe_answers(probe_image(model.image_shape_)).astype(np.float64).ravel()


def take(model: Classifier, stored: ModelFile) -> None:
    if (method := str(stored.entry("method"))) != model.method:
        raise InputError(
            f"this holds a {method} model, not {model.method}; open it with that method"
        )
    given = stored.mapping("settings")
    defaults = {name: s.default for name, s in declared(type(model)).items()}
    try:
        values = model.set_params(**defaults | given).checked_settings()
    except InputError as error:
        raise InputError(
            f"{error}; the file is damaged, or needs the edited script that trained it"
        ) from None
    classes = stored.entry("classes")
    are_labels = classes.ndim == 1 and classes.dtype.kind in "buiU"
    if not (are_labels and 2 <= len(np.unique(classes)) == len(classes) <= MAX_CLASSES):
        raise damaged("classes is not a list of distinct labels")
    shape = tuple(stored.array("image_shape", np.int64, (2,), least=1).tolist())
    arrays.check_size(1, math.prod(shape))
    model._describe(values, classes, shape, _style(stored))
    model.white_ = float(stored.array("white", np.float64, (), least=1, below=256, absent=255))
    model.learnt_ = learnt.Learnt.from_file(stored)
    paper = stored.array("paper", np.int64, (2,), least=0, below=256, absent=BLACK_PAPER)
    if paper[0] == paper[1]:
        raise damaged("paper has the shade of its ink")
    model.paper_ = Paper(*paper.tolist())
    model.reading_ = stored.mapping("reading") if "reading" in stored.entries else {}
    names = stored.entries.get("feature_names")
    if names is not None and (names.dtype.kind, names.shape) != ("U", (model.n_features_in_,)):
        raise damaged("feature_names is not a name for each pixel")
    model._name_features(names)
    model.restore(stored)
    model.mark_fitted()

    if "probe_answers" in stored.entries:
        now = _probe(model)
        then = stored.array("probe_answers", np.float64, now.shape)
        if not np.abs(now - then).max() <= PROBE_TOLERANCE * max(1, np.abs(then).max()):
            model._on_other_answers()


def pickled(model: Classifier) -> dict[str, object]:
    """The model file's entries, and the attributes that hold none of our inner objects."""
    if model.__sklearn_is_fitted__():
        model._check_arrays()
    plain = {name: value for name, value in vars(model).items() if _is_plain(name, value)}
    stored = entries(model) if model.__sklearn_is_fitted__() else None
    return {"model_file": stored, "attributes": plain}


def unpickle(model: Classifier, state: dict[str, Any]) -> None:
    if "model_file" not in state:
        migrations.adopt_pickle_of_format_1(model, state, Style)
        stored = entries(model, with_probe=False) if model.__sklearn_is_fitted__() else None
        state = {"model_file": stored, "attributes": model.get_params()}
    vars(model).update(state["attributes"])
    migrations.drop_attributes_of_formats_2_to_4(model)
    kept = model.get_params()
    if state["model_file"] is not None:
        take(model, ModelFile(state["model_file"]))
    vars(model).update(kept)


def _is_plain(name: str, value: object) -> bool:
    """Whether an attribute may be pickled as it is. Our own helpers are rebuilt instead."""
    is_ours = type(value).__module__.startswith("jitdigits.") or name == "_search"  # KNN's
    return (name == name.strip("_") and name != "own") or not is_ours


def _style(stored: ModelFile) -> Style:
    given, most = stored.mapping("style"), {"paper": 255, "ink": 255, "stroke": 2}
    try:
        return Style(*(number(least=0, most=most.get(k, 1))(given.get(k)) for k in Style._fields))
    except ValueError as error:
        raise damaged(f"each figure of style {error}") from None


def probe_image(shape: tuple[int, ...]) -> np.ndarray:
    """A fixed image, (1, height, width), with about as much ink as a digit. Never change it."""
    levels = (np.arange(math.prod(shape)) * 89 + 230) % 251
    return np.where(levels > 200, levels, 0).astype(np.uint8).reshape(1, *shape)
