"""An edit to the textbook takes effect, whole. Each test edits its own copy of the project."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers import ROOT, copy_project, edit, python, slow, start
from jitdigits.jit import edits, engines

DENSE = "jitdigits/kernels/dense.py"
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
    copy_project()
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    X, y = small.train.images[:16, 4::4, 4::4], small.train.labels[:16] % 3
    np.savez("set.npz", x_train=X, y_train=y, x_test=X[:2] // 2, y_test=y[:2])


def answers(method, engine, **env):
    flags = "--data", "set.npz", "--engine", engine, "--save", "m.npz", *SMALL[method].split()
    _, err = python(f"{method}_mnist.py", *flags, **env)
    notices = [line for line in err.splitlines() if not line.startswith("Compiling")]
    return np.load("m.npz")["probe_answers"], notices


def test_every_stand_in_is_for_the_textbook_as_it_stands():
    shutil.copytree(ROOT / "tools", "tools")
    written = edits.FINGERPRINTS.read_text()
    python("-m", "tools.fingerprints")
    advice = "make the edit to any stand-in too, then run `make fingerprints`"
    assert Path("jitdigits/jit/fingerprints.txt").read_text() == written, advice
    assert engines.STAND_INS.keys() <= {word.rpartition(".")[2] for word in written.split()}


@pytest.mark.parametrize(
    ("method", "file", "old", "new", "named"),
    [
        ("mlp", DENSE, "-= step * x[i]", "-= step * x[i] + lr * W[j, i]", "sgd_update"),
        slow("ann", DENSE, "total = b[j]", "total = 99 * b[j]", "matvec"),
        slow("mlp", "mlp_mnist.py", "    # Forward.", "    W[0][0] += 0.1", "sgd_step uses W"),
        slow("mlp", "mlp_mnist.py", "    # Forward.", "    x = x * x", "sgd_step uses x"),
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
        ("mlp_mnist.py", "dz[0], lr)", "dz[0], -lr)"),
        (DENSE, "total = b[j]", "total = b[j] + j"),
        (DENSE, "-= step * x[i]", "-= step * x[i] + lr * W[j, i]"),
    ],
    ids=["sgd_step", "matvec", "sgd_update"],
)
def test_an_edit_takes_effect_under_every_setting(monkeypatch, flags, change):
    monkeypatch.setitem(SMALL, "mlp", f"{SMALL['mlp']} {flags}")
    before, _ = answers("mlp", "tuned")
    edit(*change)
    assert np.abs(answers("mlp", "tuned")[0] - before).max() > 1e-4


def test_an_edit_that_a_run_has_no_use_for_is_named():
    edit(DENSE, "total = b[j]", "total = 99 * b[j]")
    assert answers("cnn", "tuned")[1] == [
        "warning: matvec has been edited, but this run has no use for it"
    ]


@pytest.mark.slow
def test_inspection_follows_an_edit_to_the_step():
    code = (
        "import numpy as np; from mlp_mnist import MLP; X = np.load('set.npz')['x_train']\n"
        "model = MLP(hidden=9, epochs=0).fit(X, np.arange(16) % 3)\n"
        "print(model.activations(X)[0].max(), abs(model.input_gradient(X, [0] * 16)).max())"
    )
    assert all(map(float, python("-c", code)[0].split()))
    edit("mlp_mnist.py", "activation.forward(z[n], a[n])", "z[n][:] = a[n][:] = 0")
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
def test_a_saved_model_notices_that_the_mathematics_has_changed():
    answers("mlp", "tuned")
    load = "-c", "from mlp_mnist import MLP; MLP.load('m.npz')"
    assert not python(*load)[1]
    edit(*RELU_AS_TANH)
    assert "no longer gives the answers" in python(*load)[1]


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
