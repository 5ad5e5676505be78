"""Data that could be misread: it is read right, or the run says why not."""

import gzip
import io
import pickle
import shutil
import struct
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.io import savemat

import idx
from helpers import HOT, flat, flat_pictures, read_set, table, write_idx_set, write_pictures
from jitdigits import datasets
from jitdigits.errors import InputError, Notice
from jitdigits.inputs import archives, names

pytestmark = pytest.mark.filterwarnings("ignore::jitdigits.errors.Notice")


@pytest.mark.parametrize("where", ["{}ing-images", "{0}/{0}", "mnist_png/{}ing", "a/b/{}Set"])
@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
def test_split_folders_are_never_classes(few, where, packing):
    for part, (X, y) in (("train", few.train), ("test", few.test)):
        write_pictures("set/" + where.format(part), X, y)
    found = datasets.load(shutil.make_archive("packed", packing, "set") if packing else "set")
    for ours, theirs in ((found.train, few.train), (found.test, few.test)):
        assert {(x.tobytes(), y) for x, y in zip(*ours, strict=True)} == {
            (x.tobytes(), y) for x, y in zip(*theirs, strict=True)
        }


@pytest.mark.parametrize("column", [None, "last", "257"])
def test_semeion(few, column):
    order = np.argsort(few.train.labels, kind="stable")
    X, y = few.train.images[order, 6:22, 6:22] > 127, few.train.labels[order]
    np.savetxt("semeion.data", np.hstack([flat(X), HOT[y]]), "%.4f", newline=" \n")
    found = read_set("semeion.data", label_column=column)
    assert_array_equal(found.images, 255 * X)
    assert_array_equal(found.labels, y)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_libsvm_rounds_up_to_a_square(ending):
    Path("digits").write_bytes(ending.join(["3 1:200 7:100", "5 2:255", ""]).encode())
    found = read_set("digits")
    assert found.images.tolist()[0] == [[200, 0, 0], [0, 0, 0], [100, 0, 0]]
    assert found.labels.tolist() == [3, 5]


@pytest.mark.parametrize("start", [b"MATLAB 7.3 MAT-file", b"hello"])
def test_a_mat_file_that_cannot_be_read(start):
    Path("d.mat").write_bytes(start.ljust(124) + b"\0\2IM")
    with pytest.raises(InputError, match="damaged"):
        read_set("d.mat")


def test_a_damaged_one_hot_row_is_located(few):
    marks = HOT[few.train.labels]
    marks[6] = 0
    table("t.csv", flat(few.train.images), marks)
    with pytest.raises(InputError, match="row 7: its one-hot"):
        read_set("t.csv")


def test_grey_levels_up_to_16(few):
    table("optdigits.tra", np.rint(flat(few.train.images) / 255 * 16), few.train.labels)
    with pytest.warns(Notice, match="0 to 16"):
        found = read_set("optdigits.tra")
    assert np.abs(found.images.astype(int) - few.train.images).max() <= 8


def test_labels_that_only_look_equal(few):
    words = np.array(["0", "00", "1"])[few.train.labels % 3]
    for name, rows in (("train.csv", words != ""), ("test.csv", words != "0")):
        frame = pandas.DataFrame(flat(few.train.images[rows])).add_prefix("pixel")
        frame.assign(label=words[rows]).to_csv(name, index=False)
    found = datasets.load(".")
    assert found.train.labels.tolist() == words.tolist()
    assert found.test.labels.tolist() == words[words != "0"].tolist()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_an_accent_after_the_first_megabyte(encoding):
    words = ["eins"] * 700 + ["fünf"] * 3
    Path("t.csv").write_bytes("".join(f"{w}{',99' * 784}\n" for w in words).encode(encoding))
    assert read_set("t.csv").labels.tolist() == words


def test_emnist_has_letters_as_idx_and_as_mat(few):
    stored = [(X.transpose(0, 2, 1), y + 1) for X, y in (few.train, few.test)]
    write_idx_set("e", *stored, lambda name: "emnist-letters-" + name.replace("t10k", "test"))
    mapping = [(c + 1, 65 + c, 97 + c) for c in range(26)]
    np.savetxt("e/emnist-letters-mapping.txt", mapping, "%d")
    train, test = ({"images": flat(X), "labels": y, "writers": y * 0} for X, y in stored)
    savemat("emnist-letters.mat", {"dataset": {"train": train, "test": test, "mapping": mapping}})
    for found in map(datasets.load, ["e", "emnist-letters.mat"]):
        assert_array_equal(found.test.images, few.test.images)
        assert found.test.labels.tolist() == [chr(65 + label) for label in few.test.labels]


def test_a_few_runs_of_each_class_are_interleaved(small):
    order = np.concatenate(
        [np.argsort(y) + 300 * n for n, y in enumerate(small.train.labels.reshape(2, -1))]
    )
    np.savez("d.npz", x=small.train.images[order], y=small.train.labels[order])
    assert len(set(datasets.load("d.npz", "d.npz", train_limit=30).train.labels)) == 10


