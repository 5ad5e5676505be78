"""Where code lives, and which way imports point."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, edit, python
from jitdigits.engine import STAND_INS
from jitdigits.methods import METHODS, class_of
from jitdigits.settings import declared


def test_imports_point_one_way():
    """The contracts are in pyproject.toml."""
    code = "import sys; from importlinter import cli; cli.lint_imports(sys.argv[1], no_cache=True)"
    out, _ = python("-c", code, ROOT / "pyproject.toml", PYTHONPATH=str(ROOT), PYTHONUTF8="1")
    assert "6 kept, 0 broken" in out


def test_the_tests_folders_are_the_packages():
    def folders(name):
        return {file.parent.name for file in (ROOT / name).glob("*/*.py")}

    assert folders("tests") - {"fixtures"} == folders("jitdigits")


@pytest.mark.parametrize("script", sorted(ROOT.glob("*_*.py")), ids=lambda path: path.stem)
def test_a_script_imports_no_other(script):
    code = f"import sys, {script.stem}; print(*sys.modules)"
    loaded = set(python("-c", code, PYTHONPATH=str(ROOT))[0].split())
    assert loaded & {path.stem for path in ROOT.glob("*_*.py")} == {script.stem}


def test_the_core_names_no_other_module_even_in_a_string():
    for folder in ("kernels", "jit", "engine"):
        for file in (ROOT / "jitdigits" / folder).glob("*.py"):
            named = set(re.findall(r"jitdigits\.(\w+)", file.read_text("utf-8")))
            assert named <= {"kernels", "jit", "engine", "errors", "support"}, file
    assert all((ROOT / f"jitdigits/engine/{name}.py").exists() for name in STAND_INS.values())


def test_the_manual_lists_what_a_copied_script_imports():
    page = (ROOT / "docs" / "api.md").read_text("utf-8").partition("## A copy of a script")[2]
    rows = dict(re.findall(r"(?m)^\| `([\w.]+)` \| (.*) \|$", page))
    for script in [*ROOT.glob("*_mnist.py"), ROOT / "mlp_xor.py"]:
        for node in ast.parse(script.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jitdigits"):
                listed = rows[node.module.removeprefix("jitdigits.")]
                assert all(f"`{name.name}`" in listed for name in node.names), node.module


def test_the_main_job_has_few_layers():
    code = (
        "import sys, mlp_mnist; mlp_mnist.main(['--train-limit', '99', '--test-limit', '9'])\n"
        "files = [vars(m).get('__file__') for n, m in sys.modules.items() if 'jitdigits' in n]\n"
        "print(*filter(None, files), sep='|')"
    )
    files = list(map(Path, python("-c", code, PYTHONPATH=str(ROOT))[0].splitlines()[-1].split("|")))
    assert sum(len(file.read_text("utf-8").splitlines()) for file in files) <= 8250
    others = {"sources", "downloads", "fine_tuning", "going_on", "onnx_file", "migrations"}
    assert len(files) <= 71 and not others & {file.stem for file in files}
    assert len((ROOT / "mlp_mnist.py").read_text("utf-8").splitlines()) <= 175
    assert max(len(class_of(method).__mro__[1:-1]) for method in METHODS) <= 4


def test_two_files_lie_between_train_and_train_on(few):
    np.savez("set.npz", x_train=few.train.images[:20], y_train=few.train.labels[:20])
    Path("mine.py").write_text((ROOT / "mlp_mnist.py").read_text("utf-8"), "utf-8")
    files = "dict.fromkeys(Path(frame.filename).name for frame in inspect.stack()[::-1])"
    show = f"import inspect; from pathlib import Path; print(*{files})"
    edit("mine.py", "    W, b, own, buffers, masks = net", f"    {show}; exit()")
    out, _ = python("mine.py", "--data", "set.npz", PYTHONPATH=str(ROOT), NUMBA_DISABLE_JIT="1")
    assert out.split("mine.py")[-1].split() == ["contextlib.py", "per_sample.py", "compiler.py"]


def test_a_network_shows_little_but_what_the_scripts_and_the_manual_use():
    texts = [*ROOT.glob("*_*.py"), ROOT / "docs" / "api.md", ROOT / "docs" / "extending.md"]
    words = set(re.findall(r"\w+", " ".join(file.read_text("utf-8") for file in texts)))
    for method in ("mlp", "ann", "cnn"):
        assert {name for name in dir(class_of(method)) if name[0] != "_"} <= words | {
            *declared(class_of(method)),
        }
