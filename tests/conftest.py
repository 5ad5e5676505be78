"""Kernels run with bounds checks in every test, and no test touches the user's cache."""

import os
import sys

os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process of a test compiles its imports

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from jitdigits.engine import buffers  # noqa: E402

if floats := os.environ.get("TEST_REGISTER_FLOATS"):  # the tiles of another processor, on this one
    buffers.register_floats = lambda: int(floats)

from helpers import write_idx_set  # noqa: E402
from jitdigits import datasets  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cache = tmp_path_factory.getbasetemp() / "cache"
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: cache / name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))  # for the processes that a test starts


@pytest.fixture(autouse=True)
def _no_notebook(monkeypatch):
    """Once a test has imported ipykernel, slow work in later ones would draw progress bars."""
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)


@pytest.fixture(scope="session")
def mnist():
    return datasets.load()


@pytest.fixture(scope="session")
def small(mnist):
    return datasets.Dataset(mnist.train.take(slice(600)), None, mnist.test.take(slice(200)))


@pytest.fixture
def few(small):
    return datasets.Dataset(small.train.take(slice(60)), None, small.test.take(slice(40)))


@pytest.fixture(scope="session")
def small_folder(small, tmp_path_factory):
    return write_idx_set(tmp_path_factory.mktemp("small"), small.train, small.test)


@pytest.fixture
def any_kind(monkeypatch):
    """Leaves only the guard of a run's own inputs, which the check of suffixes would hide."""
    monkeypatch.setattr("jitdigits.support.outputs.check_suffix", lambda flag, name: None)


@pytest.fixture
def cli(capsys):
    """Run a script's main(). Returns its exit status, stdout and stderr."""

    def run(script, *args):
        try:
            script.main([str(arg) for arg in args])
            status = 0
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run
