"""What a training set's images look like, so that a photo can be made to look the same."""

from typing import NamedTuple, Self

import numpy as np


def border(images: np.ndarray) -> np.ndarray:
    """The pixels along the four edges of an image, or of each image."""
    edges = [images[..., 0, :], images[..., -1, :], images[..., 0], images[..., -1]]
    return np.concatenate(edges, axis=-1)


def stroke_width(ink: np.ndarray) -> np.ndarray:
    """Twice the area over the outline, in pixels, for images with ink as 1 and paper as 0."""
    framed = np.pad(ink, [(0, 0)] * (ink.ndim - 2) + [(1, 1), (1, 1)])
    down, across = np.diff(framed, axis=-2)[..., :-1], np.diff(framed, axis=-1)[..., :-1, :]
    return 2 * ink.sum(axis=(-2, -1)) / np.hypot(down, across).sum(axis=(-2, -1)).clip(1e-6)


class Style(NamedTuple):
    paper: float  # grey level of the background
    ink: float  # grey level of a stroke
    extent: float  # a symbol's longer side, as a share of the image's
    stroke: float  # stroke width, as a share of that longer side
    by_mass: float  # 1 if symbols are centred by their mass, 0 if by their bounding box
    plain: float  # share of pixels that are bare paper; little means photos, not symbols
    spread: float  # how far the centre varies from image to image, as a share of the side

    @classmethod
    def of(cls, images: np.ndarray) -> Self:
        """Medians over a sample of the images."""
        wanted = max(1, min(128, (1 << 20) // images[0].size))
        sample = images[:: max(1, len(images) // wanted)].astype(np.float32)
        paper = float(np.median(border(sample)))
        darkest, brightest = np.median(sample.min(axis=(1, 2))), np.median(sample.max(axis=(1, 2)))
        ink = float(brightest if brightest - paper >= paper - darkest else darkest)
        amount = ((sample - paper) / (ink - paper or 1)).clip(0, 1)

        extents, off_mass, off_box = [], 0.0, 0.0
        for other_axis in (2, 1):
            marked, mass = amount.max(axis=other_axis) > 0.2, amount.sum(axis=other_axis)
            size = marked.shape[1]
            first, end = marked.argmax(axis=1), size - marked[:, ::-1].argmax(axis=1)
            extents.append(end - first)
            off_box += np.std((first + end) / 2)
            off_mass += np.std((mass * np.arange(size)).sum(axis=1) / mass.sum(axis=1).clip(1e-6))
        longer = np.maximum(*extents)
        extent = np.median(np.maximum(extents[0] / sample.shape[1], extents[1] / sample.shape[2]))
        stroke = np.median(stroke_width(amount) / longer)
        plain = np.mean(np.abs(sample - paper) <= 0.15 * abs(ink - paper))
        spread = min(off_mass, off_box) / sum(images.shape[1:])
        return cls(*map(float, (paper, ink, extent, stroke, off_mass < off_box, plain, spread)))

    def is_handwriting(self, shape: tuple[int, ...]) -> bool:
        """Strokes leave most of the paper bare, though less of it in tiny images."""
        return self.plain >= min(0.65, max(shape) / 32) and self.extent > 0 and self.stroke < 0.5

    def describes(self, image: np.ndarray) -> bool:
        """Whether an image of the right size could be one of the training images as it is."""
        if not np.ptp(image):
            return False
        own = type(self).of(image[None])
        if not self.is_handwriting(image.shape):  # an object may cover most of the border
            corners = image[[0, 0, -1, -1], [0, -1, 0, -1]]
            return bool(self.plain < 0.3 or np.abs(corners - self.paper).min() < 64)
        contrast = self.ink - self.paper
        if (
            abs(own.paper - self.paper) > 0.1 * abs(contrast)
            or (own.ink - own.paper) * contrast < 0.3 * contrast**2
        ):
            return False
        if self.spread > 0.03:  # the training images were not centred or scaled either
            return True
        mass = np.abs(image - own.paper)
        centre = np.average(np.indices(image.shape).reshape(2, -1), 1, mass.ravel()) / image.shape
        centred = not self.by_mass or np.abs(centre - 0.5).max() < 0.08
        return bool(centred and 0.5 < own.extent / self.extent < 1.25)
