"""The review page in a real Chromium."""

import contextlib
import json
import os
import re
import sys
from pathlib import Path

import openpyxl
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import predict_digits
from helpers import CHROMIUM, DARK_PIXELS, OFFLINE, ROOT, needs_chromium
from jitdigits.photo import corrections

pytestmark = needs_chromium


@pytest.fixture
def tabs(tmp_path):
    """Opens a file in a new tab of one browser. No page may have a script error."""
    errors = []

    def new_tab(name):
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / name).as_uri())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[OFFLINE])
        context = browser.new_context()
        context.add_init_script("delete CanvasRenderingContext2D.prototype.reset")  # older Safari
        yield new_tab
        browser.close()
    assert errors == []


def saved(page, button):
    page.locator(button).focus()
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    download.value.save_as("saved.csv")
    return Path("saved.csv").read_bytes().decode()


def press(page, keys):
    """Words with a capital are keys, and others are typed."""
    for word in keys.split():
        (page.keyboard.press if word[0].isupper() else page.keyboard.type)(word)


def scans(*names):
    """Copies of the sample, each with other pixels."""
    for n, name in enumerate(names):
        picture = Image.open(ROOT / "docs" / "sample.jpg")
        picture.putpixel((n, 0), (200, 200, 200))
        picture.save(name, "PNG")
    return names


@pytest.mark.slow
def test_the_review_page_by_keyboard(cli, tabs):
    names = scans("=a,<b>&$scans.png", " 'März.png")
    Path("torn.png").write_text("no picture")
    cli(predict_digits, *names, "torn.png", "--review", "r.html", "--min-confidence", 1)
    page = tabs("r.html")  # on which all cells are doubtful
    expect(page.locator("h2")).to_have_text([*names, "torn.png"])
    expect(page.locator(".error")).to_contain_text("torn.png")
    page.keyboard.press("Enter")
    for number in ["-72.10", "007", "1,5", "", "48", "963", "=1"]:
        page.keyboard.press("Backspace")
        page.keyboard.type(number + "\n")
    page.wait_for_function(f"({DARK_PIXELS})(document.querySelector('canvas')) > 9")
    page.keyboard.press("Enter")  # which does not settle a cell that holds a ?
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("5 of 12")
    expect(page.get_by_role("status")).to_contain_text("1 of the files could not be read")

    first, *rows = saved(page, "#table").splitlines()
    assert first == "\ufefffile,page,column 1,column 2,unchecked columns"
    assert rows[:2] == [f'"\'{names[0]}",1,{cells},' for cells in ("-72.10,007", '"1,5",')]
    assert rows[3] == " 'März.png,1,'=1,?????,2" and rows[-1].startswith('torn.png,,"error: ')

    command = page.locator("#help code").inner_text().split()
    assert command[:2] == ["python", "predict_digits.py"]
    Path("saved.csv").rename("table.csv")
    assert cli(predict_digits, *command[2:])[0] == 0
    _, *book = openpyxl.load_workbook("table.xlsx").active.rows
    assert [cell.value for cell in book[0]] == [names[0], 1, -72.1, 7]
    assert book[0][3].number_format == "000" and book[1][2].value == 1.5
    assert [cell.value for cell in book[3]] == [names[1], 1, "=1", "?????"]
    assert (book[3][2].data_type, book[3][3].fill.fill_type) == ("s", "solid")
    assert book[0][2].fill.fill_type is None and "not a readable" in book[-1][2].value


AS_READ = ["-72.10,15000", "3.14,2026", "48,963"]


def table(page):
    return [row.split(",", 2)[2] for row in saved(page, "#table").splitlines()[1:]]


def at(page, row, column, scan=0):
    page.get_by_label(f"row {row}, column {column}").nth(scan).focus()


@pytest.fixture
def sample(cli, tabs):
    cli(predict_digits, *scans("a.png", "b.png"), "--review", "r.html")
    page = Path("r.html").read_text("utf-8")
    Path("r.html").write_text(page.replace('"doubtful": true', '"doubtful": false'), "utf-8")
    return tabs("r.html")


def with_reading(name, change):
    """Rewrite the page as if its first scan had been read otherwise."""
    page = Path(name).read_text("utf-8")
    [old] = re.findall(r'id="scans">(.*)</script>', page)
    change((found := json.loads(old))[0]["rows"])
    Path(name).write_text(page.replace(old, json.dumps(found)), "utf-8")


@pytest.mark.slow
def test_the_table_grows_and_stays_aligned(sample):
    at(sample, 4, 1)
    press(sample, "77 ArrowDown 88 Tab Tab 1234567890123456 Tab 5")
    wide = sample.get_by_label("row 5, column 3")
    assert wide.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    assert table(sample)[3:5] == ["77,,,", "88,,1234567890123456,5"]
    at(sample, 5, 3)
    press(sample, "Escape Tab Tab Tab Tab Tab Tab Tab Enter")  # Delete the column
    at(sample, 1, 1)
    press(sample, "Delete ArrowDown")
    sample.click("#insertRow")
    press(sample, "1 Tab")
    sample.click("#insertColumn")
    press(sample, "2")
    assert table(sample)[:4] == [",,15000,", "1,2,,", "3.14,,2026,", "48,,963,"]
    sample.click("#deleteColumn")
    sample.click("#deleteColumn")
    sample.reload()
    assert table(sample)[:5] == ["1,", "3.14,", "48,", "77,", "88,5"]


