"""A drawing pad for notebooks, which reads the digit as it is drawn."""

import html
from time import monotonic

import ipywidgets
import numpy as np
from ipycanvas import Canvas
from PIL import Image, ImageDraw

from jitdigits.classifier import Classifier
from jitdigits.photo import reader
from jitdigits.photo.finder.network import Finder

SIDE, PEN = 280, 14
PAUSE = 0.15  # seconds between readings while the pen is down


class Pad(ipywidgets.HBox):
    """Strokes go to the browser's canvas and to a picture here, so no pixels have to travel."""

    def __init__(self, model: Classifier | Finder | None = None) -> None:
        self.model, self.last_read = model, 0.0
        self.pen: tuple[float, float] | None = None
        style = {"width": f"{SIDE}px", "height": f"{SIDE}px", "border": "1px solid grey"}
        self.canvas = Canvas(width=SIDE, height=SIDE, layout=style)
        self.canvas.line_width, self.canvas.line_cap = PEN, "round"
        self.canvas.on_mouse_down(self.press)
        self.canvas.on_mouse_move(self.move)
        self.canvas.on_mouse_up(self.lift)
        self.canvas.on_mouse_out(self.lift)
        self.canvas.on_touch_start(lambda fingers: self.press(*fingers[0]))
        self.canvas.on_touch_move(lambda fingers: self.move(*fingers[0]))
        self.canvas.on_touch_end(self.lift)
        self.answer, button = ipywidgets.HTML(), ipywidgets.Button(description="Clear")
        button.on_click(self.clear)
        super().__init__([ipywidgets.VBox([self.canvas, button]), self.answer])
        self.clear()

    def clear(self, *_event: object) -> None:
        self.picture = Image.new("L", (SIDE, SIDE), "white")
        self.canvas.fill_style = "white"
        self.canvas.fill_rect(0, 0, SIDE, SIDE)
        self.read()

    def press(self, x: float, y: float) -> None:
        self.pen = x, y
        self.move(x, y)

    def move(self, x: float, y: float) -> None:
        if self.pen:
            self.canvas.stroke_line(*self.pen, x, y)
            draw = ImageDraw.Draw(self.picture)
            draw.line([*self.pen, x, y], "black", PEN)
            draw.circle((x, y), PEN / 2, "black")
            self.pen = x, y
            if monotonic() - self.last_read > PAUSE:
                self.read()

    def lift(self, *_event: object) -> None:
        if self.pen:
            self.pen = None
            self.read()

    def read(self) -> None:
        reading = reader.read(self.picture, self.model)
        scores = reading.scores[-1] if reading.found else np.zeros(len(reading.classes))
        best = sorted(sorted(range(len(scores)), key=lambda c: -scores[c])[:10])
        rows = [
            f"<tr><td>{html.escape(str(reading.classes[c]))}</td>"
            f"<td><progress value='{scores[c]:.3f}'></progress></td><td>{scores[c]:.0%}</td></tr>"
            for c in best
        ]
        title = f"Read: {html.escape(reading.text)}" if reading.found else "Draw a digit"
        self.answer.value = (
            f"<div style='margin-left: 2em'><b>{title}</b><table>{''.join(rows)}</table></div>"
        )
        self.last_read = monotonic()
