"""predict_digits.py with a classifier, which reads connected ink and tables."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import openpyxl
import pandas
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage

import idx
import predict_digits
import scenes
from helpers import FIXTURES, assert_refused, write_idx_set
from jitdigits.pad import Pad
from jitdigits.photo import connected, reader
from knn_mnist import KNN

COUNT = int(os.environ.get("SCENE_DIGITS", 100))  # digits for each condition


@pytest.fixture(scope="session")
def default_file():
    return reader.CLASSIFIER_FILE


@pytest.fixture(scope="session")
def model():
    return predict_digits.load_model()


@pytest.mark.slow
@pytest.mark.parametrize("condition", scenes.CONDITIONS)
def test_within_two_points_of_the_clean_digits(model, mnist, condition):
    rng, (images, labels), right = np.random.default_rng(0), mnist.test.take(slice(COUNT)), 0
    for image, label in zip(images, labels, strict=True):
        Path("scene").write_bytes(scenes.scene(condition, image, rng))
        right += predict_digits.read(Path("scene"), model).text == str(label)
    clean = (model.predict(images) == labels).sum()
    print(f"{condition}: {right / COUNT:.1%}, clean {clean / COUNT:.1%}")
    assert right >= clean - 0.02 * COUNT


def test_a_page_in_reading_order(cli, default_file, mnist):
    images, labels = mnist.train.take(slice(1, 13))
    page = scenes.sheet(images, 4, np.random.default_rng(0)).resize((2400, 1800))
    exif = Image.Exif()
    exif[0x0112] = 8
    page.transpose(Image.Transpose.ROTATE_270).save("page.jpg", exif=exif)
    _, out, _ = cli(
        predict_digits, "page.jpg", "--model", default_file, "--json", "r.json", "--plot", "p.png"
    )
    [entry] = json.loads(Path("r.json").read_text())["files"]
    assert out.split("\t")[:2] == ["page.jpg", "0419 2131 4353"] == [entry["file"], entry["text"]]
    assert [digit["label"] for digit in entry["digits"]] == labels.tolist()
    left, top, right, bottom = entry["digits"][0]["box"]
    assert 90 < left < right < 360 and 90 < top < bottom < 380
    assert Image.open("p.png").width == 1500


@pytest.mark.parametrize("seed", range(4))
def test_blank_paper_has_no_digits(model, seed):
    rng, shape = np.random.default_rng(seed), (480, 640)
    light = scenes.uneven(shape, rng) * scenes.shadow(shape, rng)
    light *= scenes.ruled(shape, rng, squared=seed % 2)
    assert (
        predict_digits.read(scenes.photo(scenes.specks(shape, rng), rng, light=light), model).text
        == ""
    )


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (900, 2), (28, 28)])
def test_degenerate_pictures(model, size):
    for shade in (0, 255):
        assert not predict_digits.read(Image.new("L", size, shade), model).found


def test_mnist_form_is_kept_and_made(model, mnist):
    for image in mnist.test.images[:1000]:
        [(seen, _)], _ = connected.cut_out(Image.fromarray(image), image, model.style_, (28, 28))
        assert_array_equal(seen, image)
    for image in mnist.test.images[:5]:
        [digit] = predict_digits.read(Image.fromarray(255 - image), model).found
        rows, columns = ndimage.find_objects(np.int8(digit.image > 0))[0]
        assert max(rows.stop - rows.start, columns.stop - columns.start) == 20
        assert ndimage.center_of_mass(digit.image) == pytest.approx((14, 14), abs=0.55)


def test_a_model_of_other_data_gets_images_like_its_own(mnist):
    images, labels = mnist.train.take(slice(1500))
    dark_on_light = 240 - ndimage.zoom(images[:, 3:25, 3:25], (1, 1.6, 1.6), order=1) // 2
    model, rng = KNN(k=1).fit(dark_on_light, labels), np.random.default_rng(0)
    pages = [scenes.on_page(scenes.enlarged(image, 90), rng) for image in images[:20]]
    readings = [predict_digits.read(scenes.photo(page, rng), model) for page in pages]
    assert sum(r.text == str(label) for r, label in zip(readings, labels, strict=False)) >= 18
    assert readings[0].found[0].image.shape == (35, 35) and readings[0].found[0].image.max() == 240


def test_one_bad_file_does_not_stop_the_rest(cli, default_file, mnist):
    Path("scans").mkdir()
    Path("scans/1.jpg").write_text("no picture")
    Image.fromarray(mnist.test.images[0]).save("scans/2.png")
    Image.new("RGB", (99, 99), "white").save("scans/10.png")
    status, out, err = cli(predict_digits, "scans", "absent.png", "--model", default_file)
    assert [line.split("\t")[1] for line in out.splitlines()] == ["7", "no digit found"]
    assert status == 1 and "1.jpg" in err and "absent.png" in err


def test_tables_and_formulas(cli, small):
    X, y = small.train.take(slice(50))
    KNN(k=1).fit(X, [f"={label}" for label in y]).save("m.npz")
    header = ",".join(f"pixel{i}" for i in range(784))
    np.savetxt("test.csv", X.reshape(50, -1), "%d", ",", header=header, comments="")
    idx.write("t10k-images-idx3-ubyte", X)
    Image.fromarray(X[0]).save("=1.png")
    rows = [[str(n), f"'={label}"] for n, label in enumerate(y, 1)]
    for name, expected in {
        "test.csv": rows,
        "t10k-images-idx3-ubyte": rows,
        "=1.png": [["'=1.png", "'=5"]],
    }.items():
        assert cli(predict_digits, name, "--model", "m.npz", "--out", "out.csv")[0] == 0
        assert list(csv.reader(Path("out.csv").read_text().splitlines())) == [
            ["ImageId", "Label"],
            *expected,
        ]
    assert_refused(cli(predict_digits, "test.csv", "--out", "test.csv"), "--out", "input")
    assert_refused(cli(predict_digits, "test.csv", "--model", "=1.png"), "=1.png", ".npz")


@pytest.mark.parametrize("method", ["mlp", "ann", "cnn", "knn", "svm"])
def test_any_method(cli, mnist, method):
    Image.fromarray(255 - mnist.test.images[0]).resize((200, 200)).save("7.png")
    status, out, _ = cli(predict_digits, "7.png", "--model", FIXTURES / f"format1/{method}.npz")
    name, text, confidence = out.split("\t")
    assert (status, name, len(text)) == (0, "7.png", 1) and 0 < float(confidence) <= 1


def test_the_default_classifier_is_shipped(model, mnist):
    assert model.score(*mnist.test.take(slice(2000))) > 0.99
    assert sum(file.stat().st_size for file in reader.SHIPPED.iterdir()) < 2_000_000


def test_dropped_ink_lowers_the_confidence(model, mnist):
    page = Image.fromarray(255 - np.pad(mnist.test.images[0], [(0, 0), (0, 70)])).resize((490, 140))
    alone = predict_digits.read(page, model)
    ImageDraw.Draw(page).line([(200 + 14 * k, 55 + k % 2 * 30) for k in range(19)], 0, 9)
    beside = predict_digits.read(page, model)
    assert alone.text == beside.text == "7" and alone.confidence > 0.9 > 0.5 > beside.confidence


@pytest.mark.parametrize("with_classifier", [False, True])
def test_the_pad_reads_what_is_drawn(model, with_classifier):
    pad = Pad(model) if with_classifier else Pad()
    pad.strokes = [[[80, 60], [200, 60], [120, 230]]]
    assert "Read: 7" in pad.answer and "Digit 1 of 1, read as 7" in pad.answer
    pad.strokes = []
    assert "Draw a digit" in pad.answer


def test_prediction_takes_any_form_and_keeps_ids(cli, small):
    (X, y), U = small.train, small.test.images[:5]
    model = KNN().fit(X, y)
    model.save("m.npz")
    answers = model.predict(U).tolist()
    ids = pandas.Index(["007", "a", "=b", "9", "3"], name="id")
    pandas.DataFrame(U.reshape(5, -1), ids).add_prefix("pixel").to_csv("t.csv")
    np.savez("d.npz", x_train=X, y_train=y, x_test=U)
    np.save("columns.npy", 255 - U.reshape(5, -1).T)
    write_idx_set("set", small.train, small.test.take(slice(5)))
    for words in ("d.npz", "set", "columns.npy --invert", "t.csv"):
        status, _, err = cli(predict_digits, *words.split(), "--model", "m.npz", "--out", "o.csv")
        assert status == 0, err
        written = pandas.read_csv("o.csv", dtype={"id": str})
        assert written["Label"].tolist() == answers
    assert written["id"].tolist() == ["007", "a", "'=b", "9", "3"]


@pytest.mark.parametrize(
    "content",
    [
        '\ufefffile,page,column 1,column 2\n\'=a.pdf,2,069,"1,5"\nb.png,1,12:45,\n',
        "Checked by me\r\n\r\nFILE;Page;Column 1;Column 2\r\n"
        "'=a.pdf;2;069; 1,5\r\n;;;\r\nb.png;1;12:45\r\n",
    ],
)
def test_a_checked_table_becomes_the_workbook(cli, content):
    Path("t.csv").write_bytes(content.encode())
    assert cli(predict_digits, "--checked", "t.csv", "--table", "t.xlsx")[0] == 0
    _, one, two = openpyxl.load_workbook("t.xlsx").active.rows
    assert [cell.value for cell in one + two] == ["=a.pdf", 2, 69, 1.5, "b.png", 1, "12:45", None]
    assert (one[2].number_format, two[2].data_type, two[2].fill.fill_type) == ("000", "s", None)


def test_checked_refuses_what_it_cannot_use(cli):
    for content, cause in {
        "1,2": "no header",
        "file,page,column 1": "no rows",
        "file,page,column 1\na.png,1,1,5": "double quotes",
        "file,page,column 1\na,b.png,1": "page",
    }.items():
        Path("t.csv").write_text(content)
        assert_refused(cli(predict_digits, "--checked", "t.csv", "--table", "t.xlsx"), cause)
    assert_refused(cli(predict_digits, "--checked", "t.csv", "--table", "t.csv"), "input")
    assert_refused(cli(predict_digits, "--checked", "t.csv"), "--table")
