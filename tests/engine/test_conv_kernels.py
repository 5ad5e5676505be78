"""Each convolution and pooling kernel, plain and tuned, against its twin on awkward sizes."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import twins
from jitdigits.engine import on_engine
from jitdigits.kernels import conv, pool

engine = pytest.mark.parametrize("engine", ["tuned", "plain"])
channels, extra = st.integers(1, 14), st.integers(0, 9)
images = st.sampled_from([1, 7, 8, 16, 17, 25, 33])


def run(engine, kernel, *args):
    on_engine(engine, kernel)(*args)
    return args[-1]


def noise(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def images_first(maps):
    return np.moveaxis(maps, 3, 0).astype(np.float64)


@engine
@given(channels, channels, st.integers(1, 5), extra, extra, images)
def test_convolution(engine, inputs, outputs, size, taller, wider, n):
    x, dx = noise(*[(inputs, size + taller, size + wider, n)] * 2)
    z, dz = noise(*[(outputs, 1 + taller, 1 + wider, n)] * 2)
    W, dW, b = noise(*[(outputs, inputs, size, size)] * 2, outputs)
    expected_dx, added = twins.convolution_gradients(images_first(x), W, images_first(dz))
    expected_z, expected_dW = twins.convolve(images_first(x), W, b), dW + added
    assert_allclose(images_first(run(engine, conv.conv_forward, x, W, b, z)), expected_z, atol=1e-4)
    run(engine, conv.conv_input_gradient, W, dz, dx)
    assert_allclose(images_first(dx), expected_dx, atol=1e-4)
    assert_allclose(run(engine, conv.conv_weight_gradient, x, dz, dW), expected_dW, atol=1e-3)


@engine
@given(st.integers(1, 70), st.integers(1, 30), st.sampled_from([1, 8, 16, 25]))
def test_dense_layers(engine, inputs, outputs, n):
    x, dz, dW, W, b = noise((inputs, n), (outputs, n), *[(outputs, inputs)] * 2, outputs)
    maps = np.s_[:, None, None]
    z = run(engine, conv.conv_forward, x[maps], W[..., None, None], b, dz[maps].copy())
    assert_allclose(z[:, 0, 0], W.astype(np.float64) @ x + b[:, None], atol=1e-4)
    dx = run(engine, conv.conv_input_gradient, W[..., None, None], dz[maps], x[maps].copy())
    assert_allclose(dx[:, 0, 0], W.T.astype(np.float64) @ dz, atol=1e-4)
    expected = dW + dz.astype(np.float64) @ x.T
    assert_allclose(run(engine, conv.dense_weight_gradient, x, dz, dW), expected, atol=1e-4)


@engine
@given(st.integers(1, 3), st.integers(1, 4), extra, extra, images)
@example(count=2, size=2, taller=3, wider=71, n=1)  # a strip of one photo, with odd sides
def test_pooling(engine, count, size, taller, wider, n):
    x, dx = noise(*[(count, size + taller, size + wider, n)] * 2)
    a, da = noise(*[(count, 1 + taller // size, 1 + wider // size, n)] * 2)
    windows = twins.windows(images_first(x), size)

    def spread(maps):
        """Each value over its window, and zeros where there is none."""
        larger = np.kron(images_first(maps), np.ones((size, size)))
        return np.pad(larger, [(0, 0), (0, 0), (0, taller % size), (0, wider % size)])

    run(engine, pool.mean_pool, x, size, a)
    assert_allclose(images_first(a), windows.mean(axis=(4, 5)), atol=1e-6)
    run(engine, pool.mean_pool_backward, size, da, dx)
    assert_allclose(images_first(dx), spread(da) / size**2, atol=1e-6)
    assert_allclose(images_first(run(engine, pool.max_pool, x, size, a)), windows.max(axis=(4, 5)))
    dx[:] = np.nan
    run(engine, pool.max_pool_backward, x, size, a, da, dx)
    assert_allclose(images_first(dx), spread(da) * (images_first(x) == spread(a)))


def test_a_call_keeps_its_keyword_arguments():
    x, a = noise((2, 4, 4, 16), (2, 2, 2, 16))
    on_engine("tuned", pool.max_pool)(x, size=2, a=a)
    assert_allclose(images_first(a), twins.windows(images_first(x), 2).max(axis=(4, 5)))
