"""What all five classes promise: scikit-learn's interface, the rules for arrays, and
model files."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import mlp_mnist
from ann_mnist import ANN
from cnn_mnist import CNN
from helpers import FIXTURES, assert_refused, random_images
from jitdigits.errors import InputError, Notice
from jitdigits.methods import METHODS, class_of, presets_of
from jitdigits.settings import declared
from knn_mnist import KNN
from mlp_mnist import MLP
from predict_digits import load_model
from svm_mnist import SVM

QUICK = {
    "mlp": {"epochs": 2},
    "ann": {"epochs": 3, "slope": 0.5, "lr": 0.5, "hidden": 40},
    "cnn": {
        "epochs": 2,
        "layers": "conv8x5-max3-relu",
        "output": "softmax",
        "lr": 0.3,
        "batch": 10,
    },
    "knn": {},
    "svm": {},
}
PRESETS = [(method, name) for method in METHODS for name in presets_of(method)]


@pytest.fixture(params=QUICK)
def model(request):
    return class_of(request.param)(**QUICK[request.param])


@pytest.mark.slow
def test_scikit_learn(model, small):
    X, y = small.train.images.reshape(600, -1), small.train.labels
    assert is_classifier(model) and clone(model).get_params() == model.get_params()
    assert cross_val_score(model, X, y, cv=2).min() > 0.3
    pipeline = Pipeline([("scale", FunctionTransformer(np.float32)), ("model", model)])
    search = GridSearchCV(
        pipeline, {"model__deskew": [False, True]}, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(X, y).best_score_ > 0.3
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.filterwarnings("ignore::jitdigits.errors.Notice")
@pytest.mark.parametrize(("method", "preset"), PRESETS)
@pytest.mark.parametrize(("count", "shape"), [(150, (16, 16)), (5, (33, 21))])
def test_presets_on_any_threads_and_through_a_file(method, preset, count, shape):
    cls, presets = class_of(method), presets_of(method)
    settings = presets[preset] | ({"epochs": 2} if "epochs" in declared(cls) else {})
    X, y = random_images(0, count, shape)
    words = np.array(["один", "=two", "3"])[y]
    one, three = (cls(**settings, threads=n).fit(X, words) for n in (1, 3))
    three.save("model.npz")
    assert_array_equal(one._confidences(X[:9]), three._confidences(X[:9]))
    assert_array_equal(one._confidences(X[:9]), load_model("model.npz")._confidences(X[:9]))
    assert set(cls.load("model.npz").predict(X[:9])) <= set(words)


def test_seeds_differ_and_threads_do_not(mnist):
    X, y = mnist.train.take(slice(4000))  # several chunks, so that the helper thread runs
    runs = [MLP(epochs=1, elastic=0.03, seed=s, threads=t) for s, t in [(0, 1), (0, 2), (1, 1)]]
    same, threaded, other = (model.fit(X, y).W[0] for model in runs)
    assert (same == threaded).all() and (same != other).any()


def test_every_form_of_array_gives_the_same_model(small):
    X, y = small.train.take(slice(100))
    expected = MLP(epochs=1).fit(X, y).W[0]
    forms = [
        X / 255,
        X.astype(np.float32),
        X.reshape(100, -1).tolist(),
        X[..., None],
        X[:, None],
        np.asfortranarray(X),
    ]
    for images in forms:
        assert_array_equal(MLP(epochs=1).fit(images, 10.0 * y[:, None]).W[0], expected)
    with pytest.warns(Notice, match="grey"):
        assert_array_equal(MLP(epochs=1).fit(np.stack([X] * 3, -1), y).W[0], expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X, y: (X * np.nan, y), "NaN"),
        (lambda X, y: ((X - 33.0) / 78, y), "negative"),
        (lambda X, y: (X * 2.0, y), "above 255"),
        (lambda X, y: (X[:0], y[:0]), "empty"),
        (lambda X, y: (X, y[1:]), "must match"),
        (lambda X, y: (X, y * 0), "only one class"),
        (lambda X, y: (X, y + 0.5), "fractions"),
        (lambda X, y: (X, np.eye(3)[y]), "multi-label"),
        (lambda X, y: (X, [None, *y[1:]]), "missing"),
    ],
)
def test_bad_arrays(model, change, cause):
    with pytest.raises(InputError, match=cause):
        model.fit(*change(*random_images(0, 9, (28, 28))))


def test_predicting_needs_a_fit_and_the_same_size(model, small):
    with pytest.raises(InputError, match="not fitted"):
        model.predict(small.test.images)
    with pytest.raises(InputError, match="27x28"):
        model.fit(*small.train.take(slice(20))).predict(small.test.images[:, 1:])


MAY_BE_ABSENT = {"probe_answers", "white", "paper", "known_images", "training_accuracy"}
MAY_BE_ABSENT |= {"gradient_norms", "best_weights", "last_weights"}


@pytest.mark.parametrize("version", ["format1", "format3"])
@pytest.mark.parametrize("method", QUICK)
def test_any_damaged_entry_is_refused(method, version):
    sound = dict(np.load(FIXTURES / version / f"{method}.npz"))
    for name, array in sound.items():
        faults = [None, np.full(array.shape, np.nan), np.stack([array, array])]
        if name in MAY_BE_ABSENT or (name == "steps" and method != "cnn"):
            faults.remove(None)
        if array.dtype.kind == "i" and name not in ("classes", "data_checksum", "known_images"):
            faults.append(array - 2**40)
        for fault in faults:
            np.savez(
                "bad.npz", **{k: v for k, v in (sound | {name: fault}).items() if v is not None}
            )
            with pytest.raises(InputError, match="bad.npz"):
                load_model("bad.npz")


def test_newer_and_foreign_files(tmp_path):
    np.savez("new.npz", format=99)
    np.savez("pickled.npz", format=np.array([{}]))
    (tmp_path / "cut.npz").write_bytes((FIXTURES / "format1" / "mlp.npz").read_bytes()[:900])
    causes = {"new.npz": "newer", "pickled.npz": "pickled", "cut.npz": "damaged"}
    for name, cause in (causes | {FIXTURES / "format1" / "knn.npz": "holds a knn"}).items():
        with pytest.raises(InputError, match=cause):
            MLP.load(name)


def test_a_failed_save_leaves_the_old_file(small, tmp_path, monkeypatch):
    def disk_full(file, **_arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "model.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="model.npz"):
        MLP(epochs=0).fit(*small.train).save("model.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("cls", [MLP, ANN, CNN, SVM])
def test_replaced_arrays_reach_no_kernel_and_no_file(small, cls):
    X, y = small.train.take(slice(60))
    model = (cls() if cls is SVM else cls(epochs=0)).fit(X, y)
    if cls is SVM:
        name, changes = "dual_coef_", [lambda a: a[:, :-5], lambda a: a * np.nan]
    else:
        name, changes = "W", [lambda W: [w.T for w in W], lambda W: W[:-1], lambda W: None]
    own, expected = getattr(model, name), model.predict(X)
    for change in changes:
        setattr(model, name, change(own))
        for use in (lambda: model.predict(X), lambda: model.save("m"), lambda: pickle.dumps(model)):
            with pytest.raises(InputError, match="do not fit"):
                use()
    assert not Path("m").exists()
    setattr(model, name, [np.asfortranarray(part, np.float64) for part in own])
    assert_array_equal(model.predict(X), expected)


def test_odd_values_get_one_line(cli, small):
    X, y = small.train.take(slice(20))
    for kind in ("Int64", "string", object):
        with pytest.raises(InputError, match="missing|NaN"):
            KNN().fit(X, pandas.Series([*y[:-1], pandas.NA], dtype=kind))
    assert_refused(cli(mlp_mnist, "--hidden", "-".join(["2"] * 1200)), "998 layers")

    MLP(epochs=0).fit(X, y).save("m.npz")
    entries = dict(np.load("m.npz"))
    for key, name in (("settings", "lr"), ("settings", "epochs"), ("style", "paper")):
        for digits in (400, 5000):
            text = json.dumps(json.loads(str(entries[key])) | {name: "N"})
            np.savez("bad.npz", **entries | {key: text.replace('"N"', "9" * digits)})
            assert_refused(cli(mlp_mnist, "--load", "bad.npz"), "damaged")
