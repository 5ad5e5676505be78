"""Reading pictures with the shipped finder. The pictures come from tests/scenes.py, which shares no
code with the scenes that it was trained on, and from MNIST's test set."""

import contextlib
import csv
import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

import predict_digits
import scenes
from helpers import ROOT, assert_refused, slow
from jitdigits.errors import InputError, Notice
from jitdigits.photo import corrections, lines
from jitdigits.photo.reading import Character, Reading
from jitdigits.prediction import sheets
from jitdigits.support import text
from predict_digits import read

COUNT = int(os.environ.get("SCENE_DIGITS", 40))  # digits for each condition


@pytest.fixture(scope="module")
def page(mnist):
    images, labels = mnist.test
    digits = [images[labels == digit][1] for digit in range(10)]

    def photograph(rows, turn=0, look=None, **layout):
        ink = Image.fromarray(scenes.written(rows, digits, **layout))
        ink = np.asarray(ink.rotate(turn, Image.Resampling.BILINEAR, expand=True))
        return scenes.photo(ink, np.random.default_rng(0), **look or {})

    return photograph


def font(size):
    return ImageFont.truetype(font_manager.findfont("DejaVu Sans"), size)


def test_the_readmes_picture(cli):
    status, out, _ = cli(predict_digits, ROOT / "docs" / "sample.jpg", "--table", "t.csv")
    assert status == 0 and out.split("\t")[1] == "-72.10 15000 3.14 2026 48 963"
    assert Path("t.csv").read_text() == "file,page,column 1,column 2\n" + "".join(
        f"{ROOT / 'docs' / 'sample.jpg'},1,{row}\n"
        for row in ("-72.10,15000", "3.14,2026", "48,963")
    )


@pytest.mark.parametrize(
    ("rows", "layout", "numbers"),
    [
        (["15000"], {"pitch": 0.62}, [["15000"]]),
        (["-72.10  3,5"], {"pitch": 0.7}, [["-72.10", "3,5"]]),
        (["721041"], {"pitch": 1.3, "boxes": True, "leading": 1.5}, [list("721041")]),
        (["14/03/2025  12:45"], {}, [["14/03/2025", "12:45"]]),
        (["12  345", "6   -78"], {}, [["12", "345"], ["6", "-78"]]),
        (["4096"], {"look": {"paper": (30, 50, 40), "pen": (220, 225, 215)}}, [["4096"]]),
        (["4096"], {"look": {"pen": (195, 192, 185), "noise": 1.5}, "pen": 0.05}, [["4096"]]),
    ],
    ids=["touching", "signs", "boxes", "a date", "gaps", "chalk", "faint pencil"],
)
def test_kinds_of_writing(page, rows, layout, numbers):
    reading = read(page(rows, **layout))
    assert reading.numbers == numbers and reading.text.split() == " ".join(rows).split()


@pytest.mark.parametrize("turn", [-15, 0, 14])
def test_a_tilted_table_keeps_its_rows_and_empty_cells(cli, page, turn):
    rows = ["538 76", " 20941", "47 852", "90362 "]
    page(rows, turn, size=26, pitch=1.6, leading=1.6, boxes=True).save("t.png")
    cli(predict_digits, "t.png", "--table", "t.csv")
    _, *table = csv.reader(Path("t.csv").read_text().splitlines())
    assert table == [["t.png", "1", *map(str.strip, row)] for row in rows]


@pytest.mark.parametrize("number", ["7", "42"])
def test_a_ring_is_no_zero(page, number):
    picture = page([number])
    ImageDraw.Draw(picture).ellipse([36, 18, picture.width - 36, 102], None, (30, 30, 40), 3)
    assert read(picture).text == number


