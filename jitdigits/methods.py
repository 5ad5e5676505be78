"""The one place that knows the scripts. Each is imported when it is first asked for."""

import importlib
import os
from typing import Any

from jitdigits.classifier import Classifier
from jitdigits.errors import InputError, prefix_errors
from jitdigits.settings import Presets
from jitdigits.storage import modelfile
from jitdigits.support.files import PathLike
from jitdigits.support.flags import brief

# A method's name: its script and its class.
METHODS = {
    "mlp": ("mlp_mnist", "MLP"),
    "ann": ("ann_mnist", "ANN"),
    "cnn": ("cnn_mnist", "CNN"),
    "knn": ("knn_mnist", "KNN"),
    "svm": ("svm_mnist", "SVM"),
}
SAVED = METHODS | {"finder": ("jitdigits.photo.finder.network", "Finder")}  # from --teach


def class_of(method: str) -> type[Classifier]:
    module, name = SAVED[method]
    return getattr(importlib.import_module(module), name)


def presets_of(method: str) -> Presets:
    return importlib.import_module(METHODS[method][0]).PRESETS


def load_model(path: PathLike, own: type[Classifier] | None = None) -> Any:
    """The model in a file, whatever its method. `own` is a class that the table may lack."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a model is named by one path, such as model.npz; got {brief(path)}")
    with prefix_errors(path):
        stored = modelfile.read(path)
        method = str(stored.entry("method"))
        if own and own.method == method:
            return own._from_file(stored)
        if method not in SAVED:
            raise modelfile.damaged("its method is unknown")
        return class_of(method)._from_file(stored)
