"""The methods' command lines."""

import importlib
import json
import re
import signal
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import ann_mnist
import cnn_mnist
import knn_mnist
import mlp_mnist
import mlp_xor
import svm_mnist
from helpers import FIXTURES, ROOT, assert_refused, python, slow, start, write_idx_set
from jitdigits import command
from jitdigits.errors import InputError
from jitdigits.storage import loss_reader, losslog
from mlp_mnist import MLP
from predict_digits import load_model


def test_the_main_job(cli):
    status, out, _ = cli(mlp_mnist, "--json", "report.json", "--save", "model.npz")
    epochs = "".join(rf"Epoch {n}, Loss: \d\.\d{{6}} Time: \d+\.\d{{6}}\n" for n in range(1, 11))
    assert status == 0 and re.fullmatch(
        r"Loading training data...\nLoading test data...\nInitializing neural network...\n"
        rf"Training neural network...\n{epochs}Testing neural network...\nTest Accuracy: "
        r"9\d.\d\d%\n",
        out,
    )
    report, log = (
        json.loads(Path("report.json").read_text()),
        np.loadtxt("training_loss.txt", delimiter=","),
    )
    assert report["accuracy"] == np.trace(report["confusion"]) / 10_000 >= 0.973
    assert log[:, 1] == pytest.approx([epoch["loss"] for epoch in report["epochs"]], abs=1e-6)
    assert report["train_seconds"] >= log[:, 2].sum() - 1e-4
    assert [np.load("model.npz")[name].shape for name in ("W1", "b2")] == [(128, 784), (10,)]


def test_xor(cli):
    cases = re.findall(r"Input: (\d) (\d), Expected: (\d), Predicted: (.*)", cli(mlp_xor)[1])
    assert ["".join(case[:3]) for case in cases] == ["000", "011", "101", "110"]
    assert all(abs(float(output) - int(expected)) < 0.05 for _, _, expected, output in cases)


def test_xor_shows_the_plateau_and_the_fall_and_says_if_it_has_not_learnt(cli):
    out = cli(mlp_xor)[1]
    errors = np.array(re.findall(r"Error: (.*)", out), float)
    assert np.sum(abs(errors - 0.25) < 0.01) >= 3 and np.any((errors > 0.005) & (errors < 0.2))
    assert "not learnt" not in out and "not learnt" in cli(mlp_xor, "--epochs", 2000)[1]


def test_flags_override_a_preset(cli, small_folder):
    cli(
        mlp_mnist,
        "--data",
        small_folder,
        "--hidden",
        9,
        "--preset",
        "fast",
        "--no-deskew",
        "--validation",
        100,
        "--json",
        "r.json",
    )
    settings = json.loads(Path("r.json").read_text())["settings"]
    assert (settings["hidden"], settings["deskew"], settings["schedule"]) == ([9], False, "linear")
    assert np.loadtxt("training_loss.txt", delimiter=",").shape == (settings["epochs"], 5)


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        (mlp_mnist, "--preset fast"),
        (ann_mnist, ""),
        (cnn_mnist, ""),
        (cnn_mnist, "--preset fast"),
        (cnn_mnist, "--layers conv4x5-norm-max3-drop30 --momentum 0.9 --lr 0.1 --flip"),
    ],
)
def test_an_interrupted_run_resumes_bit_for_bit(cli, small_folder, monkeypatch, script, flags):
    def interrupt(line):
        if line.startswith("Epoch 2"):
            raise KeyboardInterrupt

    flags = ["--data", small_folder, *flags.split(), "--epochs", 4]
    cli(script, *flags, "--save", "whole.npz", "--log", "whole.txt")
    with monkeypatch.context() as patch:
        patch.setattr(command, "say", interrupt)
        assert cli(script, *flags, "--save", "part.npz")[0] == 130
    assert len(loss_reader.read("training_loss.txt")) == 2
    cli(script, "--data", small_folder, "--resume", "part.unfinished.npz", "--save", "part.npz")
    for name in set(np.load("whole.npz")) - {"history"}:
        assert_array_equal(np.load("whole.npz")[name], np.load("part.npz")[name])
    logs = [np.loadtxt(name, delimiter=",")[:, :2] for name in ("whole.txt", "training_loss.txt")]
    assert_array_equal(*logs)


