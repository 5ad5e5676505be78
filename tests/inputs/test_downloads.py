"""Against a server on the loopback interface only."""

import errno
import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from jitdigits import datasets
from jitdigits.errors import InputError
from jitdigits.inputs import downloads


@pytest.fixture
def mirrors(small_folder, tmp_path, monkeypatch):
    """Call it with mirror names: good, html, cut, missing or dead. Returns the files served."""
    files = {
        name: (small_folder / name.removesuffix(".gz")).read_bytes() for name in downloads.FILES
    }

    asked = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, kind, name = self.path.split("/")
            if kind.endswith("-once"):
                kind = "good" if self.path in asked else kind.removesuffix("-once")
                asked.add(self.path)
            body = b"<html>Quota exceeded</html>" if kind == "html" else files[name]
            self.send_response({"missing": 404, "busy": 503, "forbidden": 403}.get(kind, 200))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if kind == "cut" else body)

    def choose(*kinds):
        ports = [(dead if kind == "dead" else server.socket).getsockname()[1] for kind in kinds]
        urls = [f"http://127.0.0.1:{port}/{kind}/" for port, kind in zip(ports, kinds, strict=True)]
        monkeypatch.setitem(downloads.MIRRORS, "fashion", urls)
        return files

    monkeypatch.setenv("JITDIGITS_DATA", str(tmp_path))
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(
        downloads.SHA256, "fashion", [hashlib.sha256(x).hexdigest() for x in files.values()]
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # ours, but not listening
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield choose
        server.shutdown()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("fault", ["dead", "html", "cut", "missing"])
def test_a_bad_mirror_leaves_nothing_and_the_next_is_tried(mirrors, tmp_path, fault):
    mirrors(fault)
    with pytest.raises(InputError, match="could not download"):
        downloads.fetch("fashion")
    assert contents(tmp_path / "fashion") == {}
    files = mirrors(fault, "good")
    assert len(datasets.load("fashion").train.labels) == 600
    assert contents(tmp_path / "fashion") == files


@pytest.mark.parametrize("fault", ["busy-once", "cut-once"])
def test_a_lone_mirror_is_tried_again_and_others_may_read_the_files(mirrors, tmp_path, fault):
    files = mirrors(fault)
    assert contents(downloads.fetch("fashion")) == files
    (tmp_path / "usual").touch()
    modes = {path.stat().st_mode for path in (tmp_path / "fashion").iterdir()}
    assert modes == {(tmp_path / "usual").stat().st_mode}


@pytest.mark.parametrize(("fault", "status"), [("forbidden-once", "403"), ("busy", "503")])
def test_a_status_is_named_and_a_refusal_is_not_tried_again(mirrors, fault, status):
    mirrors(fault)
    with pytest.raises(InputError, match=rf"/: (HTTP )?{status} ") as caught:
        downloads.fetch("fashion")
    assert "network" not in str(caught.value)


@pytest.mark.parametrize(("name", "words"), [("EDQUOT", "quota"), ("EROFS", "write elsewhere")])
def test_a_fault_of_the_disk_is_not_blamed_on_the_network(mirrors, monkeypatch, name, words):
    def fail(_):
        raise OSError(getattr(errno, name), "no")

    mirrors("good")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(InputError, match=f"{words}.*JITDIGITS_DATA"):
        downloads.fetch("fashion")


def test_https_comes_first():
    assert all(urls[0].startswith("https://") for urls in downloads.MIRRORS.values())


def test_two_downloads_at_once(mirrors):
    files = mirrors("good")
    with ThreadPoolExecutor(2) as pool:
        assert [contents(f) for f in list(pool.map(downloads.fetch, ["fashion"] * 2))] == [
            files
        ] * 2


def test_a_file_that_is_there_is_left_alone(mirrors, tmp_path):
    files, mine = mirrors("good"), tmp_path / "fashion" / downloads.FILES[0]
    mine.parent.mkdir()
    mine.write_bytes(b"mine")
    assert contents(downloads.fetch("fashion")) == files | {mine.name: b"mine"}
