"""What the script's calls do for the first layer. group.py has the mathematics.

A group guesses which images come next, from `order`. If the script's loop is edited, each is
compared with the one that it then asks for, so the result is right in whatever order it takes them.
"""

from dataclasses import dataclass

import numpy as np

from jitdigits.engine.buffers import CACHE_LINE, FLOATS_IN_LINE, STATE, SUMS, WEIGHTS
from jitdigits.engine.group import GROUP, WIDEST, ZERO, Group, U
from jitdigits.engine.packed import Packed
from jitdigits.engine.rounds import LEADER, call_round
from jitdigits.engine.simd import (
    bits,
    claim,
    fill,
    fma,
    load,
    load_padded,
    lowest_bit,
    on_stack,
    prefetch,
    store,
    store_clipped,
)
from jitdigits.jit.compiler import borrowing_kernel
from jitdigits.kernels.batches import Batch, describe_step
from jitdigits.kernels.optimisers import descend, flushed

AHEAD = 3  # images


@dataclass(frozen=True)
class FirstWeights(Packed):
    """The script's W[0]. The weights themselves are in its `x`."""


@dataclass(frozen=True)
class FirstSums(Packed):
    """Its batch.dW[0]."""

    group: Group


@borrowing_kernel
def scaled_pixels(images: np.ndarray, order: np.ndarray, s: int, x: Group) -> None:
    assert -len(order) <= s < len(order) and -len(images) <= order[s] < len(images)
    assert images.shape[1] == x.pixels
    status, following = x.status, x.status.now + 1
    is_next = following < status.count
    if is_next and (x.is_in_order or is_same(images[order[s]], x.images[following])):
        status.now, status.is_spent = following, False
    else:
        status.count = min(GROUP, x.span - s % x.span, len(order) - s)
        for n in range(status.count):
            copy(images[min(max(order[s + n], -len(images)), len(images) - 1)], x.images[n])
        assert call_round(x.kernel, x, LEADER)
    fetch(images, order, s + GROUP)
    if x.threads > 1:
        fetch_from_helpers(x)


@borrowing_kernel
def fetch(images: np.ndarray, order: np.ndarray, s: int) -> None:
    """Shuffled images lie far apart in memory, so each is asked for well before its turn."""
    if s < len(order):
        for i in range(0, images.shape[1] + CACHE_LINE - 1, CACHE_LINE):
            prefetch(images, order[s] * images.shape[1] + i)


