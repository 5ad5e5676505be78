"""Kernel values from the integer tile of dots.py, and SMO on a working set, in vectors."""

import numpy as np

from jitdigits.engine.activations import exp
from jitdigits.engine.dots import COLUMNS, ROWS, Groups, dot_strip
from jitdigits.engine.simd import converted, fill, fma, largest_lane, load, store, where
from jitdigits.jit.compiler import kernel
from jitdigits.kernels.smo import FLAT, Formula, best_partner, extremes, intercept, smo_step

STRIP = 8  # panels that stay in the cache while every group of rows visits them
LANES = 16
STREAMS = 8  # rows that are read from memory side by side
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
ZERO, NEVER = np.float32(0), np.float32(-np.inf)


@kernel
def apply_formula(
    formula: Formula,
    dots: np.ndarray,
    norm: float,
    norms: np.ndarray,
    power: np.ndarray,
    K: np.ndarray,
) -> None:
    """K = exp(-gamma |u - v|²) or (gamma u·v + coef0)^degree, from u·v, |u|² and |v|².

    Overwrites `dots`.
    """
    is_rbf, gamma, coef0, degree = formula
    if is_rbf:
        for j in range(len(K)):
            K[j] = -gamma * (norm + norms[j] - 2 * dots[j])
        for j in range(len(K)):
            K[j] = exp(K[j])
        return
    for j in range(len(K)):
        dots[j] = gamma * dots[j] + coef0
        power[j] = dots[j] if degree else 1.0
    for _ in range(degree - 1):
        for j in range(len(K)):
            power[j] *= dots[j]
    for j in range(len(K)):
        K[j] = power[j]


