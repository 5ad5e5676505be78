"""Teams of threads: the same bits from any number, and none left running."""

import itertools
import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ann_mnist import ANN
from cnn_mnist import CNN
from helpers import ROOT, python, random_images, slow, start
from jitdigits.engine import layout, rounds, signals, team
from jitdigits.network.weights import snapshot
from mlp_mnist import MLP

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and file modes")


# A command that sends itself Ctrl-C once it has its flags, and swallows that as a compiler may.
SWALLOWED = """
import argparse, os, runpy, signal, sys, time
def parse(*_):
    while True:
        try:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(600)
        except KeyboardInterrupt:
            time.sleep(600)
argparse.ArgumentParser.parse_args = argparse.ArgumentParser.parse_intermixed_args = parse
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""


@posix
@pytest.mark.parametrize("script", sorted(ROOT.glob("*_*.py")), ids=lambda path: path.stem)
def test_ctrl_c_ends_every_script_quietly_under_any_name(script):
    Path("mine.py").write_bytes(script.read_bytes())
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a runner may ignore it
    process = start("-c", SWALLOWED, "mine.py", PYTHONPATH=str(ROOT))
    signal.signal(signal.SIGINT, inherited)
    try:
        assert process.communicate(timeout=60)[1] == "Interrupted.\n"
        assert process.returncode == 130
    finally:
        process.kill()


@pytest.fixture
def eight_cores(monkeypatch):
    """Teams as large as are asked for, however small the network and however busy the machine."""
    monkeypatch.setattr(team, "core_count", lambda: 8)
    monkeypatch.setattr(team.Team, "judge", lambda *_: None)
    monkeypatch.setattr(layout, "core_count", lambda: 8)
    monkeypatch.setattr(layout, "LEAST_WEIGHTS", 1)
    monkeypatch.setattr(layout, "LEAST_WORK", 1)
    sizes, run = [], team.run_together
    monkeypatch.setattr(
        team, "run_together", lambda jobs, *args: sizes.append(len(jobs)) or run(jobs, *args)
    )
    helpers = rounds.helpers
    monkeypatch.setattr(
        rounds, "helpers", lambda x, naps: sizes.append(x.threads) or helpers(x, naps)
    )
    return sizes


def learnt(model, X, y):
    return np.append(snapshot(model.fit(X, y)), [epoch["loss"] for epoch in model.history_])


@pytest.mark.parametrize(
    "model",
    [
        MLP(hidden=830),
        MLP(hidden=830, skip_below=0.9, rotate=9, class_weight="balanced"),
        ANN(hidden=830),
        CNN(layers="conv3x3-norm-relu-drop20", batch=256),
        slow(MLP(hidden="830-65-7")),
        slow(MLP(hidden=830, momentum=0.9, decay=0.01, lr=0.001)),
        slow(MLP(hidden=830, batch=70, features="directions", rotate=5)),
        slow(MLP(hidden=830, batch=7, momentum=0.9, decay=0.01)),
        slow(MLP(hidden="830-9", batch=5, optimizer="adam", dropout=0.3)),
    ],
    ids=lambda model: model.method,
)
def test_any_number_of_threads_gives_the_same_bits(eight_cores, model):
    X, y = random_images(0, 300 if model.method == "cnn" else 2000, (9, 11))
    one, *others = (learnt(model.set_params(epochs=2, threads=n), X, y) for n in (1, 2, 3, 5, 8))
    assert set(eight_cores) >= {2, 3, 5} and max(eight_cores) > 5
    for other in others:
        assert_array_equal(other, one)


@pytest.mark.slow
def test_the_team_may_change_in_the_middle_of_an_epoch(eight_cores, monkeypatch):
    model = CNN(layers="conv3x3-relu", batch=64)
    X, y = random_images(0, 6000, (9, 11))
    alone = learnt(model.set_params(epochs=1, threads=1), X, y)
    sizes = itertools.cycle([1, 2, 1, 3])
    monkeypatch.setattr(team, "SHORTEST_ROUND", 0.0)  # each round ends at once
    monkeypatch.setattr(
        team.Team, "judge", lambda t, *_: setattr(t, "size", min(t.most, next(sizes)))
    )
    eight_cores.clear()
    assert_array_equal(learnt(model.set_params(threads=3), X, y), alone)
    assert len(set(eight_cores)) > 1


def test_a_helper_that_never_comes_is_not_waited_for(eight_cores, monkeypatch):
    X, y = random_images(0, 300, (9, 11))
    alone = learnt(MLP(hidden=256, epochs=1, threads=1), X, y)
    monkeypatch.setattr(
        rounds, "helpers", lambda x, _: eight_cores.append(x.threads) or nullcontext()
    )
    assert_array_equal(learnt(MLP(hidden=256, epochs=1, threads=2), X, y), alone)
    assert eight_cores == [2]


@pytest.mark.parametrize(
    "spells",
    [
        [{1: 10, 2: 16}, {1: 10, 2: 0.5}, {1: 10, 2: 16}],  # another program comes and goes
        [{1: 10, 2: 8}],  # a slow exchange, though each thread has a whole core
        [{1: 10, 2: 18, 3: 25, 4: 31, 5: 14, 6: 16}],  # two efficiency cores
    ],
)
def test_a_team_does_nearly_as_well_as_the_best_number_of_threads(monkeypatch, spells):
    monkeypatch.setattr(team, "core_count", lambda: len(spells[0]))
    crew = team.Team()
    crew.limit(99)
    for number, speeds in enumerate(spells):
        seconds = images = 0
        while seconds < (60 if number else 1):
            length, speed = crew.round, 1000 * speeds[crew.size]
            crew.judge(length, length * speed)
            seconds, images = seconds + length, images + length * speed
        assert images / seconds > 0.93 * 1000 * max(speeds.values())


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_thread_that_raises_leaves_none_waiting(error):
    def fail():
        raise error

    before, shared = threading.active_count(), signals.new_signals(1)
    with pytest.raises(error):
        team.run_together([lambda: signals.meet(shared, 2, 0), fail], shared, 9, False)
    assert threading.active_count() == before


TRAINING = """
import os, signal, threading, numpy as np
from mlp_mnist import MLP
X, y = np.full((60_000, 28, 28), 99, np.uint8), np.arange(60_000) % 3
X[:, 0] = 255
model = MLP(hidden=256, epochs=1, threads=2, lr=1e-4).fit(X[:9], y[:9])
if (child := os.fork()) == 0:
    model.fit(X[:99], y[:99])
    os._exit(7)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
signal.signal(signal.SIGINT, signal.default_int_handler)
timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
timer.start()
try:
    model.set_params(epochs=10**6).fit(X, y)
except KeyboardInterrupt:
    timer.join()
    print(threading.active_count())
"""


@posix
def test_a_fork_can_train_and_ctrl_c_leaves_no_thread():
    assert python("-c", TRAINING, PYTHONPATH=str(ROOT))[0].split() == ["7", "1"]
