"""The manual's commands and examples, on small data, in a copy of the project."""

import ast
import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mlp_mnist
from benchmarks import pages, timing
from benchmarks.rows import OURS, Race, markdown
from helpers import ROOT, apply_diff, copy_project, python, start

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ON_THE_CODE = [ROOT / "docs" / name for name in ("mathematics.md", "extending.md")]
PAGES = [page.read_text("utf-8") for page in ON_THE_CODE]
SECTIONS = {s.split("\n")[0]: s for page in PAGES for s in page.split("\n## ") if "```sh" in s}
ON_PLAIN_KERNELS = "Change the update", "Exercise: clip the gradient", "Add an L1 penalty"
ON_PLAIN_KERNELS += ("Exercise: max-norm",)


def answers_follow_the_outputs(out):
    if "Test Accuracy" not in out:
        return True
    rows = np.genfromtxt("answers.csv", delimiter=",", names=True)
    accuracy = np.mean(rows["label"] == rows["predicted"])
    return accuracy > 0.6 and f"Test Accuracy: {accuracy:.2%}" in out


EXPECTED = {
    "Exercise: watch the loss": lambda out: (
        re.findall(r"(?m)^image (\d+) loss", out) == [str(n) for n in range(100, 601, 100)]
    ),
    "Exercise: clip the gradient": lambda out: float(out.split()[-1].rstrip("%")) > 60,
    "The whole program": lambda out: float(out.split()[-1].rstrip("%")) > 80,
    "Exercise: a hinge loss": answers_follow_the_outputs,
}


@pytest.mark.slow
@pytest.mark.parametrize("title", SECTIONS)
def test_edits_to_the_code(title, small_folder):
    copy_project()  # the compiled kernels come along
    shutil.copytree(small_folder, "named/mnist")
    for language, text in re.findall(r"```(\w+)\n(.*?)```", SECTIONS[title], re.DOTALL):
        if language == "diff":
            apply_diff(text)
        elif language == "python":
            Path(text.split()[1]).write_text(text)
        for line in text.splitlines() if language == "sh" else []:
            if line.startswith("cp "):
                shutil.copy(*line.split()[1:])
                continue
            variables, words = (part.split() for part in line.split("python "))
            env = dict(variable.split("=") for variable in variables)
            out, err = python(*words, JITDIGITS_DATA="named", **env)
            assert "Test Accuracy" in out or "follows the gradient" in out
            assert ("has been edited" in err) == (title in ON_PLAIN_KERNELS)
            assert EXPECTED.get(title, lambda out: True)(out)


def commands(page):
    """In order: the lines of the shell blocks, and the commands within sentences."""
    pattern = r"```(\w+)\n(.*?)```|`((?:python|make) [^`]*)`"
    for language, block, inline in re.findall(pattern, page, re.DOTALL):
        if inline or language == "sh":
            yield from block.splitlines() or [inline]


