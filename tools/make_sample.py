"""Render docs/sample.jpg, the README's picture, from digits of MNIST's test set."""

from pathlib import Path

import numpy as np
from PIL import Image

from jitdigits import datasets
from jitdigits.training_scenes.canvas import LINE
from jitdigits.training_scenes.drawing import draw_path
from jitdigits.training_scenes.glyphs import traced

ROWS = ["-72.10  15000", " 3.14   2026", "  48    963"]
SHAPE, HEIGHT, PITCH, PEN = (480, 900), 70, 54, 2.6  # pixels
TILT = 0.05
SIGNS = {"-": (0, 0.4), ".": (0.42, 0.03)}  # how far down, and how long, in heights


def main() -> None:
    images, labels = datasets.load().test
    rng, ink = np.random.default_rng(0), np.zeros(SHAPE, np.float32)
    unused = [iter(images[labels == digit][1:]) for digit in range(10)]
    for row, text in enumerate(ROWS):
        for column, character in enumerate(text):
            x, y = 110 + PITCH * column, 95 + 130 * row + TILT * PITCH * column
            if character in SIGNS:
                down, length = np.multiply(SIGNS[character], HEIGHT)
                place = np.array([[x, length, 0, 0, 0, 0], [y + down, 0, 0, 0, 0, 0]])
                draw_path(ink, LINE, place, 1.4 * PEN, 0.0, 1.0)
            elif character.isdigit() and (glyph := traced(next(unused[int(character)]), -1, rng)):
                place = np.array([[x, 0.8 * HEIGHT, 0, 0, 0, 0], [y, 0, HEIGHT, 0, 0, 0]], float)
                draw_path(ink, glyph.path, place, PEN, 0.0, 1.0)

    ys, xs = np.indices(SHAPE)
    squares = ((ys - TILT * xs) % 44 < 1.5) | ((xs + TILT * ys) % 44 < 1.5)
    light = (1 - 0.16 * squares) * (1 - 0.25 * xs / SHAPE[1] * ys / SHAPE[0])
    colours = (240, 236, 226) - ink[..., None] * (205, 185, 90)
    colours = colours * light[..., None] + rng.normal(0, 2, (*SHAPE, 1))
    picture = Image.fromarray(colours.clip(0, 255).astype(np.uint8))
    picture.save(Path(__file__).parents[1] / "docs" / "sample.jpg", quality=85)


if __name__ == "__main__":
    main()
