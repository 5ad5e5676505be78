"""Where code lives, and which way imports point."""

from collections import Counter

import pytest

from helpers import ROOT, python
from jitdigits.methods import METHODS, class_of


def test_imports_point_one_way():
    """The contracts are in pyproject.toml."""
    code = "import sys; from importlinter import cli; cli.lint_imports(sys.argv[1], no_cache=True)"
    out, _ = python("-c", code, ROOT / "pyproject.toml", PYTHONPATH=str(ROOT), PYTHONUTF8="1")
    assert "3 kept, 0 broken" in out


def test_only_a_stand_in_shares_its_name():
    files, kernels = list((ROOT / "jitdigits").rglob("[a-z]*.py")), ROOT / "jitdigits/kernels"
    stand_ins = [f for f in files if f.parent.name == "engine" and kernels / f.name in files]
    names = Counter(file.name for file in files if file not in stand_ins)
    assert [name for name in names if names[name] > 1] == []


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
    assert len((ROOT / "mlp_mnist.py").read_text("utf-8").splitlines()) <= 160
    assert max(len(class_of(method).__mro__[1:-1]) for method in METHODS) <= 4
