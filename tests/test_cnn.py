import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import twins
from cnn_mnist import CNN
from helpers import random_images
from jitdigits import warps
from jitdigits.errors import InputError
from jitdigits.kernels import convnet
from jitdigits.kernels.warp import warp

LAYERS = [
    ("conv6x5-sigmoid-mean2-conv12x5-sigmoid-mean2", (17, 19)),
    ("conv3x2-max2-relu-conv17x3-relu-dense9-relu", (11, 8)),
    ("max2-conv41x1-sigmoid-conv5x3-mean3", (13, 12)),  # a patch of more than 320 values
    ("dense25-sigmoid-dense7", (3, 5)),
    ("sigmoid-conv8x3-max3", (9, 7)),
]


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
@pytest.mark.parametrize(("layers", "shape"), LAYERS)
@pytest.mark.parametrize(("count", "skips"), [(7, False), (131, True)])
def test_outputs_and_gradients(layers, shape, output, count, skips):
    X, y = random_images(1, count, shape, density=1)
    model = CNN(layers=layers, output=output, epochs=0, batch=200).fit(X, y)
    rng = np.random.default_rng(0)
    for bias in model.b:
        bias[:] = rng.normal(0, 0.1, len(bias))
    W, b = [w.astype(float) for w in model.W], [v.astype(float) for v in model.b]
    assert_allclose(model._scores(X), twins.cnn_outputs(layers, output, W, b, X), atol=2e-6)

    losses = twins.cnn_losses(layers, output, W, b, X, y)
    skip_below = float(np.sort(losses)[60:62].mean()) if skips else 0
    used = losses >= skip_below
    list(model.set_params(epochs=1, skip_below=skip_below)._training(X, y, resume=True))
    assert model.history_[0]["loss"] == pytest.approx(losses.mean(), rel=1e-5)

    def loss():
        return twins.cnn_losses(layers, output, W, b, X[used], y[used]).sum() / count

    for before, after in zip(W + b, model.W + model.b, strict=True):
        assert np.abs(before - after).max() > 1e-6
        for flat in [0, before.size - 1, *rng.integers(before.size, size=2 if skips else 12)]:
            i = np.unravel_index(flat, before.shape)
            slope = twins.central_difference(loss, before, i)
            assert before[i] - after[i] == pytest.approx(slope, rel=1e-3, abs=2e-7)


def test_tied_maxima_share_one_gradient():
    """Blank images make every window a tie."""
    X, y = np.zeros((3, 6, 6), np.uint8), np.array([0, 0, 1])
    start, model = (CNN(layers="conv2x3-max2", epochs=n).fit(X, y) for n in (0, 1))
    W, b = [w.astype(float) for w in start.W], [v.astype(float) for v in start.b]
    loss = lambda: twins.cnn_losses("conv2x3-max2", "sigmoid", W, b, X, y).mean()  # noqa: E731
    assert -model.b[0][1] == pytest.approx(twins.central_difference(loss, b[0], 1), rel=1e-4)


def test_adam_follows_its_equations():
    rng = np.random.default_rng(0)
    w, m, v = rng.normal(size=13), np.zeros(13), np.zeros(13)
    ours = [x.astype(np.float32) for x in (w, m, v)]
    for step in range(1, 6):
        g = rng.normal(size=13).astype(np.float32)
        convnet.adam(ours[0], g, np.float32(0.1), np.float32(0.05), step, *ours[1:])
        m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
        w -= 0.1 * (m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.99**step)) + 1e-8) + 0.05 * w)
    assert_allclose(ours[0], w, atol=1e-5)


@pytest.mark.parametrize("layers", ["conv4x9", "conv4x5-max2-conv4x3", "dense5-max2", "pool2", ""])
def test_bad_layers_are_refused(layers):
    with pytest.raises(InputError, match="--layers"):
        CNN(layers=layers).fit(*random_images(0, 6, (8, 8)))


def test_published_accuracy(mnist):
    assert CNN(epochs=1).fit(*mnist.train).score(*mnist.test) == pytest.approx(0.8817, abs=0.015)


@given(st.integers(1, 12), st.integers(1, 12), st.booleans(), st.sampled_from([0, 0.3, 1]))
def test_warp_follows_its_twin(height, width, deskew, density):
    X, _ = random_images(height, 3, (height, width), density=density)
    rng = np.random.default_rng(width)
    maps = (np.eye(2, 3) + rng.normal(0, 0.3, (3, 2, 3))).astype(np.float32)
    fields = rng.normal(0, 2, (4, height, width)).astype(np.float32)
    picks, out = rng.integers(4, size=(3, 2)), np.empty_like(X)
    warp(X, deskew, maps, fields, picks, out)
    for s in range(3):
        assert_allclose(out[s], twins.warped(X[s], deskew, maps[s], *fields[picks[s]]), atol=0.51)


def test_deskewing_stands_a_slanted_line_up():
    line = np.zeros((1, 15, 15), np.uint8)
    line[0, range(1, 10), range(4, 13)] = 255
    assert np.argwhere(warps.deskew(line, 1)[0]).tolist() == [[y, 7] for y in range(3, 12)]
