"""How sure an accuracy is, and whether two differ. Other images, or other seeds, would have given
other figures, so both count as noise."""

import numpy as np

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
    from scipy import stats  # slow to import

    gain = first.astype(float) - second
    seeds, images = gain.shape
    if seeds == 1 or not np.ptp(gain, axis=0).any():
        wins, changes = int((gain[0] > 0).sum()), np.count_nonzero(gain[0])
        return "McNemar's exact test", stats.binomtest(wins, changes).pvalue if changes else 1.0
    by_image = gain.mean(axis=0).var(ddof=min(1, images - 1)) / images
    by_seed = gain.mean(axis=1).var(ddof=1) / seeds
    if not by_image + by_seed:
        return "paired t-test over images and seeds", 1.0
    freedom = (by_image + by_seed) ** 2 / (
        by_image**2 / max(1, images - 1) + by_seed**2 / (seeds - 1)
    )
    t = abs(gain.mean()) / np.sqrt(by_image + by_seed)
    return "paired t-test over images and seeds", float(2 * stats.t.sf(t, freedom))


def holm(p_values: list[float]) -> list[float]:
    """Corrected for their number m: the least is multiplied by m, the next by m - 1, and so on."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)[np.argsort(order)].tolist()
