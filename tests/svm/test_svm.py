from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

import svm_mnist
import twins
from helpers import random_images
from jitdigits.errors import InputError, Notice
from svm_mnist import SVM

SETTINGS = [
    {"kernel": "linear", "C": 0.3},
    {"kernel": "poly", "gamma": 1.0, "degree": 2, "coef0": 1},
    {"kernel": "poly", "gamma": "scale", "degree": 3, "coef0": 0.5, "C": 5},
    {"kernel": "rbf", "gamma": 1 / 784},
    {"kernel": "rbf", "gamma": "scale", "C": 10},
]


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("classes", ["ten", "two", "unbalanced"])
def test_agrees_with_libsvm(mnist, settings, classes):
    X, y = mnist.train.take(slice(4000))
    rare = np.arange(len(y)) < 100
    keep = {
        "ten": np.arange(400),
        "two": np.isin(y, (4, 9)),
        "unbalanced": (y == 3) | rare & (y > 6),
    }
    X, y, queries = X[keep[classes]], y[keep[classes]], mnist.test.images[:150]
    ours = SVM(**settings, decision_function_shape="ovo").fit(X, y)
    theirs = SVC(**settings, decision_function_shape="ovo").fit(X.reshape(-1, 784) / 255, y)
    floats = queries.reshape(-1, 784) / 255
    assert_allclose(ours.decision_function(queries), theirs.decision_function(floats), atol=0.01)
    assert (ours.predict(queries) != theirs.predict(floats)).sum() <= 1
    assert len(ours.support_vectors_) == pytest.approx(len(theirs.support_), rel=0.02, abs=1)


@given(
    st.sampled_from(["linear", "poly", "rbf"]),
    st.sampled_from(["tuned", "plain"]),
    st.sampled_from([6, 31, 90, 193, 260]),  # none, some or all of the classes count as small
    st.integers(3, 9),
    st.sampled_from([0.01, 1, 30]),
    st.integers(0, 4),
)
def test_kkt_conditions(kernel, engine, count, side, C, degree):
    X, y = random_images(count, count, (side, side + 1), density=1)
    model = SVM(kernel=kernel, C=C, gamma=0.1, degree=degree, engine=engine)
    model.set_params(decision_function_shape="ovo").fit(X, y)
    support = [np.flatnonzero((image == X).all(axis=(1, 2)))[0] for image in model.support_vectors_]
    K = twins.kernel_matrix(X, X, kernel, 0.1, degree=degree)
    for pair, (c, d) in enumerate(combinations(range(3), 2)):
        sign, a = (y == c) * 1.0 - (y == d), np.zeros(count)
        a[support] = np.where(y[support] == c, model.dual_coef_[d - 1], model.dual_coef_[c])
        a *= sign != 0
        f = K @ a + model.intercept_[pair]
        alpha, margin = (a * sign)[sign != 0], (f * sign)[sign != 0]
        assert abs(a.sum()) < 1e-9 and (alpha >= 0).all() and (alpha <= C).all()
        assert (margin[alpha < C] > 1 - 0.003).all() and (margin[alpha > 0] < 1 + 0.003).all()
        assert_allclose(model.decision_function(X)[:, pair], f, atol=2e-3)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_the_engines_agree(small, kernel):
    X, y = small.train.images, small.train.labels % 4
    tuned, plain = (
        SVM(kernel=kernel, engine=e, decision_function_shape="ovo").fit(X, y)
        for e in ("tuned", "plain")
    )
    queries = small.test.images
    assert_allclose(tuned.decision_function(queries), plain.decision_function(queries), atol=0.01)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_many_small_classes_and_a_large_one(mnist):
    X, queries = mnist.train.images[:700], mnist.test.images[:20]
    y = np.concatenate([np.arange(600) % 150, np.full(100, 70)])
    ours = SVM(kernel="rbf", gamma=0.02, C=5, decision_function_shape="ovo").fit(X, y)
    theirs = SVC(gamma=0.02, C=5, decision_function_shape="ovo").fit(X.reshape(-1, 784) / 255, y)
    expected = theirs.decision_function(queries.reshape(-1, 784) / 255)
    assert_allclose(ours.decision_function(queries), expected, atol=0.005)


def test_large_images_do_not_overflow():
    X = np.full((4, 300, 301), 255, np.uint8)
    X[0, :100], X[1, :90], X[2, -5:] = 0, 0, 0
    model = SVM(kernel="linear").fit(X, [0, 0, 1, 1])
    assert_allclose(model.decision_function(X)[1], -1, atol=0.01)
    assert model.predict(X).tolist() == [0, 0, 1, 1]


def test_the_cache_size_changes_nothing(mnist):
    X, y = mnist.train.take(slice(1500))
    roomy, cramped = (SVM(cache_mb=mb).fit(X, y % 2) for mb in (100, 0.1))
    assert_array_equal(roomy.dual_coef_, cramped.dual_coef_)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_duplicate_and_blank_images(kernel, recwarn):
    X = np.concatenate([random_images(0, 10, (4, 4))[0], np.zeros((5, 4, 4), np.uint8)])
    model = SVM(kernel=kernel).fit(np.concatenate([X, X]), [0] * 15 + [1] * 15)
    assert_allclose(model.decision_function(X), 0, atol=1.001)
    assert ["chance level" in str(warning.message) for warning in recwarn] == [True]


def test_gamma_as_a_multiple_of_scale(small):
    gamma = SVM(kernel="rbf", gamma="2xscale").fit(*small.train).settings_["gamma"]
    assert gamma == pytest.approx(2 / (784 * (small.train.images / 255).var()))


def test_virtual_support_vectors_forgive_a_shift(small):
    moved = np.roll(small.test.images, 2, axis=2), small.test.labels
    plain, virtual = (
        SVM(virtual=v).fit(*small.train.take(slice(300))).score(*moved) for v in (0, 2)
    )
    assert virtual > plain + 0.1


def test_refusals_and_warnings(small, small_folder, cli):
    with pytest.raises(InputError, match="--C must be a positive"):
        SVM(C=0).fit(*small.train)
    with pytest.raises(InputError, match="would overflow"):
        SVM(degree=60).fit(*small.train)
    with pytest.warns(Notice, match="iteration limit"):
        SVM(max_iter=2).fit(*small.train)
    _, _, err = cli(svm_mnist, "--data", small_folder, "--kernel", "rbf", "--gamma", 50)
    assert "predicts one class" in err and "--gamma" in err


@pytest.mark.slow
def test_published_result(mnist):
    model = SVM().fit(*mnist.train)
    assert model.score(*mnist.test) == pytest.approx(0.9808, abs=0.001)
    assert len(model.support_vectors_) == pytest.approx(8729, rel=0.01)


@pytest.mark.parametrize("engine", ["tuned", "plain"])
def test_the_weighted_svm_is_libsvms(engine):
    X, _ = random_images(0, 190, (4, 4))
    y = np.repeat([0, 1, 2, 3], [100, 70, 12, 8])  # two classes for each of the tuned solvers
    common = {"kernel": "rbf", "gamma": 0.3, "class_weight": "balanced", "tol": 1e-5}
    ours = SVM(**common, engine=engine, decision_function_shape="ovr").fit(X, y)
    flat = X.reshape(190, -1) / 255
    theirs = SVC(**common).fit(flat, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(flat), atol=1e-3)
