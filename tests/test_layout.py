"""Where code lives, and which way imports point."""

from collections import Counter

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


def test_xor_needs_only_the_flag_parser():
    out, _ = python("-c", "import sys, mlp_xor; print(*sys.modules)", PYTHONPATH=str(ROOT))
    ours = {name for name in out.split() if name.startswith(("jitdigits", "idx", "PIL"))}
    assert ours == {
        "jitdigits",
        "jitdigits.support",
        "jitdigits.support.flags",
        "jitdigits.interrupts",
    }
