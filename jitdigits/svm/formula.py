"""From the SVM's settings to the formula of its kernel."""

import re

import numpy as np

from jitdigits.errors import InputError
from jitdigits.kernels.smo import Formula
from jitdigits.settings import Settings
from jitdigits.support.flags import number

SCALE = re.compile(r"(?:([1-9][0-9]?)x)?scale")
LARGEST_KERNEL_VALUE = 1e30  # kernel values may be float32, and the solver adds and divides by them


def check_gamma(value: object) -> float | str | None:
    if isinstance(value, str) and not SCALE.fullmatch(value):
        raise ValueError("must be a positive number, scale, or a multiple such as 2xscale")
    return value if value is None or isinstance(value, str) else number(above=0)(value)


def gamma_for(gamma: float | str | None, kernel: str, rows: np.ndarray) -> float:
    """The setting as a number, for these training images, (n, pixels)."""
    if scale := SCALE.fullmatch(str(gamma)):
        mean = rows.sum(dtype=np.int64) / rows.size
        variance = (squared_lengths(rows).sum() / rows.size - mean**2) / 255**2
        return float(int(scale[1] or 1) / (rows.shape[1] * variance)) if variance > 0 else 1.0
    return float(gamma or (1 / rows.shape[1] if kernel == "rbf" else 1))


def formula_of(settings: Settings, *sets: np.ndarray) -> Formula:
    """The formula, after checking that it cannot overflow on these sets of images."""
    kernel, gamma, coef0, degree = (settings[k] for k in ("kernel", "gamma", "coef0", "degree"))
    if kernel == "linear":
        gamma, coef0, degree = 1.0, 0.0, 1
    if kernel == "poly" and degree:
        limit = LARGEST_KERNEL_VALUE ** (1 / degree)
        if gamma * sets[0].shape[1] + abs(coef0) > limit:  # else not even a white image could
            longest = max(squared_lengths(rows).max(initial=0) for rows in sets)
            if (base := gamma * longest / 255**2 + abs(coef0)) > limit:
                raise InputError(
                    f"kernel values up to {base:.3g}^{degree} would overflow; "
                    "lower --gamma, --coef0 or --degree"
                )
    return kernel == "rbf", gamma / 255**2, coef0, degree  # the kernels see pixels in 0..255


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows, dtype=np.int64)