def test_more_epochs_equal_one_longer_run(cli, small_folder):
    cli(mlp_mnist, "--data", small_folder, "--save", "ten.npz")
    cli(mlp_mnist, "--data", small_folder, "--epochs", 5, "--save", "five.npz")
    cli(
        mlp_mnist,
        "--data",
        small_folder,
        "--resume",
        "five.npz",
        "--epochs",
        10,
        "--save",
        "more.npz",
    )
    assert_array_equal(np.load("ten.npz")["W1"], np.load("more.npz")["W1"])
    assert_refused(
        cli(mlp_mnist, "--data", small_folder, "--resume", "five.npz", "--hidden", 9), "--hidden"
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
@pytest.mark.parametrize("script", [mlp_mnist, cnn_mnist])
def test_ctrl_c_leaves_a_model_and_its_log(small_folder, script):
    process = start(script.__file__, "--data", small_folder, "--epochs", 10**6, "--save", "m.npz")
    next(line for line in process.stdout if line.startswith("Epoch 3"))
    process.send_signal(signal.SIGINT)
    err = process.communicate()[1]
    assert process.returncode == 130 and "Traceback" not in err
    assert (
        len(load_model("m.unfinished.npz").history_)
        >= len(loss_reader.read("training_loss.txt"))
        >= 3
    )


@pytest.mark.parametrize(
    ("script", "flags", "words"),
    [
        (mlp_mnist, "--hidden 0", ["--hidden"]),
        (mlp_mnist, "--hidden 999999999", ["limit"]),
        (mlp_mnist, "--lr nan", ["--lr"]),
        (mlp_mnist, "--epoch 1", ["--epoch"]),
        (mlp_mnist, "--save no/model.npz", ["--save", "folder"]),
        (mlp_mnist, "--save x --json x", ["--json", "--save"]),
        (mlp_mnist, "--resume absent.npz", ["absent.npz"]),
        (mlp_mnist, "--validation 600", ["--validation"]),
        (mlp_mnist, "--data absent", ["absent"]),
        (cnn_mnist, "--layers conv4x29", ["--layers", "28x28"]),
        (ann_mnist, "--preset best", ["it has classic"]),
        (knn_mnist, "--preset fast", ["classic, best"]),
        (svm_mnist, "--C -1", ["--C"]),
    ],
)
def test_mistakes_get_one_line_and_spare_the_old_log(cli, small_folder, script, flags, words):
    Path("training_loss.txt").write_text("old")
    assert_refused(cli(script, "--data", small_folder, *flags.split()), *words)
    assert Path("training_loss.txt").read_text() == "old"


def test_divergence_and_chance(cli, small_folder):
    Path("m.npz").write_text("old")
    assert_refused(
        cli(mlp_mnist, "--data", small_folder, "--lr", 1e6, "--save", "m.npz"), "lower", "--lr"
    )
    assert Path("m.npz").read_text() == "old"
    status, _, err = cli(mlp_mnist, "--data", small_folder, "--epochs", 0)
    assert status == 0 and "chance" in err


TINY = {
    "mlp": "--epochs 1 --hidden 5",
    "ann": "--epochs 1 --hidden 5",
    "cnn": "--epochs 1 --layers conv2x3same-norm-relu-max2-drop10-conv2x2-mean2-sigmoid",
    "knn": "--shortlist 4 --reach 1",
    "svm": "",
}


PLAIN_ALONE = "mlp", "ann"  # in the interpreter, so that a debugger shows W and x as arrays


@pytest.mark.parametrize("method", TINY)
@pytest.mark.slow
def test_the_interpreter_runs_the_same_source(cli, small, method):
    """The plain engine must also do without the tuned kernels altogether."""
    parts = [
        (part.images[:n, 4::3, 4::3], part.labels[:n] % 3)
        for part, n in [(small.train, 16), (small.test, 2)]
    ]
    flags = ["--data", write_idx_set("set", *parts), "--deskew", *TINY[method].split()]
    said = cli(importlib.import_module(f"{method}_mnist"), *flags, "--save", "compiled.npz")[2]
    expected = (
        load_model("compiled.npz")._confidences(parts[1][0]),
        np.load("compiled.npz")["probe_answers"],
    )
    code = f"import sys, {method}_mnist as m; m.main(); print(*sys.modules)"
    for engine in ("plain", "tuned"):
        more = "--engine", engine, "--save", "m.npz"
        out, err = python("-c", code, *flags, *more, NUMBA_DISABLE_JIT="1", PYTHONPATH=str(ROOT))
        assert all("chance level" in line and line in said for line in err.splitlines())
        assert ("jitdigits.engine.simd" in out) == (engine == "tuned" and method not in PLAIN_ALONE)
        assert load_model("m.npz")._confidences(parts[1][0]) == pytest.approx(expected[0], abs=1e-4)
        assert np.load("m.npz")["probe_answers"] == pytest.approx(expected[1], rel=1e-3, abs=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize("method", TINY)
def test_without_bounds_checks_as_users_run_it(cli, small_folder, method):
    flags = ["--data", small_folder, *(["--epochs", 2] if "--epochs" in TINY[method] else [])]
    cli(importlib.import_module(f"{method}_mnist"), *flags, "--save", "checked.npz")
    python(ROOT / f"{method}_mnist.py", *flags, "--save", "m.npz", NUMBA_BOUNDSCHECK="0")
    ours, checked = (np.load(name)["probe_answers"] for name in ("m.npz", "checked.npz"))
    assert ours == pytest.approx(checked, rel=1e-3, abs=3e-3)


@pytest.mark.parametrize("engine", ["tuned", "plain"])
@pytest.mark.parametrize(
    ("script", "flags", "layers"),
    [
        slow(mlp_mnist, "--preset fast --hidden 300-20", 3),
        (ann_mnist, "", 2),
        (cnn_mnist, "", 3),
        slow(cnn_mnist, "--preset fast --layers conv9x3same-norm-leaky-max2-drop20-dense9-tanh", 4),
    ],
)
def test_check_gradients_passes_sound_code(cli, script, flags, layers, engine):
    status, out, _ = cli(script, "--check-gradients", "--engine", engine, *flags.split())
    assert status == 0 and out.count(": right") == layers and not list(Path().iterdir())


def test_help_neither_compiles_nor_needs_the_peers():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['sklearn', 'torch', 'distributed']))\n"
        "from jitdigits.jit.compiler import Kernel; del Kernel.compiled\n"  # so none can be called
        "import compare_methods, predict_digits, mlp_mnist; mlp_mnist.main(['--help'])"
    )
    out, err = python("-c", code, PYTHONPATH=str(ROOT))
    assert "--hidden" in out and not err


