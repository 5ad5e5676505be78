"""Nothing is lost, misread or left running when a run meets the unexpected."""

import errno
import json
import os
import pickle
import signal
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import knn_mnist
import mlp_mnist
import predict_digits
from ann_mnist import ANN
from cnn_mnist import CNN
from helpers import NAMES, ROOT, assert_refused, read_set, start, write_idx_set, write_pictures
from jitdigits.errors import InputError, Notice
from jitdigits.storage import losslog
from jitdigits.augmentation import Paper, Warp
from knn_mnist import KNN
from mlp_mnist import MLP
from svm_mnist import SVM

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and file modes")


def test_the_data_is_described_and_drawn(cli, small_folder):
    status, _, err = cli(
        knn_mnist, "--data", small_folder, "--validation", 50, "--preview", "p.png"
    )
    line = "Data: 550 training, 50 validation, 200 test images of 28x28, in 10 classes: 0, 1, 2"
    assert status == 0 and line in err and np.asarray(Image.open("p.png")).std() > 30


@pytest.mark.parametrize(
    ("data", "output"),
    [("~/d.npz", "d.npz"), ("d.npz", "link"), ("set", f"set/{NAMES[3]}"), ("pics", "pics/5/0.png")],
)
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


@pytest.mark.parametrize("cls", [MLP, ANN, CNN, SVM])
def test_replaced_arrays_reach_no_kernel_and_no_file(small, cls):
    X, y = small.train.take(slice(60))
    model = (cls() if cls is SVM else cls(epochs=0)).fit(X, y)
    if cls is SVM:
        name, changes = "dual_coef_", [lambda a: a[:, :-5], lambda a: a * np.nan]
    else:
        name, changes = "W", [lambda W: [w.T for w in W], lambda W: W[:-1], lambda W: None]
    own, expected = getattr(model, name), model.predict(X)
    for change in changes:
        setattr(model, name, change(own))
        for use in (lambda: model.predict(X), lambda: model.save("m"), lambda: pickle.dumps(model)):
            with pytest.raises(InputError, match="do not fit"):
                use()
    assert not Path("m").exists()
    setattr(model, name, [np.asfortranarray(part, np.float64) for part in own])
    assert_array_equal(model.predict(X), expected)


def test_a_preset_on_a_resumed_run_keeps_the_seed_and_reports_the_rest(cli, small_folder):
    flags = "--data", small_folder, "--save", "m.npz", "--epochs", 1, "--hidden", 256
    cli(mlp_mnist, *flags, "--seed", 7, "--deskew", "--zoom", 0.1)
    status, _, err = cli(mlp_mnist, *flags, "--resume", "m.npz", "--preset", "fast")
    assert status == 0 and MLP.load("m.npz").seed == 7 and "--zoom from 0.1 to 0.0" in err


@pytest.mark.parametrize(
    "make",
    [lambda: MLP(rotate=8, epochs=2), KNN, lambda: SVM(virtual=1)],
    ids=["mlp", "knn", "svm"],
)
def test_deskewing_is_the_same_on_light_paper(small, make):
    (X, y), U = small.train.take(slice(200)), small.test.images
    light = make().set_params(deskew=True).fit(255 - X, y)
    light.save("m.npz")
    expected = make().set_params(deskew=True).fit(X, y).confidences(U)
    assert_array_equal(type(light).load("m.npz").confidences(255 - U), expected)


def test_light_paper_in_gradients_onnx_and_augmentation(small):
    X, y = small.train.take(slice(100))
    dark, light = (MLP(deskew=True, epochs=1).fit(images, y) for images in (X, 255 - X))
    assert_allclose(light.input_gradient(255 - X, y), -dark.input_gradient(X, y), atol=1e-6)
    light.to_onnx("m.onnx")
    [scores] = onnxruntime.InferenceSession("m.onnx").run(None, {"images": 255 - X})
    assert_allclose(scores, dark.predict_proba(X), atol=0.002)
    warp = Warp((28, 28), {"rotate": 30}, np.random.default_rng(0), Paper(240, 0))
    assert (warp(np.full((5, 28, 28), 240, np.uint8), np.arange(5)) == 240).all()


