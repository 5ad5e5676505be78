"""Deskewing and augmentation: the random choices behind kernels/resampling.py."""

from itertools import product

import numpy as np

from jitdigits.engine import compiled
from jitdigits.inputs.style import BLACK_PAPER, Paper
from jitdigits.kernels.resampling import moments, resample
from jitdigits.settings import Settings
from jitdigits.support.threads import in_parallel, pieces

SMOOTHNESS = 4 / 28  # of the Gaussian that smooths an elastic field, as a share of the image

# Each image's affine map, (n, 2, 3), and which two elastic fields bend it, (n, 2).
Draws = tuple[np.ndarray, np.ndarray]


class Augmentation:
    """Deskews and distorts each image anew. The random choices are drawn first, then applied."""

    def __init__(
        self,
        shape: tuple[int, ...],
        settings: Settings,
        rng: np.random.Generator,
        paper: Paper = BLACK_PAPER,
    ) -> None:
        """`settings` may have `deskew`, `flip`, `rotate`, `zoom`, `shift` and `elastic`."""
        rotate, zoom = settings.get("rotate", 0), settings.get("zoom", 0)
        shift, elastic = settings.get("shift", 0), settings.get("elastic", 0)
        self.deskew, self.flip = settings.get("deskew", False), settings.get("flip", False)
        self.rng, self.size, self.paper = rng, np.array(shape), paper
        self.limits = np.array([np.radians(rotate), zoom, zoom, shift, shift])
        self.is_random = bool(self.limits.any() or elastic or self.flip)
        self.is_active = self.is_random or self.deskew
        if self.is_active:
            self.resample = compiled(resample)
        self.fields = np.zeros((1, *shape), np.float32)
        if elastic:
            self.fields = elastic_fields(shape, rng) * np.float32(elastic * min(shape))

    def draw(self, count: int) -> Draws:
        if not self.is_random:
            unmoved = np.tile(np.eye(2, 3, dtype=np.float32), (count, 1, 1))
            return unmoved, np.zeros((count, 2), np.int64)
        angle, tall, wide, down, across = (self.rng.uniform(-1, 1, (count, 5)) * self.limits).T
        cos, sin = np.cos(angle), np.sin(angle)
        affine = [
            [(1 + tall) * cos, -(1 + tall) * sin, down * self.size[0]],
            [(1 + wide) * sin, (1 + wide) * cos, across * self.size[1]],
        ]
        maps = np.ascontiguousarray(np.array(affine).transpose(2, 0, 1), np.float32)
        picks = self.rng.integers(len(self.fields), size=(count, 2))
        if self.flip:
            maps[self.rng.random(count) < 0.5, :, 1] *= -1  # left becomes right
        return maps, picks

    def apply(
        self, images: np.ndarray, which: np.ndarray, draws: Draws | None, out: np.ndarray
    ) -> None:
        """out = images[which], distorted as drawn. If nothing is active, it needs no draws."""
        if self.is_active and draws:
            chosen, outside = images.take(which, axis=0), self.paper.level
            if self.deskew:
                chosen, outside = self.paper.as_ink(chosen), 0
            self.resample(chosen, self.deskew, draws[0], self.fields, draws[1], outside, out)
        else:
            images.take(which, axis=0, out=out, mode="clip")  # "raise" would copy twice

    def __call__(self, images: np.ndarray, which: np.ndarray) -> np.ndarray:
        out = np.empty((len(which), *images.shape[1:]), np.uint8)
        self.apply(images, which, self.draw(len(which)), out)
        return out


def elastic_fields(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A bank of smooth random fields of deviation 1. An image draws one for each direction."""
    count = max(4, min(256, (1 << 20) // (shape[0] * shape[1])))
    knots = np.linspace(-0.25, 1.25, 16)  # noise on a coarse grid, spread by Gaussians

    def spread(size: int) -> np.ndarray:
        weights = np.exp(-0.5 * ((np.linspace(0, 1, size)[:, None] - knots) / SMOOTHNESS) ** 2)
        return weights / np.linalg.norm(weights, axis=1, keepdims=True)

    noise = rng.standard_normal((count, len(knots), len(knots)))
    # Not with @: BLAS's threads would go on spinning, on the cores that training needs.
    tall = np.einsum("yi,nij->nyj", spread(shape[0]), noise)
    return np.einsum("nyj,xj->nyx", tall, spread(shape[1])).astype(np.float32)


def deskew(images: np.ndarray, threads: int, paper: Paper = BLACK_PAPER) -> np.ndarray:
    """Each image with its centre of mass in the middle, sheared until it stands upright."""
    result = np.empty_like(images)
    upright = Augmentation(images.shape[1:], {"deskew": True}, np.random.default_rng(0), paper)

    def straighten(part: slice) -> None:
        result[part] = upright(images, np.arange(part.start, part.stop))

    parts = pieces(len(images), max(1, (1 << 21) // images[0].size))
    in_parallel(straighten, parts, threads, "Deskewing")
    return result


def deskew_backward(
    images: np.ndarray, gradient: np.ndarray, paper: Paper = BLACK_PAPER
) -> np.ndarray:
    """From a gradient on the deskewed images to one on `images`, with their moments held fixed.

    Each deskewed pixel is a blend of four, and hands its gradient back in the same shares.
    """
    _, height, width = images.shape
    v, u = np.indices((height, width)) - np.reshape([height - 1, width - 1], (2, 1, 1)) / 2
    result, moments_of = np.zeros_like(gradient), compiled(moments)
    for image, given, own in zip(paper.as_ink(images), gradient, result, strict=True):
        centre_y, centre_x, slant = moments_of(image)
        y, x = centre_y + v, centre_x + u + slant * v
        for row, column in product(np.floor([y, y + 1]), np.floor([x, x + 1])):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            shares = (1 - np.abs(y - row)) * (1 - np.abs(x - column)) * given
            np.add.at(own, (row[inside].astype(int), column[inside].astype(int)), shares[inside])
    is_beyond_paper = (images.astype(np.int64) - paper.level) * paper.gain < 0  # and so clipped
    return np.where(is_beyond_paper, 0, result * paper.gain)


def shifted(images: np.ndarray, down: int, across: int, outside: int = 0) -> np.ndarray:
    """The images moved by whole pixels, with `outside` moving in."""
    margin = max(abs(down), abs(across))
    framed = np.pad(images, [(0, 0), (margin, margin), (margin, margin)], constant_values=outside)
    return framed[:, margin - down :, margin - across :][:, : images.shape[1], : images.shape[2]]
