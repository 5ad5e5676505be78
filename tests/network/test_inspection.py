"""Activations, input gradients, and the ONNX export."""

import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cnn_mnist
import mlp_mnist
import twins
from ann_mnist import ANN
from cnn_mnist import CNN
from helpers import assert_refused, random_images, slow
from jitdigits import augmentation
from jitdigits.errors import InputError
from jitdigits.kernels.activations import ACTIVATIONS
from mlp_mnist import MLP

EVERY_LAYER = "conv3x2same-norm-leaky-max2-conv4x3-tanh-mean2-drop20-dense7-norm-sigmoid"
MODELS = {
    "mlp": MLP(hidden="9-7", activation="tanh", epochs=2),
    "softmax regression": MLP(hidden="none", epochs=2),
    "dropout": MLP(hidden=9, dropout=0.5, batch=8, epochs=2),
    "ann": ANN(hidden=9, slope=0.3, epochs=2),
    "cnn": CNN(layers=EVERY_LAYER, epochs=2, batch=16),
}
CASES = [slow(model) if name in ("dropout", "cnn") else model for name, model in MODELS.items()]
each_model = pytest.mark.parametrize("model", CASES, ids=MODELS)


def twin_outputs(model, X):
    W, b = [W.astype(float) for W in model.W], [b.astype(float) for b in model.b]
    if isinstance(model, CNN):
        return twins.cnn_outputs(EVERY_LAYER, "sigmoid", W, b, X, model.statistics_)
    rows = X.reshape(len(X), -1) / 255
    if isinstance(model, ANN):
        return np.array([twins.ann_layers(W, b, x, 0.3)[1] for x in rows])
    return twins.mlp_batch(W, b, rows, np.zeros(len(X), int), model.activation)[0]


@each_model
def test_the_input_gradient_is_the_central_difference(model):
    X, y = random_images(0, 19, (9, 10), density=1)
    gradient, pixels = model.fit(X, y).input_gradient(X, y), X[-1:].astype(float)

    def loss():
        o, target = twin_outputs(model, pixels)[0], np.eye(3)[y[-1]]
        return -np.log(o @ target) if isinstance(model, MLP) else ((o - target) ** 2).sum() / 2

    slopes = [255 * twins.central_difference(loss, pixels, i, 1e-4) for i in np.ndindex(1, 9, 10)]
    assert_allclose(gradient[-1].ravel(), slopes, atol=1e-3 * np.abs(slopes).max())
    assert_allclose(model.input_gradient(X[-1].ravel(), y[-1]), gradient[-1].ravel(), atol=1e-6)
    assert_allclose(model.activations(X)[-1], twin_outputs(model, X), atol=1e-5)


@pytest.mark.slow
def test_activations():
    X, y = random_images(0, 19, (9, 10))
    mlp, cnn = (MODELS[name].fit(X, y) for name in ("mlp", "cnn"))
    first = np.tanh(X.reshape(19, -1) / 255 @ mlp.W[0].T + mlp.b[0])
    assert_allclose(mlp.activations(X)[0], first, atol=1e-5)
    assert [a.shape for a in cnn.activations(X[0])] == [(1, 3, 9, 10), (1, 4, 2, 3), (1, 7), (1, 3)]
    with pytest.raises(InputError, match="no class 5"):
        mlp.input_gradient(X[0], 5)


def test_deskewing_hands_the_gradient_back(small):
    """It is linear once the moments are fixed, so g · deskewed(x) = backward(g) · x."""
    X = small.train.images[:5]
    g = np.random.default_rng(0).normal(size=X.shape)
    forward = [twins.resampled(x, True, np.eye(2, 3), 0, 0) for x in X]
    assert_allclose((augmentation.deskew_backward(X, g) * X).sum((1, 2)), (g * forward).sum((1, 2)))


@pytest.mark.parametrize("deskew", [False, True])
def test_an_adversarial_image(small, deskew):
    model, (X, y) = MLP(deskew=deskew).fit(*small.train), small.test
    changed = (X / 255 + 0.12 * np.sign(model.input_gradient(X, y))).clip(0, 1)
    assert model.score(X, y) > 0.8 and model.score(changed, y) < 0.55


def run_onnx(path, images):
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    return session.run(["scores"], {"images": images})[0], np.array(classes)


@each_model
@pytest.mark.parametrize("deskew", [False, True])
def test_onnx_gives_our_scores(model, deskew):
    X, y = random_images(0, 19, (9, 10))
    X[0], X[1, 1:] = 0, 0  # no mass; no height
    model = type(model)(**model.get_params() | {"deskew": deskew})
    model.fit(X, np.array(["a", "é", '"'])[y]).to_onnx("m.onnx")
    scores, classes = run_onnx("m.onnx", X)
    assert_allclose(scores, model.scores(model.prepare(X)), atol=1e-3)
    assert classes.tolist() == model.classes_.tolist()


@pytest.mark.filterwarnings("ignore:the pixels reach")
def test_onnx_takes_pixels_on_the_scale_of_training():
    X, y = random_images(0, 19, (4, 4))
    model = MLP(hidden=5).fit(X // 16, y)
    model.to_onnx("m.onnx")
    assert_allclose(run_onnx("m.onnx", X // 16)[0], model.predict_proba(X // 16), atol=1e-3)


@pytest.mark.slow
def test_onnx_is_as_accurate_as_the_preset(cli, mnist):
    flags = "--preset fast --epochs 1 --train-limit 6000 --json r.json --onnx m.onnx"
    cli(cnn_mnist, *flags.split())
    scores, classes = run_onnx("m.onnx", mnist.test.images)
    with open("r.json") as file:
        ours = json.load(file)["accuracy"]
    assert ours > 0.95
    assert np.mean(classes[scores.argmax(1)] == mnist.test.labels) == pytest.approx(ours, abs=0.001)


def test_onnx_refuses_what_it_would_get_wrong(monkeypatch, cli):
    model = MLP(hidden=5).fit(*random_images(0, 19, (4, 4)))
    for operator, words in [("Tanh", "other answers"), (None, "activation relu.*ONNX")]:
        monkeypatch.setitem(ACTIVATIONS, "relu", ACTIVATIONS["relu"]._replace(onnx=operator))
        with pytest.raises(InputError, match=words):
            model.to_onnx("m.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert_refused(cli(mlp_mnist, "--onnx", "m.onnx"), "pip install onnx")


@pytest.mark.parametrize("rule", [slow({"momentum": 0.9}), slow({"decay": 0.5})])
def test_the_gradient_norms_do_not_count_a_missed_step_twice(few, rule):
    tuned, plain = (MLP(epochs=2, engine=e, **rule).fit(*few.train) for e in ("tuned", "plain"))
    for ours, theirs in zip(tuned.history_, plain.history_, strict=True):
        assert_allclose(ours["gradient_norms"], theirs["gradient_norms"], rtol=1e-3)
