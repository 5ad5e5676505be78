"""A dense network's first layer, which has nearly all its weights, for a group of images at once.

A step adds a multiple of dz xᵀ to W. So if W0 is W as the group began, then for its image n

    W x_n = W0 x_n + Σ over the images t before it of  share_t (x_t · x_n) dz_t

where share_t is -lr. W0 is held still, and the script's steps are only noted, until a *round* ends
the group. The round adds the steps to W0, and finds W0 x and the dot products for the next group.

Momentum and decay are linear too. With velocities V0, the weights are keep W0 + push V0 + the
steps, and the velocities are left V0 + the steps again, with other shares. V0 is the first row of
the optimiser's STATE.

This file has the group's arrays and its round. first_layer.py has what the script calls.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jitdigits.engine.buffers import FLOATS_IN_LINE, STATE, SUMS, WEIGHTS
from jitdigits.engine.packed import Packed
from jitdigits.engine.simd import (
    REGISTER,
    bits,
    claim,
    converted,
    fill,
    fma,
    load,
    lowest_bit,
    on_stack,
    prefetch,
    store,
    transposed,
    where,
)
from jitdigits.jit.compiler import borrowing_kernel
from jitdigits.kernels.optimisers import TINY, descend

GROUP = 32  # images. A set of them, or of a chunk's pixels, is the bits of a number
CHUNK = 64  # pixels, whose weights stay in the fastest cache while all the images use them
SQUARE = 16 * GROUP  # bytes that are transposed at once
PAIR, CHUNK_VALUES = 2 * GROUP, CHUNK * GROUP  # the images' values at two pixels, and in a chunk
WIDEST = 8 * REGISTER  # units in a tile. Eight sums at once keep the multipliers busy
WIDTH = WIDEST  # of the tiles. The kernels are rebuilt with less for a narrow layer
STRIP = 128 if REGISTER == 16 else 32  # units, of which two rows fit into half of the registers

U = np.uint64  # an unsigned index needs no test for being negative
ZERO = np.float32(0)
PER_BYTE = np.float32(1 / 255)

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
    is_in_order: bool  # whether the caller is known to take the images as `order` has them
    looks_back: bool  # whether steps are noted. If not, each one ends the group
    has_velocity: bool  # whether they are noted for the velocities too
    status: Any  # a record of STATUS
    step: np.ndarray  # (1,): the record for `descend`
    matrices: np.ndarray  # (rows, tiles x pixels x WIDTH), with an even number of pixels
    images: np.ndarray  # (GROUP, room), as bytes
    dz: np.ndarray  # (tiles, room, WIDEST): of each image
    shares: np.ndarray  # (3, GROUP): how much of each image's dz xᵀ those rows have yet to get
    # These have a part for each task.
    tasks: np.ndarray  # its tile, its first pixel, and where its part of a matrix starts and ends
    products: np.ndarray  # (room, WIDEST): W0 x for each image, then V0 x, and then room to work in
    dots: np.ndarray  # (room, GROUP): its part of x_t · x_n
    columns: np.ndarray  # (its pixels, GROUP): the images again
    masks: np.ndarray  # (CHUNK,), to work in
    # rounds.py uses these.
    threads: int
    turns: np.ndarray
    signals: np.ndarray
    kernel: int  # the address of its `take_part`


@borrowing_kernel
def do_tasks(group: Group, first: int, end: int) -> None:
    status, matrices = group.status, group.matrices
    for task in range(first, end):
        low, high = group.tasks[task, 2], group.tasks[task, 3]
        if status.keep != 1 or (group.has_velocity and status.left != 1):
            coast(matrices[WEIGHTS, low:high], matrices[STATE, low:high], group)
        for row in range(min(STATE + group.has_velocity, len(matrices))):
            add_steps(group, task, group.shares[row], matrices[row, low:high])
        if status.must_descend:
            descend(group.step, low, high, matrices[SUMS], matrices[STATE:], matrices[WEIGHTS])

        if status.count:
            transpose(
                group.images, group.tasks[task, 1], (high - low) // WIDTH, group.columns[task]
            )
            for n in range(1 + group.has_velocity):
                matrix, with_dots = matrices[STATE if n else WEIGHTS], group.looks_back and n == 0
                multiply(
                    group, task, matrix[low:high], with_dots, group.products[task, n * GROUP :]
                )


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
def transpose(images: np.ndarray, start: int, pixels: int, columns: np.ndarray) -> None:
    """columns[i, n] = images[n, start + i], in blocks of 16 pixels."""
    room = images.shape[1]
    for n in range(GROUP):
        for i in range(0, pixels, 16):
            store(columns, i * GROUP + 16 * n, load(images, n * room + start + i, 16))
    for i in range(0, pixels, 16):
        store(columns, i * GROUP, transposed(load(columns, i * GROUP, SQUARE)))


@borrowing_kernel
def scale_chunk(columns: np.ndarray, first: int, greys: np.ndarray) -> None:
    """greys[i, n] = pixel first + i of image n, in 0..1"""
    for i in range(CHUNK):
        pixels = load(columns, (first + i) * GROUP, GROUP)
        store(greys, i * GROUP, converted(pixels, np.float32) * PER_BYTE)


@borrowing_kernel
def add_steps(group: Group, task: int, shares: np.ndarray, matrix: np.ndarray) -> None:
    """matrix += Σ share dz xᵀ. Each pixel's row is read and written once, for all its images.

    Neighbouring pixels mostly have the same images, so two go together.
    """
    stepped = bits(load(shares, 0, GROUP) != ZERO)
    if not stepped:
        return
    dz, steps = group.dz[group.tasks[task, 0]], group.products[task, 2 * GROUP :]
    for n in range(GROUP):
        store(steps, n * WIDTH, load(dz, n * WIDEST, WIDTH) * shares[n])

    columns, masks, greys = group.columns[task], group.masks[task], on_stack(CHUNK_VALUES)
    for first in range(0, len(matrix) // WIDTH, CHUNK):
        fetch_for_products(group, task, first)
        scale_chunk(columns, first, greys)
        for i in range(0, CHUNK, 2):  # here, so that the loops below need not wait for a vector
            both = bits(load(columns, (first + i) * GROUP, PAIR) > 0)
            masks[i] = (both | both >> GROUP) & stepped
        for i in range(0, min(CHUNK, len(matrix) // WIDTH - first), 2):
            if not masks[U(i)]:
                continue
            for unit in range(0, WIDTH, STRIP):
                at, images = (first + i) * WIDTH + unit, masks[U(i)]
                left, right = load(matrix, at, STRIP), load(matrix, at + WIDTH, STRIP)
                while images:
                    n, images = lowest_bit(images), images & images - 1
                    step = load(steps, n * WIDTH + unit, STRIP)
                    left = fma(greys[U(i * GROUP + n)], step, left)
                    right = fma(greys[U((i + 1) * GROUP + n)], step, right)
                store(matrix, at, left)
                store(matrix, at + WIDTH, right)


@borrowing_kernel
def fetch_for_products(group: Group, task: int, first: int) -> None:
    """`multiply` comes next, and the leader's core has what it reads and writes."""
    images, start = group.images, group.tasks[task, 1]
    for n in range(GROUP):
        prefetch(images, n * images.shape[1] + start + first)
    if first == 0:
        for i in range(0, GROUP * WIDEST, FLOATS_IN_LINE):
            claim(group.products[task], i)