@pytest.mark.slow
def test_a_struck_number_or_a_stacked_fraction_is_doubtful(page):
    struck, stacked = page(["305  472"]), page(["3", "4"], leading=1.5)
    ImageDraw.Draw(struck).line([54, 64, 162, 57], (30, 30, 40), 3)
    ImageDraw.Draw(stacked).line([55, 90, 97, 90], (30, 30, 40), 3)
    assert read(struck).confidence < 0.9 and read(stacked).confidence < 0.9


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_fax_gets_square_pixels(page, orientation):
    picture, dpi = page(["3057"], size=60).convert("L"), (204, 98)
    fax = picture.resize((picture.width, picture.height * 98 // 204)).point(
        lambda v: 255 * (v > 160)
    )
    stored = fax if orientation == 1 else fax.transpose(Image.Transpose.ROTATE_90)
    dpi = dpi if orientation == 1 else dpi[::-1]
    stored.convert("1").save("fax.tif", dpi=dpi, tiffinfo={274: orientation})
    for reading in read("fax.tif"), read(Image.open("fax.tif")):
        assert reading.text == "3057" and reading.picture.size == pytest.approx(picture.size, abs=2)
        assert reading.digits[0]["box"][3] == pytest.approx(120 * 98 / 204, abs=4)


@pytest.mark.slow
@pytest.mark.parametrize("size", [16, 28])
def test_small_writing_on_a_large_page(page, size):
    sheet = Image.new("RGB", (1654, 2339), (235, 232, 225))  # A4, on which 28 pixels are 3.6 mm
    sheet.paste(page(["446045"], size=size), (900, 1500))
    assert read(sheet).text == "446045"


def test_an_underline_and_squared_paper(page):
    picture = page(["20583"])
    ImageDraw.Draw(picture).line([50, 80, 240, 78], (30, 30, 40), 3)
    squares = scenes.ruled(picture.size[::-1], np.random.default_rng(0), squared=True)
    assert read(np.uint8(np.asarray(picture) * squares[..., None])).numbers == [["20583"]]


@pytest.mark.slow
def test_print_beside_the_writing_is_not_read_but_a_lost_digit_is_felt(page):
    picture = page(["      ", "  305 ", "      "], size=60)
    alone = read(picture)
    draw = ImageDraw.Draw(picture)
    draw.text((20, 30), "Total amount sold", "black", font(40))
    assert read(picture).text == "305" and alone.confidence > 0.9
    draw.text((190, 340), "2018 5 23", "black", font(38))
    stamped = read(picture)
    assert stamped.text == "305" and stamped.confidence < 0.9


def test_one_digit_outweighs_a_long_date_stamp(page):
    picture = page(["      ", "  0   ", "      "], size=60)
    ImageDraw.Draw(picture).text((90, 350), "2018 5 23 18 11", "black", font(30))
    assert read(picture).text == "0"


@pytest.mark.parametrize(
    "kind", [slow("words"), "paper", slow("squared"), slow("noise"), "flat", "sliver"]
)
def test_no_digits(kind):
    rng, shape = np.random.default_rng(0), (240, 320)
    light = scenes.uneven(shape, rng) * scenes.shadow(shape, rng)
    light *= scenes.ruled(shape, rng, squared=True) if kind == "squared" else 1
    picture = scenes.photo(scenes.specks(shape, rng), rng, light=light)
    if kind == "words":
        words = "Please fill in all\nthe boxes below.\nSIGN IN BLOCKS\nIllinois, Oslo"
        ImageDraw.Draw(picture).text((25, 40), words, "black", font(28), spacing=12)
    others = {"noise": rng.random(shape), "flat": np.zeros((1, 1)), "sliver": np.ones((900, 2))}
    reading = read(others.get(kind, picture))
    assert (reading.text, reading.numbers, reading.digits, reading.confidence) == ("", [], [], 0)


@pytest.mark.slow
@pytest.mark.parametrize("condition", scenes.CONDITIONS)
def test_single_digits_under_each_condition(mnist, condition):
    rng, (images, labels), right = np.random.default_rng(0), mnist.test.take(slice(COUNT)), 0
    for image, label in zip(images, labels, strict=True):
        Path("scene").write_bytes(scenes.scene(condition, image, rng))
        right += read("scene").text == str(label)
    print(f"{condition}: {right / COUNT:.1%}")
    assert COUNT - right <= 0.015 * max(COUNT, 200)  # the floor is 98.5% of the first 200


@pytest.mark.slow
@pytest.mark.parametrize("with_classifier", [False, True])
def test_a_tight_black_digit_on_a_transparent_ground(mnist, with_classifier):
    model = predict_digits.load_model() if with_classifier else None
    right = 0
    for image, label in zip(*mnist.test.take(slice(50)), strict=True):
        alpha = Image.fromarray(np.uint8(255 * scenes.enlarged(image, 40, 0.2)))
        black = Image.merge("LA", [Image.new("L", alpha.size), alpha]).crop(alpha.getbbox())
        right += read(black, model).text == str(label)
    assert right >= 47


def test_a_minus_on_a_ruled_line_is_no_equals_sign(page):
    light = np.ones((120, 1, 1))
    light[53:55] = 0.7
    assert read(np.uint8(np.asarray(page(["-35"])) * light)).text == "-35"


def test_a_bar_that_fills_the_frame_is_a_one():
    picture = np.full((60, 10), 255, np.uint8)
    picture[1:-1, 1:-1] = 0
    [digit] = read(picture).digits
    assert digit["label"] == 1 and np.abs(np.subtract(digit["box"], [1, 1, 9, 59])).max() < 5


def test_read_takes_paths_images_and_arrays(page):
    picture = page(["42"])
    picture.save("p.png")
    colours, expected = np.asarray(picture), read("p.png").digits
    assert [digit["label"] for digit in expected] == [4, 2]
    assert np.abs(np.subtract(expected[0]["box"], [60, 40, 92, 80])).max() < 7
    for same in (Path("p.png"), picture, colours, colours / 255, picture.convert("RGBA")):
        assert read(same).digits == expected
    assert read(colours[..., 0] > 128).text == "42"
    assert read(picture, predict_digits.reader.CLASSIFIER_FILE).text == "42"
    for wrong in (colours[None], np.empty((0, 3)), colours * np.nan, None, colours - 300.0):
        with pytest.raises(InputError, match="picture"):
            read(wrong)


def test_an_mnist_image_goes_to_the_classifier(mnist):
    expected = predict_digits.load_model().predict_proba(mnist.test.images[8]).max()
    assert read(mnist.test.images[8]).confidence == pytest.approx(expected)


@pytest.mark.parametrize("name", ["scan.tiff", "scan.pdf"])
def test_every_page_is_an_entry(cli, page, name):
    first, *more = (page([words]) for words in ("12", "  ", "305"))
    first.save(name, save_all=True, append_images=more, resolution=200)
    status, out, _ = cli(predict_digits, name, "--json", "r.json", "--out", "o.csv")
    entries = json.loads(Path("r.json").read_text())["files"]
    assert [(e["page"], e["numbers"]) for e in entries] == [(1, [["12"]]), (2, []), (3, [["305"]])]
    assert status == 0 and out.endswith(f"{name}#page=3\t305\t{entries[2]['confidence']:.3f}\n")
    assert Path("o.csv").read_text().splitlines()[1] == f"{name}#page=1,12"
    with pytest.warns(Notice, match="3 pages"):
        assert read(name).text == "12"


def test_heic_and_odd_exif_tags(page):
    import pillow_heif

    pillow_heif.from_pillow(page(["305"])).save("p.heic")
    assert read("p.heic").text == "305"

    # Orientation 6, and a resolution that is text, which Pillow cannot write back.
    tags = b"\x01\x12\0\3\0\0\0\1\0\6\0\0" + b"\x01\x1a\0\2\0\0\0\4abc\0"
    turned = page(["305"]).transpose(Image.Transpose.ROTATE_90)
    turned.save("p.jpg", exif=b"Exif\0\0MM\0*\0\0\0\x08\0\2" + tags + b"\0\0\0\0")
    assert read("p.jpg").text == "305"


def test_min_confidence(cli, page):
    page(["-305"]).save("p.png")
    sureness = sorted(digit["confidence"] for digit in read("p.png").digits)
    flags = "p.png", "--json", "r.json", "--plot", "seen.png", "--min-confidence"
    shown = cli(predict_digits, *flags, sureness[1])[1].split("\t")[1]
    [entry] = json.loads(Path("r.json").read_text())["files"]
    assert shown[0] == "-" and shown.count("?") == 1 and entry["numbers"] == [[shown]]
    assert [digit["label"] for digit in entry["digits"]] == [3, 0, 5]
    assert_refused(cli(predict_digits, *flags, 2), "--min-confidence")


@pytest.mark.parametrize("turn", [180, 90, 270, 130])
@pytest.mark.slow
def test_a_turned_page(page, turn):
    upright = page(["2347", "5437", "7423"], pitch=1.5, leading=1.5, boxes=True)
    reading = read(upright.rotate(turn, Image.Resampling.BILINEAR, True, fillcolor=(90, 80, 70)))
    assert reading.text == "2347 5437 7423" and abs(reading.turn - turn) < 3
    if turn == 180:  # boxes are where the file has them
        expected = np.tile(upright.size, 2) - np.roll(read(upright).digits[0]["box"], 2)
        assert np.abs(reading.digits[0]["box"] - expected).max() <= 1


@pytest.mark.parametrize("digits", ["6", "9", "69", "986"])
def test_upright_wins_without_clear_evidence(page, digits):
    assert read(page([digits])).text == digits


@pytest.mark.parametrize("light", [1, 0.4])
@pytest.mark.slow
def test_paper_on_a_dark_desk(page, light):
    desk = Image.new("RGB", (800, 600), (35, 25, 20))
    desk.paste(page(["4096", "1375"], size=30, pen=0.05), (200, 200))
    assert read(np.uint8(np.asarray(desk) * light)).text == "4096 1375"


@pytest.mark.parametrize("sign", "+÷×=")
@pytest.mark.slow
def test_an_operator_parts_two_numbers(page, sign):
    picture = page(["3 7"], size=50)
    three, seven = (digit["box"] for digit in read(picture).digits)
    middle = (three[2] + seven[0]) / 2, (three[1] + three[3]) / 2
    assert read(picture).text == "37"
    ImageDraw.Draw(picture).text(middle, sign, (30, 30, 40), font(48), anchor="mm")
    assert read(picture).text == "3 7"


@pytest.mark.slow
def test_a_straight_stroke_is_a_one_and_random_bytes_are_nothing():
    for ends in [140, 40, 140, 240], [140, 5, 140, 275], [195, 45, 90, 235], [170, 8, 110, 272]:
        pad = Image.new("L", (280, 280), "white")
        ImageDraw.Draw(pad).line(ends, "black", 14)
        assert read(pad).text == "1"
    noise = np.random.default_rng(0).integers(256, size=(30, 28, 28), dtype=np.uint8)
    assert not any(read(image).text for image in noise)


def tabled(rows, grey=None):
    """Of digits 20 high and 12 wide, each given by its label and x."""
    symbols = [
        Character(label, float(label != "?"), x, 20 + 40 * r, 20, 12, np.ones(10))
        for r, row in enumerate(rows)
        for label, x in row
    ]
    arranged = lines.arranged(symbols, [], np.full((200, 300), 255) if grey is None else grey, 0)
    reading = Reading(None, (0, 0), (0, 0), 0, list(range(10)), arranged, arranged)
    return [list(map(reading.spelt, row)) for row in lines.table(reading)]


def test_columns_come_from_the_whole_page():
    grid = [list(enumerate([20, 41 + r, 67, 88 + r, 115])) for r in range(3)]
    assert tabled(grid) == [list("01234")] * 3
    assert tabled([list(enumerate([20, 35, 62, 77, 92]))] * 3) == [["01", "234"]] * 3
    assert tabled([[(7, 20), (9, 60), ("?", 100), (5, 140)]]) == [list("79?5")]


def test_a_short_row_of_evenly_spaced_digits_stays_whole():
    assert tabled([list(enumerate([20, 42, 68, 90]))]) == [list("0123")]  # gaps of 0.5 and 0.7
    assert tabled([list(enumerate([20, 35, 62, 77]))]) == [["01", "23"]]


def in_a_line(*symbols):
    """Each is a label, its x, and perhaps its width and confidence."""

    def character(label, x, width=12, confidence=1):
        return Character(label, confidence, x, 20, 20, width, None if label == "-" else np.ones(10))

    found = lines.arranged([character(*s) for s in symbols], [], np.full((50, 300), 255), 0)
    return Reading(None, (0, 0), (0, 0), 0, list(range(10)), found, found)


def test_a_doubtful_gap_or_sign_lowers_the_confidence():
    clear = in_a_line(("-", 5, 10), (1, 20), (2, 35), (3, 70), (4, 85))
    assert (clear.text, clear.confidence) == ("-12 34", 1)
    for text_read, *symbols in [
        ("12 345", (1, 20), (2, 43), (3, 68), (4, 80), (5, 92)),  # gaps of 0.55 and 0.65
        ("-7", ("-", 20, 24), (7, 42)),
        ("7", ("-", 20, 10, 0.6), (7, 35)),
    ]:
        reading = in_a_line(*symbols)
        assert reading.text == text_read and reading.confidence < 0.7
        assert sheets.is_doubtful(reading.lines[0][0], reading)


@given(st.lists(st.tuples(st.floats(0, 120), st.floats(0, 60), st.floats(5, 90)), max_size=5))
def test_marks_that_were_left_out_take_nothing_from_the_table(places):
    reading = in_a_line(("-", 5, 10), (1, 20), (2, 35), ("-", 65, 10), (3, 80))
    marks = [Character("?", 0, *place, 9, np.ones(10)) for place in places]
    reading.with_doubts = lines.with_marks(reading.lines, marks, 0)
    [row] = [list(map(reading.spelt, row)) for row in lines.table(reading)]
    assert " ".join(row).replace("?", "").split() == ["-12", "-3"]
    assert sum(s.label == "?" for line in reading.with_doubts for n in line for s in n) == len(
        marks
    )


@pytest.mark.slow
@pytest.mark.parametrize("brackets", ["()", "[]"])
@pytest.mark.parametrize("rows", [["21", "31"], ["0000", "1000", "0000", "0010"]])
def test_a_matrix_keeps_its_digits_and_its_brackets_are_none(page, rows, brackets):
    picture = page(rows, pitch=1.6, leading=1.6, pen=0.05)
    draw, (width, height), ink = ImageDraw.Draw(picture), picture.size, (30, 30, 40)
    for x, side in (30, 1), (width - 30, -1):
        if brackets == "()":
            middle = x + 30 * side
            draw.arc(
                [middle - 30, 15, middle + 30, height - 15],
                *(20 + 90 * side, 160 + 90 * side),
                ink,
                2,
            )
        else:
            draw.line(
                [x + 15 * side, 25, x, 25, x, height - 25, x + 15 * side, height - 25], ink, 2
            )
    assert read(picture).numbers == list(map(list, rows))


def test_an_empty_ruled_column_stays():
    grey = np.full((200, 300), 255)
    grey[:, [40, 41, 80, 81, 120, 121]] = 0
    grey[10:70, [20, 100, 140]] = 0  # the digits' own ink
    assert tabled([[(1, 20), (2, 100), (3, 140)]] * 2, grey) == [["1", "", "2", "3"]] * 2


def test_a_workbook_keeps_text_as_text_and_shades_doubts():
    cells = [("007", False), ("-72.10", True), ("", False), ("1,5", False), ("12", False)]
    sheets.write("t.XLSX", [sheets.Table("=a\x07.pdf", 2, [cells]), sheets.Table("b.png", 1, [])])
    with open("t.XLSX", "rb") as file:
        _, row, empty = openpyxl.load_workbook(file).active.rows
    assert [cell.value for cell in row] == ["=a\\x07.pdf", 2, 7, -72.1, None, 1.5, 12]
    assert [cell.fill.fill_type for cell in row[2:4]] == [None, "solid"]
    assert (row[0].data_type, row[3].number_format, empty[0].value) == ("s", "0.00", "b.png")


def test_teach_finds_whatever_out_has_named(cli, page):
    names = [" a.png", "'b.png", "-c.png", "d;e.png", "f#page=2.png"]
    for name in names:
        page(["42"]).save(name)
    with zipfile.ZipFile("g.zip", "w") as archive:
        archive.write(names[0], "in/h.png")
    assert cli(predict_digits, "--out", "o.csv", "--", *names, "g.zip")[0] == 0
    with contextlib.ExitStack() as scratch:
        rows = corrections.read(Path("o.csv"), scratch)
        assert [row.path.name for row in rows] == [*names, "h.png"]
        assert [read(Image.open(io.BytesIO(row.path.read_bytes()))).text for row in rows] == [
            "42"
        ] * 6


def test_cells_that_a_spreadsheet_might_split_are_quoted():
    text.write_csv("t.csv", [["a;b", "c\rd", "e"], []])
    assert Path("t.csv").read_bytes() == b'"a;b","c\rd",e\n\n'


def test_out_of_memory_names_the_picture(cli, page, monkeypatch):
    page(["4"]).save("p.png")
    monkeypatch.setattr("jitdigits.photo.views.best", lambda *_: np.empty(1 << 60, np.uint8))
    _, _, err = cli(predict_digits, "p.png")
    assert "p.png: out of memory" in err and "--" not in err
