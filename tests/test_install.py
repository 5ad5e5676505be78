"""What `make` does about the Python that it finds, and what Windows users meet."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, python, slow, write_pictures
from jitdigits.errors import describe
from mlp_mnist import MLP

needs_make = pytest.mark.skipif(not shutil.which("make") or os.name == "nt", reason="needs make")

# A Python of some version, whose venvs are copies of itself and whose pip installs nothing.
PYTHON = """#!/bin/sh
case "$1 $2" in
    -c*) exit {status};;
    "-m pip") [ ! -e .venv/no-pip ] && echo "$*" | grep -qE -e '--version|--no-user';;
    "-m ensurepip") rm .venv/no-pip;;
    "-m venv") rm -rf .venv; mkdir -p .venv/bin; cp "$0" .venv/bin/python;;
    mlp_xor*) echo trained by {version};;
esac
"""


def make(**versions):
    shutil.copy(ROOT / "Makefile", ".")
    Path("pyproject.toml").touch()
    for name in ("python3", *(f"python3.{minor}" for minor in range(11, 16))):
        Path(name).write_text(PYTHON.format(version=name, status=int(name not in versions)))
        Path(name).chmod(0o755)
    env = {"PATH": os.getcwd() + os.pathsep + os.environ["PATH"]}
    return subprocess.run(["make", "run_xor"], env=env, capture_output=True, text=True)


@needs_make
def test_make_finds_a_new_enough_python_and_rebuilds_an_unusable_venv():
    refused = make()
    assert refused.returncode and "needs Python 3.11 or newer" in refused.stderr.splitlines()[0]
    assert "trained by python3.12" in make(**{"python3.12": True}).stdout
    shutil.copy("python3", ".venv/bin/python")  # too old, though the venv looks finished
    rebuilt = make(**{"python3.13": True}).stdout
    assert "Installing" in rebuilt and "trained by python3.13" in rebuilt


@needs_make
def test_make_rebuilds_the_venv_of_a_renamed_folder(monkeypatch):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    assert "Making .venv" in make(python3=True).stdout
    assert "Making .venv" not in make(python3=True).stdout
    Path.cwd().rename("../new")
    assert "Making .venv" in make(python3=True).stdout


@pytest.mark.parametrize("script", ["mlp", *map(slow, ["ann", "cnn", "knn", "svm"])])
def test_beside_another_numba_the_plain_kernels_train(script, small_folder):
    """CI also runs the main job on a real Numba 0.61."""
    code = (
        "import sys, numba; numba.__version__ = '0.61.2'\n"
        "sys.modules['jitdigits.jit.cache'] = sys.modules['jitdigits.engine.simd'] = None\n"
        f"import {script}_mnist as script; script.main()"
    )
    flags = [] if script in ("knn", "svm") else ["--epochs", 1]
    out, err = python("-c", code, "--data", small_folder, *flags, PYTHONPATH=str(ROOT))
    assert "Test Accuracy" in out and err.count('pip install "numba==0.68.*"') == 1


@needs_make
@pytest.mark.parametrize("python", ["usable", "too old", "absent"])
def test_make_clears_no_folder_that_it_did_not_make(python):
    Path(".venv/bin").mkdir(parents=True)
    Path(".venv/notes.txt").write_text("mine")
    Path(".venv/no-pip").touch()  # as uv makes it
    if python != "absent":
        Path(".venv/bin/python").write_text(
            PYTHON.format(version="uv", status=int(python != "usable"))
        )
        Path(".venv/bin/python").chmod(0o755)
    done = make(python3=True)
    assert "trained by uv" in done.stdout if python == "usable" else "VENV=" in done.stderr
    assert Path(".venv/notes.txt").exists() and not Path(".venv/made-by-make").exists()


def test_isal_and_the_heic_library_are_not_needed_for_the_rest():
    code = (
        "import sys; sys.modules['isal'] = sys.modules['pillow_heif'] = None\n"
        "from jitdigits import datasets; from jitdigits.inputs import pictures\n"
        "print(datasets.load().test.labels[:3], pictures.page(sys.argv[1]).of)"
    )
    assert python("-c", code, ROOT / "docs/sample.jpg", PYTHONPATH=str(ROOT))[0] == "[7 2 1] 1\n"


def test_redirected_output_in_code_page_1252_with_other_names(few):
    folder, classes = Path("my données"), np.array(["fünf", "七", "ж"])
    write_pictures(folder / "set", few.train.images, classes[few.train.labels % 3])
    outputs = {"--save": "m.npz", "--json": "r.json", "--log": "log", "--predictions": "p.csv"}
    flags = [word for flag, name in outputs.items() for word in (flag, folder / name)]
    command = [sys.executable, ROOT / "mlp_mnist.py", "--data", folder / "set", "--report", *flags]
    env = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0"}
    done = subprocess.run(command, env=env, capture_output=True)
    assert done.returncode == 0 and "fünf".encode("cp1252") in done.stdout, done.stderr
    assert set(json.loads((folder / "r.json").read_bytes())["classes"]) == set(classes)
    assert "score_七" in (folder / "p.csv").read_text("utf-8")


def test_saving_over_a_model_that_is_open(few):
    MLP(epochs=0).fit(*few.train).save("m.npz")
    loaded = MLP.load("m.npz")
    loaded.save("m.npz")  # loading leaves no file open
    with open("m.npz", "rb"):
        try:
            loaded.set_params(seed=1).fit(*few.train).save("m.npz")
            expected = 1
        except PermissionError as error:  # as on Windows
            assert "close it" in describe(error)
            expected = 0
    assert MLP.load("m.npz").seed == expected and os.listdir() == ["m.npz"]
