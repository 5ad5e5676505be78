"""The CNN's real step, on both engines, against its twin and central differences."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import cnn_mnist
import twins
from cnn_mnist import CNN, PRESETS
from helpers import go_on, random_images, slow
from jitdigits.errors import InputError
from jitdigits.jit.compiler import kernel
from jitdigits.kernels import dropout
from jitdigits.network import layer_list, workspace
from jitdigits.network.own import OwnArrays

ENGINES = ["tuned", "plain"]
LAYERS = [
    ("conv6x5-sigmoid-mean2-conv12x5-sigmoid-mean2", (17, 19)),
    ("conv3x2-max2-relu-conv17x3-relu-dense9-relu", (11, 8)),
    ("max2-conv41x1-sigmoid-conv5x3-mean3", (13, 12)),
    ("dense25-sigmoid-dense7", (3, 5)),
    ("sigmoid-conv8x3-max3", (9, 7)),
    ("conv4x3same-tanh-conv7x4same-leaky-max2", (5, 6)),
]
EVERY_KIND = "conv5x3same-norm-leaky-max2-drop20-conv7x2-tanh-mean2-dense9-norm-relu-drop30"


def started(X, y, **settings):
    """A model before its first step, and its weights in float64."""
    model, rng = CNN(epochs=0, **settings).fit(X, y), np.random.default_rng(0)
    for values in model.b + tuple(W for W in model.W if W.ndim == 1):
        values += rng.normal(0, 0.1, len(values))
    return model, [w.astype(float) for w in model.W], [v.astype(float) for v in model.b]


def assert_moved_down_the_gradient(before, after, loss, samples=8):
    rng = np.random.default_rng(0)
    for old, new in zip(before, after, strict=True):
        assert np.abs(old - new).max() > 1e-6 or old.ndim == 1  # batch norm cancels a bias
        for flat in [0, old.size - 1, *rng.integers(old.size, size=samples)]:
            i = np.unravel_index(flat, old.shape)
            slope = twins.central_difference(loss, old, i)
            assert old[i] - new[i] == pytest.approx(slope, rel=1e-3, abs=4e-7)


@pytest.mark.parametrize("engine", ["tuned", slow("plain")])
@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
@pytest.mark.parametrize(("layers", "shape"), LAYERS)
@pytest.mark.parametrize(("count", "skips", "smoothing"), [(7, False, 0), (131, True, 0.1)])
def test_outputs_and_gradients(engine, layers, shape, output, count, skips, smoothing):
    X, y = random_images(1, count, shape, density=1)
    settings = {"layers": layers, "output": output, "label_smoothing": smoothing}
    model, W, b = started(X, y, batch=200, engine=engine, **settings)
    assert_allclose(model.scores(X), twins.cnn_outputs(layers, output, W, b, X), atol=2e-6)

    losses = twins.cnn_losses(layers, output, W, b, X, y, smoothing)
    skip_below = float(np.sort(losses)[60:62].mean()) if skips else 0
    used = losses >= skip_below
    if skips and output == "softmax":  # it counts from the loss of a perfect answer
        skip_below -= scipy.stats.entropy([1 - smoothing * 2 / 3, smoothing / 3, smoothing / 3])
    go_on(model, X, y, epochs=1, skip_below=skip_below)
    assert model.history_[0]["loss"] == pytest.approx(losses.mean(), rel=1e-5)

    def loss():
        return twins.cnn_losses(layers, output, W, b, X[used], y[used], smoothing).sum() / count

    assert_moved_down_the_gradient(W + b, model.W + model.b, loss, 1 if skips else 12)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("shards", [1, 2])
def test_batch_norm_uses_each_shards_statistics_and_then_their_averages(engine, shards):
    layers = "norm-conv5x3-norm-tanh-dense6-norm-relu"
    X, y = random_images(0, 16 * shards, (5, 6), density=1)
    model, W, b = started(X, y, layers=layers, engine=engine, batch=len(X), shuffle=False)
    go_on(model, X, y, epochs=1)

    def loss():
        parts = zip(np.split(X, shards), np.split(y, shards), strict=True)
        return np.mean([twins.cnn_losses(layers, "sigmoid", W, b, *part) for part in parts])

    assert model.history_[0]["loss"] == pytest.approx(loss(), rel=1e-5)
    assert_moved_down_the_gradient(W + b, model.W + model.b, loss)

    running = go_on(model, X, y, epochs=3, lr=1e-3).statistics_
    variance = np.mean([part.var() for part in np.split(X / 255, shards)])
    assert_allclose(running[0].ravel(), [X.mean() / 255, variance], rtol=1e-3)
    expected = twins.cnn_outputs(layers, "sigmoid", model.W, model.b, X[:3], running)
    assert_allclose(model.scores(X[:3]), expected, atol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
def test_dropout_masks_training_and_not_prediction(engine):
    layers, (X, y) = "conv4x2-drop40-tanh", random_images(0, 16, (4, 5), density=1)
    model, W, b = started(X, y, layers=layers, engine=engine, batch=16, shuffle=False)
    assert_allclose(model.scores(X), twins.cnn_outputs(layers, "sigmoid", W, b, X), atol=2e-6)

    counter, mask = np.random.default_rng([0, 1]).integers(1 << 32, size=1), np.empty(768, "f")
    dropout.draw_mask(np.array([40.0]), counter, mask)
    masks = [np.moveaxis(mask.reshape(4, 3, 4, 16), 3, 0)]
    go_on(model, X, y, epochs=1)
    loss = lambda: twins.cnn_losses(layers, "sigmoid", W, b, X, y, masks=masks).mean()  # noqa: E731
    assert_moved_down_the_gradient(W + b, model.W + model.b, loss)


@pytest.mark.parametrize("percent", [0, 30, 99])
def test_dropout_masks_are_independent_and_average_one(percent):
    counter, masks = np.array([2**32 - 5]), np.empty((2, 400_000), np.float32)
    for mask in masks:
        dropout.draw_mask(np.array([percent], float), counter, mask)
    dropped, p = masks == 0, percent / 100
    assert_allclose(masks[~dropped], 1 / (1 - p), rtol=1e-6)
    assert dropped.mean() == pytest.approx(p, abs=0.002)
    for first, second in (dropped, (dropped[0, 1:], dropped[0, :-1])):
        assert (first & second).mean() == pytest.approx(p * p, abs=0.003)


@pytest.mark.parametrize("engine", ENGINES)
def test_tied_maxima_share_one_gradient(engine):
    """Blank images make every window a tie."""
    X, y = np.zeros((3, 6, 6), np.uint8), np.array([0, 0, 1])
    start, model = (CNN(layers="conv2x3-max2", epochs=n, engine=engine).fit(X, y) for n in (0, 1))
    W, b = [w.astype(float) for w in start.W], [v.astype(float) for v in start.b]
    loss = lambda: twins.cnn_losses("conv2x3-max2", "sigmoid", W, b, X, y).mean()  # noqa: E731
    assert -model.b[0][1] == pytest.approx(twins.central_difference(loss, b[0], 1), rel=1e-4)


@pytest.mark.parametrize(
    ("optimizer", "momentum"), [("sgd", 0), ("sgd", 0.8), ("adam", 0), ("adam", 0.6)]
)
def test_optimisers_follow_their_equations(optimizer, momentum):
    X, y = random_images(0, 12, (2, 3), density=1)
    settings = {"optimizer": optimizer, "momentum": momentum, "decay": 0.05, "lr": 0.1, "batch": 4}
    model, W, b = started(X, y, layers="tanh", output="softmax", shuffle=False, **settings)
    w, m, v, beta = np.hstack([W[0], b[0][:, None]]), 0, 0, momentum or 0.9
    for step in range(1, 7):
        batch = slice((step - 1) % 3 * 4, (step - 1) % 3 * 4 + 4)
        x = np.hstack([np.tanh(X[batch].reshape(4, -1) / 255), np.ones((4, 1))])
        g = (twins.softmax(x @ w.T) - np.eye(3)[y[batch]]).T @ x / 4
        if optimizer == "sgd":
            move = v = momentum * v + g
        else:
            m, v = beta * m + (1 - beta) * g, 0.99 * v + 0.01 * g * g
            move = m / (1 - beta**step) / (np.sqrt(v / (1 - 0.99**step)) + 1e-8)
        w -= 0.1 * (move + 0.05 * w)
    go_on(model, X, y, epochs=2)
    assert_allclose(np.hstack([model.W[0], model.b[0][:, None]]), w, atol=1e-5)


@pytest.mark.parametrize("skip_below", [0, 1.1])
def test_threads_change_nothing_and_the_engines_agree(skip_below):
    X, y = random_images(0, 300, (7, 8), density=1)
    settings = {"layers": EVERY_KIND, "output": "softmax", "batch": 140, "epochs": 2, "lr": 0.1}
    settings |= {"skip_below": skip_below, "momentum": 0.5, "flip": True, "shift": 0.1}
    one, three, plain = (
        CNN(**settings, threads=threads, engine=engine).fit(X, y).predict_proba(X)
        for threads, engine in [(1, "tuned"), (3, "tuned"), (2, "plain")]
    )
    assert_array_equal(one, three)
    assert_allclose(one, plain, atol=1e-4)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("images", [1, 17])
def test_layers_take_several_channels_and_one_large_image(engine, images, monkeypatch):
    """The CNN class has one channel and one size, but its layers and their programs do not."""
    text, rng = "conv7x3same-leaky-max2-conv4x3", np.random.default_rng(0)
    layers = layer_list.parse(text + "-dense3", (3, 41, 53))
    shapes = [layer.weight_shape for layer in layer_list.with_weights(layers)]
    W, b = ([rng.normal(0, 0.1, s[:n]).astype("f") for s in shapes] for n in (None, 1))
    X = rng.integers(256, size=(images, 3, 41, 53), dtype=np.uint8)
    weights = SimpleNamespace(own=OwnArrays(), W=W, b=b, statistics_={})
    stack = workspace.Stack(weights, layers, cnn_mnist.backpropagate, X[0].size, engine)
    monkeypatch.setattr(workspace, "SHARD", min(images, workspace.SHARD))
    outputs, _ = workspace.ShardPredictor(stack)(
        X.reshape(images, -1), np.zeros(images, np.int64), 2
    )
    expected = twins.cnn_outputs(text, "softmax", W, b, X)
    assert_allclose(outputs, expected, atol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_step_may_call_python_and_its_kernels_may_raise(engine, monkeypatch):
    X, y = random_images(0, 64, (4, 4))
    model = CNN(layers="relu", output="softmax", batch=32, epochs=2, engine=engine)
    original, seen = cnn_mnist.backpropagate, []

    def watched(layers, shard):
        original(layers, shard)
        seen.append(layers[-1].y.sum())

    monkeypatch.setattr(cnn_mnist, "backpropagate", watched)
    model.fit(X, y)
    assert len(seen) == 2 * (4 + 4) + 4  # each epoch's four shards, their norms, and fit's trial
    assert len(set(seen[:4])) == 4

    monkeypatch.setattr(cnn_mnist, "backpropagate", lambda layers, shard: refuse(shard.labels))
    with pytest.raises(ValueError, match="refused"):
        model.fit(X, y)


@kernel
def refuse(labels):
    if len(labels):
        raise ValueError("refused")


@pytest.mark.parametrize("layers", ["conv4x9", "conv4x5-max2-conv4x3", "dense5-max2"])
def test_layers_that_do_not_fit_point_to_the_general_preset(layers):
    with pytest.raises(InputError, match="--layers does not fit 8x8.*--preset general"):
        CNN(layers=layers).fit(*random_images(0, 6, (8, 8)))


@pytest.mark.parametrize("layers", ["pool2", "", "drop100", "conv0x3", "conv4x3full"])
def test_bad_layers_are_refused(layers):
    with pytest.raises(InputError, match="--layers must be"):
        CNN(layers=layers).fit(*random_images(0, 6, (8, 8)))


@pytest.mark.parametrize("layers", ["dense9-norm-relu", "conv4x8-norm"])
def test_a_norm_of_one_value_is_refused(layers):
    with pytest.raises(InputError, match="norm that would see one value.*--batch"):
        CNN(layers=layers, batch=1).fit(*random_images(0, 6, (8, 8)))


@pytest.mark.slow
def test_the_general_preset_learns_8x8_images():
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    model = CNN(**PRESETS["general"] | {"flip": False}).fit(X[::2] / 16, y[::2])
    assert model.score(X[1::2] / 16, y[1::2]) > 0.9


@pytest.mark.slow
def test_published_accuracy(mnist):
    assert CNN(epochs=1).fit(*mnist.train).score(*mnist.test) == pytest.approx(0.8817, abs=0.015)


@pytest.mark.slow
def test_the_fast_preset_keeps_its_accuracy(mnist):
    """Its mean is 99.3%, and a seed or a processor moves it by less than 0.15 points."""
    assert CNN(**PRESETS["fast"]).fit(*mnist.train).score(*mnist.test) > 0.9915
