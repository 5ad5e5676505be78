"""From a scan to the workbook in a real Firefox, driven by WebDriver BiDi on loopback."""

import itertools
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import openpyxl
import pytest
import websocket

import predict_digits
from helpers import ROOT

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
ENTER, CONTROL, DOWN = "\ue007", "\ue009", "\ue015"
pytestmark = pytest.mark.skipif(
    not FIREFOX and "NEED_FIREFOX" not in os.environ, reason="no Firefox"
)


def once_written(path):
    for _ in range(600):
        if path.exists() and (content := path.read_text("utf-8")):
            return content
        time.sleep(0.1)
    raise TimeoutError(path)


@pytest.fixture
def firefox(tmp_path):
    """Gives what sends a command to its one tab."""
    (profile := tmp_path / "profile").mkdir()
    wishes = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    wishes |= {"network.dns.disabled": True, "browser.download.alwaysOpenPanel": False}
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in wishes.items()]
    (profile / "user.js").write_text("\n".join(lines))
    flags = "--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile
    browser, numbers = subprocess.Popen([FIREFOX, *flags]), itertools.count()

    def send(method, **params):
        socket.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
        assert (answer := json.loads(socket.recv()))["type"] == "success", answer
        return answer["result"]

    try:
        server = json.loads(once_written(profile / "WebDriverBiDiServer.json"))
        address = "ws://127.0.0.1:{ws_port}/session".format(**server)
        socket = websocket.create_connection(
            address, 120, suppress_origin=True, http_no_proxy=["*"]
        )
        send("session.new", capabilities={})
        tab = send("browsingContext.create", type="tab")["context"]
        yield lambda method, **params: send(method, context=tab, **params)
        socket.close()
    finally:
        browser.terminate()
        browser.wait()


@pytest.mark.slow
def test_from_a_scan_to_the_workbook(cli, firefox, tmp_path):
    def press(keys, held=""):
        strokes = [("keyDown", key) for key in held]
        strokes += [(way, key) for key in keys for way in ("keyDown", "keyUp")]
        strokes += [("keyUp", key) for key in held]
        actions = [{"type": way, "value": key} for way, key in strokes]
        firefox("input.performActions", actions=[{"type": "key", "id": "k", "actions": actions}])

    shutil.copy(ROOT / "docs" / "sample.jpg", "a.jpg")
    cli(predict_digits, "a.jpg", "--review", "r.html", "--min-confidence", 1)
    firefox("browsingContext.navigate", url=(tmp_path / "r.html").as_uri(), wait="complete")
    press(ENTER + ENTER.join(["069", "1,5", "14/03", "4", "5", "666"]))
    press("z", CONTROL)
    firefox("browsingContext.reload", wait="complete")
    press("y", CONTROL)
    press(f"{DOWN}77{DOWN}88{ENTER}{ENTER}")
    once_written(Path("table.csv"))
    assert cli(predict_digits, "--checked", "table.csv", "--table", "t.xlsx")[0] == 0
    _, *rows = openpyxl.load_workbook("t.xlsx").active.values
    assert [row[2:] for row in rows] == [(69, 1.5), ("14/03", 4), (5, 666), (None, 77), (None, 88)]
