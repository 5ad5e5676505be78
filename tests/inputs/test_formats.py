"""HDF5, Excel, ARFF and other formats; encodings; and pixels that were spoilt on the way."""

import gzip
import io
import struct
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pyarrow.csv
import pyarrow.parquet
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

import knn_mnist
import predict_digits
from helpers import assert_refused, assert_same, flat, read_set, table
from jitdigits import datasets
from jitdigits.errors import InputError, Notice
from jitdigits.inputs import tables
from jitdigits.support import text
from mlp_mnist import MLP

HEADER = [*(f"pixel{i}" for i in range(784)), "label"]


def parts(few):
    return ("train", *few.train), ("test", *few.test)


def assert_reads(path, part):
    for ours, theirs in zip(read_set(path), part, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("is_matlab", [False, True])
def test_hdf5(cli, few, monkeypatch, is_matlab):
    path = "d.mat" if is_matlab else "d.h5"
    with h5py.File(path, "w", userblock_size=512 * is_matlab) as file:
        for part, X, y in parts(few):
            for name, array in ((f"{part}/data", X), (f"{part}/target", y[:, None])):
                file[name] = array.T if is_matlab else array
                file[name].attrs.update({"MATLAB_class": np.bytes_("uint8")} if is_matlab else {})
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file" * is_matlab)
    assert_same(datasets.load(path), few)
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert_refused(cli(knn_mnist, "--data", path), "pip install h5py")


def test_a_workbook_with_a_sheet_for_each_part(few):
    book = openpyxl.Workbook()
    for part, X, y in parts(few):
        sheet = book.create_sheet(part.title())
        for row in [["Digits, by hand"], [], HEADER, *np.column_stack([flat(X), y]).tolist()]:
            sheet.append(row)
    book.save("d.xlsx")
    assert_same(datasets.load("d.xlsx"), few)


def test_arff(few):
    X, y = few.train
    words = np.array(["fünf", "ankle boot"])[y % 2]
    lines = ["% 60 digits", "@RELATION d", *(f"@ATTRIBUTE '{name}' REAL" for name in HEADER[:-1])]
    lines += ["@attribute class {fünf,'ankle boot'}", "@DATA", "% rows"]
    lines += [",".join([*map(str, x), f"'{word}'"]) for x, word in zip(flat(X), words, strict=True)]
    Path("d.arff").write_text("\n".join(lines), "utf-8")
    assert_reads("d.arff", (X, words))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("label,pixels", "{y},{spaced}"),
        ("My digits,\nlabel,pixels", "{y},{spaced}"),
        ("", '"{spaced}";{y}'),
        ("id,image,digit", '1{y},"{nested}",{y}'),
    ],
)
def test_all_pixels_in_one_cell(few, header, row):
    rows = [
        row.format(y=y, spaced=" ".join(map(str, x.ravel())), nested=x.tolist())
        for x, y in zip(*few.train, strict=True)
    ]
    Path("d.csv").write_text("\n".join([header, *rows]))
    assert_reads("d.csv", few.train)


def test_parquets_tensors(few):
    images = pyarrow.FixedShapeTensorArray.from_numpy_ndarray(few.train.images)
    content = pyarrow.table({"image": images, "label": few.train.labels})
    pyarrow.parquet.write_table(content, "d.parquet", row_group_size=25)
    assert_reads("d.parquet", few.train)


def test_a_matlab_object_beside_the_data(few):
    def element(kind, body):
        return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

    scipy.io.savemat(content := io.BytesIO(), {"X": flat(few.train.images), "y": few.train.labels})
    numbers = [(6, [13, 0]), (5, [1, 1]), (1, []), (6, [0])]
    handle = b"".join(element(kind, np.int32(values).tobytes()) for kind, values in numbers)
    head = element(6, np.int32([17, 0]).tobytes())
    head += b"".join(element(1, word) for word in (b"note", b"MCOS", b"string"))
    Path("d.mat").write_bytes(content.getvalue() + element(14, head + element(14, handle)))
    with pytest.warns(Notice, match="MATLAB object"):
        assert_reads("d.mat", few.train)


