"""Every container, and the one rule that pairs what they hold."""

import bz2
import gzip
import io
import lzma
import pickle
import shutil
import struct
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.io import savemat

import idx
from helpers import assert_same, read_set, write_idx_set, write_pictures
from jitdigits import datasets
from jitdigits.errors import InputError, Notice
from jitdigits.inputs import archives, names

pytestmark = pytest.mark.filterwarnings("ignore::jitdigits.errors.Notice")
HOT = np.eye(10, dtype=np.uint8)
FORMS = []


@pytest.fixture
def data(small):
    return datasets.Dataset(small.train.take(slice(60)), None, small.test.take(slice(40)))


def flat(images):
    return images.reshape(len(images), -1)


def table(path, *columns, sep=","):
    np.savetxt(path, np.column_stack(columns), "%.6g", sep)


def png(image):
    Image.fromarray(image).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def flat_pictures(folder, images, name="{}.png"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for i, image in enumerate(images):
        Path(folder, name.format(i)).write_bytes(png(image))


def form(write):
    """`write(part, X, y)` is called for "train" and "test". It may return arguments of `load`."""
    FORMS.append(write)


@form
def minus_one_to_one(part, X, y):
    table(f"zip.{part}", y, flat(X) / 127.5 - 1, sep=" ")
    return {"data": "zip.train", "test_data": "zip.test"}


@form
def stated_range(part, X, y):
    table(f"{part}.csv", y, flat(X) * 16.0 - 100)
    return {"pixel_range": (-100, 3980)}


@form
def one_hot_last(part, X, y):
    table(f"{part}.csv", flat(X), HOT[y])


@form
def one_hot_first(part, X, y):
    table(f"{part}.csv", HOT[y], flat(X))


@form
def one_hot_with_a_header(part, X, y):
    headings = [f"label_{c}" for c in range(10)] + [f"p{i}" for i in range(784)]
    frame = pandas.DataFrame(np.hstack([HOT[y], flat(X)]), columns=headings)
    frame.assign(note="seen").to_csv(f"{part}.csv")


@form
def labels_by_flag(part, X, y):
    table(f"{part}-a.csv", flat(X))
    table(f"{len(y)}.txt", y)
    return {"labels": "60.txt", "test_labels": "40.txt"}


@form
def labels_beside_the_table(part, X, y):
    table(f"csv{part.title()}Images {len(y)} x 784.csv", flat(X))
    table(f"csv{part.title()}Label {len(y)} x 1.csv", y)
    return {"data": "csvTrainImages 60 x 784.csv"}


@form
def frames_with_their_index(part, X, y):
    pandas.DataFrame(flat(X)).to_csv(f"X_{part}.csv")
    pandas.Series(y, name="digit").to_csv(f"y_{part}.csv")


@form
def labels_joined_by_id(part, X, y):
    ids = pandas.Index([f"n{i}" for i in range(len(y))], name="id")
    pandas.DataFrame(flat(X), ids).add_prefix("pixel").to_csv(f"{part}_images.csv")
    pandas.Series(y, ids, name="label").iloc[::-1].to_csv(f"{part}_labels.csv")


@form
def column_major_and_inverted(part, X, y):
    table(f"{part}.csv", y, 255 - flat(X.transpose(0, 2, 1)))
    return {"transpose": True, "invert": True}


@form
def colour_pixel_by_pixel(part, X, y):
    table(f"{part}.csv", y, flat(np.stack([X] * 3, 3)))


@form
def colour_plane_by_plane(part, X, y):
    np.savez(f"{part}.npz", data=flat(np.stack([X] * 3, 1)), labels=y)


@form
def libsvm(part, X, y):
    rows = (
        f"{label} " + " ".join(f"{i + 1}:{x[i] / 255:.6g}" for i in np.flatnonzero(x)) + "\n"
        for x, label in zip(flat(X), y, strict=True)
    )
    name = "mnist.scale.bz2" if part == "train" else "mnist.scale.t.bz2"
    Path(name).write_bytes(bz2.compress("".join(rows).encode()))


@form
def xz_and_a_gz_that_a_browser_unpacked(part, X, y):
    table("plain", y, flat(X))
    content = Path("plain").read_bytes()
    Path("plain").unlink()
    Path(f"{part}.csv.gz").write_bytes(lzma.compress(content) if part == "test" else content)


@form
def parquet_shards_of_pictures(part, X, y):
    for shard, rows in enumerate(np.array_split(np.arange(len(y)), 2)):
        cells = [{"bytes": png(image), "path": None} for image in X[rows]]
        content = pyarrow.table({"image": cells, "label": y[rows]})
        pyarrow.parquet.write_table(content, f"{part}-0000{shard}-of-00002.parquet")


@form
def parquet_of_lists(part, X, y):
    content = pyarrow.table({"id": range(len(y)), "pixels": X.tolist(), "digit": y})
    pyarrow.parquet.write_table(content, f"{part}.parquet")


@form
def parquet_with_a_column_for_each_pixel(part, X, y):
    frame = pandas.DataFrame(flat(X), np.arange(len(y)) ** 2).add_prefix("pixel")
    frame.assign(**{"class": pandas.Categorical(y.astype(str))}).to_parquet(f"{part}.pq")


@form
def mat_with_images_in_columns(part, X, y):
    savemat(f"{part}.mat", {"data": flat(X).T, "label": y[None].astype(float)})


@form
def mat_with_images_last_and_one_hot_columns(part, X, y):
    savemat(f"{part}_28x28.mat", {"X": np.moveaxis(np.stack([X] * 3, 3), 0, 3), "y": HOT[y].T})


@form
def mat_with_cells_and_minus_ones(part, X, y):
    cells = np.empty(len(X), object)
    cells[:] = list(X)
    savemat(f"{part}.mat", {"patterns_data": cells, "labels": 2.0 * HOT[y].T - 1})


@form
def every_copy_that_qmnist_and_kaggle_leave(part, X, y):
    Path(f"{part}-images-idx3-ubyte").mkdir()
    for name in (
        "images.idx3-ubyte",
        "images-idx3-ubyte.gz",
        "images-idx3-ubyte/images-idx3-ubyte",
    ):
        idx.write(f"{part}-{name}".replace("/", f"/{part}-"), X)
    idx.write(f"{part}-labels-idx1-ubyte.gz", y)
    idx.write(f"{part}-labels-idx2-int.gz", np.int32(y[:, None] + np.arange(8)))


@form
def npz_with_column_vectors(part, X, y):
    np.savez(f"{part}.npz", data=flat(X)[..., None] / 255, target=y, target_names=np.arange(10))


@form
def npz_with_more_arrays(part, X, y):
    extras = {"mean": X.mean(0), "mean_image": X.mean(0), "x": y * 2, "writer_labels": y + 1}
    np.savez(f"{part}.npz", images=X, labels=y, **extras)


@form
def a_table_from_before_the_folders_were_renamed(part, X, y):
    flat_pictures(part, X)
    Path(f"{part}.csv").write_text("".join(f"../old/{i}.png,{c}\n" for i, c in enumerate(y)))


@form
def npz_with_no_names(part, X, y):
    np.savez(f"{part}.npz", X, y)


@form
def one_array_in_each_file(part, X, y):
    for family, shift in (("k49", 0), ("kmnist", 1)):
        np.savez(f"{family}-{part}-imgs.npz", X + np.uint8(shift))
        np.save(f"{family}-{part}-labels.npy", y + shift)
    return {"data": "k49-train-imgs.npz"}


@form
def idx_named_x_and_y(part, X, y):
    idx.write(f"X_digits_{part}-idx3-ubyte.gz", X)
    idx.write(f"y_digits_{part}-idx1-ubyte.gz", y)


@form
def two_idx_sets_that_differ_in_a_dot(part, X, y):
    for mark, shift in ((".", 0), ("-", 1)):
        idx.write(f"{part}-images{mark}idx3-ubyte", X + np.uint8(shift))
        idx.write(f"{part}-labels{mark}idx1-ubyte", y + np.uint8(shift))
    return {"data": "train-images.idx3-ubyte"}


@form
def kaggle_zip(part, X, y):
    table("t.csv", y, flat(X))
    with zipfile.ZipFile("archive.zip", "a") as archive:
        archive.write("t.csv", f"digits/mnist_{part}.csv")
        archive.writestr(f"__MACOSX/digits/._mnist_{part}.csv", "clutter")
        archive.writestr(f"{part}_sample_submission.csv", "ImageId,Label\n1,0\n")
    return {"data": "archive.zip"}


@form
def files_named_inside_files(part, X, y):
    np.savez(f"{part}.npz", X[::-1], y[::-1], X, y)
    with zipfile.ZipFile("all.zip", "a") as archive:
        archive.write(f"{part}.npz")
    inside = {"data": "train.npz/arr_2", "labels": "train.npz/arr_3"}
    inside |= {"test_data": "test.npz/arr_2", "test_labels": "test.npz/arr_3"}
    return {flag: f"all.zip/{name}" for flag, name in inside.items()}


@form
def a_zip_for_each_part(part, X, y):
    np.savez("d.npz", x=X, y=y)
    with zipfile.ZipFile(f"{part}.zip", "w") as archive:
        archive.write("d.npz")
    Path("d.npz").unlink()


@form
def flat_folders_with_label_tables(part, X, y):
    flat_pictures(part, X)
    rows = [f"{i}.png;{label}\n" for i, label in enumerate(y)]
    Path(f"{part}.csv").write_text("My digits\n\nFilename;Label\n" + "".join(rows[::-1]))


@form
def ids_without_a_suffix(part, X, y):
    flat_pictures(f"images/{part}", X, part + "{}.png")
    with open("labels.csv", "a") as file:
        file.writelines(f"{part}{i},{label}\n" for i, label in enumerate(y))


@form
def paths_from_another_computer(part, X, y):
    flat_pictures(part, X)
    rows = [f"C:\\Users\\me\\{part}\\{i}.PNG {label}\n" for i, label in enumerate(y)]
    Path(f"{part}.txt").write_text("".join(rows))


@pytest.mark.parametrize("write", FORMS, ids=lambda write: write.__name__)
def test_every_form_gives_the_same_data(data, write):
    write("train", *data.train)
    arguments = write("test", *data.test)
    Path("README.md").write_text("About " + "1 " * 50)
    Path("training_loss.txt").write_text("1,0.5,0.1\n")
    assert_same(datasets.load(**{"data": "."} | (arguments or {})), data)


@pytest.mark.parametrize("where", ["{}ing-images", "{0}/{0}", "mnist_png/{}ing", "a/b/{}Set"])
@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
def test_split_folders_are_never_classes(data, where, packing):
    for part, (X, y) in (("train", data.train), ("test", data.test)):
        write_pictures("set/" + where.format(part), X, y)
    found = datasets.load(shutil.make_archive("packed", packing, "set") if packing else "set")
    for ours, theirs in ((found.train, data.train), (found.test, data.test)):
        assert {(x.tobytes(), y) for x, y in zip(*ours, strict=True)} == {
            (x.tobytes(), y) for x, y in zip(*theirs, strict=True)
        }


@pytest.mark.parametrize("column", [None, "last", "257"])
def test_semeion(data, column):
    order = np.argsort(data.train.labels, kind="stable")
    X, y = data.train.images[order, 6:22, 6:22] > 127, data.train.labels[order]
    np.savetxt("semeion.data", np.hstack([flat(X), HOT[y]]), "%.4f", newline=" \n")
    found = read_set("semeion.data", label_column=column)
    assert_array_equal(found.images, 255 * X)
    assert_array_equal(found.labels, y)


def test_a_damaged_one_hot_row_is_located(data):
    marks = HOT[data.train.labels]
    marks[6] = 0
    table("t.csv", flat(data.train.images), marks)
    with pytest.raises(InputError, match="row 7: its one-hot"):
        read_set("t.csv")


def test_grey_levels_up_to_16(data):
    table("optdigits.tra", np.rint(flat(data.train.images) / 255 * 16), data.train.labels)
    with pytest.warns(Notice, match="0 to 16"):
        found = read_set("optdigits.tra")
    assert np.abs(found.images.astype(int) - data.train.images).max() <= 8


def test_labels_that_only_look_equal(data):
    words = np.array(["0", "00", "1"])[data.train.labels % 3]
    for name, rows in (("train.csv", words != ""), ("test.csv", words != "0")):
        frame = pandas.DataFrame(flat(data.train.images[rows])).add_prefix("pixel")
        frame.assign(label=words[rows]).to_csv(name, index=False)
    found = datasets.load(".")
    assert found.train.labels.tolist() == words.tolist()
    assert found.test.labels.tolist() == words[words != "0"].tolist()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_an_accent_after_the_first_megabyte(encoding):
    words = ["eins"] * 700 + ["fünf"] * 3
    Path("t.csv").write_bytes("".join(f"{w}{',99' * 784}\n" for w in words).encode(encoding))
    assert read_set("t.csv").labels.tolist() == words


def test_emnist_has_letters_as_idx_and_as_mat(data):
    stored = [(X.transpose(0, 2, 1), y + 1) for X, y in (data.train, data.test)]
    write_idx_set("e", *stored, lambda name: "emnist-letters-" + name.replace("t10k", "test"))
    mapping = [(c + 1, 65 + c, 97 + c) for c in range(26)]
    np.savetxt("e/emnist-letters-mapping.txt", mapping, "%d")
    train, test = ({"images": flat(X), "labels": y, "writers": y * 0} for X, y in stored)
    savemat("emnist-letters.mat", {"dataset": {"train": train, "test": test, "mapping": mapping}})
    for found in map(datasets.load, ["e", "emnist-letters.mat"]):
        assert_array_equal(found.test.images, data.test.images)
        assert found.test.labels.tolist() == [chr(65 + label) for label in data.test.labels]


def test_a_few_runs_of_each_class_are_interleaved(small):
    order = np.concatenate(
        [np.argsort(y) + 300 * n for n, y in enumerate(small.train.labels.reshape(2, -1))]
    )
    np.savez("d.npz", x=small.train.images[order], y=small.train.labels[order])
    assert len(set(datasets.load("d.npz", "d.npz", train_limit=30).train.labels)) == 10


def test_an_unlabelled_test_set_is_not_scored_on_the_training_labels(data):
    flat_pictures("train", data.train.images)
    flat_pictures("test", data.test.images)
    Path("labels.csv").write_text(
        "".join(f"{i}.png,{c}\n" for i, c in enumerate(data.train.labels))
    )
    with pytest.warns(Notice, match="test has no labels"):
        found = datasets.load(".")
    assert len(found.train.labels) + len(found.test.labels) == 60


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ("a b y", r"different sets; name one with --data: .*d.npz/a \(60, 28, 28\), .*d.npz/b"),
        ("x fine_labels coarse_labels", "--labels: .*fine_labels.*coarse_labels"),
        ("x_train y_train y_test", "y_test: its images"),
        ("labels", r"no training images.*d.npz/labels \(60,\)"),
    ],
)
def test_what_cannot_be_told_is_listed(data, arrays, cause):
    np.savez("d.npz", **{n: data.train["y" in n or "label" in n] for n in arrays.split()})
    with pytest.raises(InputError, match=cause):
        datasets.load("d.npz")


def test_a_list_of_files_is_no_list_of_labels(data):
    flat_pictures("set", data.train.images[:2])
    Path("files.csv").write_text("filename\n0.png\n1.png\n")
    with pytest.raises(InputError, match="files but no labels"):
        read_set("set", "files.csv")


def test_writers_as_classes_get_a_notice(data):
    for writer in ("ann", "bo"):
        write_pictures(f"set/{writer}", *data.train)
    with pytest.warns(Notice, match=r"same subfolders \(0, 1, 2"):
        read_set("set")


def test_sizes_that_differ(data):
    X, y = data.train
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
