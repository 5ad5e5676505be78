"""Cutting a picture into symbols by its connected ink, for a classifier of any symbols.

ink.py tells ink from the paper and its lines, marks.py turns ink into symbols, and render.py draws
each one as the training images were drawn.
"""

import numpy as np
from PIL import Image

from jitdigits.classifier import Classifier
from jitdigits.inputs.style import Style
from jitdigits.photo.connected import ink, marks, render
from jitdigits.photo.likeness import is_handwriting, is_like_training_images
from jitdigits.photo.reading import Character

LONGEST = 1400  # pixels: larger pictures are shrunk, to bound the time
SHORTEST = 96  # smaller ones are enlarged, so that a stroke is a few pixels wide
SHADOW_IN_PENS = 5  # anything dark that is this many times as wide as the pen counts as paper

# What the model is to see, and its left, top, right and bottom as shares of the picture.
Cutout = tuple[np.ndarray, tuple[float, ...]]


def read(
    picture: Image.Image, grey: np.ndarray, model: Classifier
) -> tuple[list[Character], float]:
    """The symbols, and the doubt that dropped ink leaves. `grey` is dark on light."""
    cutouts, doubt = cut_out(picture, grey, model.style_, model.image_shape_)
    all_scores = list(model._confidences([image for image, _ in cutouts])) if cutouts else []
    found, classes = [], model.classes_.tolist()
    for (image, box), scores in zip(cutouts, all_scores, strict=True):
        left, top, right, bottom = np.multiply(box, picture.size * 2)
        x, y, height, width = (left + right) / 2, (top + bottom) / 2, bottom - top, right - left
        label, confidence = classes[scores.argmax()], float(scores.max())
        found.append(Character(label, confidence, x, y, height, width, scores, image))
    return found, doubt


def cut_out(
    picture: Image.Image, grey: np.ndarray, style: Style, shape: tuple[int, ...]
) -> tuple[list[Cutout], float]:
    as_given = np.asarray(picture.convert("L"))
    if as_given.shape == shape and is_like_training_images(as_given, style):
        return [(as_given, (0, 0, 1, 1))], 0
    if not is_handwriting(style, shape):
        return [render.whole(as_given, style, shape)] if np.ptp(as_given) else [], 0

    image = Image.fromarray(grey)
    image.thumbnail((LONGEST, LONGEST), Image.Resampling.BOX, reducing_gap=None)
    zoom = SHORTEST // max(image.size) + 1
    image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.BICUBIC)
    found, doubt, darkness = _writing(np.asarray(image))
    drawn = [render.stroke(mark.ink(darkness), style, shape) for mark in found]
    boxes = [tuple(np.divide(mark.box, image.size * 2)) for mark in found]
    return list(zip(drawn, boxes, strict=True)), doubt


def _writing(grey: np.ndarray) -> tuple[list[marks.Mark], float, np.ndarray]:
    """The symbols' marks, the doubt, and the darkness that they were found in.

    A first look allows strokes as wide as a bold digit that fills the picture. It finds the pen.
    """
    page, longer = ink.Sheet(grey), max(grey.shape)
    darkness = page.darkness(max(min(grey.shape) / 2.5, longer / 4), "edge")
    rough, _ = marks.symbols(marks.find(darkness, page.grey), darkness.shape)
    pen = marks.typical(rough).stroke if rough else longer / 100
    darkness = page.darkness(max(SHADOW_IN_PENS * pen, longer / 60), "reflect")
    return *marks.symbols(marks.find(darkness, page.grey), darkness.shape), darkness