@pytest.mark.parametrize("name", ["one.csv", "one.npy"])
def test_one_grid_is_one_image_to_predict(cli, few, name):
    table("one.csv", few.test.images[0])
    np.save("one.npy", few.test.images[0])
    assert cli(predict_digits, name)[1].split("\t")[1] == "7"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("d.json", b"[]", "JSON"),
        ("d.txt", b'{"images": [0]}', "JSON"),
        ("d.csv.gz", gzip.compress(gzip.compress(b"1,2")), "twice"),
        ("images-idx3-ubyte.gz", gzip.compress(gzip.compress(b"\0\0\x08\1")), "twice"),
        ("d.npy.gz", gzip.compress(b"\x93NUMPY"), "unpack it"),
        ("d.rar", b"Rar!", "unpack it"),
    ],
    ids=range(6),
)
def test_what_is_not_read_is_called_what_it_is(cli, name, content, words):
    Path(name).write_bytes(content)
    assert_refused(cli(knn_mnist, "--data", name), words)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_is_decoded_alike_at_every_length(encoding, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 50)
    for rows in range(1, 120, 7):
        content = "".join(f"{n}.png,{'×÷'[n % 2]}\n" for n in range(rows))
        Path("t.csv").write_bytes(content.replace("\n", "\r\n").encode(encoding))
        assert text.read("t.csv") == content
        assert list(text.lines("t.csv")) == list(enumerate(content.splitlines(), 1))


@pytest.mark.parametrize("shown_by", ["train", "test", "comment"])
@pytest.mark.parametrize("names", [("train.svm", "test.svm"), ("first.svm", "other.svm")])
def test_libsvms_first_index_is_one_for_the_set(few, shown_by, names):
    expected = []
    for (part, X, y), name in zip(parts(few), names, strict=True):
        expected.append(X := X.copy())
        X[0, 0, 0] = 9 * (part == shown_by)
        dump_svmlight_file(
            flat(X) * 1.0, y * 1.0, name, comment="mine" if shown_by == "comment" else None
        )
    data = datasets.load(*names)
    assert_array_equal(data.train.images, expected[0])
    assert_array_equal(data.test.images, expected[1])


@pytest.mark.parametrize(
    ("spoil", "words"), [(lambda X: X / 255 / 255, "twice"), (lambda X: X.view(np.int8), "uint8")]
)
def test_spoilt_pixels_are_named(cli, few, spoil, words):
    X, y = spoil(few.train.images), few.train.labels
    with pytest.raises(InputError, match=words):
        MLP().fit(X, y)
    np.savez("d.npz", x=X, y=y)
    table("d.csv", y, flat(X))
    for name in ("d.npz", "d.csv"):
        assert_refused(cli(knn_mnist, "--data", name), words)


