import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from helpers import read_set
from jitdigits.errors import InputError, Notice
from jitdigits.inputs import tables
from jitdigits.inputs.options import Options
from jitdigits.support import text

PATH = Path("table.csv")


@pytest.fixture
def digits(small):
    return small.train.images[:30, 2:26:2, 2:26:2], small.train.labels[:30]


def frame(images, labels, label="label", pixel="pixel{}", last=False):
    flat = images.reshape(len(images), -1)
    table = pandas.DataFrame(flat, columns=[pixel.format(i) for i in range(flat.shape[1])])
    table.insert(flat.shape[1] if last else 0, label, labels, allow_duplicates=True)
    return table


def assert_reads(images, labels, path=PATH, column=None):
    found = read_set(path, label_column=column)
    assert_array_equal(found.images.reshape(images.shape), images)
    assert found.labels.tolist() == list(labels)


@pytest.mark.parametrize(
    "header", [None, ("label", "pixel{}"), ("Class", "1x{}"), ("Ziffer", "{}"), ("0", "{}")]
)
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("index", [None, "counted", "shuffled"])
def test_layouts(digits, header, last, index):
    table = frame(*digits, *header or (), last=last)
    table.index = np.arange(30) * 77 % 1000 if index == "shuffled" else table.index
    table.to_csv(PATH, header=bool(header), index=bool(index))
    assert_reads(*digits)


@given(
    separator=st.sampled_from([",", ";", "\t", "|", " "]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Digits, März 2024\n\n", "sep=;\n"]),
    switches=st.tuples(*[st.booleans()] * 5),
)
def test_ways_of_saving(digits, separator, ending, encoding, title, switches):
    header, scaled, zipped, words, quoted = switches
    images, labels = digits
    labels = [["zéro", "un"][n % 2] for n in labels] if words else labels
    options = {"decimal": "," if separator == ";" else ".", "quoting": int(quoted)}
    table = frame(images / 255 if scaled else images, labels)
    content = table.to_csv(
        sep=separator, header=header, index=False, lineterminator=ending, **options
    )
    raw = (title + content).encode(encoding)
    PATH.write_bytes(gzip.compress(raw) if zipped else raw)
    assert_reads(images, labels)


def test_padded_title_empty_rows_and_trailing_separators(digits):
    rows = frame(*digits).to_csv(index=False).splitlines()
    rows[5:5] = ["," * 144, "  "]
    PATH.write_text("".join(row + ",\n" for row in ["My digits" + "," * 144, *rows]))
    assert_reads(*digits)


def test_numpy_savetxt_and_sorted_labels_across_batches(digits, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_CELLS", 500)
    images, labels = (x[np.argsort(digits[1])] for x in digits)
    np.savetxt(PATH, np.column_stack([images.reshape(30, -1) / 255, labels]))
    assert_reads(images, labels)


def test_one_image_of_each_class_is_no_index(digits):
    frame(digits[0][:10], range(10)).to_csv(PATH, header=False, index=False)
    assert_reads(digits[0][:10], range(10))


def test_other_columns_are_passed_over(digits):
    frame(*digits).assign(file="a, b.png").to_csv(PATH, index=False)
    with pytest.warns(Notice, match="file"):
        assert_reads(*digits)


def test_sorted_columns_and_a_spacer(digits):
    table = frame(*digits).sort_index(axis=1)
    table.insert(9, "", "")
    table.to_csv(PATH, index=False)
    assert_reads(*digits)


def test_a_missing_pixel_column_is_noticed(digits):
    frame(*digits).drop(columns="pixel7").to_csv(PATH, index=False)
    with pytest.warns(Notice, match="143 pixels make no square"):
        read_set(PATH)


def test_emnist_is_transposed(digits):
    frame(digits[0].transpose(0, 2, 1), digits[1]).to_csv("emnist-x.csv", header=False, index=False)
    assert_reads(*digits, Path("emnist-x.csv"))


def test_a_label_that_cannot_be_told(digits):
    cells = np.random.default_rng(0).integers(10, size=(200, 17))
    np.savetxt(PATH, cells, "%d", ",")
    with pytest.raises(InputError, match="--label-column"):
        read_set(PATH)
    shades = np.rint(cells * 255 / 16)  # as the pixels stay below 16
    assert_reads(shades[:, :-1], cells[:, -1], column="last")
    assert_reads(np.delete(shades, 2, 1), cells[:, 2], column="3")

    frame(*digits).assign(target=1).to_csv(PATH, index=False)
    with pytest.raises(InputError, match="label or target.*--label-column"):
        read_set(PATH)
    frame(*digits).drop(columns="label").to_csv(PATH, index=False)
    with pytest.raises(InputError, match="no label.*--shape"):
        read_set(PATH)
    assert_array_equal(tables.read(text.lines(PATH), Options()).values, digits[0].reshape(30, -1))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("column", "cell"),
    [
        (7, "x"),
        (7, ""),
        (7, "NaN"),
        (7, "-1"),
        (7, "256"),
        (145, "x"),
        (1, ""),
        (1, "?"),
        (1, "1.5"),
    ],
)
@pytest.mark.parametrize("row", [1, 12])
def test_a_bad_cell_is_located(digits, header, column, cell, row):
    table = frame(*digits).astype(object)
    table.iloc[row - 1, column - 1] = cell
    table.to_csv(PATH, header=header, index=False)
    with pytest.raises(InputError, match=f"table.csv: row {row + header}, column {column}:"):
        read_set(PATH)


@pytest.mark.parametrize("row", [0, 9, 29])
@pytest.mark.parametrize(
    "change", [lambda row: row[:21], lambda row: row + ",0", lambda row: row[2:]]
)
@pytest.mark.parametrize("last", [False, True])
def test_a_ragged_row_is_never_dropped(digits, row, change, last):
    rows = frame(*digits, last=last).to_csv(index=False, header=False).splitlines()
    rows[row] = change(rows[row])
    PATH.write_text("\n".join(rows))
    with pytest.raises(InputError, match=f"row {row + 1}\\b"):
        read_set(PATH)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"label,a,b,c,d\n",
        b"<html>\n",
        b"\x89PNG\0\x81",
        gzip.compress(b"1,2,3" * 99, mtime=0)[:-12],
    ],
)
def test_files_with_no_table(content):
    PATH.write_bytes(content)
    with pytest.raises(InputError, match="table.csv"):
        read_set(PATH)


def test_a_wide_table_needs_memory_in_proportion():
    import pyarrow

    images = np.random.default_rng(0).integers(2, size=(3, 224 * 224)) * 255
    np.savetxt("t.csv", np.column_stack([[1, 2, 3], images]), "%d", ",")
    before = pyarrow.default_memory_pool().total_bytes_allocated()
    tracemalloc.start()
    found = read_set("t.csv", label_column="first")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found.images.reshape(3, -1), images)
    peak += pyarrow.default_memory_pool().total_bytes_allocated() - before
    assert peak < 100 * Path("t.csv").stat().st_size
