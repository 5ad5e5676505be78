"""Direction features: against their twin, and in front of KNN and the SVM."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import knn_mnist
import mlp_mnist
import predict_digits
import svm_mnist
import twins
from helpers import random_images
from jitdigits import features
from jitdigits.augmentation import Augmentation
from jitdigits.errors import InputError
from knn_mnist import KNN
from mlp_mnist import MLP
from svm_mnist import SVM


@given(st.tuples(st.integers(1, 40), st.integers(1, 40)), st.sampled_from([0, 0.1, 1]))
def test_the_kernel_follows_its_twin(shape, density):
    X, _ = random_images(0, 3, shape, density=density)
    expected = [twins.direction_features(image).clip(max=255) for image in X]
    assert_allclose(features.directions(X, 2, "plain"), expected, atol=0.501)
    assert_allclose(features.directions(X, 2, "tuned"), expected, atol=0.55)


@pytest.mark.parametrize(("count", "grid"), [(8, 8), (15, 3), (16, 9)])
def test_other_numbers_of_directions_and_samples_take_effect(monkeypatch, count, grid):
    monkeypatch.setattr(features, "DIRECTIONS", count)
    monkeypatch.setattr(features, "GRID", grid)
    X, _ = random_images(0, 3, (13, 17))
    expected = [twins.direction_features(image, count, grid).clip(max=255) for image in X]
    assert_allclose(features.directions(X, 1), expected, atol=0.55)


def test_the_mlp_on_features_is_the_mlp_on_those_bytes(small):
    (X, y), U = small.train.take(slice(300)), small.test.images
    MLP(features="directions", epochs=2).fit(X, y).save("m.npz")
    theirs = MLP(epochs=2).fit(features.directions(X, 1), y)
    assert_array_equal(
        MLP.load("m.npz").predict_proba(U), theirs.predict_proba(features.directions(U, 1))
    )


def test_features_are_found_after_each_distortion(small):
    X, y = small.train.take(slice(300))
    model = MLP(features="directions", epochs=1, shuffle=False, rotate=30).fit(X, y)
    turning = Augmentation((28, 28), {"rotate": 30}, np.random.default_rng([0, 1]))
    rows = features.directions(turning(X, np.arange(300)), 1)
    assert_array_equal(model.W[0], MLP(epochs=1, shuffle=False).fit(rows, y).W[0])


def test_what_needs_pixels_is_refused(small, cli):
    status, out, err = cli(mlp_mnist, "--preset", "directions", "--onnx", "m.onnx")
    assert status and not out and "--onnx needs a network that takes in pixels" in err
    X, y = small.train.take(slice(30))
    model = MLP(features="directions", epochs=0).fit(X, y)
    for call in (lambda: model.input_gradient(X, y), lambda: model.to_onnx("m.onnx")):
        with pytest.raises(InputError, match="with --features directions"):
            call()


def test_both_methods_are_scikit_learns_on_the_features(small):
    (X, y), U = small.train.take(slice(200)), small.test.images
    F, G = (features.directions(images, 1) / 255 for images in (X, U))
    svm = SVM(features="directions", kernel="rbf", gamma="scale", decision_function_shape="ovr")
    theirs = SVC(gamma="scale").fit(F, y).decision_function(G)
    assert np.median(abs(svm.fit(X, y).decision_function(U) - theirs)) < 1e-3
    distances = KNN(features="directions").fit(X, y).kneighbors(U)[0]
    assert_allclose(distances / 255, KNeighborsClassifier(3).fit(F, y).kneighbors(G)[0])


@pytest.mark.parametrize(
    "model", [KNN(**knn_mnist.PRESETS["best"]), SVM(**svm_mnist.PRESETS["best"], virtual=1)]
)
def test_a_saved_model_reads_a_picture(small, model):
    model.fit(*small.train.take(slice(300))).save("m.npz")
    assert model.score(*small.test) > 0.94  # pixels give 0.85
    U = small.test.images
    assert_array_equal(predict_digits.load_model("m.npz")._confidences(U), model._confidences(U))
    picture = Image.fromarray(np.pad(255 - U[0], 9, constant_values=255)).resize((200, 200))
    assert predict_digits.read(picture, "m.npz").text == "7"


@pytest.mark.slow
@pytest.mark.parametrize(("cls", "script"), [(KNN, knn_mnist), (SVM, svm_mnist)])
def test_the_best_presets_keep_their_accuracy(mnist, cls, script):
    assert cls(**script.PRESETS["best"]).fit(*mnist.train).score(*mnist.test) > 0.9935


@pytest.mark.slow
def test_the_mlps_preset_keeps_its_accuracy(mnist):
    assert MLP(**mlp_mnist.PRESETS["directions"]).fit(*mnist.train).score(*mnist.test) > 0.9945