def make(words, env):
    """With this Python for the venv. Tests are only collected, and the other targets that take
    minutes or serve for good are only printed."""
    made = [f"--old-file=.venv/{name}" for name in ("ready", "with-test")]
    dry = [] if words[0] in ("run_mnist", "test", "help") else ["--dry-run"]
    env = os.environ | env | {"PYTEST_ADDOPTS": "--collect-only -p no:cacheprovider"}
    env |= {"MAKEFLAGS": "", "ARGS": ""}  # not those of the `make test` that runs us
    command = ["make", *words, *made, *dry, f"PY={sys.executable}"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout, done.stderr + done.stdout[-999:]


def with_free_ports(page):
    with socket.socket() as scheduler, socket.socket() as dashboard:
        for number, free in (("8786", scheduler), ("8787", dashboard)):
            free.bind(("127.0.0.1", 0))
            page = page.replace(number, str(free.getsockname()[1]))
    return page


@pytest.mark.slow
@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_commands_and_python_examples(page, mnist, small, small_folder, monkeypatch):
    copy_project()
    for name in ("Makefile", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, ".")
    for name in ("docs", "tests", "benchmarks"):
        shutil.copytree(ROOT / name, name)
    shutil.copytree(small_folder, "data/mnist")
    monkeypatch.delenv("JITDIGITS_DATA", raising=False)
    Path("scans").mkdir()
    shutil.copy("docs/sample.jpg", "scans")
    own = mnist.train.take(slice(600, 1200))  # new to a model of the small set
    rows = np.column_stack([own.labels, own.images.reshape(600, -1)])
    np.savetxt("my_digits.csv", rows, "%d", ",")
    np.savetxt("train.csv", rows, "%d", ",")
    np.savetxt("test.csv", rows[:, 1:], "%d", ",")
    np.savez("digits.npz", images=small.train.images, labels=small.train.labels)
    for n, (image, label) in enumerate(zip(*small.train.take(slice(100)), strict=True)):
        Path(f"digits/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"digits/{label}/{n}.png")
    Path("table.csv").write_text("file,page,column 1\nscans/sample.jpg,1,069\n")
    Path("fixed.csv").write_text("ImageId,Label\nscans/sample.jpg,721015000314202648963\n")

    text = with_free_ports(page.read_text("utf-8"))
    if page in ON_THE_CODE:  # whose blocks the test above runs
        text = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    with contextlib.ExitStack() as servers:
        for line in commands(text):
            words = shlex.split(line, comments=True)
            env = dict([words.pop(0).split("=")]) if "=" in words[0] else {}
            if words[0] == "make":
                make(words[1:], env)
            elif words[0] == "dask":
                server = servers.enter_context(start("-m", *words))
                servers.callback(server.terminate)
                assert any(re.search("Scheduler at|Registered to", said) for said in server.stderr)
            else:
                assert words[0] == "python" and python(*words[1:], **env)[0], line
    if examples := re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        assert python("-c", "".join(examples))[0]


def test_make_results_fills_each_place_and_names_the_strongest_peer():
    table = markdown([Race("work", {"PyTorch": 9.0, OURS: 2.0, "JAX": 1.0})])
    assert "| work | 2.0 s | JAX: 1.0 s | 0.50x | PyTorch: 9.0 s |" in table
    page = "a\n<!-- results: mlp -->\nold\n<!-- end -->\nb"
    assert pages.filled(page, {"mlp": table}) == page.replace("old", f"\n{table}\n")


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_rounds_that_disagree_are_measured_again():
    times = iter([9.0, 9.5, 1.0, 1.2, 1.1])
    assert timing.medians({OURS: lambda: next(times)}, 3) == {OURS: 1.1}


def test_the_readme_shows_the_scripts_own_loop():
    [shown] = re.findall(r"```py\n(.*?)```", MANUAL[0].read_text("utf-8"), re.DOTALL)
    assert textwrap.indent(shown, "    ") in (ROOT / "mlp_mnist.py").read_text("utf-8")


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_a_blank_line_parts_each_marker_from_its_table(page):
    assert not re.search(r"results: \w+ -->\n.|.\n<!-- end|end -->\n.", page.read_text("utf-8"))


def test_the_worked_image_is_what_the_kernels_give():
    section = PAGES[0].partition("### One image, by hand")[2].partition("\n#")[0]
    shown = {
        name: np.float32(ast.literal_eval(values))
        for name, values in re.findall(r"(\w+) = (\[[-0-9., \[\]]+\])", section)
    }
    x, W1, W2 = (shown[name] for name in ("x", "W1", "W2"))
    z, a, dz, da = ((np.zeros(2, "f"), np.zeros(2, "f")) for _ in range(4))
    mlp_mnist.forward((W1, W2), (np.zeros(2, "f"),) * 2, None, x, z, a, None)
    mlp_mnist.backward((W1, W2), None, (x, z, a, dz, da), None, 1)
    ours = {"z1": z[0], "a1": a[0], "z2": z[1], "p": a[1], "dz2": dz[1], "da1": da[0], "dz1": dz[0]}
    for name, values in ours.items():
        assert shown[name] == pytest.approx(values, abs=0.005), name
