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
import predict_digits
import svm_mnist
import twins
from helpers import random_images
from jitdigits import features
from knn_mnist import KNN
from svm_mnist import SVM


@given(st.tuples(st.integers(1, 40), st.integers(1, 40)), st.sampled_from([0, 0.1, 1]))
def test_the_kernel_follows_its_twin(shape, density):
    X, _ = random_images(0, 3, shape, density=density)
    expected = [twins.direction_features(image).clip(max=255) for image in X]
    assert_allclose(features.directions(X, 2), expected, atol=0.501)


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
    assert_array_equal(predict_digits.load_model("m.npz").confidences(U), model.confidences(U))
    picture = Image.fromarray(np.pad(255 - U[0], 9, constant_values=255)).resize((200, 200))
    assert predict_digits.read(picture, "m.npz").text == "7"


@pytest.mark.slow
@pytest.mark.parametrize(("cls", "script"), [(KNN, knn_mnist), (SVM, svm_mnist)])
def test_the_best_presets_keep_their_accuracy(mnist, cls, script):
    assert cls(**script.PRESETS["best"]).fit(*mnist.train).score(*mnist.test) > 0.9935
