"""Compiled kernels on disk. Each test works on its own copy of the project."""

import platform
import shutil
from pathlib import Path

import pytest

from helpers import ROOT, python, start

# The sum of ReLU's output, as a kernel in another file sees it.
PROBE = """
import numpy as np
from jitdigits.kernels.probe import total
print(total(np.float32([-2, 3]), np.zeros(2, np.float32)), sum(total.stats.cache_hits.values()))
"""
CALLER = """
from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dense import relu

@kernel
def total(z, a):
    relu(z, a)
    return a[0] + a[1]
"""


@pytest.fixture(autouse=True)
def _copy(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    shutil.copytree(
        ROOT / "jitdigits", tmp_path / "jitdigits", ignore=shutil.ignore_patterns("__pycache__")
    )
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


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="x86 only")
def test_a_processor_without_wide_vectors():
    """The tuned kernels against their twins again, compiled for plain SSE2."""
    tests = [
        "test_dense_networks.py::test_ann_follows_its_twin",
        "test_cnn.py::test_outputs_and_gradients",
        "test_knn.py::test_real_digits",
    ]
    paths = [ROOT / "tests" / test for test in tests]
    python(
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        *paths,
        NUMBA_CPU_NAME="x86-64",
        NUMBA_CPU_FEATURES="",
    )