@kernel
def kernel_rows(
    formula: Formula,
    groups: Groups,
    row_norms: np.ndarray,
    panels: np.ndarray,
    norms: np.ndarray,
    slots: np.ndarray,
    offset: int,
    K: np.ndarray,
) -> None:
    """K[slots[i], offset + j] = the kernel of row i of `groups` and column j of `panels`."""
    tile = np.empty((ROWS, COLUMNS), np.int32)
    dots, power = np.empty((ROWS, STRIP * COLUMNS)), np.empty(STRIP * COLUMNS)
    for p in range(0, len(panels), STRIP):
        strip = panels[p : p + STRIP]
        first, end = p * COLUMNS, (p + len(strip)) * COLUMNS
        for i in range(len(slots)):
            if i % ROWS == 0:
                dot_strip(groups, i // ROWS, strip, tile, dots)
            values = K[slots[i], offset + first : offset + end]
            apply_formula(formula, dots[i % ROWS], row_norms[i], norms[first:end], power, values)


@kernel
def complete_block(last: np.ndarray, kept: np.ndarray, K: np.ndarray) -> None:
    """K starts with the rows and columns `kept` of `last`. Its other rows are known up to the
    diagonal, and symmetry gives the rest."""
    for i in range(len(kept)):
        row = last[kept[i]]
        for j in range(len(kept)):
            K[i, j] = row[np.uint64(kept[j])]
    for first in range(len(kept) // LANES * LANES, len(K), LANES):  # whole cache lines at a time
        for j in range(first + LANES):
            for i in range(np.uint64(max(first, j + 1, len(kept))), np.uint64(first + LANES)):
                K[j, i] = K[i, j]


@kernel
def subtract_rows(K: np.ndarray, slots: np.ndarray, changes: np.ndarray, g: np.ndarray) -> None:
    """g -= Σ changes[i] K[slots[i]]"""
    for first in range(0, len(slots), STREAMS):
        for j in range(0, len(g), LANES):
            total = load(g, j, LANES)
            for i in range(first, min(first + STREAMS, len(slots))):
                row = converted(load(K, slots[i] * len(g) + j, LANES), np.float64)
                total = fma(-changes[i], row, total)
            store(g, j, total)


@kernel
def solve_working_set(
    K: np.ndarray,
    gradient: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    tolerance: float,
    most_steps: int,
    a: np.ndarray,
) -> int:
    """Improve `a`, two entries at a time, until the gap is below `tolerance`. Returns the steps.

    The length is a multiple of LANES; padding has low = high = 0. Adding rise[i] or fall[i] (0 or
    minus infinity) to a score rules out the entries that cannot move that way, with no branch.
    """
    n = len(a)
    g, diagonal = np.empty(n, np.float32), np.empty(n, np.float32)
    rise, fall = np.empty(n, np.float32), np.empty(n, np.float32)
    for t in range(n):
        g[t], diagonal[t] = gradient[t], K[t, t]
        rise[t], fall[t] = (ZERO if a[t] < high[t] else NEVER), (ZERO if a[t] > low[t] else NEVER)
    lanes, nothing = load(LANE_NUMBERS, 0, LANES), fill(ZERO, LANES)
    i = j = 0
    step = 0.0

    for steps in range(most_steps):
        # Apply the last step to the gradient. Choose i: the largest gradient that can rise.
        best, place, lowest = nothing + NEVER, nothing, nothing + NEVER
        for t in range(0, n, LANES):
            new = load(g, t, LANES) - (load(K, i * n + t, LANES) - load(K, j * n + t, LANES)) * step
            store(g, t, new)
            score, negated = new + load(rise, t, LANES), load(fall, t, LANES) - new
            place = where(score > best, lanes + t, place)
            best = where(score > best, score, best)
            lowest = where(negated > lowest, negated, lowest)
        top = largest_lane(best)
        if not top + largest_lane(lowest) >= tolerance:
            return steps
        i = int(largest_lane(where(best >= top, place, ZERO)))

        # Choose j, among those that can fall, by the gain of the step: (g[i] - g[j])² / curvature.
        best, place = nothing, nothing - 1
        for t in range(0, n, LANES):
            slope = load(fall, t, LANES) - load(g, t, LANES) + top
            slope = where(slope > ZERO, slope, ZERO)
            bend = load(diagonal, t, LANES) + diagonal[i] - load(K, i * n + t, LANES) * 2
            score = slope * slope / where(bend > FLAT, bend, FLAT)
            place = where(score > best, lanes + t, place)
            best = where(score > best, score, best)
        j = int(largest_lane(where(best >= largest_lane(best), place, -1)))
        if j < 0:
            return steps

        # Move a[i] up and a[j] down, to the top of the parabola or the edge of the box.
        curvature = max(np.float64(K[i, i]) + K[j, j] - 2.0 * K[i, j], FLAT)
        room_i, room_j = high[i] - a[i], a[j] - low[j]
        step = min((np.float64(g[i]) - g[j]) / curvature, room_i, room_j)
        a[i] = high[i] if step == room_i else a[i] + step
        a[j] = low[j] if step == room_j else a[j] - step
        for t in (i, j):
            rise[t] = ZERO if a[t] < high[t] else NEVER
            fall[t] = ZERO if a[t] > low[t] else NEVER
    return most_steps


@kernel
def solve_small_pairs(
    K: np.ndarray,
    starts: np.ndarray,
    pairs: np.ndarray,
    C: np.ndarray,
    tolerance: float,
    most_steps: int,
    solutions: np.ndarray,
    intercepts: np.ndarray,
    converged: np.ndarray,
) -> None:
    """The textbook's SMO for many pairs of small classes, all of whose kernel values are in K.

    Class c has the rows starts[c]..starts[c + 1]. solutions[row, d] gets its y α against class d.
    """
    for p in range(len(pairs)):
        c, d = pairs[p, 0], pairs[p, 1]
        positives = starts[c + 1] - starts[c]
        n = positives + starts[d + 1] - starts[d]
        rows, own, vectors = np.empty(n, np.int64), np.empty((n, n)), np.empty((5, n))
        a, g, low, high, diagonal = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
        for t in range(n):
            rows[t] = starts[c] + t if t < positives else starts[d] + t - positives
            y = 1.0 if t < positives else -1.0
            a[t], g[t], low[t], high[t] = 0, y, min(C[d] * y, 0), max(C[c] * y, 0)
        for t in range(n):
            diagonal[t] = K[rows[t], rows[t]]
            for u in range(n):
                own[t, u] = K[rows[t], rows[u]]

        for _ in range(most_steps):
            i, top, bottom = extremes(g, a, low, high)
            converged[p] = top - bottom < tolerance
            if converged[p]:
                break
            j = best_partner(i, own[i], diagonal, g, a, low)
            smo_step(i, j, own[i], own[j], low, high, g, a)
        intercepts[p] = intercept(g, a, low, high)
        for t in range(n):
            solutions[rows[t], d if t < positives else c] = a[t]
