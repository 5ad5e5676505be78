"""The one matrix product behind every convolution and dense layer of the CNN, forward and backward.

The matrices are never gathered. They stay inside flat arrays, and tables of offsets say where:

    C[c_rows[m] + c_columns[j]] += Σ_k A[a_rows[m] + a_depth[k]] * B[b_rows[k] + j]

The columns j come in runs of LANES neighbours, and `c_columns` has one entry for each run.
"""

import numpy as np

from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.simd import fill, fma, load, store

U = np.uint64  # an unsigned index needs no test for being negative
LANES = 8
ROWS = 6  # 6 rows of 16 sums take 12 of AVX2's 16 registers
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
    store(sums, 0, s0)
    store(sums, 16, s1)
    store(sums, 32, s2)
    store(sums, 48, s3)
    store(sums, 64, s4)
    store(sums, 80, s5)


@kernel
def add_run(sums: np.ndarray, i: int, C: np.ndarray, at: int) -> None:
    store(C, at, load(C, at, LANES) + load(sums, i, LANES))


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
    sums = np.empty(ROWS * 16, np.float32)
    for k in range(0, len(a_depth), DEPTH):
        depth, rows = a_depth[k : k + DEPTH], b_rows[k : k + DEPTH]
        for run in range(0, len(c_columns), 2):
            wide = run + 1 < len(c_columns)
            left, right = np.int64(c_columns[run]), np.int64(c_columns[run + wide])
            for m in range(0, len(a_rows), ROWS):
                if wide:
                    tile(A, a_rows, m, depth, B, rows, run * LANES, 16, sums)
                else:
                    tile(A, a_rows, m, depth, B, rows, run * LANES, 8, sums)
                for row in range(min(ROWS, len(a_rows) - m)):
                    at = np.int64(c_rows[U(m + row)])
                    add_run(sums, 16 * row, C, at + left)
                    if wide:
                        add_run(sums, 16 * row + 8, C, at + right)
