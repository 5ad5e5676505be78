"""Compiled kernels on disk. Each test works on its own copy of the project."""

import tomllib
from pathlib import Path

import numba
import pytest

from helpers import ROOT, copy_project, python, start
from jitdigits.engine.packed import PackedType

# The sum of ReLU's output, as a kernel in another file sees it.
PROBE = """
import numpy as np
from jitdigits.kernels.probe import total
print(total(np.float32([-2, 3]), np.zeros(2, np.float32)), sum(total.stats.cache_hits.values()))
"""
CALLER = """
from jitdigits.jit.compiler import kernel
from jitdigits.kernels.dense import relu

@kernel
def total(z, a):
    relu(z, a)
    return a[0] + a[1]
"""


@pytest.fixture(autouse=True)
def _copy(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    copy_project(leave_out="__pycache__")
    (tmp_path / "jitdigits/kernels/probe.py").write_text(CALLER)


def probe(**env):
    return python("-c", PROBE, **env)[0].split()


def test_first_runs_at_once_then_damage_then_an_edit():
    for process in [start("-c", PROBE) for _ in range(3)]:
        assert process.communicate()[0].startswith("3.0")
    assert probe() == ["3.0", "1"]

    for file in Path().rglob("*.nbc"):
        file.write_bytes(file.read_bytes()[:99])
    assert probe() == ["3.0", "0"]

    dense = Path("jitdigits/kernels/dense.py")
    dense.write_text(
        dense.read_text("utf-8").replace("max(z[j], ZERO)", "max(z[j], z[j] / 2)"), "utf-8"
    )
    assert probe() == ["2.0", "0"]


@pytest.mark.slow
def test_code_of_another_optimiser_setting_is_kept_apart():
    assert probe(NUMBA_OPT="1") == probe(NUMBA_LOOP_VECTORIZE="0") == probe() == ["3.0", "0"]
    assert probe(NUMBA_OPT="1") == probe() == ["3.0", "1"]


def test_packed_types_differ_by_their_fields():
    first, second = (PackedType("Pair", {"values": kind}) for kind in (numba.f4[:], numba.f8[:]))
    assert first != second and repr(first) != repr(second)


@pytest.mark.slow
def test_a_kernel_in_ones_own_script_follows_its_edits():
    script = (
        "import numpy as np"
        + CALLER.replace("a[1]", "a[1] * GAIN")
        + """
GAIN = 1
print(total(np.float32([-2, 3]), np.zeros(2, np.float32)), sum(total.stats.cache_hits.values()))
"""
    )
    edits = [("", ""), ("", ""), ("a[0] +", "1 +"), ("GAIN = 1", "GAIN = 2")]
    outputs = []
    for edit in edits:
        Path("mine.py").write_text(script.replace(*edit))
        outputs.append(python("mine.py")[0].split())
    assert outputs == [["3.0", "0"], ["3.0", "1"], ["4.0", "0"], ["6.0", "0"]]


@pytest.mark.slow
def test_an_edit_that_is_reloaded_and_reverted_leaves_no_trace():
    session = """
import importlib, pathlib, numpy as np
from jitdigits.kernels import dense, probe
file = pathlib.Path(dense.__file__)
original, z = file.read_text("utf-8"), np.float32([-2, 3])
file.write_text(original.replace("max(z[j], ZERO)", "max(z[j], z[j] / 2)"), "utf-8")
importlib.reload(dense), importlib.reload(probe)
file.write_text(original, "utf-8")
print(probe.total(z, z.copy()))
"""
    assert python("-c", session)[0].split() == ["2.0"]
    assert probe()[0] == "3.0"


def test_only_the_minor_version_of_numba_that_runs_here_may_be_installed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    major, minor = numba.version_info.short
    assert f"numba>={major}.{minor},<{major}.{minor + 1}" in project["dependencies"]


@pytest.mark.slow
def test_a_cached_kernel_may_use_numbas_own_library():
    """Loading skips most of Numba's set-up, but hashing, random numbers and BLAS must link."""
    more = "len({'a', 'b'}) + np.dot(z, z) + np.random.randint(7, 8) + sorted([5, 4])[0]"
    Path("jitdigits/kernels/probe.py").write_text(
        "import numpy as np" + CALLER.replace("a[0] + a[1]", more)
    )
    assert [probe(), probe()] == [["26.0", "0"], ["26.0", "1"]]


def test_nowhere_to_write():
    Path("jitdigits/kernels/__pycache__").touch()  # a file in the way stops root, too
    Path("home").touch()
    assert probe(HOME="home", XDG_CACHE_HOME="home/cache") == ["3.0", "0"]
