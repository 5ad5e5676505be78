"""What users wrote or stored with a release still works. The fixtures are never made again."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import compare_methods
from helpers import FIXTURES, ROOT, go_on, python
from jitdigits.jit.compiler import Kernel, kernel, rebuilt
from jitdigits.jit.stamps import with_callees
from jitdigits.kernels import dense
from mlp_mnist import MLP
from predict_digits import load_model

METHODS = ["mlp", "ann", "cnn", "knn", "svm"]


def expected(version, name, file="scores.json"):
    return json.loads((FIXTURES / f"format{version}" / file).read_text())[name]


@pytest.mark.filterwarnings("error::jitdigits.errors.Notice")
@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("method", METHODS)
def test_model_files_and_pickles_still_open(version, method, mnist):
    stored = FIXTURES / f"format{version}" / method
    filed = load_model(stored.with_suffix(".npz"))
    pickled = pickle.loads(stored.with_suffix(".pickle").read_bytes())
    for model in (filed, pickled, pickle.loads(pickle.dumps(pickled))):
        images = mnist.test.images[:4, ::2, ::2]
        scores = model._confidences(images)
        if method == "svm" and version < 4:  # whose scores were shares of the pairwise votes
            scores = np.rint(model.decision_function(images)) / (len(model.classes_) - 1)
        assert_allclose(scores, expected(version, method), atol=1e-4)
    filed.save("filed.npz")
    pickled.save("pickled.npz")
    for name, array in np.load("filed.npz").items():
        assert_array_equal(np.load("pickled.npz")[name], array)


@pytest.mark.parametrize("method", METHODS)
def test_a_pickle_names_no_module_but_its_script(method):
    model = load_model(FIXTURES / "format1" / f"{method}.npz").set_params(threads=1, seed=5)
    model.note_ = "mine"
    assert b"jitdigits" not in pickle.dumps(model)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin.get_params() == model.get_params() and twin.note_ == "mine"
        assert twin.settings_ == model.settings_


def test_an_unfitted_pickle():
    model = pickle.loads((FIXTURES / "format1" / "unfitted.pickle").read_bytes())
    assert pickle.loads(pickle.dumps(model)).get_params() == MLP(hidden=7, threads=1).get_params()


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("*/*_to_resume.npz")), ids=lambda f: f.stem)
def test_a_released_model_resumes_as_it_did(file, mnist):
    model, version, method = load_model(file), file.parent.name[-1], file.stem.split("_to_")[0]
    go_on(model, mnist.train.images[:300, ::2, ::2], mnist.train.labels[:300], epochs=2)
    scores = model.predict_proba(mnist.test.images[:4, ::2, ::2])
    assert_allclose(scores, expected(version, method, "resumed_scores.json"), atol=1e-4)


def test_a_released_sweep_is_kept_whole_and_its_runs_are_done_again(cli):
    shutil.copytree(FIXTURES / "format1" / "sweep", "comparison")
    before = {p: p.read_bytes() for p in Path("comparison").rglob("*") if p.is_file()}
    flags = "--methods knn --quick --train-limit 120 --test-limit 40"
    status, out, err = cli(compare_methods, *flags.split())
    assert status == 0 and "0 of 1 runs are already" in err and "damaged" not in err
    [old] = [json.loads(content) for p, content in before.items() if p.match("knn-*/result.json")]
    assert f"{old['scores'][0]['accuracy']:.2%}" in out
    for path, content in before.items():
        is_table = path.parent.name == "comparison"
        assert (path.parent / "earlier/1" / path.name if is_table else path).read_bytes() == content


def test_a_copy_of_this_releases_script_still_trains(small_folder):
    copy, flags = (
        FIXTURES / "format5" / "mlp_mnist_copy.py",
        ("--data", small_folder, "--epochs", 3),
    )
    out, err = python(copy, *flags, "--save", "m.npz", PYTHONPATH=str(ROOT))
    assert float(out.split()[-1].rstrip("%")) > 70 and "warning" not in err


def test_the_released_example_script(small_folder):
    folder = FIXTURES / "format3"
    flags = "--data", small_folder, "--power", 1, "--save", "m.npz"
    out, _ = python(folder / "centroid_mnist.py", *flags, PYTHONPATH=str(ROOT))
    code = (
        f"import sys; sys.path.append({str(folder)!r}); from centroid_mnist import Centroid\n"
        "import pickle; from jitdigits import datasets\n"
        "model = pickle.loads(pickle.dumps(Centroid.load('m.npz')))\n"
        "print(f'{model.score(*datasets.load(sys.argv[1]).test):.2%}')"
    )
    accuracy = python("-c", code, small_folder, PYTHONPATH=str(ROOT))[0]
    assert out.endswith(f"Test Accuracy: {accuracy}") and float(accuracy[:-2]) > 50


def test_the_single_kernels_of_dense():
    W, x, b = np.float32([[1, 2], [-3, 1]]), np.float32([1, 1]), np.float32([0, 1])
    z, a, p, dz, da = np.zeros((5, 2), np.float32)
    dense.matvec(W, x, b, z)
    dense.relu(z, a)
    dense.softmax(a, p)
    assert dense.cross_entropy(a, p, 1) == pytest.approx(np.log(1 + np.exp(dense.largest(z))))
    dense.softmax_cross_entropy_backward(p, 1, da)
    dense.relu_backward(z, da, dz)
    dense.matvec_backward(W, dz, da)
    dense.sgd_update(W, b, x, dz, 1.0)
    assert_allclose([da, W[0]], [[p[0], 2 * p[0]], [1 - p[0], 2 - p[0]]], rtol=1e-5)


def test_a_users_kernel_calls_the_textbook_with_our_options():
    @kernel
    def layer(W, x, z):
        dense.matvec(W, x, z, z)
        return 2 * dense.largest(z)

    assert layer(np.ones((2, 3), "f"), np.ones(3, "f"), np.float32([0, 1])) == 8
    assert all(isinstance(callee, Kernel) for callee in with_callees(rebuilt(layer)))
