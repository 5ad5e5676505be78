"""The MLP's other settings, each against a float64 twin."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlp_mnist
import twins
from helpers import go_on, random_images, slow
from jitdigits.kernels import dropout
from mlp_mnist import MLP

SETTINGS = [
    {"hidden": "none"},
    {"batch": 64},
    {"hidden": 131, "batch": 5, "momentum": 0.5, "decay": 0.1},  # several batches in a group
    {"hidden": 131, "batch": 33},
    {"batch": 150, "momentum": 0.5},
    {"momentum": 0.9},
    {"decay": 0.1},
    {"optimizer": "adam", "lr": 0.001},
    {"optimizer": "adam", "lr": 0.001, "batch": 70, "decay": 0.2, "momentum": 0.7},
]
SETTINGS += [  # each of these is another step to compile
    slow(settings)
    for settings in [
        {"hidden": "none", "batch": 5},
        {"activation": "tanh", "loss": "squared"},
        {"loss": "squared", "batch": 7},
        *({"activation": name, "batch": size} for name in twins.ACTIVATIONS for size in (1, 7)),
    ]
]


def mean_loss(model, outputs, y):
    if model.loss == "squared":
        return ((outputs - np.eye(3)[y]) ** 2).sum(axis=1).mean() / 2
    return -np.log(outputs[range(len(y)), y]).mean()


def assert_follows_its_twin(model, X, y, masks=lambda: None):
    start = MLP(**model.get_params() | {"epochs": 0}).fit(X, y)
    W, b = [W.astype(float) for W in start.W], [b.astype(float) for b in start.b]
    states, t = [np.zeros((2, *p.shape)) for p in W + b], 0
    inputs = X.reshape(len(X), -1) / 255
    for epoch in model.fit(X, y, validation=(X, y)).history_:
        answers = []
        for first in range(0, len(X), model.batch):
            some, t = slice(first, first + model.batch), t + 1
            p, gradients = twins.mlp_batch(
                W, b, inputs[some], y[some], model.activation, masks(), loss=model.loss
            )
            answers.append(p)
            for w, g, state in zip(W + b, gradients, states, strict=True):
                rule = model.optimizer, model.momentum, model.decay
                twins.optimiser_step(w, g, state, t, model.lr, *rule)
        p = np.concatenate(answers)
        assert epoch["loss"] == pytest.approx(mean_loss(model, p, y), rel=1e-4)
        assert epoch["training_accuracy"] == pytest.approx(np.mean(p.argmax(axis=1) == y))
    for ours, theirs in zip(model.W + model.b, W + b, strict=True):
        assert_allclose(ours, theirs, atol=1e-4)
    expected = twins.mlp_batch(W, b, inputs, y, model.activation, loss=model.loss)[0]
    assert_allclose(model.scores(X), expected, atol=1e-4)
    assert epoch["validation_loss"] == pytest.approx(mean_loss(model, expected, y), rel=1e-3)


@pytest.mark.parametrize("engine", ["tuned", slow("plain")])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_follows_its_twin(settings, engine):
    X, y = random_images(1, 157, (5, 7))
    y[::4] = 0
    common = {"hidden": "19-13", "epochs": 2, "shuffle": False, "engine": engine}
    assert_follows_its_twin(MLP(**common | settings), X, y)


def test_dropout_follows_its_twin():
    counter = np.array([np.random.default_rng([0, 1]).integers(1 << 32)])  # as the trainer draws

    def masks():
        mask = np.empty(21, np.float32)
        dropout.draw_mask(np.array([37.5]), counter, mask)
        assert set(mask) <= {0, np.float32(1.6)}
        return [mask]

    model = MLP(hidden=21, dropout=0.375, epochs=1, shuffle=False)
    assert_follows_its_twin(model, *random_images(1, 40, (5, 7)), masks)


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden": None},
        slow({"batch": 64, "optimizer": "adam", "dropout": 0.3}),
        slow({"momentum": 0.5}),
    ],
    ids=str,
)
def test_resuming_on_other_threads_is_exact(settings):
    X, y = random_images(0, 200, (6, 6))
    MLP(epochs=1, threads=1, **settings).fit(X, y).save("m.npz")
    resumed = go_on(MLP.load("m.npz"), X, y, epochs=2, threads=2)
    whole = MLP(epochs=2, **settings).fit(X, y)
    assert_array_equal(resumed.W[0], whole.W[0])
    assert resumed.history_[0]["training_accuracy"] == whole.history_[0]["training_accuracy"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", ["--hidden none", "--loss squared", "--batch 8 --dropout 0.3 --activation leaky"]
)
def test_check_gradients(cli, flags):
    status, out, _ = cli(mlp_mnist, "--check-gradients", *flags.split())
    assert status == 0 and "follows the gradient" in out


@pytest.mark.parametrize(
    "settings",
    [
        {"momentum": 0.95, "decay": 0.3, "lr": 0.003, "schedule": "onecycle"},
        {"decay": 0.5, "schedule": "linear"},
        {"batch": 70, "lr": 0.1},
    ],
    ids=str,
)
def test_rows_that_are_seldom_read_and_skipped_images_follow_the_twin(settings):
    X, y = random_images(1, 157, (9, 11), density=0.03)
    X[:, 0, 0] = 9  # for an empty image, the first z would be 0, where ReLU has no slope
    model = MLP(hidden="19-13", epochs=0, shuffle=False, skip_below=1.098, **settings).fit(X, y)
    W, b = [W.astype(float) for W in model.W], [b.astype(float) for b in model.b]
    states, inputs, skipped = [np.zeros((2, *p.shape)) for p in W + b], X.reshape(157, -1) / 255, 0
    model.set_params(epochs=2).fit(X, y)
    for epoch, first in itertools.product(range(2), range(0, 157, model.batch)):
        batch, sums = range(157)[first : first + model.batch], [0 * p for p in W + b]
        for s in batch:
            p, gradients = twins.mlp_batch(W, b, inputs[s : s + 1], y[s : s + 1], "relu")
            is_skipped = -np.log(p[0, y[s]]) < 1.098
            sums = [total + g * (not is_skipped) for total, g in zip(sums, gradients, strict=True)]
            skipped += is_skipped
        rule = model.learning_rates(epoch, 157)[first], "sgd", model.momentum, model.decay
        for w, total, state in zip(W + b, sums, states, strict=True):
            twins.optimiser_step(w, total / len(batch), state, 1, *rule)
    assert 30 < skipped < 280
    for ours, theirs in zip(model.W + model.b, W + b, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)
