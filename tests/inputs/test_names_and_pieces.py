"""Labels that lie in names, and sets that come in pieces."""

import re
import shutil
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas
import pytest
import scipy.io
import scipy.sparse
from PIL import Image

import knn_mnist
from cnn_mnist import CNN
from helpers import assert_refused, flat, png, read_set, table, write_pictures
from jitdigits import datasets
from jitdigits.errors import InputError, Notice, collecting_notices
from jitdigits.inputs import names
from knn_mnist import KNN
from mlp_mnist import MLP
from svm_mnist import SVM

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
    "pattern",
    ["id_{n}_label_{y}", "{y}-{n:04}", "w{w}_class={y} ({n})", "{y}.{n}", "digit_{y}_{n}"],
)
@pytest.mark.parametrize(
    "name", [lambda y: y, lambda y: y.astype(int) - 5, lambda y: np.char.add("red_", WORDS[y])]
)
def test_a_pictures_name_may_say_its_label(few, pattern, name):
    for part, X, y in parts(few):
        pictures(
            part, X, [pattern.format(n=n, y=c, w=n % 3) + ".png" for n, c in enumerate(name(y))]
        )
    assert_reads(".", few, "taken from a name", name)


@pytest.mark.parametrize(
    "pattern", ["img{n}.{y}", "{n}_{y}", "2024010{y}_1{n:05}", "IMG_2024010{y}_{n}", "{w}_{n}_v{y}"]
)
def test_a_name_that_does_not_say_so_has_no_label(few, pattern):
    X, y = few.train
    pictures("set", X, [pattern.format(n=n, y=c, w=n % 3) + ".png" for n, c in enumerate(y)])
    with pytest.raises(InputError, match="--label-column"):
        datasets.load("set")


def test_several_parts_that_could_be_the_label_are_listed(few):
    for name, X, labels in parts(few):
        pictures(name, X, [f"{n % 3}_{y}_{n}.png" for n, y in enumerate(labels)])
    with pytest.raises(InputError, match=r"part 1 \(0, 1, 2.* or part 2.*--label-column"):
        datasets.load(".")
    assert_reads(".", few, "", label_column=2)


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


@pytest.mark.parametrize(
    "marks", [["ing-a", "ing-b"], ["_part1", "_part2", "_part10"], ["-batch_a", "-batch_b"]]
)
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
            write(f"{part}{mark}", X[k :: len(marks)], y[k :: len(marks)])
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


def save_pair(name, X, y):
    np.save(f"{name}_x", X)
    np.save(f"{name}_y", y)


@pytest.mark.parametrize(
    "names", [("fold1", "fold2"), ("digits_v1", "digits_v2"), ("train-a", "train-b")]
)
@pytest.mark.parametrize(
    ("write", "suffix"),
    [
        (lambda name, X, y: table(f"{name}.csv", y, flat(X)), ".csv"),
        (lambda name, X, y: np.savez(name, images=X, labels=y), ".npz"),
        (save_pair, "_x.npy"),
        (as_folders_with_tables, ""),
    ],
)
def test_other_sets_are_joined_only_if_they_are_listed(few, names, write, suffix):
    (X, y), paths = few.train, [name + suffix for name in names]
    write(names[0], X[:25], y[:25])
    write(names[1], X[25:], y[25:])
    with pytest.raises(InputError, match=f"different sets.*--data.*{names[0]}.*{names[1]}"):
        datasets.load(".")
    labels = [f"{name}.csv" for name in names] if not suffix else None
    assert pairs(*datasets.load(paths, "mnist", labels=labels).train) == pairs(X, y)


@pytest.mark.parametrize("names", ["part_0 part_1", "digits_v1 digits_v2", "fold1 fold2"])
def test_names_that_only_count_are_no_classes(few, names):
    for name in names.split():
        np.save(name, few.train.images)
    with pytest.raises(InputError, match="no labels"):
        datasets.load(".")


@pytest.mark.parametrize("classes", ["-1 1", "red_fox red_panda", "w x y z", "0.5 1.5", "a_1 b_1"])
def test_a_name_that_is_a_label_is_taken_whole(few, classes):
    X, labels = few.train.images, np.resize(classes.split(), 60)
    for label in classes.split():
        np.save(f"{label}.npy", X[labels == label])
    assert pairs(*read_set(".")) == pairs(X, labels)


def test_pairing_reads_each_name_a_few_times(few, monkeypatch):
    for n in range(60):
        save_pair(f"part{n}", few.train.images[n : n + 1], few.train.labels[n : n + 1])
    calls, family = [], names.family
    monkeypatch.setattr(names, "family", lambda name: calls.append(name) or family(name))
    assert pairs(*read_set(".")) == pairs(*few.train) and len(calls) < 5 * 120


def with_ids(path, ids, columns, heading):
    frame = pandas.DataFrame(columns, pandas.Index(ids, name=heading))
    frame = frame.add_prefix("pixel") if columns.ndim == 2 else frame.set_axis(["label"], axis=1)
    if path.endswith("npz"):
        np.savez(path, ids=ids, **{"images" if columns.ndim == 2 else "labels": columns})
    else:
        frame.to_csv(path, header=heading != "none")