def test_a_model_of_0_to_16_still_scores_its_file(cli, small):
    X, y = np.rint(small.train.images / 16).astype(np.uint8), small.train.labels
    np.savez("d.npz", x=X, y=y)
    KNN(k=1).fit(X, y).save("m.npz")
    assert "Test Accuracy: 100.00%" in cli(knn_mnist, "--load", "m.npz", "--test-data", "d.npz")[1]


def test_a_wide_table_needs_memory_in_proportion():
    import pyarrow

    images = np.random.default_rng(0).integers(2, size=(3, 224 * 224)) * 255
    np.savetxt("t.csv", np.column_stack([[1, 2, 3], images]), "%d", ",")
    before = pyarrow.default_memory_pool().total_bytes_allocated()
    tracemalloc.start()
    found = read_set("t.csv", label_column="first")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found.images.reshape(3, -1), images)
    peak += pyarrow.default_memory_pool().total_bytes_allocated() - before
    assert peak < 100 * Path("t.csv").stat().st_size


@posix
def test_two_runs_leave_one_whole_log():
    def line(n, loss):
        return losslog.line({"epoch": n, "loss": loss, "seconds": 1.0})

    with pytest.warns(Notice, match="its own --log"), losslog.start("log", []) as first:
        first.write(line(1, 100.0))
        with losslog.start("log", []) as second:
            second.write(line(1, 0.5))
            first.write(line(2, 100.0))
            second.write(line(2, 0.25))
    assert [epoch["loss"] for epoch in losslog.read("log")] == [0.5, 0.25]


# Each sends itself Ctrl-C at an awkward moment, and would then sleep or compile for good.
DURING_IMPORTS = """
import os, signal, time
os.kill(os.getpid(), signal.SIGINT)
time.sleep(600)
"""
SWALLOWED = """
import os, signal, time
while True:
    try:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(600)
    except KeyboardInterrupt:
        time.sleep(600)
"""


@posix
@pytest.mark.parametrize("script", sorted(ROOT.glob("*_*.py")), ids=lambda path: path.stem)
def test_ctrl_c_ends_every_script_quietly(script, tmp_path):
    Path("numpy.py").write_text(SWALLOWED if script.stem == "mlp_mnist" else DURING_IMPORTS)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a runner may ignore it
    process = start(script, PYTHONPATH=str(tmp_path))
    signal.signal(signal.SIGINT, inherited)
    try:
        assert process.communicate(timeout=60)[1] == "Interrupted.\n"
        assert process.returncode == 130
    finally:
        process.kill()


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


def test_odd_values_get_one_line(cli, small):
    X, y = small.train.take(slice(20))
    for kind in ("Int64", "string", object):
        with pytest.raises(InputError, match="missing|NaN"):
            KNN().fit(X, pandas.Series([*y[:-1], pandas.NA], dtype=kind))
    assert_refused(cli(mlp_mnist, "--hidden", "-".join(["2"] * 1200)), "998 layers")

    MLP(epochs=0).fit(X, y).save("m.npz")
    entries = dict(np.load("m.npz"))
    for key, name in (("settings", "lr"), ("settings", "epochs"), ("style", "paper")):
        for digits in (400, 5000):
            text = json.dumps(json.loads(str(entries[key])) | {name: "N"})
            np.savez("bad.npz", **entries | {key: text.replace('"N"', "9" * digits)})
            assert_refused(cli(mlp_mnist, "--load", "bad.npz"), "damaged")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_latin_1_file_name_is_plotted(cli, small):
    name = os.fsdecode(b"f\xfcnf")
    write_pictures("set", small.train.images[:40], [name, "b"] * 20)
    outputs = "--plot", "p.png", "--preview", "q.png", "--json", "r.json", "--save", "m.npz"
    assert cli(knn_mnist, "--data", "set", *outputs, "--report")[0] == 0
    os.rename("set/b/1.png", name + ".png")
    assert cli(predict_digits, name + ".png", "--model", "m.npz", "--plot", "p.png")[0] == 0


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
