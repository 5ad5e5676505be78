"""The scenes that the finder learns from, and its training."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import predict_digits
from jitdigits.photo import reader
from jitdigits.photo.finder import network
from jitdigits.training_scenes import SceneGenerator, hands, learning
from jitdigits.training_scenes.drawing import centre_line, draw_path
from jitdigits.training_scenes.glyphs import Stock


@pytest.fixture(scope="module")
def stock(small):
    return Stock(*small.train, seed=0)


def test_a_drawn_bar_is_traced_back():
    ink, place = np.zeros((21, 60), np.float32), np.array([[30, 40, 0, 0, 0, 0], [10.5, *[0] * 5]])
    path = np.float32(np.linspace([-0.5, 0, 0], [0.5, 0, 0], 99))
    assert draw_path(ink, path, place, 3.5, 0.0, 0.5) == (6.5, 7, 53.5, 14)
    assert_allclose(ink[:, 30], 0.5 * (abs(np.arange(21) - 10) <= 3), atol=0.01)
    x, y, radius = centre_line(ink > 0.25).T
    assert np.median(y) == 10 and np.median(radius) == pytest.approx(3.7) and np.ptp(x) > 36
    draw_path(ink, path, 99 * place, 9.0, 0.0, 1.0)  # far outside
    assert ink.max() == 0.5


@pytest.mark.slow
def test_scenes_depend_on_the_seed_alone_and_the_finder_reads_them(stock):
    one, same, other = (
        [s.scene() for _ in range(60)] for s in map(SceneGenerator, [stock] * 3, (0, 0, 1))
    )
    assert np.array_equal(one, same) and not np.array_equal(one, other)
    right = []
    for scene in one:
        planes, labels = scene[:25600].reshape(2, 80, 160), scene[25600:26400].reshape(20, 40)
        z, _ = reader.default_finder().outputs(np.pad(planes, [(0, 0), (24, 24), (24, 24)]))
        right += list((z[:10].argmax(axis=0) == labels)[labels < 10])
    assert len(right) > 300 and np.mean(right) > 0.9


@pytest.mark.slow
def test_a_new_finder_learns(stock, monkeypatch):
    monkeypatch.setattr(learning, "ROUND", 48)
    finder = network.Finder.new(np.random.default_rng(0))
    scenes = itertools.cycle([SceneGenerator(stock, seed).scene() for seed in range(4)])
    first, *_, last = learning.train(finder, lambda: next(scenes), 6, 0.005)
    assert last < 0.9 * first
    finder.save("f.npz")
    blank = np.zeros((2, 52, 52), np.uint8)
    assert_array_equal(
        predict_digits.load_model("f.npz").outputs(blank)[0], finder.outputs(blank)[0]
    )


def test_real_handwriting_is_traced_but_for_the_writers_left_out(small):
    images, labels = small.train.take(slice(40))
    np.savez("numbers.npz", images=images, labels=labels, writers=np.repeat([1, 2, 7, 14], 10))
    np.savez("words.npz", images=[np.hstack(images[:6])], writers=[3])
    own = SimpleNamespace(hands=[], words=[], signs=[], variables=[])
    hands.add(own, Path())
    assert [sum(map(len, hand)) for hand in own.hands] == pytest.approx([10, 10], abs=1)
    assert len(own.hands[0][1]) == list(labels[:10]).count(1)
    assert [word.width for word in own.words] == [
        pytest.approx(168 / 17, abs=1)
    ]  # tall to its baseline
