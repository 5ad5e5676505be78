"""Whether a picture can go to a classifier as it is, or must first be cut out and redrawn."""

import numpy as np

from jitdigits.inputs.style import LEAST_PLAIN, Style

CORNER_OFF_PAPER = 64  # grey levels by which a corner may differ from the training set's paper
PAPER_OFF = 0.1  # the same for handwriting's whole border, as a share of the set's contrast
FAINTEST_INK = 0.3  # as a share of that contrast
MOST_SPREAD = 0.03  # a set whose symbols wander more than this share of a side was not centred
OFF_CENTRE = 0.08  # how far a symbol's centre of mass may lie from the middle, as such a share
SMALLEST, LARGEST = 0.5, 1.25  # a symbol's size, as a multiple of the training symbols'


def is_handwriting(style: Style, shape: tuple[int, ...]) -> bool:
    """Strokes leave most of the paper bare, though less of it in tiny images."""
    return style.plain >= min(0.65, max(shape) / 32) and style.extent > 0 and style.stroke < 0.5


def is_like_training_images(image: np.ndarray, style: Style) -> bool:
    """Whether an image of the right size could be one of the training images as it is."""
    if not np.ptp(image):
        return False
    if not is_handwriting(style, image.shape):  # an object may cover most of the border
        corners = image[[0, 0, -1, -1], [0, -1, 0, -1]]
        shows_paper = np.abs(corners - style.paper).min() < CORNER_OFF_PAPER
        return bool(style.plain < LEAST_PLAIN or shows_paper)

    own, contrast = Style.of(image[None]), style.ink - style.paper
    if abs(own.paper - style.paper) > PAPER_OFF * abs(contrast):
        return False
    if (own.ink - own.paper) * contrast < FAINTEST_INK * contrast**2:
        return False
    if style.spread > MOST_SPREAD:
        return True
    mass = np.abs(image - own.paper)
    centre = np.average(np.indices(image.shape).reshape(2, -1), 1, mass.ravel()) / image.shape
    is_centred = not style.by_mass or np.abs(centre - 0.5).max() < OFF_CENTRE
    return bool(is_centred and SMALLEST < own.extent / style.extent < LARGEST)
