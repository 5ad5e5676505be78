"""Where code lives, and which way imports point."""

import pytest

from helpers import ROOT, python
from jitdigits.methods import METHODS, class_of


def test_imports_point_one_way():
    """The contracts are in pyproject.toml."""
    code = "import sys; from importlinter import cli; cli.lint_imports(sys.argv[1], no_cache=True)"
    out, _ = python("-c", code, ROOT / "pyproject.toml", PYTHONPATH=str(ROOT), PYTHONUTF8="1")
    assert "5 kept, 0 broken" in out


def test_the_tests_folders_are_the_packages():
    def folders(name):
        return {file.parent.name for file in (ROOT / name).glob("*/*.py")}

    assert folders("tests") - {"fixtures"} == folders("jitdigits")


@pytest.mark.parametrize("script", sorted(ROOT.glob("*_*.py")), ids=lambda path: path.stem)
def test_a_script_imports_no_other(script):
    code = f"import sys, {script.stem}; print(*sys.modules)"
    loaded = set(python("-c", code, PYTHONPATH=str(ROOT))[0].split())
    assert loaded & {path.stem for path in ROOT.glob("*_*.py")} == {script.stem}


def test_the_main_job_has_few_layers():
    code = (
        "import sys, mlp_mnist; mlp_mnist.main(['--train-limit', '99', '--test-limit', '9'])\n"
        "print(sum(name.startswith(('jitdigits', 'idx', 'mlp_')) for name in sys.modules))"
    )
    assert int(python("-c", code, PYTHONPATH=str(ROOT))[0].split()[-1]) <= 60
    assert len((ROOT / "mlp_mnist.py").read_text("utf-8").splitlines()) <= 175
    assert max(len(class_of(method).__mro__[1:-1]) for method in METHODS) <= 4
