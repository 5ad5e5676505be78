"""The SVM's arithmetic: kernel values, and sequential minimal optimisation (SMO) on a working set.

With a[i] = y[i] α[i], the dual problem is to maximise Σ y a - ½ Σ a[i] a[j] K[i, j], subject to
Σ a = 0 and low <= a <= high. Its gradient is g = y - K a. It is solved when no a[i] that can rise
has a larger gradient than an a[j] that can fall.
"""

import numpy as np

from jitdigits.kernels.compiler import kernel
from jitdigits.kernels.dots import COLUMNS, ROWS, Groups, dot_strip
from jitdigits.kernels.exponential import exp
from jitdigits.kernels.simd import fill, largest_lane, load, store, where

STRIP = 8  # panels that stay in the cache while every group of rows visits them
LANES = 16
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
ZERO, NEVER = np.float32(0), np.float32(-np.inf)
FLAT = 1e-12  # stands in for a curvature of 0, as between two equal images

Formula = tuple[bool, float, float, int]  # is it RBF; gamma for pixels in 0..255; coef0; degree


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

    Spoils `dots`.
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
def subtract_rows(K: np.ndarray, slots: np.ndarray, changes: np.ndarray, g: np.ndarray) -> None:
    """g -= Σ changes[i] K[slots[i]]"""
    for i in range(len(slots)):
        row, change = K[slots[i]], changes[i]
        for j in range(len(g)):
            g[j] -= change * row[j]


@kernel
def smo(
    K: np.ndarray,
    gradient: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    tolerance: float,
    most_steps: int,
    a: np.ndarray,
) -> int:
    """Improve `a`, two entries at a time, until the gap is below `tolerance`. Returns the steps.

    The length is a multiple of LANES; filler has low = high = 0. Adding rise[i] or fall[i] (0 or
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
            rise[t], fall[t] = (
                (ZERO if a[t] < high[t] else NEVER),
                (ZERO if a[t] > low[t] else NEVER),
            )
    return most_steps


@kernel
def decide(
    K: np.ndarray,
    coefficients: np.ndarray,
    starts: np.ndarray,
    intercepts: np.ndarray,
    decisions: np.ndarray,
) -> None:
    """decisions[q, pair] = Σ a K + intercept, over the support vectors of the pair's two classes.

    Class c's vectors are starts[c]..starts[c + 1]. Their a against class d is in row d of
    `coefficients` if d < c, else in row d - 1.
    """
    classes = len(starts) - 1
    for q in range(len(decisions)):
        pair = 0
        for c in range(classes):
            for d in range(c + 1, classes):
                total = intercepts[pair]
                for s in range(np.uint64(starts[c]), np.uint64(starts[c + 1])):
                    total += coefficients[d - 1, s] * K[q, s]
                for s in range(np.uint64(starts[d]), np.uint64(starts[d + 1])):
                    total += coefficients[c, s] * K[q, s]
                decisions[q, pair] = total
                pair += 1
