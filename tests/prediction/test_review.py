"""The review page in a real Chromium."""

import contextlib
import os
import sys
from pathlib import Path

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
    assert first == "\ufefffile,page,column 1,column 2"
    assert rows[:2] == [f'"\'{names[0]}",1,{cells}' for cells in ("-72.10,007", '"1,5",')]
    assert rows[3] == " 'März.png,1,'=1,?????" and rows[-1] == "torn.png,,,"


@pytest.mark.slow
def test_any_table_can_be_made_by_keyboard(cli, tabs):
    cli(predict_digits, *scans("a.png"), "--review", "r.html")
    page = tabs("r.html")
    page.get_by_label("row 1, column 1").focus()  # -72.10 15000 / 3.14 2026 / 48 963
    press(page, "Alt+i 1 Tab Alt+x Home ArrowRight ArrowRight Alt+k")
    press(page, "ArrowDown Shift+Tab Shift+Tab Alt+j Alt+r 1234567890123456")
    wide = page.get_by_label("row 3, column 1")
    assert wide.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    press(page, "ArrowDown Alt+k Alt+a 5 ArrowDown Alt+x Alt+z")
    rows = [row.removeprefix("a.png,1,") for row in saved(page, "#table").splitlines()[1:]]
    assert rows == ["1,15,000", "3.142026,,", "1234567890123456,,", "5,,", "4,8,963"]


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
