"""Copies of an image never flatter a score unnoticed."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import knn_mnist
import mlp_mnist
from helpers import assert_refused, random_images
from jitdigits import datasets
from predict_digits import load_model


@given(st.tuples(st.integers(1, 5), st.integers(1, 9)), st.lists(st.integers(0, 9), min_size=2))
def test_first_copies(shape, which):
    X = random_images(0, 10, shape, density=0.1)[0][which]
    expected = [list(map(bytes, X)).index(bytes(image)) for image in X]
    assert datasets.first_copies(X[:1], X[1:]).tolist() == expected


@pytest.mark.parametrize("copies", [0, 7])
def test_test_images_among_the_training_images_are_counted(cli, small, copies):
    (X, y), test = small.train, slice(100 - copies, 130)
    np.savez("d.npz", x_train=X[:100], y_train=y[:100], x_test=X[test], y_test=y[test])
    _, _, err = cli(knn_mnist, "--data", "d.npz", "--json", "r.json")
    assert json.loads(Path("r.json").read_text())["test_images_in_training"] == copies
    assert ("7 of the 37 test images are exact copies" in err) == bool(copies)


@pytest.mark.filterwarnings("ignore:no test set")
def test_copies_stay_on_one_side_of_each_split(few):
    np.savez("d.npz", x=np.tile(few.train.images, (3, 1, 1)), y=np.tile(few.train.labels, 3))
    data = datasets.load("d.npz", validation=9)
    assert sum(len(set(map(bytes, part.images))) for part in data) == 60
    assert sum(len(part.images) for part in data) == 180 and len(data.validation.images) == 27


@pytest.mark.parametrize("script", [knn_mnist, mlp_mnist])
def test_a_file_can_be_trained_on_whole(cli, small, script):
    np.savez("d.npz", x=small.train.images, y=small.train.labels)
    flags = "--data", "d.npz", "--no-hold-out", "--save", "m.npz", "--json", "r.json"
    status, out, err = cli(script, *flags)
    assert status == 0 and "Accuracy" not in out and "Data: 600 training images" in err
    assert "warning" not in err and "accuracy" not in json.loads(Path("r.json").read_text())
    saved = load_model("m.npz")
    direct = type(saved)().fit(*small.train)
    assert_array_equal(saved.predict_proba(small.test[0]), direct.predict_proba(small.test[0]))
    assert "score is too high" in cli(script, "--load", "m.npz", "--data", "d.npz")[2]
    assert_refused(cli(script, *flags, "--report"), "--report needs test images")


def test_a_sets_own_test_images_are_kept_with_no_hold_out(small_folder):
    assert len(datasets.load(small_folder, hold_out=False).test.labels) == 200
