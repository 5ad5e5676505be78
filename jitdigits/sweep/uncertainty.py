"""How sure an accuracy is, and whether two differ. Other images, or other seeds, would have given
other figures, so both count as noise."""

import numpy as np

LEAST_LOG_P = -70.0
Z = 1.959964  # 95% of a normal distribution lies within so many deviations


def interval(accuracies: list[float], images: int) -> tuple[float, float]:
    """A 95% interval for the mean of the seeds: Wilson's over the images, and Student's over the
    seeds, added as independent errors."""
    from scipy import stats  # slow to import

    p, seeds = float(np.mean(accuracies)), len(accuracies)
    centre = (p * images + Z**2 / 2) / (images + Z**2)
    by_image = Z * np.sqrt(p * (1 - p) * images + Z**2 / 4) / (images + Z**2)
    by_seed = stats.t.ppf(0.975, seeds - 1) * stats.sem(accuracies) if seeds > 1 else 0
    below, above = np.hypot([p - centre + by_image, centre + by_image - p], by_seed)
    return max(0.0, p - float(below)), min(1.0, p + float(above))


def paired_test(first: np.ndarray, second: np.ndarray) -> tuple[str, float]:
    """A test's name and its two-sided p. Each argument is (seeds, images), with 1 for correct."""
    from scipy import optimize, stats  # slow to import

    gain = first.astype(float) - second
    seeds, images = gain.shape
    wins, changes = int((gain.sum(axis=0) > 0).sum()), np.count_nonzero(gain.sum(axis=0))
    exact = "McNemar's exact test", stats.binomtest(wins, changes).pvalue if changes else 1.0
    if seeds == 1 or not np.ptp(gain, axis=0).any():
        return exact
    by_image = gain.mean(axis=0).var(ddof=min(1, images - 1)) / images
    by_seed = gain.mean(axis=1).var(ddof=1) / seeds

    def excess(log_p: float) -> float:
        """Of the gain over what noise reaches with the chance p. Each noise has its own t: with a
        few seeds, Welch's single t trusts a spread that is small by luck."""
        t = stats.t.isf(np.exp(log_p) / 2, [max(1, images - 1), seeds - 1])
        return abs(gain.mean()) - np.hypot(*t * np.sqrt([by_image, by_seed]))

    if not gain.sum():
        return "paired t-test over images and seeds", 1.0
    log_p = LEAST_LOG_P if excess(LEAST_LOG_P) > 0 else optimize.brentq(excess, LEAST_LOG_P, 0)
    if np.exp(log_p) < exact[1]:  # t overrates a few images, and more seeds add no images
        return exact
    return "paired t-test over images and seeds", float(np.exp(log_p))


def holm(p_values: list[float], tests: int) -> list[float]:
    """Corrected for m tests: the least is multiplied by m, the next by m - 1, and so on."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.sort(p_values) * (tests - np.arange(len(order))))
    return corrected.clip(max=1)[np.argsort(order)].tolist()
