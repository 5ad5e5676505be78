"""Reports, and scoring a saved model."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn import metrics as their_metrics

import knn_mnist
import mlp_mnist
import svm_mnist
from helpers import (
    FIXTURES,
    assert_refused,
    write_pictures,
)
from jitdigits import methods, metrics
from jitdigits.errors import collecting_notices
from knn_mnist import KNN
from svm_mnist import SVM


def test_a_model_of_0_to_16_still_scores_its_file(cli, small):
    X, y = np.rint(small.train.images / 16).astype(np.uint8), small.train.labels
    np.savez("d.npz", x=X, y=y)
    KNN(k=1).fit(X, y).save("m.npz")
    assert "Test Accuracy: 100.00%" in cli(knn_mnist, "--load", "m.npz", "--test-data", "d.npz")[1]


def test_the_report_and_the_plot(cli, small, small_folder):
    flags = "--report --json r.json --plot p.png --save m.npz --data"
    _, out, _ = cli(knn_mnist, *flags.split(), small_folder)
    report, true = json.loads(Path("r.json").read_text()), small.test.labels
    predicted = knn_mnist.KNN.load("m.npz").predict(small.test.images)
    ours = [[c[k] for c in report["per_class"]] for k in ("precision", "recall", "f1", "images")]
    assert_allclose(ours, their_metrics.precision_recall_fscore_support(true, predicted))
    balanced = their_metrics.balanced_accuracy_score(true, predicted)
    assert report["balanced_accuracy"] == pytest.approx(balanced)
    assert f"Balanced Accuracy: {balanced:.2%}" in out and f"{ours[2][7]:.2%}" in out
    assert Image.open("p.png").width == 1300
    assert_refused(cli(knn_mnist, "--plot", "p.jpg"), "--plot", ".png")


@pytest.mark.parametrize(
    ("confusion", "is_useless"),
    [
        ([[990, 10], [14, 16]], False),
        ([[9990, 10], [5, 5]], False),
        ([[970, 30], [29, 1]], True),
        ([[52, 48], [47, 53]], True),
        ([[1000, 0], [30, 0]], True),
    ],
)
def test_the_chance_level_warning(confusion, is_useless):
    with collecting_notices() as notices:
        metrics.warn_if_useless(np.array(confusion), "")
    assert bool(notices) == is_useless


@pytest.mark.parametrize("method", ["mlp", "ann", "cnn", "knn", "svm"])
def test_load_scores_any_method(cli, small, method):
    X, y = small.test.images[:, ::2, ::2], small.test.labels
    np.savez("set.npz", images=X, labels=y)
    file = FIXTURES / "format1" / f"{method}.npz"
    status, out, _ = cli(mlp_mnist, "--load", file, "--data", "set.npz")
    expected = methods.class_of(method).load(file).score(X, y)
    assert status == 0 and out.endswith(f"Test Accuracy: {expected:.2%}\n")
    assert not Path("training_loss.txt").exists()


def test_load_knows_its_own_training_images(cli, any_kind, small):
    np.savez("set.npz", images=small.train.images, labels=small.train.labels)
    _, trained, _ = cli(svm_mnist, "--data", "set.npz", "--save", "m.npz")
    _, out, err = cli(svm_mnist, "--data", "set.npz", "--load", "m.npz")
    assert out.splitlines()[-1] == trained.splitlines()[-1] and "held-out" in err
    SVM().fit(*small.train).save("m.npz")
    assert "too high" in cli(svm_mnist, "--data", "set.npz", "--load", "m.npz")[2]
    assert_refused(cli(svm_mnist, "--load", "m.npz", "--C", 3), "--load", "settings")
    assert_refused(cli(svm_mnist, "--load", "m.npz", "--json", "m.npz"), "--json", "input")
    assert_refused(cli(mlp_mnist, "--load", "m.npz", "--onnx", "m.onnx"), "--onnx", "svm")


def test_predictions_name_each_image_also_when_it_was_held_out(cli, small):
    X, y = small.train.take(np.argsort(small.train.labels[:100], kind="stable"))
    ids = pandas.Index([f"={n:03}" for n in range(100)], name="id")
    pandas.DataFrame(X.reshape(100, -1), ids).add_prefix("pixel").assign(label=y).to_csv("d.csv")
    _, out, _ = cli(knn_mnist, *"--data d.csv --save m.npz --predictions p.csv".split())
    cli(svm_mnist, *"--data d.csv --load m.npz --predictions again.csv".split())
    rows = pandas.read_csv("p.csv")
    assert list(rows)[:5] == ["index", "id", "label", "predicted", "score_0"]
    assert rows["id"].tolist() == [f"'={n:03}" for n in sorted(rows["index"])]
    assert_array_equal(rows["label"], y[rows["index"]])
    scores = knn_mnist.KNN.load("m.npz").predict_proba(X[rows["index"]])
    assert_allclose(rows.iloc[:, 4:], scores, atol=1e-6)
    assert f"Accuracy: {(rows['label'] == rows['predicted']).mean():.2%}" in out
    assert Path("again.csv").read_text() == Path("p.csv").read_text()

    write_pictures("set", X, y)
    cli(knn_mnist, "--data", "set", "--predictions", "p.csv")
    rows = pandas.read_csv("p.csv")
    assert rows["file"].tolist() == [f"{y[n]}/{n}.png" for n in rows["index"]]
