"""The MLP and the ANN: their real training steps against the twins and central differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import twins
from ann_mnist import ANN
from helpers import random_images
from jitdigits.engine import on_engine
from jitdigits.kernels import activations, dense
from mlp_mnist import MLP

shapes = st.tuples(st.integers(1, 9), st.integers(2, 9))
widths = st.sampled_from([1, 7, 63, 64, 65, 128, 130])


def weights_of(model):
    return [W.astype(np.float64) for W in model.W], [b.astype(np.float64) for b in model.b]


def assert_follows(model, step, X, y):
    W, b = weights_of(type(model)(**model.get_params() | {"epochs": 0}).fit(X, y))
    for epoch in model.fit(X, y).history_:
        losses = [step(W, b, x.ravel() / 255, label) for x, label in zip(X, y, strict=True)]
        assert epoch["loss"] == pytest.approx(np.mean(losses), rel=1e-4)
    for ours, theirs in zip(model.W + model.b, W + b, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)
    return W, b


@pytest.mark.parametrize("engine", ["tuned", "plain"])
@given(shapes, widths, st.integers(2, 5), st.sampled_from([0, 0.9]), st.sampled_from([0.1, 1]))
def test_mlp_follows_its_twin(engine, shape, hidden, classes, skip_below, density):
    X, y = random_images(hidden, 11, shape, classes, density)
    model = MLP(hidden=hidden, engine=engine, epochs=2, shuffle=False, skip_below=skip_below)
    W, b = assert_follows(model, lambda *args: twins.mlp_step(*args, 0.01, skip_below), X, y)
    expected = [twins.mlp_layers(W, b, x.ravel() / 255)[1] for x in X]
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("hidden", [31, 65, 300])
@pytest.mark.parametrize("shape", [(1, 1), (1, 63), (5, 13), (3, 43), (19, 17)])
def test_groups_follow_the_twin_at_a_rate_for_each_image(hidden, shape):
    """Three groups, of which the last is not full, with skipped images among them."""
    X, y = random_images(hidden, 75, shape, density=0.3)
    X[:, 0, 0] = np.arange(75) + 99
    model = MLP(hidden=hidden, epochs=0, schedule="onecycle", lr=0.05, skip_below=1.05).fit(X, y)
    W, b = weights_of(model)
    model.set_params(epochs=2).fit(X, y)
    losses = [
        twins.mlp_step(W, b, X[i].ravel() / 255, y[i], lr, 1.05)
        for epoch in range(2)
        for i, lr in zip(
            np.random.default_rng([0, 1 + epoch]).permutation(75),
            0.05 * np.interp((epoch + np.arange(75) / 75) / 2, [0, 0.15, 1], [0.04, 1, 0]),
            strict=True,
        )
    ]
    assert 0 < np.sum(np.array(losses) < 1.05) < 150
    for ours, theirs in zip(model.W + model.b, W + b, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


def test_the_default_run_is_on_the_tuned_engine_and_shared_by_threads(small, monkeypatch):
    """A slip here would be silent, and five times slower."""
    monkeypatch.setattr("jitdigits.engine.layout.core_count", lambda: 2)
    for cls in (MLP, ANN):
        stepper = cls(epochs=0, threads=2).fit(*small.train).trainer(small.train.images).stepper
        assert stepper.is_tuned and not stepper.descend and stepper.buffers.x.threads == 2


def test_deep_mlp_follows_its_twin(small):
    model = MLP(hidden="70-33", epochs=1, shuffle=False)
    assert_follows(model, lambda *args: twins.mlp_step(*args, 0.01), *small.train.take(slice(60)))


@pytest.mark.parametrize("engine", ["tuned", "plain"])
@given(shapes, widths, st.integers(2, 7), st.sampled_from([0.01, 1]))
def test_ann_follows_its_twin(engine, shape, hidden, classes, slope):
    X, y = random_images(hidden, 11, shape, classes)
    model = ANN(hidden=hidden, epochs=2, slope=slope, engine=engine)
    W, b = assert_follows(model, lambda *args: twins.ann_step(*args, 0.1, slope), X, y)
    outputs = np.array([twins.ann_layers(W, b, x.ravel() / 255, slope)[1] for x in X])
    assert_allclose(model.predict_proba(X), outputs / outputs.sum(1, keepdims=True), atol=1e-4)


@pytest.mark.parametrize(
    "model", [MLP(hidden=9), MLP(hidden=9, engine="plain"), ANN(hidden=9, slope=1)]
)
def test_a_step_is_the_central_difference(model):
    X, y = random_images(0, 3, (3, 4), density=0.8)
    model.set_params(epochs=0, lr=1).fit(X, y)
    W, b = weights_of(model)
    x, target = X[0].ravel() / 255, np.eye(3)[y[0]]

    def loss():
        if isinstance(model, MLP):
            return -np.log(twins.mlp_layers(W, b, x)[1] @ target)
        return ((twins.ann_layers(W, b, x, 1)[1] - target) ** 2).sum() / 2

    model.partial_fit(X[:1], y[:1])
    for before, after in zip(W + b, model.W + model.b, strict=True):
        slopes = [twins.central_difference(loss, before, i) for i in np.ndindex(before.shape)]
        assert np.abs(slopes).max() > 1e-3
        assert_allclose((before - after).ravel(), slopes, atol=2e-6)


def test_huge_logits_do_not_overflow():
    z, p = np.float32([3e4, -3e4, 0]), np.empty(3, np.float32)
    dense.softmax(z, p)
    assert p.tolist() == [1, 0, 0]
    assert dense.cross_entropy(z, p, 1) == pytest.approx(6e4)


@pytest.mark.parametrize("engine", ["tuned", "plain"])
def test_sigmoid_is_good_to_float32(engine):
    z = np.float32([*np.linspace(-39, 39, 1001), -1e30, 1e30])
    a = np.empty_like(z)
    on_engine(engine, activations.sigmoid)(z, a)
    assert_allclose(a, twins.sigmoid(z.astype(float).clip(-99, 99)), rtol=5e-6, atol=1e-17)


def test_initial_weights(small):
    mlp, ann = (cls(epochs=0).fit(*small.train) for cls in (MLP, ANN))
    assert mlp.W[0].std() == pytest.approx(784**-0.5, rel=0.02) and not mlp.b[0].any()
    assert ann.W[0].std() == pytest.approx(3**-0.5, rel=0.02) and 0.9 < ann.b[0].max() <= 1


@pytest.mark.slow
def test_published_accuracies(mnist):
    mlp = MLP().fit(*mnist.train.take(slice(20_000)))
    assert mlp.score(*mnist.test.take(slice(5000))) == pytest.approx(0.9586, abs=0.008)
    assert ANN(epochs=1).fit(*mnist.train).score(*mnist.test) == pytest.approx(0.8717, abs=0.005)
