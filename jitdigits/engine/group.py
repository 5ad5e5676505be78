"""The first layer of a dense network, which has nearly all its weights, a group of images at a time.

A step adds a multiple of dz xᵀ to W. So if W0 is W as the group began, then for its image n

    W x_n = W0 x_n + Σ over the images t before it of  share_t (x_t · x_n) dz_t

where share_t is -lr. W0 is held still, and the script's steps are only noted, until a *round* ends
the group. The round adds the steps to W0, and finds W0 x and the dot products for the next group.

Momentum and decay are linear too. With velocities V0, the weights are keep W0 + push V0 + the
steps, and the velocities are left V0 + the steps again, with other shares.

This file has the group's arrays and its round. first_layer.py has what the script calls.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jitdigits.engine.packed import Packed
from jitdigits.engine.simd import (
    REGISTER,
    bits,
    converted,
    fill,
    fma,
    load,
    lowest_bit,
    store,
    transposed,
    where,
)
from jitdigits.jit.compiler import borrowing_kernel
from jitdigits.kernels.optimisers import TINY, descend

GROUP = 32  # images. A set of them, or of a chunk's pixels, is the bits of a number
CHUNK = 64  # pixels, whose weights stay in the fastest cache while all the images use them
SQUARE = 16 * GROUP  # bytes that are transposed at once
WIDEST = 8 * REGISTER  # units in a tile. Eight sums at once keep the multipliers busy
WIDTH = WIDEST  # of the tiles. The kernels are rebuilt with less for a narrow layer
WEIGHTS, SUMS, STATE = range(3)  # the rows of Group.matrices. The velocities are the first of STATE

U = np.uint64  # an unsigned index needs no test for being negative
ZERO = np.float32(0)
GREY = np.arange(256, dtype=np.float32) / 255  # each byte as a value in 0..1

STATUS = np.dtype(
    [(name, "i8") for name in ("count", "now")]  # of its images, and the present one's place
    + [(name, "f8") for name in ("keep", "push", "left")]
    + [("is_spent", "?")]  # the present image has had its step
    + [("must_descend", "?")]  # the round is to take the optimiser's step
    + [("has_sums", "?")],  # the row SUMS is not 0
    align=True,
)


@dataclass(frozen=True)
class Group(Packed):
    """The script gets this as its `x`. A *task* is one tile of units, for a range of pixels."""

    units: int
    pixels: int
    span: int  # a group ends where the position in the epoch is a multiple of this
    learns: bool
    looks_back: bool  # whether steps are noted. If not, each one ends the group
    has_velocity: bool  # whether they are noted for the velocities too
    status: Any  # a record of STATUS
    step: np.ndarray  # (1,): the record for `descend`
    matrices: np.ndarray  # (rows, tiles x pixels x WIDTH): a pixel's weights are neighbours
    images: np.ndarray  # (GROUP, room), as bytes
    dz: np.ndarray  # (tiles, room, WIDEST): of each image
    shares: np.ndarray  # (3, GROUP): how much of each image's dz xᵀ those rows have yet to get
    # These have a part for each task.
    tasks: np.ndarray  # its tile, its first pixel and its end
    products: np.ndarray  # (room, WIDEST): W0 x for each image, then V0 x, and then room to work in
    dots: np.ndarray  # (room, GROUP): its part of x_t · x_n
    columns: np.ndarray  # (its pixels, GROUP): the images again
    # rounds.py uses these.
    threads: int
    turns: np.ndarray
    signals: np.ndarray
    kernel: int  # the address of `do_tasks`


@borrowing_kernel
def do_tasks(group: Group, first: int, end: int) -> None:
    status, tiles = group.status, len(group.dz)
    for task in range(first, end):
        tile, start, stop = group.tasks[task, 0], group.tasks[task, 1], group.tasks[task, 2]
        low, high = (tile * group.pixels + start) * WIDTH, (tile * group.pixels + stop) * WIDTH
        matrices, products, columns = group.matrices, group.products[task], group.columns[task]
        weights = matrices[WEIGHTS, low:high]

        if status.keep != 1 or (group.has_velocity and status.left != 1):
            coast(weights, matrices[STATE, low:high], group)
        for row in range(min(STATE + group.has_velocity, len(matrices))):
            scaled = products[2 * GROUP :]
            add_steps(group.shares[row], group.dz[tile], columns, scaled, matrices[row, low:high])
        if status.must_descend:
            descend(group.step, low, high, matrices[SUMS], matrices[STATE:], matrices[WEIGHTS])

        if group.learns:
            transpose(group.images, start, stop, columns)
        for n in range(1 + group.has_velocity):
            matrix = matrices[STATE if n else WEIGHTS, low:high]
            # The tiles take turns with the dot products, a chunk each.
            dotted = tile if group.looks_back and n == 0 else -1
            multiply(matrix, group, task, dotted, tiles, products[n * GROUP :])


@borrowing_kernel
def coast(weights: np.ndarray, velocities: np.ndarray, group: Group) -> None:
    """W = keep W + push V and V = left V: what decay and momentum do without a gradient."""
    status, has_velocity = group.status, group.has_velocity
    gain, push, left = np.float32(status.keep - 1), np.float32(status.push), np.float32(status.left)
    for i in range(0, len(weights), REGISTER):
        w = load(weights, i, REGISTER)
        move = w * gain
        if has_velocity:
            v = load(velocities, i, REGISTER)
            move = fma(push, v, move)
            store(velocities, i, flushed(v * left))
        store(weights, i, flushed(w + move))


@borrowing_kernel
def flushed(values: np.ndarray) -> np.ndarray:
    return where(where(values > ZERO, values, values * -1) > TINY, values, ZERO)


@borrowing_kernel
def add_steps(
    shares: np.ndarray, dz: np.ndarray, columns: np.ndarray, scaled: np.ndarray, matrix: np.ndarray
) -> None:
    """matrix += Σ share dz xᵀ. Each pixel's row is read and written once, for all its images."""
    stepped = bits(load(shares, 0, GROUP) != ZERO)
    if not stepped:
        return
    for n in range(GROUP):
        store(scaled, n * WIDTH, load(dz, n * WIDEST, WIDTH) * shares[n])
    for i in range(len(matrix) // WIDTH):
        images = bits(load(columns, i * GROUP, GROUP) > 0) & stepped
        if images:
            row = load(matrix, i * WIDTH, WIDTH)
            while images:
                n, images = lowest_bit(images), images & images - 1
                row = fma(GREY[columns[U(i * GROUP + n)]], load(scaled, n * WIDTH, WIDTH), row)
            store(matrix, i * WIDTH, row)


@borrowing_kernel
def transpose(images: np.ndarray, start: int, stop: int, columns: np.ndarray) -> None:
    """columns[i, n] = images[n, start + i], in blocks of 16 pixels."""
    room = images.shape[1]
    for n in range(GROUP):
        for i in range(0, stop - start, 16):
            store(columns, i * GROUP + 16 * n, load(images, n * room + start + i, 16))
    for i in range(0, stop - start, 16):
        store(columns, i * GROUP, transposed(load(columns, i * GROUP, SQUARE)))


@borrowing_kernel
def multiply(
    matrix: np.ndarray, group: Group, task: int, dotted: int, tiles: int, products: np.ndarray
) -> None:
    """products[n] = matrix x_n. Pixels that are 0, as four in five of MNIST's are, cost nothing.

    Where a chunk's number leaves the remainder `dotted` by `tiles`, the same loop adds to `dots`.
    """
    images, columns, dots = group.images, group.columns[task], group.dots[task]
    start, count, room = group.tasks[task, 1], group.status.count, images.shape[1]
    for n in range(count):
        store(products, n * WIDEST, fill(ZERO, WIDTH))
        if dotted >= 0:
            store(dots, n * GROUP, fill(ZERO, GROUP))
    for first in range(0, len(matrix) // WIDTH, CHUNK):
        rows, others = matrix[U(first * WIDTH) :], columns[U(first * GROUP) :]
        has_dots = first // CHUNK % tiles == dotted
        for n in range(count):
            image = images[n, U(start + first) :]
            pixels = bits(load(images, n * room + start + first, CHUNK) > 0)
            if not pixels:
                continue
            total = load(products, n * WIDEST, WIDTH)
            if has_dots:
                dot = load(dots, n * GROUP, GROUP)
                while pixels:
                    i, pixels = lowest_bit(pixels), pixels & pixels - 1
                    grey = GREY[image[U(i)]]
                    total = fma(grey, load(rows, i * WIDTH, WIDTH), total)
                    dot = fma(grey, converted(load(others, i * GROUP, GROUP), np.float32), dot)
                store(dots, n * GROUP, dot)
            while pixels:
                i, pixels = lowest_bit(pixels), pixels & pixels - 1
                total = fma(GREY[image[U(i)]], load(rows, i * WIDTH, WIDTH), total)
            store(products, n * WIDEST, total)
