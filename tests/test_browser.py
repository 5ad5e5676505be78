"""The pad and the review page in a real Chromium. The Jupyter server is our own, on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import predict_digits
from helpers import ROOT
from jitdigits.photo import corrections

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
PATIENCE = 120  # seconds, which include compiling the reader
# No host name resolves, so the browser can reach nothing but our server.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
DARK_PIXELS = """canvas => canvas.getContext("2d").getImageData(0, 0, 280, 280).data
    .filter((value, i) => i % 4 == 0 && value < 128).length"""
pytestmark = pytest.mark.skipif(
    not CHROMIUM and "NEED_CHROMIUM" not in os.environ, reason="needs Chromium"
)


@pytest.fixture
def address(tmp_path):
    shutil.copytree(ROOT / "notebooks", "notebooks")
    folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    env = os.environ | {name: str(tmp_path / name) for name in folders} | {"PYTHONPATH": str(ROOT)}
    shutil.copytree(ROOT / "docs", "docs")
    flags = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    server = subprocess.Popen([sys.executable, "-m", "notebook", *flags], env=env)
    try:
        for _ in range(10 * PATIENCE):
            assert server.poll() is None
            with contextlib.suppress(StopIteration, ValueError):
                info = json.loads(next(Path(folders[0]).glob("jpserver-*.json")).read_text())
                break
            time.sleep(0.1)
        yield f"{info['url']}notebooks/notebooks/draw_a_digit.ipynb?token={info['token']}"
    finally:
        server.terminate()
        server.wait()


def draw(page, *points):
    box = page.locator("canvas").bounding_box()
    for i, (x, y) in enumerate(points):
        page.mouse.move(box["x"] + x, box["y"] + y, steps=4)
        if i == 0:
            page.mouse.down()
    page.mouse.up()


@pytest.mark.slow
def test_draw_reload_and_draw_again(address):
    assert CHROMIUM
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[OFFLINE])
        page = browser.new_page(viewport={"width": 1200, "height": 1200})
        page.set_default_timeout(1000 * PATIENCE)
        answer, canvas = page.locator(".answer b"), page.locator("canvas")
        page.goto(address)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})")
        expect(answer).to_have_text("Draw a digit")
        draw(page, (150, 50), (130, 230))
        expect(answer).to_have_text("Read: 1")
        ink = canvas.evaluate(DARK_PIXELS)
        assert ink > 2000

        page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => {})")
        page.reload()
        expect(answer).to_have_text("Read: 1")
        assert canvas.evaluate(DARK_PIXELS) == pytest.approx(ink, rel=0.02)  # what is read is seen
        page.get_by_role("button", name="Clear", exact=True).click()
        expect(answer).to_have_text("Draw a digit")
        draw(page, (80, 60), (200, 60), (120, 230))
        expect(answer).to_have_text("Read: 7")
        expect(page.locator(".answer caption")).to_have_text("Digit 1 of 1, read as 7")
        page.screenshot(path="pad.png")

        # A stroke that leaves the pad goes on when it comes back.
        page.get_by_role("button", name="Clear", exact=True).click()
        draw(page, (270, 20), (330, 20), (330, 200), (20, 200))
        assert canvas.evaluate(DARK_PIXELS) > 3000

        page.get_by_role("button", name="Clear", exact=True).click()
        draw(page, (140, 140))
        assert canvas.evaluate(DARK_PIXELS) > 100  # a click is read, so it must be seen
        draw(page, (140, 40), (140, 240))
        expect(answer).to_have_text("Read: 1")
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        draw(page, (80, 60), (200, 60))
        expect(page.locator(".answer")).to_contain_text("run the cells again")

        page.goto(address.replace("draw_a_digit", "lab"))
        with page.context.expect_page() as manual:
            page.get_by_role("link", name="The mathematics").click()
        expect(manual.value.locator("body")).to_contain_text("From the equations to the kernels")
        browser.close()


@pytest.mark.slow
def test_the_review_page_by_keyboard(cli, tmp_path):
    names = ["=a,<b>&$pages.jpg", " 'b.jpg"]
    for name in names:
        shutil.copy(ROOT / "docs" / "sample.jpg", name)
    cli(predict_digits, *names, "--review", "r.html", "--min-confidence", 1)  # all are doubtful
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[OFFLINE])
        page = browser.new_page()
        page.goto((tmp_path / "r.html").as_uri())
        expect(page.locator("h2").first).to_have_text(names[0])
        page.keyboard.press("Enter")
        for number in ["-72.10", "007", "1,5", "", "48", "963", "=1"]:
            page.keyboard.press("Backspace")
            page.keyboard.type(number + "\n")
        page.wait_for_function(f"({DARK_PIXELS})(document.querySelector('canvas')) > 9")
        page.reload()
        expect(page.get_by_role("status")).to_contain_text("5 of 12")

        def saved(tabs):
            page.locator("#next").focus()
            with page.expect_download() as download:
                for key in ["Tab"] * tabs + ["Enter"]:
                    page.keyboard.press(key)
            download.value.save_as("saved.csv")
            return Path("saved.csv").read_text()

        assert saved(1).startswith('-72.10,007\n"1,5",\n48,963\n\n\'=1,?????\n')
        page.locator("section").last.locator("input").first.fill("1")
        saved(2)
        browser.close()
    with contextlib.ExitStack() as scratch:
        first, second = corrections.read(Path("saved.csv"), scratch)
    assert [first.path.name, second.path.name] == names and first.text == "-72.10 007 1,5 48 963"
