"""Labels that lie in names, and sets that come in pieces."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import knn_mnist
from helpers import assert_refused, flat, png, table, write_pictures
from jitdigits import datasets
from jitdigits.errors import InputError, collecting_notices

WORDS = np.array("zero one two three four five six seven eight nine".split())


def pairs(images, labels):
    return sorted(zip(map(bytes, images), map(str, labels), strict=True))


def assert_reads(path, few, said, name=lambda labels: labels, **flags):
    with collecting_notices() as notices:
        data = datasets.load(path, **flags)
    for ours, (X, y) in ((data.train, few.train), (data.test, few.test)):
        assert pairs(*ours) == pairs(X, name(y))
    assert said in " ".join(notices) and "passed over" not in " ".join(notices)


def parts(few):
    return ("train", *few.train), ("test", *few.test)


def pictures(folder, images, names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for image, name in zip(images, names, strict=True):
        Path(folder, name).write_bytes(png(image))


@pytest.mark.parametrize(
    ("pattern", "part"),
    [("id_{n}_label_{y}", 4), ("{y}-{n:04}", 1), ("w{w}_class{y} ({n})", 4), ("img{n}.{y}", 3)],
)
def test_a_part_of_each_pictures_name(few, pattern, part):
    for name, X, labels in parts(few):
        pictures(
            name, X, [pattern.format(n=n, y=y, w=n % 3) + ".png" for n, y in enumerate(labels)]
        )
    assert_reads(".", few, f"from part {part}")


def test_several_parts_that_could_be_the_label_are_listed(few):
    for name, X, labels in parts(few):
        pictures(name, X, [f"{n % 3}_{y}_{n}.png" for n, y in enumerate(labels)])
    with pytest.raises(InputError, match=r"part 1 \(0, 1, 2.* or part 2.*--label-column"):
        datasets.load(".")
    assert_reads(".", few, "part 2", label_column="2")


@pytest.mark.parametrize("name", ["{part}/{word}.npy", "{word}_{part}.csv"])
def test_a_file_for_each_class(few, name):
    for part, X, y in parts(few):
        Path(part).mkdir()
        for digit in set(y):
            path, rows = name.format(part=part, word=WORDS[digit]), flat(X[y == digit])
            np.save(path, rows) if path.endswith("npy") else table(path, rows)
    assert_reads(".", few, "taken for a class", lambda y: WORDS[y])


def test_an_array_for_each_class(few):
    arrays = {f"{part}{d}": flat(X[y == d]) for part, X, y in parts(few) for d in set(y)}
    scipy.io.savemat("all.mat", arrays)
    assert_reads(
        "all.mat", few, "as 0 in all.mat/train0".replace("all.mat", f"{Path.cwd() / 'all.mat'}")
    )


def as_folders_with_tables(name, X, y):
    pictures(name, X, names := [f"{n}.png" for n in range(len(X))])
    rows = [f"{file},{label}\n" for file, label in zip(names, y, strict=True)]
    Path(f"{name}.csv").write_text("filename,digit\n" + "".join(rows))


@pytest.mark.parametrize("marks", ["ab", "123"])
@pytest.mark.parametrize(
    "write",
    [
        as_folders_with_tables,
        write_pictures,
        lambda name, X, y: table(f"{name}.csv", y, flat(X)),
        lambda name, X, y: np.savez(name, images=X, labels=y),
        lambda name, X, y: (np.save(f"x_{name}", X), np.save(f"y_{name}", y)),
    ],
    ids=["tables", "classes", "csv", "npz", "npy"],
)
def test_pieces_are_joined(few, write, marks):
    for part, X, y in parts(few):
        for k, mark in enumerate(marks):
            write(f"{part}-{mark}", X[k :: len(marks)], y[k :: len(marks)])
    assert_reads(".", few, "joined")


def test_two_sizes_of_one_set_are_no_pieces(few):
    for count in (30, 60):
        table(f"train_{count}.csv", few.train.labels[:count], flat(few.train.images[:count]))
    with pytest.raises(InputError, match="different sets"):
        datasets.load(".")


def test_columns_that_make_up_the_file_names(few):
    for part, X, y in parts(few):
        keys = [(n % 4, 10 + n // 4, 100 + label) for n, label in enumerate(y)]
        pictures(part, X, ["input_{}_{}_{}.png".format(*key) for key in keys])
        rows = ["{1},{0},{2},".format(*key) + f"{key[2] - 100}\n" for key in reversed(keys)]
        Path(f"{part}.csv").write_text("sample,suite,code,label\n" + "".join(rows))
    assert_reads(".", few, "")

    Path("test.csv").write_text("label\n" + "".join(f"{100 + y}\n" for y in few.test.labels))
    with pytest.raises(InputError, match="in another order"):
        datasets.load(".")


@pytest.mark.parametrize("name", ["test.zip", "test.csv", "test.json", "test.7z"])
def test_what_is_passed_over_is_named(cli, few, name):
    table("train.csv", few.train.labels, flat(few.train.images))
    zipfile.ZipFile(name, "w").close() if name.endswith("zip") else Path(name).touch()
    status, _, err = cli(knn_mnist, "--data", ".")
    assert status == 0 and f"passed over {Path.cwd() / name}" in err


def test_numbered_pictures_have_no_labels(cli, few):
    pictures("set", few.train.images, [f"scan_{n}.png" for n in range(60)])
    assert_refused(cli(knn_mnist, "--data", "set"), "no labels")