@pytest.mark.parametrize("name", ["d.csv", "d.parquet"])
@pytest.mark.slow
def test_a_long_table_is_read_in_batches(mnist, monkeypatch, name):
    monkeypatch.setattr(text, "BLOCK", 1 << 16)
    monkeypatch.setattr(tables, "BATCH_CELLS", 1 << 17)
    X, y = mnist.test
    content = pyarrow.table([*flat(X).T, y], HEADER)
    pyarrow.parquet.write_table(content, "d.parquet")
    pyarrow.csv.write_csv(content, "d.csv")
    assert_reads(name, mnist.test)
    tracemalloc.start()
    read_set(name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes


@pytest.mark.parametrize("block", [40, 1 << 22])
def test_one_encoding_holds_for_the_whole_file(monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK", block)
    plain = b"1,zero\n" * 30
    Path("late.csv").write_bytes(plain + "2,zéro\n".encode("cp1252"))
    assert text.read("late.csv").endswith("2,zéro\n")
    Path("mixed.csv").write_bytes("1,zéro\n".encode() + plain + "2,zéro\n".encode("cp1252"))
    with pytest.raises(InputError, match="row 32 is not in the encoding"):
        text.read("mixed.csv")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-8"])
@pytest.mark.parametrize("first", ["", "a", "ab", "七"])
def test_a_byte_order_mark_is_believed(encoding, first):
    Path("t.csv").write_bytes(f"\ufeff{first}\n1,é\n".encode(encoding))
    assert text.read("t.csv") == f"{first}\n1,é\n"


def test_a_composed_and_a_decomposed_letter_are_one_class(few):
    X, y = few.train.images, few.train.labels % 3
    composed, decomposed = np.array(["thé", "a", "A"])[y], np.array(["the\u0301", "a", "A"])[y]
    mixed = np.where(np.arange(60) % 2, composed, decomposed)
    model = knn_mnist.KNN(k=1).fit(X, mixed)
    assert len(model.classes_) == 3 and model.score(X, composed) == model.score(X, decomposed) == 1
    assert_array_equal(model.fit(X, decomposed).predict(X), decomposed)
    assert MLP(class_weight={"thé": 2}, epochs=0).fit(X, decomposed)


@pytest.mark.parametrize("other", ["ZÉRO", "zéro ", "zÃ©ro"])
def test_labels_that_may_be_one_word_are_refused(cli, few, other):
    X, words = few.train.images, np.array(["zéro", "un"] * 30, object)
    odd = np.array([*words[1:], other])
    np.savez("d.npz", x=X, y=odd)
    assert_refused(cli(knn_mnist, "--data", "d.npz"), "letter case", other)
    np.savez("d.npz", x_train=X, y_train=words.astype(str), x_test=X[:2], y_test=odd[-2:])
    assert_refused(cli(knn_mnist, "--data", "d.npz"), "letter case", other)


@pytest.mark.parametrize("padding", [[(2, 2), (2, 2)], [(0, 0), (3, 3)], [(4, 4), (0, 0)]])
def test_libsvm_rows_are_never_sheared(cli, few, padding):
    X = np.pad(few.train.images, [(0, 0), *padding])
    dump_svmlight_file(flat(X) * 1.0, few.train.labels * 1.0, "d.svm", zero_based=False)
    assert_refused(cli(knn_mnist, "--data", "d.svm", "--deskew"), "--shape")
    assert cli(knn_mnist, "--data", "d.svm")[0] == 0
    assert_array_equal(read_set("d.svm", shape=X.shape[1:]).images, X)


@pytest.mark.parametrize("form", ["columns", "lists"])
def test_parquet_that_is_partitioned_by_its_label(few, form):
    words = np.array(["0", "ankle boot", "a/b"])
    for part, X, y in parts(few):
        pixels = dict(zip(HEADER, flat(X).T, strict=False))
        pixels = pixels if form == "columns" else {"image": flat(X).tolist()}
        content = pyarrow.table(pixels | {"label": words[y % 3]})
        pyarrow.parquet.write_to_dataset(content, f"set/{part}", ["label"])
    data = datasets.load("set")
    for ours, (_, X, y) in zip((data.train, data.test), parts(few), strict=True):
        assert sorted(zip(map(bytes, ours.images), ours.labels, strict=True)) == sorted(
            zip(map(bytes, X), words[y % 3], strict=True)
        )


def test_plain_ascii_is_read_without_a_word(caplog):
    Path("t.csv").write_text("1,2\n")
    assert text.read("t.csv") == "1,2\n" and not caplog.records


@pytest.mark.parametrize("form", ["columns", "lists"])
def test_partitions_whose_files_hold_the_label_too(few, form):
    X, y = few.train.take(np.argsort(few.train.labels, kind="stable"))
    for label in set(y):
        rows = flat(X[y == label])
        pixels = dict(zip(HEADER, rows.T, strict=False))
        pixels = pixels if form == "columns" else {"image": rows.tolist()}
        Path(f"set/label={label}").mkdir(parents=True)
        content = pyarrow.table(pixels | {"label": y[y == label]})
        pyarrow.parquet.write_table(content, f"set/label={label}/0.parquet")
    assert_reads("set", (X, y))
