"""The same data in every container gives the same images and labels."""

import bz2
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from scipy.io import savemat

import idx
from helpers import (
    HOT,
    assert_same,
    flat,
    flat_pictures,
    png,
    table,
)
from jitdigits import datasets

pytestmark = pytest.mark.filterwarnings("ignore::jitdigits.errors.Notice")
FORMS = []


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
def test_every_form_gives_the_same_data(few, write):
    write("train", *few.train)
    arguments = write("test", *few.test)
    Path("README.md").write_text("About " + "1 " * 50)
    Path("training_loss.txt").write_text("1,0.5,0.1\n")
    assert_same(datasets.load(**{"data": "."} | (arguments or {})), few)
