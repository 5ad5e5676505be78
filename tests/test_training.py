"""Training by hand, early stopping and class weights."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mlp_mnist
from ann_mnist import ANN
from cnn_mnist import CNN
from helpers import assert_refused, go_on, random_images
from jitdigits.errors import InputError
from mlp_mnist import MLP
from svm_mnist import SVM

NETWORKS = {
    "mlp": lambda **more: MLP(hidden=20, lr=0.03, **more),
    "mini-batch mlp": lambda **more: MLP(hidden=20, batch=8, momentum=0.9, lr=0.03, **more),
    "ann": lambda **more: ANN(hidden=20, slope=1, lr=0.5, **more),
    "cnn": lambda **more: CNN(
        layers="conv4x3-norm-relu", output="softmax", optimizer="adam", lr=0.01, batch=16, **more
    ),
}
network = pytest.mark.parametrize("make", NETWORKS.values(), ids=NETWORKS)


@network
def test_fit_shows_its_epochs(make, capsys):
    X, y = random_images(0, 40, (6, 6))
    make(epochs=2).fit(X, y)
    model = make(epochs=2).fit(X, y, validation=(X[:9], y[:9]), verbose=True)
    first, last = capsys.readouterr().out.splitlines()
    assert first.startswith("Epoch 1, Loss") and "Training Accuracy" in first
    assert last.endswith(f"Accuracy: {model.score(X[:9], y[:9]):.2%}")


@network
def test_partial_fit_goes_on(make):
    X, y = random_images(0, 40, (6, 6))
    stepwise, whole = make(epochs=1), make(epochs=3).fit(X, y)
    for _ in range(3):
        stepwise.partial_fit(X, y)
    assert_array_equal(stepwise.predict_proba(X), whole.predict_proba(X))
    assert stepwise.epochs == 1 and len(stepwise.history_) == 3

    model = make().partial_fit(X[y == 0], y[y == 0], classes=[0, 1, 2]).partial_fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="classes that the model lacks"):
        model.partial_fit(X, y + 1)


@network
def test_patience_keeps_the_best_weights(make):
    (X, y), held = random_images(0, 60, (6, 6)), random_images(1, 60, (6, 6))
    model = make(epochs=200, patience=3).fit(X, y, validation=held)
    best = 1 + np.argmin([epoch["validation_loss"] for epoch in model.history_])
    assert len(model.history_) == best + 3
    assert_array_equal(model.predict_proba(X), make(epochs=best).fit(X, y).predict_proba(X))

    stopped = make(epochs=200, patience=3)
    for epoch in stopped.train(*stopped.initialise(X, y), held):
        if epoch["epoch"] == best + 1:  # as Ctrl-C leaves it
            stopped.save("m.npz")
            break
    resumed = type(model).load("m.npz")
    assert len(list(resumed.train(X, y, held))) == 2
    assert_array_equal(resumed.predict_proba(X), model.predict_proba(X))
    assert_array_equal(go_on(resumed, X, y, patience=0, epochs=best + 3).W[0], model.W[0])


def test_patience_cannot_bring_back_weights_that_were_not_kept():
    (X, y), held = random_images(0, 60, (6, 6)), random_images(1, 60, (6, 6))
    model = MLP(hidden=20, lr=0.03, epochs=40).fit(X, y, validation=held)
    model.set_params(patience=50, epochs=41)
    with pytest.raises(InputError, match="not kept"):
        list(model.train(*model.resume(X, y), held))


def test_patience_needs_a_validation_set(cli, small_folder):
    assert_refused(cli(mlp_mnist, "--patience", 2), "--patience", "--validation")
    with pytest.raises(InputError, match="validation"):
        MLP(patience=1).fit(*random_images(0, 9, (3, 3)))
    flags = "--patience 1 --validation 100 --epochs 99 --json r.json --data"
    _, out, _ = cli(mlp_mnist, *flags.split(), small_folder)
    report = json.loads(Path("r.json").read_text())
    assert f"weights of epoch {len(report['epochs']) - 1}\n" in out
    assert report["validation_accuracy"] == report["epochs"][-2]["validation_accuracy"]


@pytest.mark.parametrize("make", [*NETWORKS.values(), None], ids=[*NETWORKS, "svm"])
def test_balanced_weights_raise_a_rare_class(make, mnist):
    X, y = mnist.train.images[:, ::4, ::4], mnist.train.labels
    chosen = np.sort([*np.flatnonzero(y == 9)[:600], *np.flatnonzero(y == 4)[:600:20]])
    recalls = [
        (make(epochs=2, class_weight=rule) if make else SVM(kernel="linear", class_weight=rule))
        .fit(X[chosen], y[chosen])
        .score(X[y == 4][-300:], y[y == 4][-300:])
        for rule in (None, "balanced")
    ]
    assert recalls[1] > recalls[0] + 0.1
