"""The SVM's arithmetic: kernel values, sequential minimal optimisation (SMO), and the vote.

With a[i] = y[i] α[i], the dual problem is to maximise Σ y a - ½ Σ a[i] a[j] K[i, j], subject to
Σ a = 0 and low <= a <= high. Its gradient is g = y - K a. It is solved when no a[i] that can rise
has a larger gradient than an a[j] that can fall.
"""

from collections.abc import Callable

import numpy as np
from numba import njit

from jitdigits.kernels.dense import argmax

FLAT = 1e-12  # replaces a curvature of 0, as between two equal images
# A decision f speaks for a class with the probability sigmoid(SLOPE f): 95% on the margin. On
# validation images, a steeper one made the linear SVM sure of too many of its mistakes.
SLOPE = 3.0

Formula = tuple[bool, float, float, int]  # is it RBF; gamma for pixels in 0..255; coef0; degree


@njit
def kernel_value(formula: Formula, u: np.ndarray, v: np.ndarray) -> float:
    """K(u, v) = exp(-gamma |u - v|²), or (gamma u·v + coef0)^degree, for two rows of bytes."""
    is_rbf, gamma, coef0, degree = formula
    total = np.int64(0)
    if is_rbf:
        for i in range(len(u)):
            difference = np.int32(u[i]) - np.int32(v[i])
            total += difference * difference
        return np.exp(-gamma * total)
    for i in range(len(u)):
        total += np.int32(u[i]) * np.int32(v[i])
    return (gamma * total + coef0) ** degree


@njit
def kernel_row(formula: Formula, u: np.ndarray, images: np.ndarray, row: np.ndarray) -> None:
    """row[t] = K(u, images[t])"""
    for t in range(len(images)):
        row[t] = kernel_value(formula, u, images[t])


def kernel_matrix_against(support: np.ndarray, formula: Formula) -> Callable[..., np.ndarray]:
    """A function from some images to K[q, s] = K(images[q], support[s])."""

    def kernel_matrix(images: np.ndarray) -> np.ndarray:
        K = np.empty((len(images), len(support)))
        for q in range(len(images)):
            kernel_row(formula, images[q], support, K[q])
        return K

    return kernel_matrix


@njit
def extremes(
    g: np.ndarray, a: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[int, float, float]:
    """(i, top, bottom): top = g[i] is the largest gradient of an a that can rise, and bottom is
    the smallest of an a that can fall."""
    i, top, bottom = 0, -np.inf, np.inf
    for t in range(len(a)):
        if a[t] < high[t] and g[t] > top:
            i, top = t, g[t]
        if a[t] > low[t] and g[t] < bottom:
            bottom = g[t]
    return i, top, bottom


@njit
def best_partner(
    i: int, K_i: np.ndarray, diagonal: np.ndarray, g: np.ndarray, a: np.ndarray, low: np.ndarray
) -> int:
    """The j that can fall, and gains most in a step with i: (g[i] - g[j])² / curvature."""
    j, best = 0, -1.0
    for t in range(len(a)):
        if a[t] > low[t] and g[t] < g[i]:
            curvature = max(diagonal[i] + diagonal[t] - 2 * K_i[t], FLAT)
            gain = (g[i] - g[t]) ** 2 / curvature
            if gain > best:
                j, best = t, gain
    return j


@njit
def smo_step(
    i: int,
    j: int,
    K_i: np.ndarray,
    K_j: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    g: np.ndarray,
    a: np.ndarray,
) -> None:
    """Move a[i] up and a[j] down, to the top of the parabola or to the edge of the box."""
    curvature = max(K_i[i] + K_j[j] - 2 * K_i[j], FLAT)
    room_i, room_j = high[i] - a[i], a[j] - low[j]
    step = min((g[i] - g[j]) / curvature, room_i, room_j)
    a[i] = high[i] if step == room_i else a[i] + step  # exactly on the edge, whatever the rounding
    a[j] = low[j] if step == room_j else a[j] - step
    for t in range(len(g)):
        g[t] -= step * (K_i[t] - K_j[t])


@njit
def intercept(g: np.ndarray, a: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """b = the mean g of the images on the margin. If there are none, any b in the gap will do."""
    total, count = 0.0, 0
    for t in range(len(a)):
        if low[t] < a[t] < high[t]:
            total += g[t]
            count += 1
    if count > 0:
        return total / count
    _, top, bottom = extremes(g, a, low, high)
    return (top + bottom) / 2


@njit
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


@njit
def pairwise_vote(decisions: np.ndarray, wins: np.ndarray) -> None:
    """Each pair of classes gives a vote: to its first class if the decision is positive."""
    queries, classes = wins.shape
    for q in range(queries):
        pair = 0
        for c in range(classes):
            for d in range(c + 1, classes):
                wins[q, c if decisions[q, pair] > 0 else d] += 1
                pair += 1


@njit
def pairwise_scores(decisions: np.ndarray, classes: int) -> np.ndarray:
    """Couple the pairs' probabilities: p[c] is in proportion to 1 / (1 + Σ the odds against c).

    The vote decides. In a close call where p would not, the two classes swap their scores.
    """
    wins, p = np.zeros((len(decisions), classes)), np.ones((len(decisions), classes))
    pairwise_vote(decisions, wins)
    for q in range(len(decisions)):
        pair, total = 0, 0.0
        for c in range(classes):
            for d in range(c + 1, classes):
                odds = np.exp(min(max(SLOPE * decisions[q, pair], -99), 99))  # of c against d
                p[q, c] += 1 / odds
                p[q, d] += odds
                pair += 1
            p[q, c] = 1 / p[q, c]
            total += p[q, c]
        for c in range(classes):
            p[q, c] /= total
        winner, top = argmax(wins[q]), argmax(p[q])
        p[q, top], p[q, winner] = p[q, winner] * (1 - 1e-12), p[q, top]
    return p
