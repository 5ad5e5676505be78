"""The manual's additions to the kernels, compiled, against the same mathematics in float64."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import twins
from helpers import ROOT, apply_diff, copy_project, python, random_images, start

pytestmark = pytest.mark.slow

# Each addition's heading, the settings that choose it, and a word that --help gains.
ADDITIONS = {
    "Add an activation": ({"activation": "softsign"}, "softsign"),
    "Add an optimiser": ({"optimizer": "rmsprop", "lr": 0.001}, "rmsprop"),
    "Add a loss": ({"loss": "logistic"}, "logistic"),
    "Add an L1 penalty": ({"lr": 0.3}, ""),
}
TRAIN = """
import json, sys, warnings, numpy as np
warnings.filterwarnings("ignore", ".*chance level")  # the labels are random
from cnn_mnist import CNN
from mlp_mnist import MLP
(X, y), settings = np.load("set.npz").values(), json.loads(sys.argv[1])
cls = CNN if "layers" in settings else MLP
for epochs in (0, 1, 2):
    cls(**settings, epochs=epochs, shuffle=False).fit(X, y, (X, y)).save(f"{epochs}.npz")
resumed = cls.load("1.npz").set_params(epochs=2)
from jitdigits.network import going_on
list(resumed.train(*going_on.resume(resumed, X, y), None))
resumed.save("resumed.npz")
"""


def weights(file):
    return [np.load(file)[name].astype(float) for name in ("W1", "W2", "b1", "b2")]


def follow(title):
    copy_project()
    page = (ROOT / "docs/extending.md").read_text("utf-8")
    apply_diff(re.search(f"## {title}.*?```diff\n(.*?)```", page, re.DOTALL)[1])


@pytest.mark.parametrize(("method", "batch"), [("mlp", 1), ("mlp", 7), ("cnn", 16)])
@pytest.mark.parametrize("title", ADDITIONS)
def test_an_addition_does_its_mathematics_and_resumes(title, method, batch, monkeypatch):
    follow(title)
    monkeypatch.setitem(twins.ACTIVATIONS, "softsign", lambda z: z / (1 + abs(z)))
    (X, y), (chosen, word) = random_images(0, 48, (5, 7)), ADDITIONS[title]
    np.savez("set.npz", X, y)
    settings = {"activation": "relu", "loss": "cross-entropy", "lr": 0.05, "batch": batch} | chosen
    activation, loss = settings["activation"], settings["loss"]
    if method == "cnn":
        settings["layers"] = f"dense9-{settings.pop('activation')}"
    _, err = python("-c", TRAIN, json.dumps(settings | ({"hidden": 9} if method == "mlp" else {})))
    assert ("descend has been edited" in err) if "L1" in title and method == "mlp" else not err
    assert word in python(f"{method}_mnist.py", "--help")[0]

    w, inputs, squares = weights("0.npz"), X.reshape(48, -1) / 255, [0] * 4
    for first in [*range(0, 48, batch)] * 2:
        some = inputs[first : first + batch], y[first : first + batch]
        for n, g in enumerate(twins.mlp_batch(w[:2], w[2:], *some, activation, loss=loss)[1]):
            if word == "rmsprop":
                squares[n] = 0.99 * squares[n] + 0.01 * g * g
                g = g / (np.sqrt(squares[n]) + 1e-8)
            w[n] -= settings["lr"] * (g + ("L1" in title) * 0.0001 * np.sign(w[n]))
    for ours, resumed, theirs in zip(weights("2.npz"), weights("resumed.npz"), w, strict=True):
        assert_allclose(ours, theirs, atol=6e-5)  # L1 moves a weight by 3e-5 in each step
        assert_array_equal(ours, resumed)

    o = twins.mlp_batch(w[:2], w[2:], inputs, y, activation, loss=loss)[0]
    right = np.where(np.eye(3)[y], o, 1 - o if loss == "logistic" else 1)
    validation_loss = np.load("2.npz")["history"][-1, 3]
    assert validation_loss == pytest.approx(-np.log(right).sum(axis=1).mean(), rel=1e-3)


def test_a_new_activation_has_no_onnx_operator_and_says_so(small_folder):
    follow("Add an activation")
    flags = "--activation softsign --epochs 0 --onnx m.onnx --data"
    _, err = (process := start("mlp_mnist.py", *flags.split(), small_folder)).communicate()
    assert process.returncode and "softsign" in err.splitlines()[-1] and "ONNX" in err
