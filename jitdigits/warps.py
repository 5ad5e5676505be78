"""Deskewing and augmentation: the random choices behind kernels/warp.py."""

import numpy as np

from jitdigits.kernels.warp import warp
from jitdigits.threads import in_parallel, pieces

SMOOTHNESS = 4 / 28  # of the Gaussian that smooths an elastic field, as a share of the image


class Warp:
    """Call it on images to deskew and distort each anew.

    The arguments are the settings of those names.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        rng: np.random.Generator,
        deskew: bool,
        rotate: float = 0,
        zoom: float = 0,
        shift: float = 0,
        elastic: float = 0,
    ) -> None:
        self.rng, self.deskew, self.size = rng, bool(deskew), np.array(shape)
        self.limits = np.array([np.radians(rotate), zoom, zoom, shift, shift])
        self.active = bool(deskew or self.limits.any() or elastic)
        self.fields = np.zeros((1, *shape), np.float32)
        if elastic:
            self.fields = elastic_fields(shape, rng) * np.float32(elastic * min(shape))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        if not self.active:
            return images
        angle, tall, wide, down, across = (
            self.rng.uniform(-1, 1, (len(images), 5)) * self.limits
        ).T
        cos, sin = np.cos(angle), np.sin(angle)
        affine = [
            [(1 + tall) * cos, -(1 + tall) * sin, down * self.size[0]],
            [(1 + wide) * sin, (1 + wide) * cos, across * self.size[1]],
        ]
        maps = np.ascontiguousarray(np.array(affine).transpose(2, 0, 1), np.float32)  # (n, 2, 3)
        picks = self.rng.integers(len(self.fields), size=(len(images), 2))
        result = np.empty_like(images)
        warp(images, self.deskew, maps, self.fields, picks, result)
        return result


def elastic_fields(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A bank of smooth random fields of deviation 1. An image draws one for each direction."""
    count = max(4, min(256, (1 << 20) // (shape[0] * shape[1])))
    knots = np.linspace(-0.25, 1.25, 16)  # noise on a coarse grid, spread by Gaussians

    def spread(size: int) -> np.ndarray:
        weights = np.exp(-0.5 * ((np.linspace(0, 1, size)[:, None] - knots) / SMOOTHNESS) ** 2)
        return weights / np.linalg.norm(weights, axis=1, keepdims=True)

    noise = rng.standard_normal((count, len(knots), len(knots)))
    return (spread(shape[0]) @ noise @ spread(shape[1]).T).astype(np.float32)


def deskew(images: np.ndarray, threads: int) -> np.ndarray:
    """Each image with its centre of mass in the middle, sheared until it stands upright."""
    result = np.empty_like(images)

    def straighten(part: slice) -> None:
        result[part] = Warp(images.shape[1:], np.random.default_rng(0), deskew=True)(images[part])

    in_parallel(
        straighten, pieces(len(images), max(1, (1 << 21) // images[0].size)), threads, "Deskewing"
    )
    return result


def shifted(images: np.ndarray, down: int, across: int) -> np.ndarray:
    """The images moved by whole pixels, with zeros moving in."""
    margin = max(abs(down), abs(across))
    framed = np.pad(images, [(0, 0), (margin, margin), (margin, margin)])
    return framed[:, margin - down :, margin - across :][:, : images.shape[1], : images.shape[2]]
