import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from helpers import FIXTURES, ROOT
from jitdigits import plots
from predict_digits import load_model


def outputs_of(name, folder, before=""):
    book = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    book.cells.insert(0, nbformat.v4.new_code_cell(before))
    NotebookClient(book, resources={"metadata": {"path": folder}}).execute()
    return [
        kind
        for cell in book.cells
        for out in cell.get("outputs", [])
        for kind in out.get("data", [])
    ]


@pytest.fixture(autouse=True)
def _importable(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))


def test_training_plots(tmp_path):
    shutil.copy(FIXTURES / "format1" / "training_loss.txt", tmp_path)
    assert outputs_of("training_plots", tmp_path).count("image/png") == 3


def test_inspect_model(tmp_path):
    assert outputs_of("inspect_model", tmp_path).count("image/png") == 3


def test_draw_a_digit(tmp_path):
    assert "application/vnd.jupyter.widget-view+json" in outputs_of("draw_a_digit", tmp_path)


def test_a_missing_log_says_what_to_run(capsys):
    assert plots.training(["training_loss.txt"]) is None
    assert "python mlp_mnist.py" in capsys.readouterr().out


@pytest.mark.parametrize("method", ["ann", "cnn", "knn", "svm"])
def test_every_method_can_be_inspected(method, small):
    model = load_model(FIXTURES / "format1" / f"{method}.npz")
    images, labels = small.test.images[:, ::2, ::2], small.test.labels
    title = plots.confusion(model, images, labels).axes[0].get_title()
    assert title == f"{model.score(images, labels):.2%} correct"
    assert len(plots.mistakes(model, images, labels, 3).axes) == 3
    assert (plots.first_layer(model) is None) == (method in ("knn", "svm"))
