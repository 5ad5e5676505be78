import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import idx
from jitdigits.inputs.options import checked_options
from jitdigits.inputs.sources import Source
from jitdigits.network import going_on

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
HOT = np.eye(10, dtype=np.uint8)
DARK_PIXELS = """canvas => canvas.getContext("2d").getImageData(0, 0, 280, 280).data
    .filter((value, i) => i % 4 == 0 && value < 128).length"""
NAMES = [
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]


def write_idx_set(folder, train, test=(), rename=lambda name: name):
    for name, array in zip(NAMES, [*train, *test], strict=False):
        path = Path(folder, rename(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        idx.write(path, array)
    return folder


def assert_same(data, expected):
    for ours, theirs in zip(
        [*data.train, *data.test], [*expected.train, *expected.test], strict=True
    ):
        assert_array_equal(ours, theirs)


def write_pictures(folder, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(folder, str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"{folder}/{label}/{number}.png")


def flat(images):
    return images.reshape(len(images), -1)


def table(path, *columns, sep=","):
    np.savetxt(path, np.column_stack(columns), "%.6g", sep)


def png(image):
    Image.fromarray(image).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def flat_pictures(folder, images, name="{}.png"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for i, image in enumerate(images):
        Path(folder, name.format(i)).write_bytes(png(image))


def read_set(path, labels=None, **options):
    """The training images of a path, in their own order, with nothing held out."""
    with contextlib.ExitStack() as scratch:
        source = Source([Path(path)], checked_options(**options), scratch, lambda files: None)
        return source.labelled(
            source.first_images("--data"), [Path(labels)] if labels else [], "--labels"
        )


def random_images(seed, count, shape, classes=3, density=0.4):
    """Sparse noise, and labels that hold every class."""
    rng = np.random.default_rng(seed)
    images = rng.integers(1, 256, (count, *shape)) * (rng.random((count, *shape)) < density)
    return images.astype(np.uint8), rng.permutation(np.arange(count) % classes)


def copy_project(leave_out="*.tmp"):
    """Into the present folder, where a new Python process finds it first. What has been compiled
    comes along."""
    ignored = shutil.ignore_patterns(leave_out)
    shutil.copytree(ROOT / "jitdigits", "jitdigits", ignore=ignored, dirs_exist_ok=True)
    for script in ROOT.glob("[a-z]*.py"):
        shutil.copy(script, ".")


def edit(file, old, new):
    text = Path(file).read_text("utf-8")
    assert old in text
    Path(file).write_text(text.replace(old, new), "utf-8")


def apply_diff(diff):
    """Each run of added lines replaces the removed line before it, or follows the kept one. The
    first may instead stand above a kept line."""
    file, *lines = diff.removeprefix("--- ").splitlines()
    runs = [[line[1:] for line in run] for _, run in groupby(lines, lambda line: line[0] == "+")]
    if lines[0].startswith("+"):
        new, (below, *others), *rest = runs
        edit(file, below, "\n".join([*new, below]))
        runs = [others, *rest]
    for (*_, old), new in zip(runs[::2], runs[1::2], strict=True):
        edit(file, old, "\n".join(new if f"-{old}" in lines else [old, *new]))


def go_on(model, X, y, **settings):
    """What --resume does."""
    list(model.set_params(**settings).train(*going_on.resume(model, X, y), None))
    return model


def start(*args, **env):
    command = [sys.executable, *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | env, text=True, **pipes)


def python(*args, **env):
    """Run Python. Returns its stdout, and its stderr but for the data's line and a CNN's layers."""
    process = start(*args, **env)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out, re.sub(r"(?m)^Data: .*\n|^layer  (?s:.*?)^in all .*\n", "", err)


def assert_refused(outcome, *words):
    status, out, err = outcome
    lines = [
        line for line in err.splitlines() if not line.startswith(("Compiling", "warning", "Data:"))
    ]
    assert status != 0 and len(lines) == 1, err
    assert all(word in lines[0] for word in words), err
    assert "Epoch" not in out


def slow(*values):
    """A test's parameters, for a case that `make test` leaves out."""
    return pytest.param(*values, marks=pytest.mark.slow)


CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
# No host name resolves, so the browser can reach nothing but our server.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
needs_chromium = pytest.mark.skipif(
    not CHROMIUM and "NEED_CHROMIUM" not in os.environ, reason="needs Chromium"
)