def test_a_console_with_few_letters():
    assert "--kernel" in python(ROOT / "svm_mnist.py", "--help", PYTHONIOENCODING="ascii")[0]


def test_loss_logs_open_as_saved():
    clean = (FIXTURES / "format1" / "training_loss.txt").read_text()
    epochs = loss_reader.read(FIXTURES / "format1" / "training_loss.txt")
    assert "".join(map(losslog.line, epochs)) == clean and len(epochs[0]) == 5
    european = "My run\n\nepoch;loss\n" + clean.replace(",", ";").replace(".", ",")
    Path("log.txt").write_text(european, "utf-16")
    assert loss_reader.read("log.txt") == epochs
    Path("log.txt").write_text(clean + "3,oops\n")
    with pytest.raises(InputError, match="line 3"):
        loss_reader.read("log.txt")


def test_requirements_match_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = (ROOT / "requirements.txt").read_text().splitlines()[1:]
    assert listed == project["dependencies"] + project["optional-dependencies"]["notebook"]


def test_the_data_is_described_and_drawn(cli, small_folder):
    status, _, err = cli(
        knn_mnist, "--data", small_folder, "--validation", 50, "--preview", "p.png"
    )
    line = "Data: 550 training, 50 validation, 200 test images of 28x28, in 10 classes: 0, 1, 2"
    assert status == 0 and line in err and np.asarray(Image.open("p.png")).std() > 30


def test_a_preset_on_a_resumed_run_keeps_the_seed_and_reports_the_rest(cli, small_folder):
    flags = "--data", small_folder, "--save", "m.npz", "--epochs", 1, "--hidden", 256
    cli(mlp_mnist, *flags, "--seed", 7, "--deskew", "--zoom", 0.1)
    status, _, err = cli(mlp_mnist, *flags, "--resume", "m.npz", "--preset", "fast")
    assert status == 0 and MLP.load("m.npz").seed == 7 and "--zoom from 0.1 to 0.0" in err
