"""What a run writes: no input is lost, and no output is left half done."""

import errno
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import knn_mnist
import mlp_mnist
import predict_digits
from helpers import NAMES, ROOT, assert_refused, start, write_idx_set, write_pictures
from jitdigits import command
from jitdigits.errors import Notice
from jitdigits.photo import reader
from jitdigits.storage import loss_reader, losslog
from jitdigits.support import files, text
from mlp_mnist import MLP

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


def test_two_runs_leave_one_whole_log():
    def line(n, loss):
        return {"epoch": n, "loss": loss, "seconds": 1.0}

    with pytest.warns(Notice, match="its own --log"), losslog.writing("log", []) as first:
        first(line(1, 100.0))
        with losslog.writing("log", []) as second:
            second(line(1, 0.5))
            first(line(2, 100.0))
            second(line(2, 0.25))
    assert [epoch["loss"] for epoch in loss_reader.read("log")] == [0.5, 0.25]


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


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        (mlp_mnist, "--save m.npz --json r.json --log l.csv --predictions p.csv --onnx m.onnx"),
        (mlp_mnist, "--preview p.svg --log training_loss.txt"),
        (predict_digits, "--table t.xlsx --out o.csv --json r.json --review r.html"),
    ],
)
def test_only_our_own_unedited_results_are_destroyed(cli, small_folder, script, flags):
    given = ["--data", small_folder, "--epochs", 1, "--test-limit", 20]
    given = given if script is mlp_mnist else [ROOT / "docs" / "sample.jpg"]
    names = flags.split()[1::2]
    for seed in (1, 2):
        more = ["--seed", seed] if script is mlp_mnist else []
        status, _, err = cli(script, *given, *flags.split(), *more)
        assert status == 0 and "earlier" not in err and set(contents()) == set(names)
    for mark in ("earlier", "earlier2"):
        edited = {name: content + mark.encode() for name, content in contents().items()}
        for name in names:
            Path(name).write_bytes(edited[name])
        status, _, err = cli(script, *given, *flags.split())
        for name in names:
            aside = name.replace(".", f".{mark}.")
            assert status == 0 and aside in err and Path(aside).read_bytes() == edited[name]
    assert len(contents()) == 3 * len(names)


def test_saving_from_python_keeps_a_data_set_and_leaves_one_receipt(few, monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    np.savez("d.npz", x=few.train.images)
    with pytest.warns(Notice, match="d.earlier.npz") as notices:
        for seed in range(3):
            MLP(epochs=0, seed=seed).fit(*few.train).save("d.npz")
    assert len(notices) == len(os.listdir("cache/written")) == 1
    assert list(np.load("d.earlier.npz")) == ["x"] and MLP.load("d.npz").seed == 2


def test_without_a_cache_nothing_is_lost(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "file" / name)
    with pytest.warns(Notice):
        for content in (1, 1, 2):
            files.write_json("r.json", content)
    assert contents() == {"file": b"", "r.earlier.json": b"1\n", "r.json": b"2\n"}


@posix
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "all.txt"])
@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_redirected_output_is_added_to(name, mode):
    Path("all.txt").write_text("before\n")
    code = (
        "import sys; from jitdigits.storage import losslog; from jitdigits.support import files\n"
        "print('first'); files.write_json(sys.argv[1], 7)\n"
        "with losslog.writing(sys.argv[1], []) as log: log(dict(epoch=1, loss=2, seconds=3))\n"
        "print('last')"
    )
    with open("all.txt", mode) as out:
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        subprocess.run([sys.executable, "-c", code, name], stdout=out, env=env, check=True)
    expected = "before\n" * (mode == "a") + "first\n7\n1,2.000000,3.000000\nlast\n"
    assert contents() == {"all.txt": expected.encode()}


def stopped_in_epoch_2(cli, monkeypatch, *flags):
    def say(line):
        if line.startswith("Epoch 2"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(command, "say", say)
        return cli(mlp_mnist, *flags)[2].splitlines()[-1]


@posix
def test_the_advice_after_ctrl_c_finishes_the_run(cli, small, monkeypatch):
    MLP(hidden=9).fit(*small.test).save("base.npz")
    write_idx_set("my set", small.train, small.test)
    flags = "--data", "my set", "--start-from=base.npz", "--epochs", 4, "--validation", 50, "--save"
    cli(mlp_mnist, *flags, "whole.npz")
    advice = stopped_in_epoch_2(cli, monkeypatch, *flags, "m.npz")
    assert not Path("m.npz").exists()
    assert cli(mlp_mnist, *shlex.split(advice.partition("use ")[2]))[0] == 0
    assert (MLP.load("m.npz").W[0] == MLP.load("whole.npz").W[0]).all()
    assert sorted(map(str, Path().glob("*.npz"))) == ["base.npz", "m.npz", "whole.npz"]


@pytest.mark.parametrize("source", ["m.npz", "m.unfinished.npz"])
@pytest.mark.parametrize("lr", [5, 1e9])
def test_resuming_with_other_settings_keeps_the_good_model(cli, small, small_folder, source, lr):
    MLP(hidden=9, epochs=2).fit(*small.train).save(source)
    good = Path(source).read_bytes()
    flags = "--data", small_folder, "--epochs", 4, "--lr", lr
    cli(mlp_mnist, *flags, "--resume", source, "--save", "m.npz")
    assert good in contents().values()


@posix
def test_a_closed_pipe_leaves_no_unfinished_model_under_the_final_name(small_folder):
    flags = "--data", small_folder, "--epochs", 10**6, "--save", "m.npz"
    with start(mlp_mnist.__file__, *flags) as process:
        next(line for line in process.stdout if line.startswith("Epoch 2"))
        process.stdout.close()
        assert "--resume m.unfinished.npz" in process.stderr.read()
    assert sorted(contents()) == ["m.unfinished.npz", "training_loss.txt"]


def test_a_small_loss_keeps_its_digits_in_the_log():
    losses = [0.25, 0.001, 3.14159e-4, 3e-7, 2.5e-30, 0]
    with losslog.writing("log", []) as log:
        for n, loss in enumerate(losses, 1):
            log(dict(zip(losslog.COLUMNS, [n, loss, 1, loss, 1], strict=True)))
    for name in ("loss", "validation_loss"):
        assert [e[name] for e in loss_reader.read("log")] == pytest.approx(losses, rel=1e-3, abs=0)


def test_a_csv_beyond_ascii_opens_in_excel_but_a_submission_stays_plain(cli, few):
    for word, start_of_file in (("zero", b"zero"), ("zéro", b"\xef\xbb\xbfz")):
        text.write_csv("t.csv", [[word]])
        assert Path("t.csv").read_bytes().startswith(start_of_file)
    knn_mnist.KNN().fit(few.train.images, np.array(["é", "ü"])[few.train.labels % 2]).save("m.npz")
    np.save("test.npy", few.test.images)
    cli(predict_digits, "test.npy", "--model", "m.npz", "--out", "submission.csv")
    assert Path("submission.csv").read_bytes().startswith(b"ImageId,Label\n1,\xc3")


def test_teaching_a_reader_more_keeps_the_one_before(cli):
    Path("c.csv").write_text(f"ImageId,Label\n{ROOT / 'docs/sample.jpg'},721015000314202648963\n")
    reader.default_finder().save("mine.npz")
    before = Path("mine.npz").read_bytes()
    assert cli(predict_digits, *"--teach c.csv --model mine.npz --save mine.npz".split())[0] == 0
    assert Path("mine.earlier.npz").read_bytes() == before != Path("mine.npz").read_bytes()
