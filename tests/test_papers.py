"""What it takes to redo a published table, and to say how a figure was made."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cnn_mnist
import compare_methods
import knn_mnist
import predict_digits
from helpers import ROOT, assert_refused, copy_project, edit, python
from jitdigits import __version__, datasets, plots
from jitdigits.errors import InputError
from jitdigits.features import of_unit_length
from jitdigits.support import threads
from knn_mnist import KNN
from svm_mnist import SVM


def test_the_json_holds_what_repeats_the_run(cli, small_folder):
    cli(knn_mnist, "--data", small_folder, "--k", 1, "--validation", 50, "--json", "r.json")
    first = json.loads(Path("r.json").read_text())
    run = first["run"]
    assert run["images"] == {"train": 550, "validation": 50, "test": 200}
    assert (run["data"], run["versions"]["jitdigits"]) == ([str(small_folder)], __version__)
    script, *words = run["command"]
    Path("r.json").unlink()
    python(ROOT / script, *words)
    again = json.loads(Path("r.json").read_text())
    assert (again["confusion"], again["run"]["data_sha256"]) == (
        first["confusion"],
        run["data_sha256"],
    )


def test_unit_length(small):
    rows = np.vstack([small.train.images.reshape(600, -1), np.eye(2, 784, -1, np.uint8)])
    lengths = np.sqrt((rows.astype(float) ** 2).sum(axis=1, keepdims=True))
    assert_allclose(of_unit_length(rows) / 255, rows / lengths.clip(1), atol=0.501 / 255)
    plain, unit = (SVM(degree=9, unit_length=on).fit(*small.train) for on in (False, True))
    assert unit.score(*small.test) > plain.score(*small.test) + 0.1
    KNN(unit_length=True).fit(*small.train).save("m.npz")
    faint, model = small.test.images // 3, KNN.load("m.npz")
    assert np.mean(model.predict(faint) == model.predict(small.test.images)) > 0.95
    with pytest.raises(InputError, match="--resize"):
        of_unit_length(np.ones((1, 65 * 65), np.uint8))


def test_predictions_name_their_model_and_take_threads(cli, small, monkeypatch):
    np.save("test.npy", small.test.images)
    KNN().fit(*small.train).save("mine.npz")
    err = cli(predict_digits, "test.npy", "--out", "s.csv")[2]
    assert "the shipped MNIST classifier" in err and "confidence" in err
    counts, scores = [], KNN.scores
    monkeypatch.setattr(KNN, "scores", lambda m, x: counts.append(m.thread_count()) or scores(m, x))
    err = cli(
        predict_digits, "test.npy", "--model", "mine.npz", "--threads", 3, "--json", "r.json"
    )[2]
    assert "mine.npz" in err and set(counts) == {3} and threads._chosen == []
    assert json.loads(Path("r.json").read_text())["files"][0]["model"] == "mine.npz"


def test_named_recipes_are_all_scored_and_each_seed_is_listed(cli, small_folder):
    recipes = ["--recipe", "one neighbour", "knn", "k=1", "--recipe", "five", "knn", "k=5"]
    recipes += ["--recipe", "linear", "mlp", "hidden=none", "epochs=1", "--data", small_folder]
    assert cli(compare_methods, *recipes, "--validation", 50, "--seeds", 2, "--each-seed")[0] == 0
    rows = list(csv.DictReader(Path("comparison/results.csv").read_text().splitlines()))
    expected = {("one neighbour", "0"), ("five", "0"), ("linear", "0"), ("linear", "1")}
    assert {(row["name"], row["seed"]) for row in rows if float(row["accuracy"]) > 0.5} == expected
    for words in ("a", "a tree", "a knn kk=1", "a knn k", "a knn k=0", "a knn --recipe a svm"):
        assert_refused(cli(compare_methods, "--recipe", *words.split()), " a")


def test_a_run_goes_stale_only_through_code_that_it_uses():
    copy_project()
    code = (
        "from jitdigits.sweep.code import *; print(*map(code_on_disk, ['mlp_mnist', 'knn_mnist']))"
    )
    mlp, knn = python("-c", code)[0].split()
    edit("jitdigits/photo/reading.py", "SURE = 0.9", "SURE = 0.8")
    edit("jitdigits/kernels/dense.py", "import numpy as np", "import numpy as np  # a comment")
    edit("jitdigits/engine/knn_index.py", "DIRECTIONS = 64", "DIRECTIONS = 32")
    same, other = python("-c", code)[0].split()
    edit("jitdigits/engine/first_layer.py", "import numpy as np", "import numpy as np, math")
    assert same == mlp != python("-c", code)[0].split()[0] and other != knn


def test_the_preview_shows_what_the_model_gets(few):
    figure = plots.preview(few.train, few.test, {"deskew": True, "rotate": 30})
    read, trained, _, tested = figure.axes
    assert (trained.get_title(), tested.get_title()) == ("as trained on", "as tested")
    assert not np.array_equal(read.images[0].get_array(), trained.images[0].get_array())
    assert len(plots.preview(few.train, few.test, {"deskew": False, "rotate": 0}).axes) == 2


def test_the_cnn_lists_its_layers(cli, small_folder):
    flags = "--layers", "conv6x5same-max2-relu", "--epochs", 0, "--data", small_folder
    lines = [line.split() for line in cli(cnn_mnist, *flags)[2].splitlines()]
    assert ["conv6x5same", "6x28x28", "156"] in lines and ["in", "all", "11,926"] in lines


def test_a_named_set_is_resized_like_its_folder(cli, small_folder, monkeypatch):
    shutil.copytree(small_folder, "named/mnist")
    monkeypatch.setenv("JITDIGITS_DATA", "named")
    named, by_path = (datasets.load(data, resize=16) for data in ("mnist", small_folder))
    assert named.test.images.shape[1:] == (16, 16)
    assert np.array_equal(named.train.images, by_path.train.images)
    trained = cli(knn_mnist, "--resize", 16, "--save", "m.npz")[1]
    assert cli(knn_mnist, "--load", "m.npz")[1].split()[-1] == trained.split()[-1]
