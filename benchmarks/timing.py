"""Measuring: contenders take turns, so that a busy moment of the machine hits them alike."""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jitdigits.support.files import Json
from jitdigits.support.stopwatch import Stopwatch

ROOT = Path(__file__).resolve().parents[1]
LONG_ROUND = 30  # seconds; a round of contenders that takes longer is not repeated
MOST_SPREAD, MOST_TRIES = 1.25, 3  # rounds that differ by more are measured again, so many times

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_LAUNCHER = """
import json, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
seconds, peak = time.perf_counter() - start, float("nan")
if sys.platform != "win32":
    import resource
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    peak *= 1e-6 if sys.platform == "darwin" else 1024e-6
print(json.dumps({"process_seconds": seconds, "peak_mb": peak}))
"""


def has(package: str) -> bool:
    found = importlib.util.find_spec(package) is not None
    if not found:
        print(f"({package} is not installed, so its rows are left out)")
    return found


def seconds(work: Callable[..., object], *args: object) -> float:
    """Wall time, without Numba's compilation."""
    with Stopwatch() as watch:
        work(*args)
        return watch.seconds


def medians(
    contenders: Mapping[str, Callable[[], float]], repeats: int, longest: float = LONG_ROUND
) -> dict[str, float]:
    """Of `repeats` rounds in a row that agree. Failing that, of those that come closest."""

    def spread(some: list[dict[str, float]]) -> float:
        return max(max(r[name] for r in some) / min(r[name] for r in some) for name in contenders)

    rounds: list[dict[str, float]] = []
    while len(rounds) < MOST_TRIES * repeats:
        rounds.append({name: timed() for name, timed in contenders.items()})
        agree = len(rounds) >= repeats and spread(rounds[-repeats:]) <= MOST_SPREAD
        if agree or sum(rounds[0].values()) > longest:
            break
    kept = min(
        (rounds[k : k + repeats] for k in range(max(1, len(rounds) - repeats + 1))), key=spread
    )
    if spread(kept) > MOST_SPREAD:
        print(f"(the rounds of the next row still differ by {spread(kept) - 1:.0%})")
    return {name: statistics.median(times[name] for times in kept) for name in contenders}


def process(*args: str, folder: Path = ROOT, **env: str) -> Json:
    """The time and peak memory of `python args`."""
    command = [sys.executable, "-c", _LAUNCHER, *args]
    env = os.environ | {"PYTHONPATH": str(folder)} | env
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def script(method: str, *flags: object, **where: Any) -> Json:
    """The same for a method's script, with its --json report."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        log = ["--log", os.devnull] if method in ("mlp", "ann", "cnn") else []
        used = process(f"{method}_mnist.py", *map(str, flags), *log, "--json", str(report), **where)
        return used | json.loads(report.read_text())


def as_floats(images: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
    """What the peers take. The conversion is not counted against them."""
    return images.reshape(len(images), -1).astype(dtype) / 255
