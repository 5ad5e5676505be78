"""The convolution kernels, as the same sums held in registers.

A tap is one (c, i, j) of the window. It lies at the same distance from the window's corner wherever
the window is, so the three loops over c, i and j become one. A strip, maps[c, y, :, :], is taken a
vector at a time. If its length is no multiple of a vector's, the last vector overlaps the one
before.
"""

from typing import Any

import numpy as np

from jitdigits.engine.simd import (
    REGISTER,
    fill,
    fma,
    halves,
    join,
    load,
    on_stack,
    register_sums,
    store,
    where,
)
from jitdigits.jit.compiler import borrowing_kernel, kernel
from jitdigits.kernels import conv as textbook
from jitdigits.kernels.dense import ZERO

U = np.uint64  # an unsigned index needs no test for being negative
LANES = np.arange(REGISTER, dtype=np.int32)
ROWS, PAIR = 6, 2 * REGISTER  # the sums of a tile take 12 registers, and AVX2 has 16
TRIPLE = 3 * REGISTER
STRETCH = 128  # vectors of three channels of dz that stay in the L1 cache
STRETCH_FLOATS = STRETCH * TRIPLE

Triple = tuple[np.ndarray, np.ndarray, np.ndarray]
Sums = tuple[np.ndarray, ...]  # a vector for each of six rows


# Which kernel suits a call. For a gradient of less than a vector, the textbook's runs.


