"""The one matrix product behind every convolution and dense layer of the CNN, forward and backward.

The matrices are never gathered. They stay inside flat arrays, and tables of offsets say where:

    C[c_rows[m] + c_columns[j]] += Σ_k A[a_rows[m] + a_depth[k]] * B[b_rows[k] + j]

The columns j come in runs of LANES neighbours, and `c_columns` has one entry for each run.
"""

import numpy as np

from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.simd import REGISTER, fill, fma, load, store

U = np.uint64  # an unsigned index needs no test for being negative
LANES = 8
ROWS, WIDTH = 6, 2 * REGISTER  # the sums of a full tile take 12 registers, and AVX2 has 16
DEPTH = 320  # this many rows of B stay in the L1 cache


@kernel
def tile(
    A: np.ndarray,
    a_rows: np.ndarray,
    m: int,
    a_depth: np.ndarray,
    B: np.ndarray,
    b_rows: np.ndarray,
    j: int,
    width: int,
    sums: np.ndarray,
) -> None:
    """sums = rows m..m + 5 of the product (repeating the last, if fewer), columns j..j + width."""
    last = len(a_rows) - 1
    r0, r1, r2 = a_rows[U(m)], a_rows[U(min(m + 1, last))], a_rows[U(min(m + 2, last))]
    r3, r4 = a_rows[U(min(m + 3, last))], a_rows[U(min(m + 4, last))]
    r5 = a_rows[U(min(m + 5, last))]
    s0 = s1 = s2 = s3 = s4 = s5 = fill(np.float32(0), width)
    for k in range(len(a_depth)):
        at, b = U(a_depth[k]), load(B, j + b_rows[k], width)
        s0, s1, s2 = fma(A[at + r0], b, s0), fma(A[at + r1], b, s1), fma(A[at + r2], b, s2)
        s3, s4, s5 = fma(A[at + r3], b, s3), fma(A[at + r4], b, s4), fma(A[at + r5], b, s5)
    store(sums, 0 * WIDTH, s0)
    store(sums, 1 * WIDTH, s1)
    store(sums, 2 * WIDTH, s2)
    store(sums, 3 * WIDTH, s3)
    store(sums, 4 * WIDTH, s4)
    store(sums, 5 * WIDTH, s5)


@kernel
def add_strip(
    A: np.ndarray,
    a_rows: np.ndarray,
    a_depth: np.ndarray,
    B: np.ndarray,
    b_rows: np.ndarray,
    C: np.ndarray,
    c_rows: np.ndarray,
    c_columns: np.ndarray,
    j: int,
    width: int,
    sums: np.ndarray,
) -> int:
    """Add columns j..j + width of the product to C, and return the next j."""
    for m in range(0, len(a_rows), ROWS):
        tile(A, a_rows, m, a_depth, B, b_rows, j, width, sums)
        for row in range(min(ROWS, len(a_rows) - m)):
            for run in range(width // LANES):
                at = np.int64(c_rows[U(m + row)]) + c_columns[U(j) // U(LANES) + U(run)]
                store(C, at, load(C, at, LANES) + load(sums, row * WIDTH + run * LANES, LANES))
    return j + width


@kernel
def add_product(
    A: np.ndarray,
    a_rows: np.ndarray,
    a_depth: np.ndarray,
    B: np.ndarray,
    b_rows: np.ndarray,
    C: np.ndarray,
    c_rows: np.ndarray,
    c_columns: np.ndarray,
) -> None:
    sums = np.empty(ROWS * WIDTH, np.float32)
    for k in range(0, len(a_depth), DEPTH):
        depth, rows = a_depth[k : k + DEPTH], b_rows[k : k + DEPTH]
        j, end = 0, len(c_columns) * LANES
        while j < end:  # a vector's width must be a constant, so each has its own call
            if end - j >= WIDTH:
                j = add_strip(A, a_rows, depth, B, rows, C, c_rows, c_columns, j, WIDTH, sums)
            elif end - j >= 16:
                j = add_strip(A, a_rows, depth, B, rows, C, c_rows, c_columns, j, 16, sums)
            else:
                j = add_strip(A, a_rows, depth, B, rows, C, c_rows, c_columns, j, 8, sums)
