"""--data as IDX, .npz and class folders, and the limits. See also test_tables and test_forms."""

import gzip
import hashlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import idx
from helpers import NAMES, ROOT, assert_same, read_set, write_idx_set, write_pictures
from jitdigits import datasets
from jitdigits.errors import InputError, Notice

SHA256 = [
    "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
]


def test_the_shipped_files_are_mnist():
    contents = [gzip.decompress((ROOT / f"data/mnist/{name}.gz").read_bytes()) for name in NAMES]
    assert [hashlib.sha256(content).hexdigest() for content in contents] == SHA256


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: name.replace("-idx", ".idx"),
        lambda name: name.upper() + ".GZ",
        lambda name: f"{name}/{name}",
        lambda name: f"MNIST/raw/{name}",
    ],
)
def test_idx_files_as_people_have_them(small, rename):
    assert_same(datasets.load(write_idx_set("set", small.train, small.test, rename)), small)


def test_emnist_splits_and_qmnist_labels(small):
    for split, shift in (("digits", 0), ("letters", 1)):
        parts = [(x.transpose(0, 2, 1), y + shift) for x, y in (small.train, small.test)]
        write_idx_set(
            "e", *parts, lambda name, s=split: f"emnist-{s}-" + name.replace("t10k", "test")
        )
    with pytest.raises(InputError, match="emnist-digits.*emnist-letters"):
        datasets.load("e")
    assert_same(datasets.load("e/emnist-digits-" + NAMES[0]), small)
    assert datasets.load("e/emnist-letters-" + NAMES[0]).test.labels.min() == 1

    parts = [(x, np.int32(y[:, None] + np.arange(8))) for x, y in (small.train, small.test)]
    write_idx_set("q", *parts, lambda name: "qmnist-" + name.replace("idx1-ubyte", "idx2-int"))
    assert_same(datasets.load("q"), small)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X, y: (y, X), "swapped"),
        (lambda X, y: (X, y[1:]), "600 images but 599 labels"),
        (lambda X, y: (X[:0], y[:0]), "empty"),
        (lambda X, y: (X[:, 1:], y), "27x28"),
    ],
)
def test_bad_idx_sets(small, change, cause):
    with pytest.raises(InputError, match=cause):
        datasets.load(write_idx_set("set", change(*small.train), small.test))


def test_a_missing_file_is_named(small):
    idx.write(NAMES[0], small.train.images)
    with pytest.raises(InputError, match="labels file.*missing"):
        datasets.load(".")


def test_keras_and_medmnist(small):
    (X, y), (U, v) = small.train, small.test
    np.savez("keras.npz", x_train=X, y_train=y, x_test=U, y_test=v)
    np.savez(
        "med.npz",
        train_images=X / 255,
        train_labels=y[:, None],
        test_images=U,
        test_labels=v[:, None],
    )
    assert_same(datasets.load("keras.npz"), small)
    assert_same(datasets.load("med.npz", "keras.npz"), small)
    refusals = {
        "train_labels.*multi-label": {
            "train_images": X,
            "train_labels": np.eye(10)[y] + np.eye(10)[0],
        },
        "y_train holds pickled": {"x_train": X, "y_train": y.astype(object)},
        "arr_0: no labels.*--labels": {"arr_0": X},
    }
    for cause, arrays in refusals.items():
        np.savez("bad.npz", **arrays)
        with pytest.raises(InputError, match=cause):
            datasets.load("bad.npz")


def test_class_folders_equal_the_same_images_in_an_archive(small):
    train, test = (
        part.take(np.argsort(part.labels[:90], kind="stable")) for part in (small.train, small.test)
    )
    write_pictures("set/Train", *train)
    write_pictures("set/test", *test)
    for clutter in ("set/.DS_Store", "set/Train/3/._1.png", "set/Train/3/Thumbs.db"):
        Path(clutter).write_text("clutter")
    np.savez(
        "set.npz",
        x_train=train.images,
        y_train=train.labels,
        x_test=test.images,
        y_test=test.labels,
    )
    data = datasets.load("set", train_limit=30)
    assert_same(data, datasets.load("set.npz", train_limit=30))
    assert len(set(data.train.labels)) == 10


def test_without_a_test_set_a_stratified_part_is_held_out(small):
    write_pictures("set", np.stack([small.train.images[:40]] * 3, -1), ["猫"] * 30 + ["train"] * 10)
    with pytest.warns(Notice, match="8 images are held out"):
        data = datasets.load("set")
    assert sorted(data.test.labels) == ["train"] * 2 + ["猫"] * 6
    found = {image.tobytes() for image in [*data.train.images, *data.test.images]}
    assert found == {image.tobytes() for image in small.train.images[:40]}


@pytest.mark.filterwarnings("ignore:no test set")
def test_colour_unreadable_and_odd_sized_pictures(small):
    write_pictures("set", *small.train.take(slice(20)))
    Image.new("RGB", (28, 28), "red").save("set/0/odd.png")
    with pytest.warns(Notice, match="grey"):
        datasets.load("set")
    Image.new("L", (30, 28)).save("set/0/odd.png")
    with pytest.raises(InputError, match="odd.png is 30x28"):
        datasets.load("set")
    Path("set/0/odd.png").write_text("no picture")
    with pytest.warns(Notice, match="passed over .*odd.png: not a readable image"):
        assert len(read_set("set").labels) == 20


def test_limits_and_validation(small, small_folder):
    data = datasets.load(small_folder, train_limit=100, test_limit=7, validation=30)
    assert_array_equal(data.validation.images, small.train.images[70:100])
    assert (len(data.train.labels), len(data.test.labels)) == (70, 7)
