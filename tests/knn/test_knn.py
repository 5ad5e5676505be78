import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import twins
from helpers import random_images
from jitdigits.errors import InputError
from jitdigits.knn.queries import reranked
from knn_mnist import KNN


def assert_exact(X, y, queries, k):
    squared, expected = twins.neighbours(X, queries, k)
    for engine in ("tuned", "plain"):
        distances, indices = KNN(k=k, engine=engine).fit(X, y).kneighbors(queries)
        assert_array_equal(indices, expected)
        assert_array_equal(distances, np.sqrt(squared))


@given(
    st.integers(3, 70),
    st.integers(1, 14),
    st.integers(1, 14),
    st.sampled_from([0, 0.05, 1]),
    st.data(),
)
def test_any_size_and_k(count, height, width, density, data):
    X, y = random_images(count, count + 7, (height, width), density=density)
    assert_exact(X[:count], np.arange(count) % 2, X[count - 2 :], data.draw(st.integers(1, count)))


@pytest.mark.parametrize("step", [2, 255])
def test_ties_and_near_ties(step):
    X = (np.random.default_rng(0).random((900, 9, 9)) < 0.02).astype(np.uint8) * step
    assert_exact(X[:800], np.arange(800) % 3, X[800:], 10)


def test_real_digits(mnist):
    assert_exact(*mnist.train.take(slice(5003)), mnist.test.images[:301], 7)


@pytest.mark.slow
def test_large_images_do_not_overflow():
    X = np.full((5, 300, 301), 255, np.uint8)
    X[1], X[2, :150], X[3, 0, 0] = 0, 0, 254
    assert_exact(X, np.arange(5), X, 5)


def test_a_tied_vote_goes_to_the_lowest_label():
    model = KNN(k=3).fit([[0, 10], [0, 20], [0, 30], [0, 200]], [9, 4, 6, 1])
    assert model.predict([[0, 9]]).tolist() == [4]
    assert_allclose(model.predict_proba([[0, 9]]), [[0, 1 / 3, 1 / 3, 1 / 3]])


@pytest.mark.parametrize(("shape", "reach"), [((5, 7), 2), ((1, 4), 1), ((6, 3), 0)])
def test_image_distortion_model(shape, reach):
    X, y = random_images(0, 7, shape)
    if shape[0] == 1:  # which `fit` takes for a row of pixels, and not for an image
        squared, indices = reranked(X[6:], X[:6], np.arange(6)[None], reach, 6)
        distances = np.sqrt(squared)
    else:
        distances, indices = KNN(k=6, shortlist=6, reach=reach).fit(X[:6], y[:6]).kneighbors(X[6:])
    expected = np.array([twins.deformed_distance(X[6], image, reach) for image in X[:6]])
    assert_array_equal(indices[0], np.argsort(expected, kind="stable"))
    assert_allclose(distances[0] ** 2, np.sort(expected), rtol=1e-5)


def test_k_larger_than_the_set():
    with pytest.raises(InputError, match="--k 7 is over the 6 training"):
        KNN(k=7).fit(*random_images(0, 6, (4, 4)))


@pytest.mark.slow
def test_published_accuracy(mnist):
    assert KNN().fit(*mnist.train).score(*mnist.test) == 0.9705