@pytest.mark.slow
def test_one_history_holds_typing_and_outlives_a_reload(sample):
    at(sample, 1, 2)
    sample.click("#deleteColumn")
    at(sample, 1, 1)
    press(sample, "11 ArrowDown 22")
    at(sample, 1, 1, scan=1)
    press(sample, "999 Control+z")
    assert table(sample) == ["11,", "22,", "48,", *AS_READ]
    press(sample, "Control+z " * 9)
    assert table(sample) == 2 * AS_READ
    press(sample, "Control+y Control+Shift+Z Meta+Shift+Z")
    sample.click("#restart")
    sample.reload()
    assert table(sample) == 2 * AS_READ
    press(sample, "Control+z")
    assert table(sample) == ["11,", "22,", "48,", *AS_READ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("undo", "other"),
    [
        (("z", "KeyY"), ("y", "KeyZ")),
        (("z", "KeyW"), ("w", "KeyZ")),
        (("z", "Slash"), (";", "KeyZ")),
    ]
    + [(("я", "KeyZ"), ("н", "KeyY"))],
    ids=["German", "French", "Dvorak", "Russian"],
)
def test_undo_goes_by_the_letter(sample, undo, other):
    at(sample, 1, 1)
    press(sample, "11")
    keyboard = sample.context.new_cdp_session(sample)
    for (key, code), shown in (other, "11"), (undo, "-72.10"):
        event = {"type": "rawKeyDown", "key": key, "code": code, "modifiers": 2}  # with Ctrl
        keyboard.send("Input.dispatchKeyEvent", event)
        expect(sample.get_by_label("row 1, column 1").first).to_have_value(shown)


@pytest.mark.slow
def test_untouched_cells_follow_a_new_reading(sample, tabs):
    at(sample, 1, 1)
    press(sample, "Enter")
    at(sample, 2, 1)
    press(sample, "31 ArrowDown ArrowDown 7")

    def taught(rows):
        for cell in (cell for row in rows for cell in row):
            cell["text"] += "0"
        rows[2][0] = {"text": ""}  # was no number after all
        rows[2].append(
            {"text": "6", "box": [0.98, *rows[2][1]["box"][1:2], 1, rows[2][1]["box"][3]]}
        )
        rows.insert(
            0, [{"text": "5", "box": [rows[0][0]["box"][0], 0, rows[0][0]["box"][2], 0.01]}]
        )

    with_reading("r.html", taught)
    rows = ["5,,", "-72.10,150000,", "31,20260,", ",9630,6", "7,,"]
    assert [row[: len(new)] for row, new in zip(table(tabs("r.html")), rows, strict=False)] == rows


@pytest.mark.slow
def test_a_scan_with_no_digit_is_checked_too_and_a_phone_has_room(cli, tabs):
    Image.new("L", (90, 60), 255).save("blank.png")
    cli(predict_digits, "blank.png", "--review", "r.html")
    page = tabs("r.html")
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.locator("header").bounding_box()["height"] < 640 / 5
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for keys, focused in ("Enter", "input"), ("Enter", "#table"), ("Shift+Enter", "input"):
        press(page, keys)
        expect(page.locator(focused).first).to_be_focused()


@pytest.mark.slow
def test_edits_outlive_a_new_page_and_a_second_tab(cli, tabs):
    cli(predict_digits, *scans("a.png", "b.png"), "--review", "r.html")
    one, two = tabs("r.html"), tabs("r.html")
    one.get_by_label("row 1, column 1").first.fill("11")
    expect(two.get_by_label("row 1, column 1").first).to_have_value("11")
    two.get_by_label("row 2, column 1").first.fill("22")
    expect(one.get_by_label("row 2, column 1").first).to_have_value("22")
    one.get_by_label("row 3, column 2").last.fill("33")

    Path("a.png").rename("c.png")
    cli(predict_digits, "b.png", "c.png", "--review", "new.html", "--min-confidence", 0.5)
    assert saved(tabs("new.html"), "#lessons").splitlines()[1:] == [
        "b.png,'-72.10 15000 3.14 2026 48 33",
        "c.png,11 15000 22 2026 48 963",
    ]


@pytest.mark.slow
def test_teach_takes_the_pages_file_whatever_the_scans_are_called(cli, tabs):
    names = ["=a,b.png", " 'c .png", "Übung; März.png", "-d#page=2.png", "扫描 1.png", "e%20f.png"]
    if sys.platform == "linux":
        names += ['"g".png', "h\ni.png", "j\tk|.png", os.fsdecode(b"caf\xe9.png"), "l.png "]
    cli(predict_digits, "--review", "r.html", "--", *scans(*names))
    page = tabs("r.html")
    page.get_by_label("row 1, column 1").first.fill("€ 7")
    saved(page, "#lessons")
    with contextlib.ExitStack() as scratch:
        rows = corrections.read(Path("saved.csv"), scratch)
    assert [row.path.name for row in rows] == names and rows[0].text == "7 15000 3.14 2026 48 963"