@borrowing_kernel
def multiply(
    group: Group, task: int, matrix: np.ndarray, with_dots: bool, products: np.ndarray
) -> None:
    """products[n] = matrix x_n. Pixels that are 0, as four in five of MNIST's are, cost nothing.

    The same loop finds the dot products, for which the tiles take a chunk each in turn.
    """
    tile, start, count = group.tasks[task, 0], group.tasks[task, 1], group.status.count
    images, dots, masks = group.images, group.dots[task], group.masks[task]
    greys = on_stack(CHUNK_VALUES)
    for n in range(count):
        store(products, n * WIDEST, fill(ZERO, WIDTH))
        if with_dots:
            store(dots, n * GROUP, fill(ZERO, GROUP))
    for first in range(0, len(matrix) // WIDTH, CHUNK):
        rows = matrix[U(first * WIDTH) :]
        has_turn = with_dots and first // CHUNK % len(group.dz) == tile
        scale_chunk(group.columns[task], first, greys)
        for n in range(count):
            masks[n] = bits(load(images, n * images.shape[1] + start + first, CHUNK) > 0)
        for n in range(count):
            pixels = masks[n]
            if not pixels:
                continue
            total = load(products, n * WIDEST, WIDTH)
            if has_turn:
                dot = load(dots, n * GROUP, GROUP)
                while pixels:
                    i, pixels = lowest_bit(pixels), pixels & pixels - 1
                    total = fma(greys[U(i * GROUP + n)], load(rows, i * WIDTH, WIDTH), total)
                    dot = fma(greys[U(i * GROUP + n)], load(greys, i * GROUP, GROUP), dot)
                store(dots, n * GROUP, dot)
            else:
                while pixels:
                    i, pixels = lowest_bit(pixels), pixels & pixels - 1
                    total = fma(greys[U(i * GROUP + n)], load(rows, i * WIDTH, WIDTH), total)
            store(products, n * WIDEST, total)
