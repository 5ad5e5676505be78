"""A first layer of few units, in plain SGD. All its weights stay in the fastest cache, so a group's
dot products would cost more than they save. Each image reads and moves its pixels' rows at once."""

from dataclasses import dataclass

import numpy as np

from jitdigits.engine.buffers import GREY
from jitdigits.engine.first_layer import FirstWeights, copy, fetch
from jitdigits.engine.group import CHUNK, ZERO, U
from jitdigits.engine.packed import Packed
from jitdigits.engine.simd import (
    bits,
    fill,
    fma,
    load,
    load_padded,
    lowest_bit,
    store,
    store_clipped,
)
from jitdigits.jit.compiler import borrowing_kernel

WIDEST_NARROW = 32  # units


@dataclass(frozen=True)
class Pixels(Packed):
    """The script gets this as its `x`."""

    width: int  # of the one tile
    units: int
    pixels: int
    weights: np.ndarray  # (pixels x width,)
    image: np.ndarray  # (room,), as bytes
    masks: np.ndarray  # for each chunk of it, a bit for each pixel that is not 0


@borrowing_kernel
def scaled_pixels(images: np.ndarray, order: np.ndarray, s: int, x: Pixels) -> None:
    assert -len(order) <= s < len(order) and -len(images) <= order[s] < len(images)
    assert images.shape[1] == x.pixels
    copy(images[order[s]], x.image)
    for chunk in range(len(x.masks)):
        x.masks[chunk] = bits(load(x.image, chunk * CHUNK, CHUNK) > 0)
    fetch(images, order, s + 2)


@borrowing_kernel
def matvec(_W: FirstWeights, x: Pixels, b: np.ndarray, z: np.ndarray) -> None:
    assert len(b) == len(z) == x.units
    weights, image, masks, total = x.weights, x.image, x.masks, fill(ZERO, x.width)
    for chunk in range(len(masks)):
        pixels = masks[chunk]
        while pixels:
            i, pixels = chunk * CHUNK + lowest_bit(pixels), pixels & pixels - 1
            total = fma(GREY[image[U(i)]], load(weights, i * x.width, x.width), total)
    store_clipped(z, 0, total + load_padded(b, 0, x.width))


@borrowing_kernel
def sgd_update(_W: FirstWeights, b: np.ndarray, x: Pixels, dz: np.ndarray, lr: float) -> None:
    assert len(b) == len(dz) == x.units
    weights, image, masks, step = x.weights, x.image, x.masks, load_padded(dz, 0, x.width) * -lr
    store_clipped(b, 0, load_padded(b, 0, x.width) + step)
    for chunk in range(len(masks)):
        pixels = masks[chunk]
        while pixels:
            i, pixels = chunk * CHUNK + lowest_bit(pixels), pixels & pixels - 1
            at = i * x.width
            store(weights, at, fma(GREY[image[U(i)]], step, load(weights, at, x.width)))