def test_an_unlabelled_test_set_is_not_scored_on_the_training_labels(few):
    flat_pictures("train", few.train.images)
    flat_pictures("test", few.test.images)
    Path("labels.csv").write_text("".join(f"{i}.png,{c}\n" for i, c in enumerate(few.train.labels)))
    with pytest.warns(Notice, match="test has no labels"):
        found = datasets.load(".")
    assert len(found.train.labels) + len(found.test.labels) == 60


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ("a b y", r"different sets; name one with --data.*d.npz/a \(60, 28, 28\), .*d.npz/b"),
        ("x fine_labels coarse_labels", "--labels: .*fine_labels.*coarse_labels"),
        ("x_train y_train y_test", "y_test: its images"),
        ("labels", r"no training images.*d.npz/labels \(60,\)"),
    ],
)
def test_what_cannot_be_told_is_listed(few, arrays, cause):
    np.savez("d.npz", **{n: few.train["y" in n or "label" in n] for n in arrays.split()})
    with pytest.raises(InputError, match=cause):
        datasets.load("d.npz")


def test_a_list_of_files_is_no_list_of_labels(few):
    flat_pictures("set", few.train.images[:2])
    Path("files.csv").write_text("filename\n0.png\n1.png\n")
    with pytest.raises(InputError, match="files but no labels"):
        read_set("set", "files.csv")


def test_of_writers_and_digits_the_user_names_the_classes(few):
    for writer in ("ann", "bo"):
        write_pictures(f"set/{writer}", *few.train)
    with pytest.raises(InputError, match=r"same subfolders \(0, 1, 2.*--label-column"):
        read_set("set")
    assert set(read_set("set", label_column=1).labels) == {"ann", "bo"}
    assert sorted(read_set("set", label_column=2).labels) == sorted(2 * list(few.train.labels))


def test_sizes_that_differ(few):
    X, y = few.train
    write_pictures(
        "set", [np.kron(x, np.ones((1 + i % 2,) * 2, np.uint8)) for i, x in enumerate(X)], y
    )
    with pytest.raises(InputError, match="--resize"):
        read_set("set")
    found = read_set("set", resize=28).images.astype(int)
    assert np.abs(found - X[np.argsort(y, kind="stable")]).mean() < 4


def test_one_white_and_one_backdrop_for_a_set():
    for part, peaks in (("train", (4095, 4096, 65535)), ("test", (200, 4095, 4095))):
        write_pictures(f"deep/{part}", [np.full((4, 4), p, np.uint16) for p in peaks], "abc")
    found = datasets.load("deep")
    assert found.train.images[:, 0, 0].tolist() == [16, 16, 255]
    assert found.test.images[:, 0, 0].tolist() == [1, 16, 16]

    pictures = np.zeros((3, 4, 4, 4), np.uint8)
    pictures[:, 1, 1] = [[0, 0, 0, 255], [50, 50, 50, 255], [200, 200, 200, 255]]
    write_pictures("clear", pictures, "abc")
    assert read_set("clear").images[:, :2, 1].tolist() == [[255, 0], [255, 50], [255, 200]]


@pytest.mark.parametrize("name", ["mnist.pkl.gz", "data_batch_1", "."])
def test_a_pickle_is_never_opened(name):
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    Path("mnist.pkl.gz").write_bytes(gzip.compress(pickle.dumps(Trap())))
    Path("data_batch_1").write_bytes(pickle.dumps(Trap(), 2))
    with pytest.raises(InputError, match="pickle.*numpy.savez"):
        datasets.load(name)
    assert not Path("sprung").exists()


def test_an_archive_stays_in_its_scratch_folder_and_under_the_limit(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("../../escaped.csv", "1" * 9999)
    with pytest.raises(InputError, match="outside its folder"):
        datasets.load("a.zip")
    with pytest.raises(InputError, match="a.zip: .*limit"), archives.unpacked(Path("a.zip"), 9000):
        pass

    with tarfile.open("a.tar", "w") as archive:
        link = tarfile.TarInfo("up")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("up/escaped.csv"), io.BytesIO())
    with pytest.raises(InputError, match=r"a\.tar"):
        datasets.load("a.tar")
    assert not Path("escaped.csv").exists() and not list(Path("scratch").iterdir())


def test_large_images_are_refused_from_the_header():
    """The files hold no pixels at all."""
    Path("x-idx3-ubyte").write_bytes(struct.pack(">HBB3I", 0, 8, 3, 3, 2000, 2000))
    idx.write("y-idx1-ubyte", np.uint8([0, 1, 2]))
    np.savez("d.npz", y=[0, 1, 2])
    with zipfile.ZipFile("d.npz", "a") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "|u1", "fortran_order": False, "shape": (3, 2000, 2000)}
        np.lib.format.write_array_header_1_0(member, header)
    for name in ("x-idx3-ubyte", "d.npz"):
        with pytest.raises(InputError, match="4,000,000 pixels are over the limit"):
            datasets.load(name)


@pytest.mark.parametrize("flag", [{"invert": True}, {"labels": "."}, {"pixel_range": (0, 9)}])
def test_a_named_set_takes_no_reading_flags(flag):
    with pytest.raises(InputError, match="given by path"):
        datasets.load("mnist", **flag)


@given(
    st.permutations(["mnist", "train", "labels"]),
    st.sampled_from(["_", "-", " ", ".", "/", ""]),
    st.sampled_from([str.lower, str.upper, str.title]),
)
def test_names_in_any_order_and_case(words, joint, case):
    name = joint.join(map(case if joint else str.title, words)) + ".npy"
    assert (names.part(name), names.role(name)) == (names.TRAIN, names.LABELS)
    assert names.family(name) == {"mnist"} and names.part("latest_strain.csv") is None