@pytest.mark.parametrize("heading", ["id", "name", "key", None, "none"])
@pytest.mark.parametrize("suffixes", [("csv", "csv"), ("npz", "csv"), ("csv", "npz")])
def test_ids_bind(small, heading, suffixes):
    (X, y), paths = (
        small.train.take(slice(80)),
        [f"{n}.{s}" for n, s in zip("ab", suffixes, strict=True)],
    )
    first, second = (np.random.default_rng(seed).permutation(80) for seed in (0, 1))
    with_ids(paths[0], first, flat(X)[first], heading)
    ids = np.array([f"{n:04}" for n in second])
    with_ids(paths[1], ids, y[second], heading)
    assert pairs(*read_set(*paths)) == pairs(X, y)
    for slip in ("7777", ids[4]):
        with_ids(paths[1], np.where(np.arange(80) == 3, slip, ids), y[second], heading)
        with pytest.raises(InputError, match=f"{second[3]} of the images and {slip} of the labels"):
            read_set(*paths)


def test_row_numbers_on_one_side_must_be_in_order(few):
    np.save("x.npy", few.train.images)
    with_ids("y.csv", np.arange(60)[::-1], few.train.labels, "id")
    with pytest.raises(InputError, match="sort by the ids"):
        read_set("x.npy", "y.csv")


def test_a_row_must_name_a_picture(few):
    X, y = few.train
    pictures("set", X, [f"{n:04}.png" for n in range(60)])
    with_ids("y.csv", np.arange(60)[::-1], y[::-1], "id")
    assert pairs(*read_set("set", "y.csv")) == pairs(X, y)
    with_ids("y.csv", [*range(59), 7777], y, "id")
    with pytest.raises(InputError, match="7777"):
        read_set("set", "y.csv")


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("form", ["table", "rows", "columns", "sheet", "picture", "colour"])
def test_shape_says_how_numbers_become_images(few, form, transpose):
    X, y = few.train.images[:, :, 3:24], few.train.labels
    rows = flat(X.transpose(0, 2, 1) if transpose else X)
    sheet = X.reshape(6, 10, 28, 21).swapaxes(1, 2).reshape(168, 210)
    np.save("y.npy", y)
    np.save(
        "x.npy", {"columns": rows.T, "sheet": sheet, "colour": rows.repeat(3, 1)}.get(form, rows)
    )
    table("x.csv", y, rows)
    Path("x.png").write_bytes(png(sheet))
    paths = {"table": ["x.csv"], "picture": ["x.png", "y.npy"]}.get(form, ["x.npy", "y.npy"])
    flags = {"transpose": transpose and form not in ("sheet", "picture")}
    assert pairs(*read_set(*paths, shape="28x21", **flags)) == pairs(X, y)
    if form in ("table", "rows", "picture"):  # 588 is also three times a square
        with pytest.raises(InputError, match="--shape"):
            read_set(*paths)


@pytest.mark.parametrize(
    "model", [KNN(deskew=True), KNN(features="directions"), SVM(virtual=1), MLP(rotate=5), CNN()]
)
def test_what_needs_a_shape_asks_for_it(few, model):
    X, y = few.train
    with pytest.raises(InputError, match="--shape"):
        model.fit(flat(X[:, :, 4:24]), y)


def test_vectors_are_images_and_a_label_is_no_pixel(few):
    X, y = few.train
    model = KNN(deskew=True).fit(flat(X)[..., None], y)
    assert model.image_shape_ == (28, 28) and len(model.predict(flat(X)[:, None])) == 60
    for rows in (np.column_stack([y, flat(X)]), np.column_stack([y, flat(X)]) / 255):
        with pytest.raises(InputError, match="first column"):
            KNN().fit(rows, y)


