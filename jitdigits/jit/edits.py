"""Which functions of the textbook have been edited.

fingerprints.txt lists each as we wrote it, and each file of kernels. See tools/fingerprints.py.
"""

import functools
import importlib
from pathlib import Path

from jitdigits.errors import KernelError, notify
from jitdigits.jit.stamps import (
    Function,
    Watch,
    as_written,
    digest,
    fingerprint,
    is_outdated,
    python_of,
    with_callees,
)

FINGERPRINTS = Path(__file__).with_name("fingerprints.txt")
KERNELS = Path(__file__).parents[1] / "kernels"
DECLARE_IT = "make it one of the script's own arrays, as docs/extending.md shows"

used: set[Function] = set()  # the functions, as written, that this process has had a use for


@functools.cache
def accepted() -> dict[str, str]:
    """Each fingerprint's owner, as "jitdigits.kernels.dense:relu" or "jitdigits.kernels.dense"."""
    return dict(line.split() for line in FINGERPRINTS.read_text("ascii").splitlines())


def file_fingerprints() -> dict[str, str]:
    files = [file for file in sorted(KERNELS.glob("[a-z]*.py")) if file.stem.isidentifier()]
    return {digest(f.read_text("utf-8"))[:8]: f"jitdigits.kernels.{f.stem}" for f in files}


def is_function(value: object) -> bool:
    return hasattr(python_of(value), "__code__")  # type: ignore[arg-type]


def is_textbook(function: Function) -> bool:
    """The kernels, all that lies outside the package, and any module that says IS_TEXTBOOK."""
    module = str(function.__module__)
    if module.startswith("jitdigits.kernels.") or not module.startswith("jitdigits."):
        return True
    return "IS_TEXTBOOK" in getattr(python_of(function), "__globals__", ())


def is_edited(function: Function) -> bool:
    """A new function counts as edited too. An unchanged copy, in whatever file, does not."""
    return is_textbook(function) and fingerprint(function) not in accepted()


def edited_in(*roots: Function) -> list[Function]:
    return list(filter(is_edited, with_callees(*roots)))


def refuse_change(watch: Watch) -> None:
    """For the middle of a run, whose code cannot follow a change."""
    if name := watch.changed():
        raise KernelError(
            f"{name} has changed during training, but Numba froze it when it compiled; {DECLARE_IT}"
        )


def refuse_outdated(functions: list[Function]) -> None:
    for function in filter(is_outdated, functions):
        raise KernelError(
            f"{function.__name__} has been edited and loaded again, but its callers still have the "
            "old code; restart the notebook's kernel"
        )


def notice_unused() -> None:
    """Name each edited kernel that this process has had no use for."""
    for mark, module in file_fingerprints().items():
        if mark not in accepted():
            for name, function in vars(importlib.import_module(module)).items():
                is_ours = f"{module}:{name}" in accepted().values()
                if is_ours and as_written(function) not in used and is_edited(function):
                    notify(f"{name} has been edited, but this run has no use for it")
