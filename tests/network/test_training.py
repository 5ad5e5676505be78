"""Training by hand, early stopping and class weights."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlp_mnist
import twins
from ann_mnist import ANN
from cnn_mnist import CNN
from helpers import assert_refused, go_on, random_images
from jitdigits.errors import InputError, Notice
from jitdigits.network import going_on
from jitdigits.network.weights import snapshot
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
    (X, y), validation = random_images(0, 60, (6, 6)), random_images(1, 60, (6, 6))
    model = make(epochs=200, patience=3).fit(X, y, validation=validation)
    best = 1 + np.argmin([epoch["validation_loss"] for epoch in model.history_])
    assert len(model.history_) == best + 3
    assert_array_equal(model.predict_proba(X), make(epochs=best).fit(X, y).predict_proba(X))

    stopped = make(epochs=200, patience=3)
    for epoch in stopped.train(*stopped._initialise(X, y), validation):
        if epoch["epoch"] == best + 1:  # as Ctrl-C leaves it
            stopped.save("m.npz")
            break
    resumed = type(model).load("m.npz")
    assert_array_equal(resumed.predict_proba(X), model.predict_proba(X))
    assert len(list(resumed.train(*going_on.resume(resumed, X, y), validation))) == 2
    assert_array_equal(resumed.predict_proba(X), model.predict_proba(X))
    assert_array_equal(go_on(resumed, X, y, patience=0, epochs=best + 3).W[0], model.W[0])


def test_patience_cannot_bring_back_weights_that_were_not_kept():
    (X, y), validation = random_images(0, 60, (6, 6)), random_images(1, 60, (6, 6))
    model = MLP(hidden=20, lr=0.03, epochs=40).fit(X, y, validation=validation)
    model.set_params(patience=50, epochs=41)
    with pytest.raises(InputError, match="not kept"):
        list(model.train(*going_on.resume(model, X, y), validation))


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


@network
def test_a_run_that_went_back_to_its_best_epoch_resumes_from_its_last(make):
    (X, y), validation = random_images(0, 60, (6, 6)), random_images(1, 60, (6, 6))
    whole = make(epochs=200, patience=5).fit(X, y, validation)
    make(epochs=len(whole.history_) - 3, patience=5).fit(X, y, validation).save("m.npz")
    resumed = type(whole).load("m.npz").set_params(epochs=200)
    list(resumed.train(*going_on.resume(resumed, X, y), validation))
    for ours, theirs in zip(resumed.history_, whole.history_, strict=True):
        assert ours | {"seconds": 0} == theirs | {"seconds": 0}
    assert_array_equal(snapshot(resumed), snapshot(whole))


@network
def test_fine_tuning_takes_every_layer_that_it_can(make):
    X, y = random_images(0, 40, (6, 6))
    source = make(epochs=2).fit(X, y)
    source.save("m.npz")
    same = make(epochs=0, seed=1).fit(X, y, start_from="m.npz")
    assert_array_equal(same.predict_proba(X), source.predict_proba(X))
    assert same.history_ == [] and same.optimiser_state_.steps == 0

    with pytest.warns(Notice, match="last layer is new"):
        other = make(epochs=0).fit(X, y + 3, start_from=source)
    assert_array_equal(other.W[0], source.W[0])
    assert_array_equal(other.W[-1], make(epochs=0).fit(X, y).W[-1])
    with pytest.raises(InputError, match="images of 6x6, and these are 5x6"):
        make().fit(X[:, 1:], y, start_from=source)
    assert_array_equal(source.set_params(epochs=0).fit(X, y, start_from=source).W[0], same.W[0])


def test_start_from_on_the_command_line(cli, small_folder):
    data = "--data", small_folder
    _, before, _ = cli(mlp_mnist, *data, "--hidden", 20, "--epochs", 3, "--save", "m.npz")
    _, after, _ = cli(mlp_mnist, *data, "--start-from", "m.npz", "--epochs", 0)
    assert after.splitlines()[-1] == before.splitlines()[-1]
    start = *data, "--start-from", "m.npz"
    assert_refused(cli(mlp_mnist, *start, "--hidden", 9), "do not fit", "--hidden [20], not [9]")
    assert_refused(cli(mlp_mnist, *start, "--save", "m.npz"), "also an input")
    status, _, err = cli(mlp_mnist, *data, "--resume", "m.npz")
    assert status == 0 and "nothing is trained" in err and "--start-from" in err


@pytest.mark.parametrize(
    "model",
    [
        MLP(hidden="19-13", batch=2, skip_below=9),
        ANN(hidden=9, slope=0.3),
        CNN(layers="conv2x3same-norm-tanh-max2-conv3x2-relu", batch=9),
    ],
    ids=["mlp", "ann", "cnn"],
)
def test_gradient_norms_are_those_of_central_differences(model):
    X, y = random_images(0, 3, (4, 6), density=1)
    model.set_params(epochs=2).fit(X, y)
    W, b = ([p.astype(float) for p in part] for part in (model.W, model.b))

    def loss(n):
        if model.method == "mlp":
            return -np.log(twins.mlp_layers(W, b, X[n].ravel() / 255)[1][y[n]])
        if model.method == "ann":
            outputs = twins.ann_layers(W, b, X[n].ravel() / 255, 0.3)[1]
        else:
            outputs = twins.cnn_outputs(model.layers, "sigmoid", W, b, X, model.statistics_)[n]
        return ((outputs - np.eye(3)[y[n]]) ** 2).sum() / 2

    def norm(w, n):
        slopes = [twins.central_difference(lambda: loss(n), w, i) for i in np.ndindex(w.shape)]
        return np.linalg.norm(slopes)

    expected = [np.mean([norm(w, n) for n in range(3)]) for w in W]
    assert_allclose(model.history_[-1]["gradient_norms"], expected, rtol=1e-3)