def conv_forward(x: np.ndarray, W: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    if x[0].size == 1:
        return one_image_forward(x, W, b, z)
    if z[0, 0].size < REGISTER:
        return short_strips_forward(x, W, b, z)
    (one_vector_forward if z[0].size == REGISTER else tiled_forward)(x, W, b, z)


def conv_input_gradient(W: np.ndarray, dz: np.ndarray, dx: np.ndarray) -> None:
    if dx[0].size == 1:
        return one_image_input_gradient(W, dz, dx)
    if dx.shape[1:] == (1, 1, REGISTER) and W[0].size >= 2 * ROWS:
        return one_vector_input_gradient(W, dz, dx)
    fills_a_tile = dz[0, 0].size >= REGISTER and W[0].size >= ROWS
    (tiled_input_gradient if fills_a_tile else textbook.conv_input_gradient)(W, dz, dx)


def conv_weight_gradient(x: np.ndarray, dz: np.ndarray, dW: np.ndarray) -> None:
    fills_a_vector = dz[0, 0].size >= REGISTER
    (tiled_weight_gradient if fills_a_vector else textbook.conv_weight_gradient)(x, dz, dW)


def dense_weight_gradient(x: np.ndarray, dz: np.ndarray, dW: np.ndarray) -> None:
    if x.shape[1] == 1:
        return one_image_weight_gradient(x, dz, dW)
    (tiled_dense_gradient if len(x) >= REGISTER else textbook.dense_weight_gradient)(x, dz, dW)


@kernel
def tap_distances(x: np.ndarray, W: np.ndarray) -> np.ndarray:
    """How far x[c, i, j, 0] lies from x[0, 0, 0, 0], for each tap."""
    _, height, width, images = x.shape
    _, channels, tall, wide = W.shape
    taps, t = np.empty(channels * tall * wide, np.int64), 0
    for c in range(channels):
        for i in range(tall):
            for j in range(wide):
                taps[U(t)] = ((c * height + i) * width + j) * images
                t += 1
    return taps


@kernel
def locate(vector: int, length: int) -> tuple[int, ...]:
    """Where the vector of this number is, in a channel whose strips have this length.

    Returns its row, its start in the strip, and how many of its lanes the vector before has too.
    """
    per_strip = U(length + REGISTER - 1) // U(REGISTER)
    y: Any = np.int64(U(vector) // per_strip)
    start = (vector - y * np.int64(per_strip)) * REGISTER
    overlap = max(0, start + REGISTER - length)
    return y, start - overlap, overlap


@borrowing_kernel
def load_new(array: np.ndarray, index: int, overlap: int) -> np.ndarray:
    """A vector with zeros in the lanes that have been counted already."""
    return where(load(LANES, 0, REGISTER) >= overlap, load(array, index, REGISTER), ZERO)


@kernel
def six_rows(first: int, rows: int, length: int) -> tuple[int, ...]:
    """Where rows first..first + 5 of a matrix start. The last row repeats, if there are too few."""
    r0, r1, r2 = first, min(first + 1, rows - 1), min(first + 2, rows - 1)
    r3, r4, r5 = min(first + 3, rows - 1), min(first + 4, rows - 1), min(first + 5, rows - 1)
    return r0 * length, r1 * length, r2 * length, r3 * length, r4 * length, r5 * length


@borrowing_kernel
def six_fmas(A: np.ndarray, rows: tuple[int, ...], at: int, v: np.ndarray, sums: Sums) -> Sums:
    s0, s1 = fma(A[U(rows[0] + at)], v, sums[0]), fma(A[U(rows[1] + at)], v, sums[1])
    s2, s3 = fma(A[U(rows[2] + at)], v, sums[2]), fma(A[U(rows[3] + at)], v, sums[3])
    s4, s5 = fma(A[U(rows[4] + at)], v, sums[4]), fma(A[U(rows[5] + at)], v, sums[5])
    return s0, s1, s2, s3, s4, s5


@borrowing_kernel
def tile(
    A: np.ndarray,
    rows: tuple[int, ...],
    stride: int,
    B: np.ndarray,
    left: int,
    right: int,
    distances: np.ndarray,
) -> Sums:
    """Six rows by two vectors of a matrix product.

    sums[r] = Σ over k of A[rows[r] + k stride] B[(left, right) + distances[k]]
    """
    zero = fill(ZERO, PAIR)
    sums = zero, zero, zero, zero, zero, zero
    for k in range(len(distances)):
        v = join((load(B, left + distances[k], REGISTER), load(B, right + distances[k], REGISTER)))
        sums = six_fmas(A, rows, k * stride, v, sums)
    return sums


@borrowing_kernel
def add_pair(array: np.ndarray, left: int, right: int, pair: np.ndarray) -> None:
    for_left, for_right = halves(pair)
    store(array, left, load(array, left, REGISTER) + for_left)
    store(array, right, load(array, right, REGISTER) + for_right)


@kernel
def even_distances(count: int) -> np.ndarray:
    """The distances in a buffer that holds one pair of vectors after another."""
    distances = np.empty(count, np.int64)
    for k in range(count):
        distances[k] = k * PAIR
    return distances


@kernel
def tiled_forward(x: np.ndarray, W: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    """A tile is six output channels at two vectors of positions, summed over the taps."""
    outputs, height, width, images = z.shape
    length, x_length = width * images, x.shape[2] * images
    weights, taps = W.ravel(), tap_distances(x, W)
    vectors = height * ((length + REGISTER - 1) // REGISTER)
    for vector in range(0, vectors, 2):
        y0, start0, _ = locate(vector, length)
        y1, start1, _ = locate(min(vector + 1, vectors - 1), length)
        left, right = y0 * x_length + start0, y1 * x_length + start1
        for first in range(0, outputs, ROWS):
            sums = tile(weights, six_rows(first, outputs, len(taps)), 1, x, left, right, taps)
            for r in range(ROWS):
                o = min(first + r, outputs - 1)
                for_left, for_right = halves(sums[r] + b[U(o)])
                store(z, (o * height + y0) * length + start0, for_left)
                store(z, (o * height + y1) * length + start1, for_right)


@kernel
def short_strips_forward(x: np.ndarray, W: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    """A channel is taken as one long strip. The sums between the ends of two rows are dropped."""
    outputs, height, width, images = z.shape
    length, x_length = width * images, x.shape[2] * images
    weights, taps, pixels, results = W.ravel(), tap_distances(x, W), x.ravel(), z.ravel()
    padded, span = np.empty(x.size + PAIR, np.float32), (height - 1) * x_length + length
    store(padded, x.size, fill(ZERO, PAIR))
    for i in range(x.size):
        padded[i] = pixels[i]
    strips = np.empty((ROWS, span + PAIR), np.float32)
    for first in range(0, outputs, ROWS):
        rows = six_rows(first, outputs, len(taps))
        for left in range(0, span, PAIR):
            sums = tile(weights, rows, 1, padded, left, left + REGISTER, taps)
            for r in range(ROWS):
                store(strips, r * (span + PAIR) + left, sums[r])
        for o in range(first, min(first + ROWS, outputs)):
            for y in range(height):
                for k in range(length):
                    results[U((o * height + y) * length + k)] = (
                        strips[o - first, y * x_length + k] + b[o]
                    )


@kernel
def tiled_input_gradient(W: np.ndarray, dz: np.ndarray, dx: np.ndarray) -> None:
    """A tile is six taps at two vectors of positions, summed over the output channels."""
    outputs, height, width, images = dz.shape
    length, x_length = width * images, dx.shape[2] * images
    weights, taps = W.ravel(), tap_distances(dx, W)
    column, distances = np.empty(outputs * PAIR, np.float32), even_distances(outputs)
    vectors = height * ((length + REGISTER - 1) // REGISTER)
    cleared = dx.ravel()
    for k in range(len(cleared)):
        cleared[k] = 0
    for vector in range(0, vectors, 2):
        y0, start0, overlap0 = locate(vector, length)
        y1, start1, overlap1 = locate(min(vector + 1, vectors - 1), length)
        if vector + 1 == vectors:  # an unpaired vector is paired with zeros
            overlap1 = REGISTER
        for o in range(outputs):
            for_left = load_new(dz, (o * height + y0) * length + start0, overlap0)
            for_right = load_new(dz, (o * height + y1) * length + start1, overlap1)
            store(column, o * PAIR, join((for_left, for_right)))
        left, right = y0 * x_length + start0, y1 * x_length + start1
        for first in range(0, len(taps), ROWS):
            t = min(first, len(taps) - ROWS)  # the last tile overlaps the one before
            rows = t, t + 1, t + 2, t + 3, t + 4, t + 5
            sums = tile(weights, rows, len(taps), column, 0, REGISTER, distances)
            for r in range(ROWS):
                if t + r >= first:
                    add_pair(dx, left + taps[U(t + r)], right + taps[U(t + r)], sums[r])


@kernel
def one_vector_forward(x: np.ndarray, W: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    """Where a channel is one vector, as in a dense layer, a tile is twelve output channels."""
    outputs, weights, taps, zero = len(z), W.ravel(), tap_distances(x, W), fill(ZERO, REGISTER)
    for first in range(0, outputs, 2 * ROWS):
        second = min(first + ROWS, outputs - 1)
        rows, more = six_rows(first, outputs, len(taps)), six_rows(second, outputs, len(taps))
        upper = lower = zero, zero, zero, zero, zero, zero
        for t in range(len(taps)):
            v = load(x, taps[t], REGISTER)
            upper = six_fmas(weights, rows, t, v, upper)
            lower = six_fmas(weights, more, t, v, lower)
        for r in range(ROWS):
            o, p = min(first + r, outputs - 1), min(second + r, outputs - 1)
            store(z, o * REGISTER, upper[r] + b[U(o)])
            store(z, p * REGISTER, lower[r] + b[U(p)])


@kernel
def one_vector_input_gradient(W: np.ndarray, dz: np.ndarray, dx: np.ndarray) -> None:
    """Likewise twelve input channels. The last tile overlaps the one before."""
    inputs, weights, zero = len(dx), W.ravel(), fill(ZERO, REGISTER)
    for first in range(0, inputs, 2 * ROWS):
        c = min(first, inputs - 2 * ROWS)
        rows = c, c + 1, c + 2, c + 3, c + 4, c + 5
        upper = lower = zero, zero, zero, zero, zero, zero
        for o in range(len(dz)):
            v = load(dz, o * REGISTER, REGISTER)
            upper = six_fmas(weights, rows, o * inputs, v, upper)
            lower = six_fmas(weights, rows, o * inputs + ROWS, v, lower)
        for r in range(ROWS):
            store(dx, (c + r) * REGISTER, upper[r])
            store(dx, (c + ROWS + r) * REGISTER, lower[r])


@kernel
def three_fmas(v: np.ndarray, d: Triple, sums: Triple) -> Triple:
    return fma(v, d[0], sums[0]), fma(v, d[1], sums[1]), fma(v, d[2], sums[2])


@borrowing_kernel
def add_some(array: np.ndarray, index: int, four: np.ndarray, count: int) -> None:
    """Add a vector of four to the array, or only its first `count`, if that is fewer."""
    if count >= 4:
        store(array, index, load(array, index, 4) + four)
    else:
        buffer = on_stack(4)
        store(buffer, 0, four)
        for k in range(count):
            array[U(index + k)] += buffer[k]


@kernel
def tiled_weight_gradient(x: np.ndarray, dz: np.ndarray, dW: np.ndarray) -> None:
    """A tile is three output channels by four taps, summed over a run of positions."""
    outputs, height, width, images = dz.shape
    length, x_length = width * images, x.shape[2] * images
    gradient, taps = dW.ravel(), tap_distances(x, dW)
    vectors, last = height * ((length + REGISTER - 1) // REGISTER), len(taps) - 1
    stretches = (vectors + STRETCH - 1) // STRETCH
    in_x, in_dz = np.empty(STRETCH, np.int64), np.empty(STRETCH, np.int64)
    overlaps, triples = np.empty(STRETCH, np.int64), on_stack(STRETCH_FLOATS)

    for stretch in range(stretches):
        begin = stretch * vectors // stretches
        count = (stretch + 1) * vectors // stretches - begin
        for k in range(count):
            y, start, overlaps[k] = locate(begin + k, length)
            in_x[k], in_dz[k] = y * x_length + start, y * length + start
        for first in range(0, outputs, 3):
            for r in range(3):
                channel = min(first + r, outputs - 1) * height * length
                for k in range(count):
                    vector = load_new(dz, channel + in_dz[k], overlaps[k])
                    store(triples, k * TRIPLE + r * REGISTER, vector)

            for t in range(0, len(taps), 4):
                t0, t1 = taps[U(t)], taps[U(min(t + 1, last))]
                t2, t3 = taps[U(min(t + 2, last))], taps[U(min(t + 3, last))]
                zero = fill(ZERO, REGISTER)
                s0 = s1 = s2 = s3 = zero, zero, zero
                for k in range(count):
                    at, place = k * TRIPLE, in_x[k]
                    d0, d1 = load(triples, at, REGISTER), load(triples, at + REGISTER, REGISTER)
                    d = d0, d1, load(triples, at + PAIR, REGISTER)
                    s0 = three_fmas(load(x, place + t0, REGISTER), d, s0)
                    s1 = three_fmas(load(x, place + t1, REGISTER), d, s1)
                    s2 = three_fmas(load(x, place + t2, REGISTER), d, s2)
                    s3 = three_fmas(load(x, place + t3, REGISTER), d, s3)
                for r in range(3):
                    if first + r < outputs:
                        four = register_sums(join((s0[r], s1[r], s2[r], s3[r])))
                        add_some(gradient, (first + r) * len(taps) + t, four, len(taps) - t)


@kernel
def tiled_dense_gradient(x: np.ndarray, dz: np.ndarray, dW: np.ndarray) -> None:
    """A tile is six outputs at two vectors of inputs, summed over the images."""
    (outputs, inputs), images = dW.shape, x.shape[1]
    blocks, gradients = (inputs + PAIR - 1) // PAIR, dz.ravel()
    columns, distances = np.empty((blocks, images * PAIR), np.float32), even_distances(images)
    for block in range(blocks):  # transpose, with zeros for inputs that have been counted already
        column = columns[block]
        for lane in range(PAIR):
            start = block * PAIR + lane // REGISTER * REGISTER
            i = min(start, inputs - REGISTER) + lane % REGISTER
            values, is_new = x[i], np.float32(i >= start)
            for n in range(images):
                column[U(n * PAIR + lane)] = is_new * values[n]
    for first in range(0, outputs, ROWS):
        rows = six_rows(first, outputs, images)
        for block in range(blocks):
            left = min(block * PAIR, inputs - REGISTER)
            right = min(block * PAIR + REGISTER, inputs - REGISTER)
            sums = tile(gradients, rows, 1, columns[block], 0, REGISTER, distances)
            for r in range(ROWS):
                if first + r < outputs:
                    add_pair(dW, (first + r) * inputs + left, (first + r) * inputs + right, sums[r])


# A dense layer with one image, as at --batch 1, takes its vectors along the inputs instead.


@kernel
def one_image_forward(x: np.ndarray, W: np.ndarray, b: np.ndarray, z: np.ndarray) -> None:
    rows, inputs = W.reshape(len(z), len(x)), x.ravel()
    for o in range(len(z)):
        total = b[o]
        for i in range(len(inputs)):
            total += rows[o, i] * inputs[i]
        z[o, 0, 0, 0] = total


@kernel
def one_image_input_gradient(W: np.ndarray, dz: np.ndarray, dx: np.ndarray) -> None:
    rows, result = W.reshape(len(dz), len(dx)), dx.ravel()
    for i in range(len(result)):
        result[i] = 0
    for o in range(len(dz)):
        gradient = dz[o, 0, 0, 0]
        for i in range(len(result)):
            result[i] += rows[o, i] * gradient


@kernel
def one_image_weight_gradient(x: np.ndarray, dz: np.ndarray, dW: np.ndarray) -> None:
    inputs = x.ravel()
    for o in range(len(dz)):
        gradient = dz[o, 0]
        if gradient != 0:  # as behind every ReLU that is off
            for i in range(len(inputs)):
                dW[o, i] += gradient * inputs[i]