@pytest.mark.parametrize("placeholder", ["0", "-1", "?", ""])
def test_test_labels_that_are_all_alike_are_none(few, placeholder):
    table("train.csv", few.train.labels, flat(few.train.images))
    rows = [
        ["label", *(f"p{i}" for i in range(784))],
        *([placeholder, *x] for x in flat(few.test.images)),
    ]
    Path("test.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    with pytest.warns(Notice, match="test.csv has no labels"):
        assert len(datasets.load(".").train.labels) < 60
    with pytest.raises(InputError, match="no label"):
        datasets.load("train.csv", "test.csv")


@pytest.mark.parametrize("column", ["cipher", "3", "last"])
def test_label_column_is_for_the_table_that_has_the_labels(few, column):
    for part, X, y in parts(few):
        with_ids(f"{part}_images.csv", range(len(y)), flat(X), "id")
        pandas.DataFrame({"writer": y % 2, "cipher": y}).to_csv(
            f"{part}_labels.csv", index_label="id"
        )
    with pytest.raises(InputError, match="--label-column"):
        datasets.load(".")
    assert_reads(".", few, "", label_column=column)


def test_a_sound_file_is_not_called_damaged(cli, few, monkeypatch):
    X, y = few.train
    with zipfile.ZipFile("m.bin", "w") as archive:
        archive.writestr("m/data.pkl", b"")
    MLP(epochs=0).fit(X, y).to_onnx("m.onnx")
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(flat(X)))
    with h5py.File("d.mat", "w") as file:
        file.create_group("X").attrs["MATLAB_sparse"] = 60
    vectors = [{"type": 1, "values": x.tolist()} for x in flat(X)]
    pandas.DataFrame({"features": vectors, "label": y}).to_parquet("spark.parquet")
    table("d.csv", y, flat(X))
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    Path("d.xlsx").write_bytes(b"PK")
    for flag, name, words in [
        ("--data", "m.bin", "PyTorch"),
        ("--load", "m.bin", "PyTorch"),
        ("--data", "m.onnx", "ONNX"),
        ("--load", "m.onnx", "ONNX"),
        ("--load", "d.csv", "not an .npz"),
        ("--data", "sparse.npz", "toarray"),
        ("--data", "d.mat", "full(X)"),
        ("--data", "spark.parquet", "vector_to_array"),
        ("--data", "d.xlsx", "pip install openpyxl"),
    ]:
        assert_refused(outcome := cli(knn_mnist, flag, name), words)
        assert "damaged" not in outcome[2].replace(str(Path.cwd()), "")


def test_what_the_libraries_leave_to_us(few):
    X, y = few.train
    frame = pandas.DataFrame(flat(X) > 127).add_prefix("pixel").assign(label=y)
    frame.to_parquet("booleans.parquet")
    pandas.DataFrame({"pixels": list(flat(X) > 127), "label": y}).to_parquet("lists.parquet")
    for name in ("booleans.parquet", "lists.parquet"):
        assert pairs(*read_set(name)) == pairs(np.uint8(255 * (X > 127)), y)

    scipy.io.savemat("sparse.mat", {"X": scipy.sparse.csc_array(flat(X) * 1.0), "y": y})
    with h5py.File("letters.mat", "w") as file:
        file["X"], file["y"] = (
            flat(X).T,
            WORDS[y].view(np.uint32).reshape(60, -1).T.astype(np.uint16),
        )
        file["X"].attrs["MATLAB_class"], file["y"].attrs["MATLAB_class"] = map(
            np.bytes_, ("uint8", "char")
        )
    assert pairs(*read_set("letters.mat")) == pairs(X, WORDS[y])

    book = openpyxl.Workbook()
    for row in [["My\ndigits"], *np.column_stack([y, flat(X)]).tolist()]:
        book.active.append(row)
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book.save("d.xlsx")
    with zipfile.ZipFile("d.xlsx") as whole, zipfile.ZipFile("stale.xlsx", "w") as stale:
        for name in whole.namelist():
            stale.writestr(
                name, re.sub(rb'(<dimension ref="A1:[A-Z]+)\d+', rb"\g<1>9", whole.read(name))
            )

    for n, (image, label) in enumerate(zip(X, y, strict=True)):
        (folder := Path("PKG", str(label), *"abcdefghij"[: n % 2 * 10])).mkdir(
            parents=True, exist_ok=True
        )
        picture = Image.fromarray((255 - image).astype(np.uint16) * 257)
        picture = Image.merge("LAB", [Image.fromarray(image)] * 3) if n == 7 else picture
        picture.save(folder / f"{n}.tif", tiffinfo={} if n == 7 else {262: 0})
    shutil.make_archive("tiffs", "tar", ".", "PKG")
    for name in ("sparse.mat", "stale.xlsx", "tiffs.tar"):
        assert pairs(*read_set(name)) == pairs(X, y)


def test_advice_on_noise_and_on_limits_works(few):
    X, y = few.train
    model, noisy = (
        MLP(hidden=9).fit(X, y),
        X / 255 + np.random.default_rng(0).normal(0, 0.2, X.shape),
    )
    for images in (noisy, np.abs(noisy) * 2):
        with pytest.raises(InputError, match=r"clip them to 0\.\.1$"):
            model.predict(images)
    assert model.score(noisy.clip(0, 1), y) > 0.7
    with pytest.warns(Notice, match="3 of the 10 classes.*raise --train-limit"):
        datasets.load(train_limit=3)


def test_an_unreadable_picture_shifts_no_index(few):
    X, y = few.test
    pictures("set", X, [f"{n}.png" for n in range(40)])
    Path("set/2.png").write_bytes(b"")
    np.save("y.npy", y)
    origin = read_set("set", "y.npy").origin
    assert origin["file"].tolist() == [f"{n}.png" for n in origin["index"]]


@pytest.mark.parametrize("header", ["id", "id,label"])
def test_ids_alone_are_no_labels(few, header):
    np.save("x.npy", few.train.images)
    Path("y.csv").write_text("\n".join([header, *(f"{n}," for n in range(60))]))
    with pytest.raises(InputError, match="label"):
        read_set("x.npy", "y.csv")
