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
from jitdigits import notebook
from jitdigits.photo.reader import FINDER_FILE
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
    for old, new, claim in reversed(edits):  # each runs after its cell, as an edited copy of it
        n = next(n for n, c in enumerate(book.cells) if c.cell_type == "code" and old in c.source)
        copy = [book.cells[n].source.replace(old, new)] if new else []
        for fitted in re.findall(r"(?m)^(\w+) = fit_each", book.cells[n].source):
            claim = claim.replace("models", fitted)
        book.cells[n + 1 : n + 1] = map(nbformat.v4.new_code_cell, [*copy, f"assert {claim}"])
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
    for name, (images, labels) in (("mine.csv", small.train), ("test.csv", small.test)):
        np.savetxt(name, np.column_stack([labels, images.reshape(len(labels), -1)]), "%d", ",")
    model = KNN(engine="plain").fit(*small.train)
    model.save("model.npz")
    test_file = "test.csv" if has_test_file else None
    kinds, printed = run("inspect_model", MODEL="model.npz", DATA="mine.csv", TEST_DATA=test_file)
    assert kinds.count("image/png") == 2 and ".py:" not in printed
    assert (f"{model.score(*small.test):.2%} of 200" in printed) == has_test_file
    assert ("600 test images are exact copies of training images" in printed) != has_test_file


@pytest.mark.slow
def test_inspect_model_without_a_model():
    kinds, printed = run("inspect_model")
    assert kinds.count("image/png") == 3 and "newly trained" in printed


def test_the_pad_opens_a_saved_model(small):
    KNN(engine="plain").fit(*small.train).save("model.npz")
    assert "application/vnd.jupyter.widget-view+json" in run("draw_a_digit", MODEL="model.npz")[0]


def best(name):
    return f"max(e['validation_accuracy'] for e in models[{name!r}].history_)"


def epoch(name, n):
    return f"models[{name!r}].history_[{n}]['validation_accuracy']"


def shares(name):
    """What layer 1 gets of the last layer's gradient, in each epoch."""
    return f"(e['gradient_norms'][0] / e['gradient_norms'][-1] for e in models[{name!r}].history_)"


HIDDEN, LINEAR, FIVE = (
    best("a hidden layer"),
    best("softmax regression"),
    '"64-64-64-64-64", lr=0.01',
)
GAP = "np.abs(np.subtract(measured, claimed)).max()"
ERROR, PAPER = "np.mean((copies - originals) ** 2)", "abs(copies[originals == 0]).mean()"
CURED = (
    "[model.score(*validation) - models['no cure'].score(*validation) for model in models.values()]"
)

# A part of a cell, what a student types in its place, and what the text claims of the result.
CLAIMS = [
    ("compiled = njit", None, "np.allclose(z, W @ x + b) and compiled.signatures"),
    ('{"hidden": 128}', None, f"(one_layer := {HIDDEN}) > {LINEAR} + 0.03"),
    ('{"hidden": 128}', '{"hidden": "128-64"}', f"abs({HIDDEN} - one_layer) < 0.015"),
    ('{"hidden": 128}', '{"hidden": 8}', f"{HIDDEN} < {LINEAR}"),
    ('["softmax regression"])', '["a hidden layer"])', "len(_.axes) == 8"),
    ("rates = [", None, f"max({best('lr 0.0001')}, high := {best('lr 0.1')}) < {best('lr 0.01')}"),
    ("0.0001, 0.001, 0.01, 0.1", "1, 10", f"max({best('lr 1')}, {best('lr 10')}) < 0.15"),
    ('"constant"', '"linear"', f"{best('lr 0.1')} > high + 0.05"),
    ("[0.0001, 0.001, 0.01, 0.1]", "0.01", "list(models) == ['lr 0.01']"),
    (FIVE, None, f"{best('sigmoid')} < 0.15 and min({best('relu')}, {best('tanh')}) > 0.9"),
    (FIVE, None, f"max{shares('sigmoid')} < 0.01"),
    (FIVE, None, f"all(1 / 5 < x < 5 for x in [*{shares('relu')}, *{shares('tanh')}])"),
    (FIVE, FIVE[:-2] + "1", "all(model.score(*validation) < 0.3 for model in models.values())"),
    (FIVE, '"64-64-64", lr=0.01', f"{epoch('sigmoid', 0)} < 0.4 < 0.9 < {epoch('sigmoid', -1)}"),
    ('["relu", "tanh", "sigmoid"]', '("relu")', "list(models) == ['relu']"),
    ('{"batch": 32}', None, f"{best('batch 32')} + 0.02 < {best('batch 32, momentum 0.9')}"),
    ('{"batch": 32}', '{"batch": 32, "lr": 0.32}', f"{best('batch 32')} > 0.95"),
    (
        '{"batch": 32}',
        '{"batch": 32, "optimizer": "adam", "lr": 0.001}',
        f"{best('batch 32')} > 0.94",
    ),
    ('{"batch": 32}', '{"batch": 32, "lr": 1e7}', "'batch 32' not in models"),  # it diverges
    ("cures = {", None, f"(gain := min({CURED}[1:])) > 0.03"),
    ('"decay": 5', '"decay": 50', f"{CURED}[1] < 0"),
    ("< 0.2", "< 0", f"max({CURED}) < gain / 2"),
    ("fit_each(cures,", "fit_each({'alone': {}},", "len(panels) == 1"),
    ("h, rng = 0.01", None, f"(gap := {GAP}) < 1e-3"),
    ("h, rng = 0.01", "h, rng = 2", f"{GAP} > 100 * gap"),
    ("h, rng = 0.01", "h, rng = 1e-7", f"{GAP} > 100 * gap"),
    ("epsilon = ", None, "model.score(X, y) > 0.94 and model.score(adversarial, y) < 0.5"),
    ("epsilon = ", None, "fit(hidden=None).score(adversarial, y) < 0.5"),
    (
        "np.sign(gradient)",
        "np.random.choice([-1, 1], X.shape)",
        "model.score(adversarial, y) > 0.9",
    ),
    ("dy = y - x", None, f"{ERROR} < 0.025 and (paper := {PAPER})"),  # blank copies have 0.1
    ("rng = 32", "rng = 4", f"0.04 < {ERROR} < 0.07"),
    ("dy = y - x", "dy = np.clip(y - x, -0.2, 0.2)", f"{ERROR} < 0.03 and {PAPER} < 0.9 * paper"),
    ("final = ", None, "np.array_equal(final.W[0], MLP().fit(*fresh).W[0])"),
]
FRESH = "datasets.load(train_limit=10_000).train"  # which no edit above can have changed