@borrowing_kernel
def fetch_from_helpers(x: Group) -> None:
    """What another core has used takes as long to arrive as a whole step, so ask for it early."""
    now, products, dots, dz, images = x.status.now, x.products, x.dots, x.dz, x.images
    for n in range(now + AHEAD if now else 0, min(now + AHEAD + 1, GROUP)):
        for task in range(len(products) // x.threads, len(products)):
            for i in range(0, WIDEST, FLOATS_IN_LINE):
                prefetch(products, (task * products.shape[1] + n) * WIDEST + i)
                if x.has_velocity:
                    prefetch(products, (task * products.shape[1] + GROUP + n) * WIDEST + i)
            for i in range(0, GROUP, FLOATS_IN_LINE):
                prefetch(dots, (task * dots.shape[1] + n) * GROUP + i)
        for tile in range(len(dz)):
            for i in range(0, WIDEST, FLOATS_IN_LINE):
                claim(dz, (tile * dz.shape[1] + n) * WIDEST + i)
    for i in range(0, images.shape[1], CACHE_LINE):
        claim(images, now * images.shape[1] + i)


@borrowing_kernel
def is_same(image: np.ndarray, guess: np.ndarray) -> bool:
    differences = 0
    for i in range(0, len(image), CACHE_LINE):
        differences |= bits(load_padded(image, i, CACHE_LINE) != load(guess, i, CACHE_LINE))
    return differences == 0


@borrowing_kernel
def copy(image: np.ndarray, place: np.ndarray) -> None:
    for i in range(0, len(image), CACHE_LINE):
        store(place, i, load_padded(image, i, CACHE_LINE))


@borrowing_kernel
def take_again(x: Group) -> None:
    """An image has one place for its step. If it is used again, it starts a group of its own."""
    if x.status.is_spent:
        for i in range(0, x.images.shape[1], CACHE_LINE):
            store(x.images, i, load(x.images[x.status.now], i, CACHE_LINE))
        x.status.count = 1
        assert call_round(x.kernel, x, LEADER)


@borrowing_kernel
def matvec(_W: FirstWeights, x: Group, b: np.ndarray, z: np.ndarray) -> None:
    """z = W x + b, for the weights as they would be after the steps so far."""
    assert len(b) == len(z) == x.units
    take_again(x)
    n, products, dz, tiles = x.status.now, x.products, x.dz, len(x.dz)
    keep, push, room = np.float32(x.status.keep), np.float32(x.status.push), products.shape[1]

    shares = load(x.shares, WEIGHTS * GROUP, GROUP)
    dots, factors = fill(ZERO, GROUP), on_stack(GROUP)
    stepped = bits(shares != ZERO)
    if stepped:
        for task in range(len(products)):
            dots = dots + load(x.dots[task], n * GROUP, GROUP)
        store(factors, 0, dots * shares)

    for tile in range(tiles):
        total, earlier = fill(ZERO, WIDEST), stepped
        while earlier:
            t, earlier = lowest_bit(earlier), earlier & earlier - 1
            total = fma(factors[U(t)], load(dz[tile], t * WIDEST, WIDEST), total)
        for task in range(tile, len(products), tiles):
            at = (task * room + n) * WIDEST
            total = fma(keep, load(products, at, WIDEST), total)
            if x.has_velocity:
                total = fma(push, load(products, at + GROUP * WIDEST, WIDEST), total)
        store_clipped(z, tile * WIDEST, total + load_padded(b, tile * WIDEST, WIDEST))


@borrowing_kernel
def note_step(x: Group, row: int, share: float, dz: np.ndarray, b: np.ndarray) -> None:
    """That row of the matrices is to get share dz xᵀ. b gets share dz at once."""
    assert len(b) == len(dz) == x.units
    take_again(x)
    for tile in range(len(x.dz)):
        gradient = load_padded(dz, tile * WIDEST, WIDEST)
        store(x.dz[tile], x.status.now * WIDEST, gradient)
        store_clipped(b, tile * WIDEST, fma(share, gradient, load_padded(b, tile * WIDEST, WIDEST)))
    x.shares[row, x.status.now], x.status.is_spent = share, True


@borrowing_kernel
def sgd_update(_W: FirstWeights, b: np.ndarray, x: Group, dz: np.ndarray, lr: float) -> None:
    note_step(x, WEIGHTS, np.float32(-lr), dz, b)
    if not x.looks_back:
        x.status.count = 0


@borrowing_kernel
def add_gradient(_dW: FirstSums, db: np.ndarray, x: Group, dz: np.ndarray) -> None:
    note_step(x, SUMS, np.float32(1), dz, db)


@borrowing_kernel
def optimiser_step(
    _W: FirstWeights, b: np.ndarray, batch: Batch, n: int, s: int, lr: float
) -> None:
    x = batch.dW[0].group  # type: ignore[attr-defined]
    assert n == 0 and len(b) == x.units
    describe_step(batch, s, lr)
    descend(batch.step, 0, len(b), batch.db[0], batch.b_state[0], b)
    if x.status.must_descend:  # a second step in a row
        take_again(x)
    if x.looks_back and not x.status.has_sums:
        note_sgd_step(x, batch.step[0])
    else:
        x.step[0] = batch.step[0]
        x.status.must_descend, x.status.count = True, 0
    x.status.is_spent |= x.status.must_descend


@borrowing_kernel
def note_sgd_step(x: Group, step: np.void) -> None:
    """v = momentum v + g and w -= lr (v + decay w), for each thing that w and v are sums of."""
    lr, momentum, decay, scale = step["lr"], step["momentum"], step["decay"], step["scale"]
    status, w, g, v = x.status, x.shares[WEIGHTS], x.shares[SUMS], x.shares[STATE]
    for t in range(GROUP):
        v[t] = flushed(momentum * v[t] + scale * g[t])
        w[t] -= lr * (v[t] + decay * w[t])
        g[t] = 0
    status.left *= momentum
    status.push -= lr * (status.left + decay * status.push)
    status.keep -= lr * decay * status.keep
