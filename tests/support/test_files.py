"""What a run writes: no input is lost, and no output is left half done."""

import errno
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import knn_mnist
import mlp_mnist
import predict_digits
from helpers import NAMES, assert_refused, write_idx_set, write_pictures
from jitdigits.errors import Notice
from jitdigits.storage import losslog

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and file modes")


@pytest.mark.parametrize(
    ("data", "output"),
    [("~/d.npz", "d.npz"), ("d.npz", "link"), ("set", f"set/{NAMES[3]}"), ("pics", "pics/5/0.png")],
)
@pytest.mark.usefixtures("any_kind")
def test_no_file_that_is_read_is_overwritten(cli, small, tmp_path, monkeypatch, data, output):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    np.savez("d.npz", x=small.train.images, y=small.train.labels)
    os.link("d.npz", "link")  # a second name, as another letter case is on macOS
    write_idx_set("set", small.train, small.test)
    write_pictures("pics", *small.train.take(slice(30)))
    before = Path(output).read_bytes()
    assert_refused(cli(knn_mnist, f"--data={data}", "--json", output), "also an input")
    if data != "set":  # whose labels a prediction does not read
        assert_refused(cli(predict_digits, data.strip("~/"), "--out", output), "also an input")
    assert Path(output).read_bytes() == before


@posix
def test_two_runs_leave_one_whole_log():
    def line(n, loss):
        return {"epoch": n, "loss": loss, "seconds": 1.0}

    with pytest.warns(Notice, match="its own --log"), losslog.writing("log", []) as first:
        first(line(1, 100.0))
        with losslog.writing("log", []) as second:
            second(line(1, 0.5))
            first(line(2, 100.0))
            second(line(2, 0.25))
    assert [epoch["loss"] for epoch in losslog.read("log")] == [0.5, 0.25]


@posix
def test_a_private_file_stays_private(cli, small_folder):
    for name in ("m.npz", "log"):
        Path(name).touch(0o600)
    cli(mlp_mnist, "--data", small_folder, "--epochs", 1, "--save", "m.npz", "--log", "log")
    for name in ("m.npz", "log"):
        assert Path(name).stat().st_mode & 0o777 == 0o600 and Path(name).stat().st_size


def test_a_full_disk_is_named_and_costs_nothing(cli, small_folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("m.npz").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert_refused(
        cli(knn_mnist, "--data", small_folder, "--save", "m.npz"), "m.npz", "disk is full"
    )
    assert os.listdir() == ["m.npz"] and Path("m.npz").read_text() == "old"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_latin_1_file_name_is_plotted(cli, small):
    name = os.fsdecode(b"f\xfcnf")
    write_pictures("set", small.train.images[:40], [name, "b"] * 20)
    outputs = "--plot", "p.png", "--preview", "q.png", "--json", "r.json", "--save", "m.npz"
    assert cli(knn_mnist, "--data", "set", *outputs, "--report")[0] == 0
    os.rename("set/b/1.png", name + ".png")
    assert cli(predict_digits, name + ".png", "--model", "m.npz", "--plot", "p.png")[0] == 0
