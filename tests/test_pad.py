"""The pad in a real Chromium. The Jupyter server is our own, on loopback."""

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

from helpers import CHROMIUM, DARK_PIXELS, OFFLINE, ROOT, needs_chromium

PATIENCE = 120  # seconds, which include compiling the reader
pytestmark = needs_chromium


@pytest.fixture
def address(tmp_path):
    shutil.copytree(ROOT / "notebooks", "notebooks")
    folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    env = os.environ | {name: str(tmp_path / name) for name in folders} | {"PYTHONPATH": str(ROOT)}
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
        assert answer.inner_text() != "Read: 1"  # at once, though no new answer can come
        expect(page.locator(".answer")).to_contain_text("run the cells again")
        browser.close()
