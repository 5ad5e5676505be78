import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import twins
from helpers import random_images
from jitdigits.kernels.warp import warp
from jitdigits import augmentation


@given(st.integers(1, 12), st.integers(1, 12), st.booleans(), st.sampled_from([0, 0.3, 1]))
def test_warp_follows_its_twin(height, width, deskew, density):
    X, _ = random_images(height, 3, (height, width), density=density)
    rng = np.random.default_rng(width)
    maps = (np.eye(2, 3) + rng.normal(0, 0.3, (3, 2, 3))).astype(np.float32)
    fields = rng.normal(0, 2, (4, height, width)).astype(np.float32)
    picks, out = rng.integers(4, size=(3, 2)), np.empty_like(X)
    outside = 25 * (height - 1) % 256
    warp(X, deskew, maps, fields, picks, outside, out)
    for s in range(3):
        assert_allclose(
            out[s], twins.warped(X[s], deskew, maps[s], *fields[picks[s]], outside), atol=0.51
        )


def test_deskewing_stands_a_slanted_line_up():
    line = np.zeros((1, 15, 15), np.uint8)
    line[0, range(1, 10), range(4, 13)] = 255
    assert np.argwhere(augmentation.deskew(line, 1)[0]).tolist() == [[y, 7] for y in range(3, 12)]


def test_flip_mirrors_about_half_of_the_images():
    X, _ = random_images(0, 400, (5, 6))
    flip = augmentation.Warp((5, 6), {"flip": True}, np.random.default_rng(0))
    flipped = flip(X, np.arange(400))
    mirrored, same = ((flipped == x).all(axis=(1, 2)) for x in (X[:, :, ::-1], X))
    assert (mirrored ^ same).all() and 160 < mirrored.sum() < 240
