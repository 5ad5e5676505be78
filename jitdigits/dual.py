"""The two-class SVM problem, solved by decomposition. kernels/svm.py states the problem.

Each round takes a working set of the images that break the optimality conditions most, solves the
problem for those alone with SMO, and then corrects every image's gradient for what has changed.
"""

from typing import NamedTuple

import numpy as np

from jitdigits.gram import Columns, Gram, RowCache
from jitdigits.kernels.svm import smo
from jitdigits.threads import checkpoint

WORKING_SET = 512
NEWCOMERS = 256  # places in the working set that go to the worst offenders
STEPS_PER_ROUND = 100_000


class Solution(NamedTuple):
    support: np.ndarray  # the images whose a is not 0
    a: np.ndarray  # y α for each of those
    intercept: float
    converged: bool


def solve(
    gram: Gram,
    positive: Columns,
    negative: Columns,
    C: float,
    tolerance: float,
    most_steps: int,
    cache_bytes: int,
) -> Solution:
    cache = RowCache(gram, [positive, negative], cache_bytes)
    y = np.repeat([1.0, -1.0], [len(positive.which), len(negative.which)]) * (cache.which >= 0)
    low, high = np.minimum(C * y, 0), np.maximum(C * y, 0)
    a, g = np.zeros(len(y)), y.copy()
    last_change = np.zeros(len(y))
    working, steps = np.empty(0, np.int64), 0

    while True:
        checkpoint()
        rising, falling = np.where(a < high, g, -np.inf), np.where(a > low, g, np.inf)
        top, bottom = rising.max(), falling.min()
        if not top - bottom >= tolerance or steps >= most_steps:
            break

        # The worst offenders on each side join those of the last round that are inside their box.
        free = working[(a[working] > low[working]) & (a[working] < high[working])]
        kept = free[np.argsort(-last_change[free], kind="stable")[: WORKING_SET - NEWCOMERS]]
        extremes = [rising.argmax(), falling.argmin()]
        rising[kept], falling[kept] = -np.inf, np.inf
        count = (WORKING_SET - len(kept)) // 2 - 1
        working = np.unique(
            np.concatenate([kept, extremes, _largest(rising, count), _largest(-falling, count)])
        )

        columns = gram.columns(cache.which[working])
        K = gram.matrix(cache.which[working], columns)
        local = np.zeros((4, len(K)))
        local[:, : len(working)] = (
            g[working] - (top + bottom) / 2,
            low[working],
            high[working],
            a[working],
        )
        # To solve it more closely is wasted work: the other gradients will move.
        goal = max(0.5 * tolerance, 0.1 * (top - bottom))
        steps += smo(K, *local[:3], goal, min(STEPS_PER_ROUND, most_steps - steps), local[3])

        solved = local[3, : len(working)]
        moved = solved != a[working]
        if not moved.any():  # float32 can do no better
            break
        last_change[working] = np.abs(solved - a[working])
        cache.subtract(working[moved], (solved - a[working])[moved], g)
        a[working] = solved

    inside = (a > low) & (a < high)
    intercept = g[inside].mean() if inside.any() else (top + bottom) / 2
    return Solution(
        cache.which[a != 0], a[a != 0], float(intercept), bool(top - bottom < tolerance)
    )


def _largest(scores: np.ndarray, count: int) -> np.ndarray:
    best = np.argpartition(-scores, min(count, len(scores) - 1))[:count]
    return best[scores[best] > -np.inf]
