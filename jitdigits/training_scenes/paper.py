"""From ink to a photograph: the paper's grain or pattern, the light, blur and noise."""

from random import Random

import numpy as np
from scipy import ndimage

from jitdigits.training_scenes.canvas import HEIGHT, SHAPE, WIDTH, Canvas

SIDE = 224  # of a texture, which scenes are cut from
KINDS = 60  # textures of each sort


class Camera:
    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.grains = [_noise(rng, *rng.uniform(0.45, 1.5, 2) ** 2) for _ in range(KINDS)]
        self.clouds = [_noise(rng, *rng.uniform(3, 14, 2)) for _ in range(KINDS)]
        self.patterns = [_pattern(rng) for _ in range(2 * KINDS)]

    def photograph(self, canvas: Canvas) -> np.ndarray:
        """Grey levels, (HEIGHT, WIDTH), as floats."""
        random, ink = canvas.random, canvas.ink
        uniform, contrast = random.uniform, canvas.contrast
        if random.random() < 0.02:  # outline letters
            ink = ndimage.maximum_filter(ink, 3) - ink
        if random.random() < 0.5:  # the pen presses unevenly, or skips
            unevenness = _cut(random.choice([self.grains, self.clouds]), random)
            ink = ink * (1 - uniform(0, 0.25) * (unevenness + 0.5)).clip(0.2, 1)
        fading = random.choice([0, uniform(0, 0.4)]) * (_cut(self.clouds, random) + 0.5)  # of lines
        light = (1 - ink) * (1 - canvas.lines * (1 - fading).clip(0, 1))
        if random.random() < 0.02:  # light writing, such as a date stamp, is not to be read
            light = 2 - light
            canvas.symbols.clear()

        if random.random() < 0.2:  # as on a cheque
            light *= 1 - min(0.4, contrast * uniform(0.1, 0.55)) * _cut(self.patterns, random)
        if random.random() < 0.5:
            light *= 1 + min(0.12, contrast / 4) * uniform(0, 1) ** 2 * _cut(self.clouds, random)
        if random.random() < 0.15:  # a shadow, or the desk beyond the paper's edge
            edge = (_cut(self.clouds, random) - uniform(0.3, 1.5)) * uniform(1, 4) ** 2
            light *= 1 - uniform(0.1, 0.8) * min(1, 2 * contrast) * edge.clip(0, 1)
        if random.random() < 0.6:
            light = ndimage.gaussian_filter(light, 0.3 + 0.8 * uniform(0, 1) ** 2, truncate=2.5)
        if random.random() < 0.85:
            light += contrast * uniform(0.03, 0.32) ** 2 * _cut(self.grains, random)
        if random.random() < 0.12 and canvas.darkness > 0.5:  # a fax or a copy: black or white
            step = random.choice([1, 1, 2])
            light = (light[::step] > 1 - contrast * uniform(0.2, 0.45)).repeat(step, axis=0)
            light = ndimage.gaussian_filter(light.astype(np.float32), uniform(0.2, 0.7))
        return light.clip(0) * uniform(100, 255)


def _cut(textures: list[np.ndarray], random: Random) -> np.ndarray:
    top, left = random.randrange(SIDE - HEIGHT), random.randrange(SIDE - WIDTH)
    texture = random.choice(textures)[:: random.choice([1, -1]), :: random.choice([1, -1])]
    return texture[top : top + SHAPE[0], left : left + SHAPE[1]]


def _noise(rng: np.random.Generator, down: float, across: float) -> np.ndarray:
    """Of deviation 1, and smooth over so many pixels."""
    noise = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE), np.float32), (down, across))
    return noise / noise.std()


def _pattern(rng: np.random.Generator) -> np.ndarray:
    """Security printing, from 0 to 1: families of wavy lines, a screen of dots, or blotches."""
    y, x = np.indices((SIDE, SIDE))
    families = []
    for _ in range(rng.integers(1, 4)):
        angle, period = rng.uniform(0, np.pi), rng.uniform(2.2, 9)
        across = x * np.cos(angle) + y * np.sin(angle)
        along = y * np.cos(angle) - x * np.sin(angle)
        wave = rng.uniform(0, 2.2) ** 2 * np.sin(along / rng.uniform(2, 12))
        families.append((0.5 + 0.5 * np.cos(2 * np.pi * (across + wave) / period)) ** (period / 3))
    blotches = (_noise(rng, *rng.uniform(0.5, 2, 2)) - rng.uniform(0, 1)).clip(0, 1)
    lines, dots = np.max(families, axis=0), np.prod(families, axis=0)
    return [lines, lines, dots, blotches][rng.integers(4)].astype(np.float32)
