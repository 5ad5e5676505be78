"""An edit to the textbook takes effect, whole. Each test edits its own copy of the project."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import knn_mnist
import mlp_mnist
import svm_mnist
from helpers import copy_project, edit, python, start
from jitdigits.jit import engines
from jitdigits.jit.stamps import fingerprint
from jitdigits.kernels.tuned import STAND_INS
from jitdigits.network import per_sample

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
    np.savez("set.npz", x_train=X, y_train=y, x_test=X[:2], y_test=y[:2])


def answers(method, engine, **env):
    flags = "--data", "set.npz", "--engine", engine, "--save", "m.npz", *SMALL[method].split()
    _, err = python(f"{method}_mnist.py", *flags, **env)
    notices = [line for line in err.splitlines() if not line.startswith("Compiling")]
    return np.load("m.npz")["probe_answers"], notices


def test_every_stand_in_is_for_the_textbook_as_it_stands():
    scripts = vars(knn_mnist) | vars(svm_mnist) | vars(per_sample)
    now = {}
    for name, (module, _) in STAND_INS.items():
        textbook = vars(importlib.import_module(f"jitdigits.kernels.{module}")) | scripts
        now[name] = module, fingerprint(textbook[name])
    assert now == STAND_INS, "make the edit to the stand-in too, then note the new fingerprint"
    assert engines.tuned_copy(mlp_mnist.sgd_steps, {"W", "xs"})


@pytest.mark.parametrize(
    ("method", "file", "old", "new", "named"),
    [
        ("mlp", DENSE, "-= step * x[i]", "-= step * x[i] + lr * W[j, i]", "sgd_update"),
        ("ann", DENSE, "total = b[j]", "total = 99 * b[j]", "matvec"),
        ("mlp", "mlp_mnist.py", "    # Forward.", "    W[0][0] += 0.1", "sgd_step uses W"),
        ("mlp", "mlp_mnist.py", "    # Forward.", "    x = x * x", "sgd_step uses x"),
        ("mlp", "jitdigits/training/per_sample.py", "(255)", "(255) - 0.5", "scaled_pixels"),
        ("mlp", *RELU_AS_TANH, None),
        ("mlp", "mlp_mnist.py", "dz[0], lr)", "dz[0], 9 * lr)", None),
        ("cnn", "jitdigits/kernels/conv.py", "z_row[:] = b[o]", "z_row[:] = 1", "conv_forward"),
        ("cnn", "jitdigits/kernels/pool.py", "top = max(top,", "top = min(top,", "max_pool"),
        ("cnn", *RELU_AS_TANH, None),
        (
            "knn",
            "jitdigits/kernels/neighbours.py",
            "difference * difference",
            "abs(difference)",
            "brute_force",
        ),
        ("svm", "jitdigits/kernels/smo.py", "-gamma * total", "-gamma * total * 99", "smo"),
        ("svm", "svm_mnist.py", "< problem.tolerance", "< 1.99", "smo"),
    ],
)
def test_both_engines_follow_an_edit(method, file, old, new, named):
    before, _ = answers(method, "tuned")
    edit(file, old, new)
    (tuned, notices), (plain, none) = answers(method, "tuned"), answers(method, "plain")
    assert_allclose(tuned, plain, rtol=1e-4, atol=1e-5)
    assert np.abs(tuned - before).max() > 1e-3 and not none
    assert named in notices[0] if named else not notices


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
def test_check_gradients_names_the_layer(script, file, old, new, layer):
    edit(file, old, new)
    process = start(*script.split(), "--check-gradients")
    out, err = process.communicate()
    assert process.returncode == 1 and "WRONG" in out and f"layer {layer} is wrong" in err
