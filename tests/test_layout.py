"""Where code lives, and which way imports point."""

from collections import Counter

import pytest

from helpers import ROOT, python


def test_imports_point_one_way():
    """The contracts are in pyproject.toml."""
    code = "import sys; from importlinter import cli; cli.lint_imports(sys.argv[1], no_cache=True)"
    out, _ = python("-c", code, ROOT / "pyproject.toml", PYTHONPATH=str(ROOT), PYTHONUTF8="1")
    assert "3 kept, 0 broken" in out


def test_only_a_stand_in_shares_its_name():
    files = list((ROOT / "jitdigits").rglob("[a-z]*.py"))
    stand_ins = [f for f in files if f.parent.name == "tuned" and f.parents[1] / f.name in files]
    names = Counter(file.name for file in files if file not in stand_ins)
    assert [name for name in names if names[name] > 1] == []


@pytest.mark.parametrize("script", sorted(ROOT.glob("*_*.py")), ids=lambda path: path.stem)
def test_a_script_imports_no_other_and_no_numba_until_it_runs(script):
    code = f"import sys, {script.stem}; print(*sys.modules)"
    loaded = set(python("-c", code, PYTHONPATH=str(ROOT))[0].split())
    assert loaded & {"numba", *(path.stem for path in ROOT.glob("*_*.py"))} == {script.stem}
