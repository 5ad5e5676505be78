"""The notebooks run as Jupyter runs them: in notebooks/, with the user's files one folder up."""

import re
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from helpers import FIXTURES, ROOT
from knn_mnist import KNN


@pytest.fixture(autouse=True)
def _project(monkeypatch, tmp_path):
    Path("notebooks").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))


def run(name, cells=None, edits=(), **names):
    """With the cell of names edited. Returns the kinds of output, and all that was printed."""
    book = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    book.cells = book.cells[:cells]
    for variable, value in names.items():
        assert re.search(rf"(?m)^{variable} = ", book.cells[1].source)
        book.cells[1].source += f"\n{variable} = {value!r}"
    for old, new in edits:  # each runs as a copy of its cell, after the cell itself
        [n] = [n for n, c in enumerate(book.cells) if c.cell_type == "code" and old in c.source][:1]
        book.cells.insert(n + 1, nbformat.v4.new_code_cell(book.cells[n].source.replace(old, new)))
    client = NotebookClient(book, resources={"metadata": {"path": "notebooks"}})
    try:
        client.execute()
    except CellExecutionError:
        [error] = [o for cell in book.cells for o in cell.get("outputs", []) if "traceback" in o]
        return ["error"], "\n".join(error.traceback)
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
@pytest.mark.slow
def test_inspect_model(small, has_test_file):
    for name, (images, labels) in (("mine.csv", small.train), ("held.csv", small.test)):
        np.savetxt(name, np.column_stack([labels, images.reshape(len(labels), -1)]), "%d", ",")
    model = KNN(engine="plain").fit(*small.train)
    model.save("model.npz")
    test_file = "held.csv" if has_test_file else None
    kinds, printed = run("inspect_model", DATA="mine.csv", TEST_DATA=test_file)
    assert kinds.count("image/png") == 2 and ".py:" not in printed
    assert (f"{model.score(*small.test):.2%} of 200" in printed) == has_test_file
    assert ("Note: the model was trained on these images" in printed) != has_test_file


@pytest.mark.slow
def test_inspect_model_without_a_model():
    kinds, printed = run("inspect_model")
    assert kinds.count("image/png") == 3 and "newly trained" in printed


def test_the_pad_opens_a_saved_model(small):
    KNN(engine="plain").fit(*small.train).save("model.npz")
    assert "application/vnd.jupyter.widget-view+json" in run("draw_a_digit", MODEL="model.npz")[0]


# What each "Try" of the lab asks for, as an edit to its cell.
SUGGESTIONS = [
    ('first_layer(models["softmax regression"])', 'first_layer(models["a hidden layer"])'),
    ('{"hidden": 128}', '{"hidden": 8}'),
    ('{"hidden": 128}', '{"hidden": "128-64"}'),
    ("0.01, 0.1\n", "0.01, 0.1, 1, 10\n"),
    ('"constant"', '"linear"'),
    ('"64-64-64", lr=0.01', '"64-64-64", lr=0.1'),
    ('"64-64-64", lr=0.01', '"64-64-64-64-64", lr=0.1'),
    ('{"batch": 32}', '{"batch": 32, "lr": 0.32}'),
    ('{"batch": 32}', '{"batch": 32, "optimizer": "adam", "lr": 0.001}'),
    ('{"batch": 32}', '{"batch": 32, "lr": 1e7}'),  # diverges, whatever the processor's rounding
    ('"decay": 5', '"decay": 50'),
    ("< 0.2", "< 0"),
    ("h, rng = 0.01", "h, rng = 2"),
    ("h, rng = 0.01", "h, rng = 1e-7"),
    ("np.sign(gradient)", "np.random.choice([-1, 1], X.shape)"),
    ("model.score(adversarial", "fit(hidden=None).score(adversarial"),
    ("units, pixels, rng = 32", "units, pixels, rng = 4"),
    ("dy = y - x", "dy = np.sign(y - x)"),
]


@pytest.mark.slow
def test_the_lab_shows_what_it_says_and_survives_its_exercises():
    kinds, printed = run("lab")
    assert kinds.count("image/png") == 10
    assert float(re.search(r"largest difference is (\S+)", printed)[1]) < 1e-3
    before, after = map(float, re.search(r"(\S+)% correct before, (\S+)% after", printed).groups())
    assert before > 94 and after < 50
    uncured, *cured = map(float, re.findall(r"(\S+)% on the validation set", printed))
    assert len(cured) == 3 and min(cured) > uncured + 3
    assert float(re.search(r"squared error is (\S+)", printed)[1]) < 0.025  # blank copies: 0.1

    kinds, edited = run("lab", edits=SUGGESTIONS)
    assert "error" not in kinds, edited
    assert "batch 32: training diverged" in edited
    assert kinds.count("image/png") == 10 + len(SUGGESTIONS)
    assert edited.splitlines()[-1] == printed.splitlines()[-1]  # the final score


@pytest.mark.parametrize(
    ("name", "names", "words"),
    [
        ("lab", {"DATA": "typo.csv"}, "DATA typo.csv: no such file"),
        ("lab", {"DATA": "~/few.npz"}, "VALIDATION_IMAGES 2000 leaves none"),
        ("draw_a_digit", {"MODEL": "typo.npz"}, "MODEL: typo.npz"),
    ],
)
@pytest.mark.slow
def test_a_slip_is_one_line_that_names_the_variable(few, tmp_path, monkeypatch, name, names, words):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    np.savez("few.npz", x=few.train.images, y=few.train.labels)
    kinds, shown = run(name, **names)
    assert kinds == ["error"] and words in shown and "\n" not in shown and "--" not in shown
