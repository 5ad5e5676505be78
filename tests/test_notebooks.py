"""The notebooks run as Jupyter runs them: in notebooks/, with the user's files one folder up."""

import re
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from helpers import FIXTURES, ROOT
from knn_mnist import KNN


@pytest.fixture(autouse=True)
def _project(monkeypatch, tmp_path):
    Path("notebooks").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))


def run(name, cells=None, **names):
    """With the cell of names edited. Returns the kinds of output, and all that was printed."""
    book = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    book.cells = book.cells[:cells]
    for variable, value in names.items():
        assert re.search(rf"(?m)^{variable} = ", book.cells[1].source)
        book.cells[1].source += f"\n{variable} = {value!r}"
    NotebookClient(book, resources={"metadata": {"path": "notebooks"}}).execute()
    outputs = [output for cell in book.cells for output in cell.get("outputs", [])]
    kinds = [kind for output in outputs for kind in output.get("data", [])]
    return kinds, "".join(output.get("text", "") for output in outputs)


def test_logs_are_found_in_the_root(tmp_path):
    shutil.copy(FIXTURES / "format1" / "training_loss.txt", "run2.txt")
    kinds, printed = run("training_plots", 4, LOGS=["run2.txt", "run3.txt"])
    assert "image/png" in kinds and "run2" not in printed
    assert f"There is no {tmp_path / 'run3.txt'}" in printed


@pytest.mark.slow
def test_training_plots():
    shutil.copy(FIXTURES / "format1" / "training_loss.txt", ".")
    assert run("training_plots")[0].count("image/png") == 3


@pytest.mark.parametrize("has_test_file", [True, False])
def test_inspect_model(small, has_test_file):
    for name, (images, labels) in (("mine.csv", small.train), ("held.csv", small.test)):
        np.savetxt(name, np.column_stack([labels, images.reshape(len(labels), -1)]), "%d", ",")
    model = KNN(engine="plain").fit(*small.train)
    model.save("model.npz")
    test_file = "held.csv" if has_test_file else None
    kinds, printed = run("inspect_model", DATA="mine.csv", TEST_DATA=test_file)
    assert kinds.count("image/png") == 2
    assert (f"{model.score(*small.test):.2%} of 200" in printed) == has_test_file
    assert ("trained on these images" in printed) != has_test_file


@pytest.mark.slow
def test_inspect_model_without_a_model():
    kinds, printed = run("inspect_model")
    assert kinds.count("image/png") == 3 and "newly trained" in printed


def test_the_pad_opens_a_saved_model(small):
    KNN(engine="plain").fit(*small.train).save("model.npz")
    assert "application/vnd.jupyter.widget-view+json" in run("draw_a_digit", MODEL="model.npz")[0]


@pytest.mark.slow
def test_the_lab_shows_what_it_says():
    kinds, printed = run("lab")
    assert kinds.count("image/png") == 8
    assert float(re.search(r"largest difference is (\S+)", printed)[1]) < 1e-3
    before, after = map(float, re.search(r"(\S+)% correct before, (\S+)% after", printed).groups())
    assert before > 94 and after < 50
    uncured, *cured = map(float, re.findall(r"(\S+)% on the validation set", printed))
    assert len(cured) == 3 and min(cured) > uncured + 3
