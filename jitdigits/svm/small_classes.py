"""Pairs of small classes, thousands in one call. Set up one by one, they would be all overhead.

Small classes are gathered in bundles. For two bundles, one block of the kernel matrix serves every
pair with a class in each.
"""

from itertools import combinations_with_replacement

import numpy as np

from jitdigits.engine.smo import solve_small_pairs
from jitdigits.support.threads import checkpoint, in_parallel, pieces
from jitdigits.svm.kernel_matrix import KernelMatrix
from jitdigits.svm.pairs import Pairs, Problem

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
