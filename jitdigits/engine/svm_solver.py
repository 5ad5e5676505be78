"""The SVM's tuned solver. kernels/smo.py states the problem.

Each round takes a working set of the images that break the optimality conditions most, solves the
problem for those alone with SMO, and then corrects every image's gradient for what has changed.
"""

import threading
from itertools import combinations_with_replacement

import numpy as np

from jitdigits.engine.kernel_matrix import KernelMatrix, RowCache
from jitdigits.engine.pairs import Pairs, Problem
from jitdigits.engine.smo import solve_small_pairs, solve_working_set
from jitdigits.support.threads import checkpoint, in_parallel, pieces

WORKING_SET = 768
NEWCOMERS = 256  # slots of the working set for the worst violators of optimality
STEPS_PER_ROUND = 100_000


def solve_pairs(problem: Problem, images: np.ndarray, pairs: Pairs) -> None:
    matrix = KernelMatrix(images, problem.formula)
    solve_small_classes(problem, matrix, pairs)
    if not pairs.converged.all():
        columns = in_parallel(matrix.columns, pairs.members, pairs.threads, "Packing")
        largest = sum(sorted(len(block.which) for block in columns)[-2:])  # of the problems
        floats = min(largest**2, max(largest, problem.cache_bytes // 4))
        own = threading.local()

        def solve_pair(c: int, d: int) -> None:
            """A thread keeps its memory: to get it afresh from the system takes a fifth longer."""
            if not hasattr(own, "memory"):
                own.memory = np.empty(floats, np.float32)
            cache = RowCache(matrix, [columns[c], columns[d]], own.memory)
            pairs.record(c, d, *solve(problem, cache, c, d))

        pairs.solve_the_rest(solve_pair)


def solve(
    problem: Problem, cache: RowCache, c: int, d: int
) -> tuple[np.ndarray, np.ndarray, float, bool]:
    """Returns the images, their y α, the intercept, and whether it has converged."""
    _, C, tolerance, most_steps, _ = problem
    matrix, (positive, negative) = cache.matrix, cache.blocks
    y = np.repeat([1.0, -1.0], [len(positive.which), len(negative.which)]) * (cache.which >= 0)
    low, high = np.minimum(C[d] * y, 0), np.maximum(C[c] * y, 0)
    a, g = np.zeros(len(y)), y.copy()
    working, last_change, steps = np.empty(0, np.int64), np.empty(0), 0
    K = np.empty((0, 0), np.float32)  # of the working set

    while True:
        checkpoint()
        rising, falling = np.where(a < high, g, -np.inf), np.where(a > low, g, np.inf)
        top, bottom = rising.max(), falling.min()
        if not top - bottom >= tolerance or steps >= most_steps:
            break

        # The worst violators on each side join the last round's images with 0 < α < C.
        free = np.flatnonzero((a[working] > low[working]) & (a[working] < high[working]))
        places = free[np.argsort(-last_change[free], kind="stable")[: WORKING_SET - NEWCOMERS]]
        kept = working[places]
        rising[kept], falling[kept] = -np.inf, np.inf
        new = np.union1d(_largest(rising, NEWCOMERS // 2), _largest(-falling, NEWCOMERS // 2))
        working = np.concatenate([kept, new])

        K = matrix.square(cache.which[working], K, places)
        local = np.zeros((4, len(K)))
        centred = g[working] - (top + bottom) / 2
        local[:, : len(working)] = centred, low[working], high[working], a[working]
        # To solve it more closely is wasted work: the other gradients will move.
        goal = max(0.5 * tolerance, 0.1 * (top - bottom))
        allowed = min(STEPS_PER_ROUND, most_steps - steps)
        steps += solve_working_set(K, *local[:3], goal, allowed, local[3])

        solved = local[3, : len(working)]
        moved = solved != a[working]
        if not moved.any():  # float32 can do no better
            break
        last_change = np.abs(solved - a[working])
        cache.subtract(working[moved], (solved - a[working])[moved], g)
        a[working] = solved

    inside = (a > low) & (a < high)
    intercept = g[inside].mean() if inside.any() else (top + bottom) / 2
    return cache.which[y != 0], a[y != 0], float(intercept), bool(top - bottom < tolerance)


def _largest(scores: np.ndarray, count: int) -> np.ndarray:
    best = np.argpartition(-scores, min(count, len(scores) - 1))[:count]
    return best[scores[best] > -np.inf]


# Pairs of small classes go thousands to a call: one by one, they would be all overhead.
#
# Small classes are gathered in bundles. For two bundles, one block of the kernel matrix serves
# every pair with a class in each.


SMALL_CLASS = 64  # images
BUNDLE = 256  # images, about
MOST_STEPS = 5000  # a pair that needs more is left to the general solver
PAIRS_IN_A_CALL = 256  # so that Ctrl-C takes effect soon


def solve_small_classes(problem: Problem, matrix: KernelMatrix, pairs: Pairs) -> None:
    sizes = np.array(list(map(len, pairs.members)))
    small = np.flatnonzero(sizes <= SMALL_CLASS)
    if len(small) < 2:
        return
    bundles = np.split(small, 1 + np.flatnonzero(np.diff(np.cumsum(sizes[small]) // BUNDLE)))

    def solve(two: tuple[np.ndarray, np.ndarray]) -> None:
        classes = np.union1d(*two)
        which = np.concatenate([pairs.members[c] for c in classes])
        starts = np.concatenate([[0], np.cumsum(sizes[classes])])
        K = matrix.block(which, matrix.columns(which))
        # From here on, a class is known by its place in `classes`.
        c, d = np.triu_indices(len(classes), 1)
        wanted = np.isin(classes[c], two[0]) & np.isin(classes[d], two[1])
        own = np.column_stack([c[wanted], d[wanted]])
        a = np.zeros((len(which), len(classes)))
        intercepts, converged = np.zeros(len(own)), np.zeros(len(own), bool)
        limits = problem.C[classes], problem.tolerance, min(problem.most_steps, MOST_STEPS)
        for part in pieces(len(own), PAIRS_IN_A_CALL):
            checkpoint()
            solve_small_pairs(K, starts, own[part], *limits, a, intercepts[part], converged[part])

        numbers = pairs.number(*classes[own].T)
        pairs.intercepts[numbers], pairs.converged[numbers] = intercepts, converged
        rows, places = np.nonzero(a)
        images, others = which[rows], classes[places]
        pairs.coefficients[others - (others > pairs.targets[images]), images] = a[rows, places]

    work = list(combinations_with_replacement(bundles, 2))
    in_parallel(solve, work, pairs.threads, "Small classes")
