"""An edit to the textbook takes effect, whole. Each test edits its own copy of the project."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers import ROOT, copy_project, edit, python, slow, start
from jitdigits import engine
from jitdigits.jit import edits
from tools import fingerprints

DENSE = "jitdigits/kernels/dense.py"
OPTIMISERS = "jitdigits/kernels/optimisers.py"
BATCHES = "jitdigits/kernels/batches.py"
FIRST_LAYER = "    matvec(W[0], x, b[0], z[0])"
RELU_AS_TANH = DENSE, "max(z[j], ZERO)", "np.tanh(z[j])"
SMALL = {
    "mlp": "--epochs 1 --hidden 9",
    "ann": "--epochs 1 --hidden 9",
    "cnn": "--epochs 1 --layers conv2x3-max2-relu",
    "knn": "",
    "svm": "--kernel rbf",
}


@pytest.fixture(autouse=True)
def _copy(monkeypatch, small):
    """The choice of engine is the same in the interpreter, which spares the compiling."""
    copy_project(leave_out="*.nbc")
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    X, y = small.train.images[:16, 4::4, 4::4], small.train.labels[:16] % 3
    np.savez("set.npz", x_train=X, y_train=y, x_test=X[:2] // 2, y_test=y[:2])


def answers(method, engine, **env):
    flags = "--data", "set.npz", "--engine", engine, "--save", "m.npz", *SMALL[method].split()
    _, err = python(f"{method}_mnist.py", *flags, **env)
    notices = [line for line in err.splitlines() if not line.startswith("Compiling")]
    return np.load("m.npz")["probe_answers"], notices


def test_every_stand_in_is_for_the_textbook_as_it_stands():
    def functions(table):
        return {mark: name for mark, name in table.items() if ":" in name}

    advice = "make the edit to any stand-in too, then run `make fingerprints`"
    assert functions(fingerprints.textbook()) == functions(edits.accepted()), advice
    assert engine.STAND_INS.keys() <= {name.partition(":")[2] for name in edits.accepted().values()}


@pytest.mark.parametrize(
    ("method", "file", "old", "new", "named"),
    [
        ("mlp", DENSE, "-= step * x[i]", "-= step * x[i] + lr * W[j, i]", "sgd_update"),
        slow("ann", DENSE, "total = b[j]", "total = 99 * b[j]", "matvec"),
        slow("mlp", DENSE, "(255)", "(255) - 0.5", "scaled_pixels"),
        ("mlp", *RELU_AS_TANH, None),
        slow("mlp", "mlp_mnist.py", "dz[0], lr)", "dz[0], 9 * lr)", None),
        ("cnn", "jitdigits/kernels/conv.py", "z_row[:] = b[o]", "z_row[:] = 1", "conv_forward"),
        slow("cnn", "jitdigits/kernels/pool.py", "top = max(top,", "top = min(top,", "max_pool"),
        slow("cnn", *RELU_AS_TANH, None),
        slow(
            "knn",
            "jitdigits/kernels/neighbours.py",
            "difference * difference",
            "abs(difference)",
            "squared_distance",
        ),
        slow(
            "svm",
            "jitdigits/kernels/smo.py",
            "-gamma * total",
            "-gamma * total * 99",
            "kernel_value",
        ),
        slow("svm", "svm_mnist.py", "< problem.tolerance", "< 1.99", "smo"),
    ],
)
def test_both_engines_follow_an_edit(method, file, old, new, named):
    before, _ = answers(method, "tuned")
    edit(file, old, new)
    (tuned, notices), (plain, none) = answers(method, "tuned"), answers(method, "plain")
    assert_allclose(tuned, plain, rtol=1e-4, atol=1e-5)
    assert np.abs(tuned - before).max() > 1e-3 and not none
    assert named in notices[0] if named else not notices


@pytest.mark.parametrize(
    "flags", ["--batch 4", slow("--momentum 0.5"), slow("--optimizer adam --dropout 0.2")]
)
@pytest.mark.parametrize(
    "change",
    [
        ("mlp_mnist.py", "batch, 0, s, lr)", "batch, 0, s, -lr)"),
        (DENSE, "total = b[j]", "total = b[j] + j"),
        (BATCHES, "+= gradient * x[i]", "+= gradient * x[i] + 1"),
    ],
    ids=["train_on", "matvec", "add_gradient"],
)
def test_an_edit_takes_effect_under_every_setting(monkeypatch, flags, change):
    monkeypatch.setitem(SMALL, "mlp", f"{SMALL['mlp']} {flags}")
    before, _ = answers("mlp", "tuned")
    edit(*change)
    assert np.abs(answers("mlp", "tuned")[0] - before).max() > 1e-4


@pytest.mark.parametrize(
    ("method", "name", "change"),
    [
        ("cnn", "matvec", (DENSE, "total = b[j]", "total = 99 * b[j]")),
        ("mlp", "max_pool", ("jitdigits/kernels/pool.py", "max(top,", "min(top,")),
        ("mlp", "add_gradient", (BATCHES, "+= gradient * x[i]", "+= x[i]")),
        ("mlp", "scramble", ("jitdigits/kernels/dropout.py", "range(2)", "range(3)")),
    ],
)
def test_an_edit_that_a_run_has_no_use_for_is_named(method, name, change):
    edit(*change)
    assert answers(method, "tuned")[1] == [
        f"warning: {name} has been edited, but this run has no use for it"
    ]


@pytest.mark.slow
def test_inspection_follows_an_edit_to_the_step():
    code = (
        "import numpy as np; from mlp_mnist import MLP; X = np.load('set.npz')['x_train']\n"
        "model = MLP(hidden=9, epochs=0).fit(X, np.arange(16) % 3)\n"
        "print(model.activations(X)[0].max(), abs(model.input_gradient(X, [0] * 16)).max())"
    )
    assert all(map(float, python("-c", code)[0].split()))
    edit("mlp_mnist.py", "relu(z[n], a[n])", "z[n][:] = a[n][:] = 0")
    assert python("-c", code)[0].split() == ["0.0", "0.0"]


@pytest.mark.slow
def test_weight_decay_reaches_the_first_layer_of_the_compiled_engine():
    norms = []
    for _ in range(2):
        _, notices = answers("mlp", "tuned", NUMBA_DISABLE_JIT="0")
        norms.append((np.linalg.norm(np.load("m.npz")["W1"]), len(notices)))
        edit(DENSE, "-= step * x[i]", "-= step * x[i] + 5 * lr * W[j, i]")
    assert norms[0][1] == 0 and norms[1] == (pytest.approx(norms[0][0] * 0.95**16, rel=0.05), 1)


def test_comments_and_layout_are_no_edit():
    edit(DENSE, '"""z = W x + b"""', '"""Mine."""\n    # My note.\n')
    edit(DENSE, "W[j, i] * x[i]", "(W[j,i]*x[i])")
    assert answers("mlp", "tuned")[1] == []


@pytest.mark.slow
def test_a_saved_model_is_refused_once_the_mathematics_has_changed():
    answers("mlp", "tuned")
    load = "-c", "from mlp_mnist import MLP; MLP.load('m.npz')"
    assert not python(*load)[1]
    edit(*RELU_AS_TANH)
    assert "m.npz: this mlp model was trained with another forward" in start(*load).communicate()[1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_an_editors_lock_file_is_ignored():
    Path("jitdigits/kernels/.#dense.py").symlink_to("someone@somewhere.1234")
    python("compare_methods.py", "--methods", "knn", "--data", "set.npz")
    [result] = Path().glob("comparison/runs/*/result.json")
    assert json.loads(result.read_text())["status"] == "done"


@pytest.mark.parametrize(
    ("script", "file", "old", "new", "layer"),
    [
        (
            "mlp_mnist.py --hidden 5-6",
            DENSE,
            "gradient if z[j] > 0 else ZERO",
            "gradient",
            "2 (6 units)",
        ),
        ("mlp_mnist.py", DENSE, "b[j] -= step", "b[j] -= 1.01 * step", "2 (3 units)"),
        (
            "ann_mnist.py",
            "ann_mnist.py",
            "sigmoid_backward(h, dh, d1)",
            "d1[:] = dh",
            "1 (16 units)",
        ),
        (
            "cnn_mnist.py --layers conv1x2-tanh",
            "jitdigits/kernels/activations.py",
            "ONE - a[j] * a[j]",
            "ONE - a[j]",
            "1 (conv1x2-tanh)",
        ),
    ],
)
@pytest.mark.slow
def test_check_gradients_names_the_layer(script, file, old, new, layer):
    edit(file, old, new)
    process = start(*script.split(), "--check-gradients")
    out, err = process.communicate()
    assert process.returncode == 1 and "WRONG" in out and f"layer {layer} is wrong" in err


@pytest.fixture
def compiling(monkeypatch):
    copy_project()
    monkeypatch.delenv("NUMBA_DISABLE_JIT")
    monkeypatch.delenv("NUMBA_BOUNDSCHECK")  # as a student has it


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "is_packed"),
    [
        ("W[0][0] += 0.1", True),
        ("x = x * x", True),
        ("z[0][0] = len(x) / 49", True),
        ("b[1][0] += 0.1", False),
        ("z[0][0] = 7", False),
    ],
)
def test_code_that_looks_into_packed_arrays_runs_on_the_plain_kernels(compiling, line, is_packed):
    before, _ = answers("mlp", "tuned")
    lines = [line, FIRST_LAYER.strip()] if line.startswith("x") else [FIRST_LAYER.strip(), line]
    edit("mlp_mnist.py", FIRST_LAYER, "    " + "; ".join(lines))
    (tuned, notices), (plain, _) = answers("mlp", "tuned"), answers("mlp", "plain")
    assert_allclose(tuned, plain, rtol=1e-4, atol=1e-5)
    assert np.abs(tuned - before).max() > 1e-3
    assert ["forward has been edited to use W, dW or x" in n for n in notices] == [True] * is_packed


@pytest.mark.parametrize("method", ["mlp", slow("cnn")])
def test_the_norm_of_a_batchs_whole_gradient_can_be_clipped(monkeypatch, method):
    clip = "    scale /= 1000 * abs(scale) * np.sqrt(np.sum(sums[first:end] ** 2))\n"
    change = OPTIMISERS, "    for i in range(np.uint64", clip + "    for i in range(np.uint64"
    if method == "mlp":  # as CHANGELOG.md has it
        step = "            optimiser_step(W[0]"
        squares = "np.sum(batch.dW[n] ** 2) + np.sum(batch.db[n] ** 2)"
        clip = f"            lr /= 1000 * np.sqrt(sum([{squares} for n in range(len(W))])) / 16\n"
        change = "mlp_mnist.py", step, clip + step
    edit(*change)
    weights = []
    for name, epochs in [("tuned", 0), ("tuned", 1), ("plain", 1)]:
        flags = f"{SMALL[method].partition('1 ')[2]} --batch 16 --lr 1 --epochs {epochs}"
        with monkeypatch.context() as patch:
            patch.setitem(SMALL, method, flags)
            answers(method, name)
        with np.load("m.npz") as stored:
            weights.append(np.concatenate([stored[k].ravel() for k in ("W1", "b1", "W2", "b2")]))
    assert_allclose(weights[1], weights[2], atol=1e-6)
    assert np.linalg.norm(weights[1] - weights[0]) == pytest.approx(0.001, rel=0.01)


@pytest.mark.parametrize(
    ("script", "file", "old", "new", "words"),
    [
        ("mlp", "mlp_mnist.py", "relu(z[n]", "reul(z[n]", "in forward|reul"),
        ("mlp", "mlp_mnist.py", "backward(z[n], da", "backward(z[n + 1], da", "in backward|shapes"),
        slow("mlp", "mlp_mnist.py", "x, dz[0], lr)  #", "x, dz[1], lr)  #", "in update|sgd_update"),
        slow("mlp", "mlp_mnist.py", "a[-1], label, dz", "a[-1], label + 1, dz", "backward|ndex"),
        slow("mlp", DENSE, "max(z[j], ZERO)", "max(z[j + 1], ZERO)", "in relu|IndexError"),
        slow("mlp", DENSE, "max(z[j], ZERO)", "max(z, ZERO)", "in relu"),
        slow("mlp", "mlp_mnist.py", "@njit\ndef update", "def update", "update"),
        slow("ann", DENSE, "W[j, i] * x[i]", "W[i, j] * x[i]", "in matvec|IndexError"),
        slow("cnn", DENSE, "max(z[j], ZERO)", "max(z[j], ZER0)", "in relu|ZER0"),
        slow("cnn", DENSE, "max(z[j], ZERO)", "np.maxx(z[j], ZERO)", "in relu|maxx"),
        slow("cnn", DENSE, "max(z[j], ZERO)", "max(z[j + 1], ZERO)", "relu|out of bounds"),
        slow("knn", "jitdigits/kernels/neighbours.py", "(v[i])", "(v[i + 1])", "squared_distance"),
        slow("svm", "jitdigits/kernels/smo.py", "-gamma * total", "-gama * total", "in kernel_v"),
    ],
)
def test_a_slip_gets_a_short_error_with_its_place(compiling, script, file, old, new, words):
    edit(file, old, new)
    process = start(f"{script}_mnist.py", "--data", "set.npz", *SMALL[script].split())
    error = process.communicate()[1].partition("error: ")[2]
    assert process.returncode == 1 and 1 < len(error.splitlines()) <= 4
    assert all(word in error for word in [f"{Path(file).name}, line ", *words.split("|")]), error


def test_a_flag_with_nothing_to_act_on_is_refused():
    edit("mlp_mnist.py", "        relu(z[n], a[n])", "        a[n][:] = np.sin(z[n])")
    process = start("mlp_mnist.py", "--data", "set.npz", "--activation", "tanh")
    assert "--activation acts on relu" in process.communicate()[1] and process.returncode == 1


@pytest.mark.slow
def test_code_that_a_copy_has_compiled_outlives_the_copy(compiling, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path("cache").resolve()))
    shutil.copy("mlp_mnist.py", "mine.py")
    python("-c", "import mine; mine.main(['--data', 'set.npz'])")
    Path("mine.py").unlink()
    assert "Compiling" not in python("mlp_mnist.py", "--data", "set.npz")[1]


def test_a_debugger_stops_in_the_loop():
    stop = "import threading; assert threading.current_thread().name == 'MainThread'; print('here')"
    edit("mlp_mnist.py", FIRST_LAYER, f"    {stop}\n{FIRST_LAYER}")
    flags = "--data set.npz --hidden 9 --epochs 1 --rotate 5 --threads 2"
    assert python("mlp_mnist.py", *flags.split())[0].count("here") == 16 + 2


@pytest.mark.slow
def test_a_copy_of_the_script_is_as_fast_as_the_original(compiling):
    Path("elsewhere").mkdir()
    shutil.copy("mlp_mnist.py", "elsewhere/mine.py")
    code = (
        "import numpy as np; from elsewhere.mine import MLP; y = np.arange(4)\n"
        "s = MLP(epochs=0, threads=2).fit(X := np.ones((4, 784)), y).trainer(X).stepper\n"
        "print(s.is_tuned, s.buffers.x.threads)"
    )
    assert python("-c", code, NUMBA_NUM_THREADS="2") == ("True 2\n", "")


@pytest.mark.parametrize("engine", ["plain", slow("tuned")])
def test_the_cnns_step_shows_live_values(compiling, engine):
    edit("cnn_mnist.py", "    shard_losses(z,", "    print('z', z[0, 0])\n    shard_losses(z,")
    flags = *SMALL["cnn"].split(), "--data", "set.npz", "--batch", 4, "--engine", engine
    seen = [line for line in python("cnn_mnist.py", *flags)[0].splitlines() if line[:2] == "z "]
    assert len(set(seen[:4])) == 4


def test_make_fingerprints_cannot_hide_an_edit_behind_a_stand_in():
    shutil.copytree(ROOT / "tools", "tools")
    before, _ = answers("mlp", "tuned")
    edit(DENSE, "step = lr * dz[j]", "step = lr * min(max(dz[j], -0.2), 0.2)")
    process = start("-m", "tools.fingerprints")
    assert "would hide the edit to sgd_update" in process.communicate()[1] and process.returncode
    after, notices = answers("mlp", "tuned")
    assert np.abs(after - before).max() > 1e-3 and "sgd_update has been edited" in notices[0]

    edit(DENSE, "min(max(dz[j], -0.2), 0.2)", "dz[j]")
    edit(*RELU_AS_TANH)  # which has no stand-in
    python("-m", "tools.fingerprints")
    assert Path("jitdigits/jit/fingerprints.txt").read_text() != edits.FINGERPRINTS.read_text()


AUTORELOAD = """
import os, numpy as np
from pathlib import Path
from IPython.core.interactiveshell import InteractiveShell
shell, file = InteractiveShell.instance(), Path("jitdigits/kernels/dense.py")
fit = "print('least', MLP(hidden=9, epochs=1).fit(X, np.arange(16) % 3).activations(X)[0].min())"
shell.run_cell("%load_ext autoreload\\n%autoreload 2")
shell.run_cell("import numpy as np; from mlp_mnist import MLP")
shell.run_cell("X = np.load('set.npz')['x_train']; " + fit)
file.write_text(file.read_text("utf-8").replace("max(z[j], ZERO)", "np.tanh(z[j])"), "utf-8")
os.utime(file, (file.stat().st_mtime + 5,) * 2)
shell.run_cell(fit)
"""


@pytest.mark.slow
def test_under_autoreload_an_edit_takes_effect_or_a_line_says_to_restart(compiling):
    pytest.importorskip("IPython")
    out, _ = python("-c", AUTORELOAD, IPYTHONDIR=str(Path("ipython").resolve()))
    first, *second = re.findall(r"(?m)^least (\S+)$", out)
    assert float(first) == 0
    assert float(second[0]) < 0 if second else "restart the notebook's kernel" in out


@pytest.mark.slow
def test_a_script_that_falls_back_on_the_plain_kernels_is_cached(compiling):
    edit("mlp_mnist.py", FIRST_LAYER, f"    x[0] = 0\n{FIRST_LAYER}")
    first, second = (python("mlp_mnist.py", "--data", "set.npz")[1] for _ in range(2))
    assert "Compiling" in first and "Compiling" not in second and "slower plain code" in second


@pytest.mark.slow
def test_xor_with_a_third_column_names_the_shapes(compiling):
    edit("mlp_xor.py", "1.0, 1.0]])", "1.0, 1.0]])[:, [0, 1, 1]].copy()")
    process = start("mlp_xor.py")
    assert "matvec: [(4, 2), (3,)" in process.communicate()[1] and process.returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize(("script", "last"), [("mlp_xor", "Predicted"), ("mlp_mnist", "Accuracy")])
def test_a_script_that_is_pasted_into_a_notebooks_cell_trains(compiling, script, last):
    nbformat, nbclient = map(pytest.importorskip, ("nbformat", "nbclient"))
    text = Path(f"{script}.py").read_text("utf-8").replace("epochs: int = 10", "epochs: int = 1")
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(text)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JITDIGITS_DATA", str(ROOT / "data"))
        nbclient.execute(book)
    shown = "".join(output.get("text", "") for output in book.cells[0].outputs)
    assert last in shown and "warning" not in shown