@pytest.mark.slow
def test_the_lab_shows_what_it_claims_and_each_exercise_has_an_answer():
    kinds, printed = run("lab", edits=[(*edit, c.replace("fresh", FRESH)) for *edit, c in CLAIMS])
    assert "error" not in kinds, printed
    assert kinds.count("image/png") == 10 + sum(bool(new) for _, new, _ in CLAIMS)
    assert "text/markdown" in kinds and "batch 32: training diverged" in printed
    assert "Note: sigmoid: the model predicts one class" in printed


def test_the_manual_is_shown_in_place_of_a_link():
    shown = notebook.manual("mathematics", "The MLP").data
    assert "| `z1 = W1 x + b1` |" in shown and "Σ" in shown and "](" not in shown
    assert not any(".md)" in book.read_text("utf-8") for book in ROOT.glob("notebooks/*.ipynb"))


@pytest.mark.slow
def test_a_notice_is_given_once_in_a_cell():
    twice = "from jitdigits.errors import notify; notify('x'); notify('x')"
    edit = "notebook.speak_plainly()", twice, "LOGS"
    assert run("training_plots", 3, [edit, edit])[1] == "Note: x.\n" * 2


@pytest.mark.slow
def test_a_misspelt_setting_is_one_line():
    kinds, shown = run("lab", 4, [("    return models", "    return models\nfit(hiden=8)", "True")])
    assert kinds == ["error"] and "no setting hiden" in shown and "\n" not in shown


@pytest.mark.parametrize(
    ("name", "names", "words"),
    [
        ("lab", {"DATA": "typo.csv"}, "DATA typo.csv: no such file"),
        ("lab", {"DATA": "~/few.npz"}, "VALIDATION_IMAGES 2000 leaves none"),
        ("draw_a_digit", {"MODEL": "typo.npz"}, "MODEL: typo.npz"),
        ("inspect_model", {"MODEL": "typo.npz"}, "MODEL: typo.npz"),
        ("inspect_model", {"MODEL": ["model.npz"]}, "one path"),
        ("inspect_model", {"MODEL": str(FINDER_FILE)}, "is a taught reader"),
        ("inspect_model", {"READING": {"invrt": True}}, "READING has no invrt"),
    ],
)
@pytest.mark.slow
def test_a_slip_is_one_line_that_names_the_variable(few, tmp_path, monkeypatch, name, names, words):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    np.savez("few.npz", x=few.train.images, y=few.train.labels)
    kinds, shown = run(name, **names)
    assert kinds == ["error"] and words in shown and "\n" not in shown and "--" not in shown


@pytest.mark.slow
def test_a_slip_leaves_no_earlier_model_to_draw(small):
    KNN(engine="plain").fit(*small.train).save("model.npz")
    book = nbformat.read(ROOT / "notebooks" / "inspect_model.ipynb", 4)
    code = [cell.source for cell in book.cells if cell.cell_type == "code"]
    named = "[text.get_text() for text in _.texts]"
    cells = [*code[:2], "MODEL = 'model.npz'", *code[2:4], named, "MODEL = 'typo.npz'", *code[2:]]
    book.cells = list(map(nbformat.v4.new_code_cell, cells))
    NotebookClient(book, allow_errors=True, resources={"metadata": {"path": "notebooks"}}).execute()
    assert "KNN from model.npz" in book.cells[5].outputs[0].data["text/plain"]
    for cell in book.cells[-3:]:
        [[line]] = [output.traceback for output in cell.outputs]
        assert "no model is loaded" in line
