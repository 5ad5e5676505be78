"""A drawing pad for notebooks, which reads the digits as they are drawn. pad.js is its view."""

import html
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from PIL import Image, ImageDraw

from jitdigits.classifier import Classifier
from jitdigits.photo import reader
from jitdigits.photo.finder.network import Finder
from jitdigits.photo.reading import Reading

MOST_DIGITS, MOST_CLASSES = 3, 10  # that get bars


class Pad(anywidget.AnyWidget):
    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")

    # The browser and Python share these.
    side = traitlets.Int(280).tag(sync=True)  # in pixels
    pen = traitlets.Int(14).tag(sync=True)  # the width of a stroke
    strokes: Any = traitlets.List().tag(sync=True)  # each a list of [x, y]
    drawing = traitlets.Int().tag(sync=True)  # their number, which rises whenever they are sent
    answer = traitlets.Unicode().tag(sync=True)  # as HTML
    answered = traitlets.Int().tag(sync=True)  # the number of the drawing that it is for

    def __init__(self, model: Classifier | Finder | None = None) -> None:
        self.model = model
        super().__init__()
        self.observe(self._on_change, ["strokes", "drawing"])
        self._read()

    def _on_change(self, _change: object) -> None:
        if self.strokes != self._strokes_read:  # both change at once, and one reading is enough
            self._read()
        self.answered = self.drawing

    def _read(self) -> None:
        picture = Image.new("L", (self.side, self.side), "white")
        draw = ImageDraw.Draw(picture)
        for stroke in self.strokes:
            points = [(x, y) for x, y in stroke]
            draw.line(points, "black", self.pen)
            for point in points:
                draw.circle(point, self.pen / 2, "black")
        reading = reader.read(picture, self.model)
        nothing = "<b>No digit found</b>" if self.strokes else "<b>Draw a digit</b>"
        self.answer = _as_html(reading) if reading.found else nothing
        self._strokes_read = self.strokes


def _as_html(reading: Reading) -> str:
    shown = range(len(reading.found))[-MOST_DIGITS:]
    tables = "".join(_bars(reading, k) for k in shown)
    title = f"<b>Read: {html.escape(reading.text)}</b>"
    return f"{title}<div style='display: flex; flex-wrap: wrap; gap: 2em'>{tables}</div>"


def _bars(reading: Reading, k: int) -> str:
    """The scores of the k-th digit, from the left."""
    scores, count = reading.scores[k], len(reading.found)
    rows = "".join(
        f"<tr><td>{html.escape(str(reading.classes[c]))}</td>"
        f"<td><progress value='{scores[c]:.3f}' style='width: 6em'></progress></td>"
        f"<td>{scores[c]:.0%}</td></tr>"
        for c in np.sort(np.argsort(-scores, kind="stable")[:MOST_CLASSES])
    )
    caption = f"Digit {k + 1} of {count}, read as {html.escape(str(reading.found[k].label))}"
    return f"<table><caption style='white-space: nowrap'>{caption}</caption>{rows}</table>"
