"""Neither copies of an image, nor images that a model has learnt, flatter a score unnoticed."""

import hashlib
import json
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import knn_mnist
import mlp_mnist
from helpers import FIXTURES, assert_refused, random_images
from jitdigits import datasets, learnt, splits
from jitdigits.errors import InputError, Notice
from jitdigits.network import going_on
from mlp_mnist import MLP
from predict_digits import load_model


@given(st.tuples(st.integers(1, 5), st.integers(1, 9)), st.lists(st.integers(0, 9), min_size=2))
def test_copies_are_found(shape, which):
    X = random_images(0, 10, shape, density=0.1)[0][which]
    expected = [list(map(bytes, X)).index(bytes(image)) for image in X]
    places, copy_of = splits.distinct(X)
    assert places[copy_of].tolist() == expected and places.tolist() == sorted(set(expected))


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


@given(st.integers(1, 40))
def test_the_hash_is_that_of_its_definition(pixels):
    X = random_images(pixels, 3, (1, pixels))[0]
    whole = pixels // 4 * 4
    stream = hashlib.shake_128(b"jitdigits").digest(8 * pixels)
    factors = [int.from_bytes(stream[8 * k :][:8], "little") for k in range(pixels)]
    for image, found in zip(map(bytes, X), learnt.hashes(X).tolist(), strict=True):
        words = [int.from_bytes(image[k : k + 4], "little") for k in range(0, whole, 4)]
        assert found == sum(map(operator.mul, [*words, *image[whole:]], factors)) % 2**64


def test_a_model_remembers_its_images_however_it_came_by_them():
    X, y = random_images(0, 50, (5, 5))
    first = MLP(hidden=9, epochs=1).fit(X[:10], y[:10])
    MLP(hidden=9, epochs=1).fit(X[10:20], y[10:20], start_from=first).save("m.npz")
    model = pickle.loads(pickle.dumps(MLP.load("m.npz").partial_fit(X[20], y[20])))
    assert model._has_learnt(X).tolist() == [n <= 20 for n in range(50)]
    assert first._has_learnt(X).sum() == 10 and model.fit(X[40:], y[40:])._has_learnt(X).sum() == 10
    assert not MLP(epochs=0).fit(X, y)._has_learnt(X).any()


def scored(cli, *flags):
    status, _, err = cli(mlp_mnist, *flags, "--predictions", "p.csv")
    assert status == 0, err
    return np.loadtxt("p.csv", int, delimiter=",", skiprows=1, usecols=0)


def test_fine_tuning_is_judged_on_new_images_which_resume_and_load_find_again(cli, small):
    X, y = small.train
    np.savez("a.npz", x=X[:450], y=y[:450])
    np.savez("b.npz", x=X[450:], y=y[450:])
    cli(mlp_mnist, "--data", "a.npz", "--hidden", 9, "--save", "base.npz")
    base, both = MLP.load("base.npz"), ("--data", "a.npz", "b.npz")
    with pytest.warns(Notice, match="held out"):
        _, validation, test = datasets.load(both[1:], validation=30, model=base)
    assert len(validation.labels) == 30 and len(test.labels) > 90
    assert not base._has_learnt(np.concatenate([validation.images, test.images])).any()

    flags = *both, "--validation", 30, "--save"
    held_out = scored(cli, *flags, "two.npz", "--start-from", "base.npz", "--epochs", 2)
    assert held_out.tolist() == sorted(test.origin["index"])
    assert_array_equal(scored(cli, *both, "--load", "two.npz"), held_out)
    assert_array_equal(
        scored(cli, *flags, "on.npz", "--resume", "two.npz", "--epochs", 3), held_out
    )
    scored(cli, *flags, "three.npz", "--start-from", "base.npz", "--epochs", 3)
    assert_array_equal(MLP.load("on.npz").W[0], MLP.load("three.npz").W[0])

    _, _, err = cli(mlp_mnist, "--load", "two.npz", "--test-data", "a.npz", "--test-limit", 3)
    assert "of the 3 test images" in err and "too high" in err
    _, _, err = cli(
        mlp_mnist, "--start-from", "base.npz", "--data", "b.npz", "--test-data", "a.npz"
    )
    assert f"{base._has_learnt(X).sum()} of the 450 test images" in err


def test_too_few_new_images_are_refused(cli, small, small_folder):
    (X, y), start = small.train, ("--start-from", "base.npz", "--data")
    np.savez("d.npz", x=X, y=y)
    (base := MLP(hidden=9).fit(X[:590], y[:590])).save("base.npz")
    assert_refused(cli(mlp_mnist, *start, "d.npz"), "--test-data", "--no-hold-out")
    assert_refused(cli(mlp_mnist, *start, small_folder, "--validation", 11), "only 10 of the 600")
    assert cli(mlp_mnist, *start, small_folder, "--validation", 10)[0] == 0
    with pytest.raises(InputError, match="has learnt"):
        MLP(hidden=9).fit(*small.test, validation=(X[:595], y[:595]), start_from=base)
    with pytest.warns(Notice, match="590 validation images"):
        mixed = MLP(hidden=9).fit(*small.test, validation=(X, y), start_from=base)
    new = MLP(hidden=9).fit(*small.test, validation=(X[590:], y[590:]), start_from=base)
    assert mixed.history_[-1]["validation_loss"] == new.history_[-1]["validation_loss"]


def test_a_few_learnt_images_are_left_out_of_another_files_score(cli, small):
    X, y = small.train
    MLP(hidden=9).fit(X[:303], y[:303]).save("m.npz")
    np.savez("d.npz", x=X[300:], y=y[300:])
    assert scored(cli, "--load", "m.npz", "--data", "d.npz").tolist() == list(range(3, 300))


def test_a_released_model_that_kept_only_a_sample_is_not_scored_on_its_images(cli, mnist):
    np.savez("d.npz", x=mnist.train.images[:300, ::2, ::2], y=mnist.train.labels[:300])
    flags = "--start-from", FIXTURES / "format4" / "mlp.npz", "--data", "d.npz"
    assert_refused(cli(mlp_mnist, *flags), "learnt", "--test-data")


def test_resuming_notices_one_changed_pixel(cli, small):
    X, y = small.train.images.copy(), small.train.labels
    model = MLP(hidden=9, epochs=1).fit(X, y).set_params(epochs=2)
    X[301, 0, 0] = 1
    with pytest.raises(InputError, match="other training images"):
        going_on.resume(model, X, y)
