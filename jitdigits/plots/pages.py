"""What was read in a picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from jitdigits.photo.reading import SURE, Reading
from jitdigits.plots.figures import as_text, new_figure, short, show
from jitdigits.support.text import one_line


@as_text
def readings(pictures: Sequence[tuple[str, Reading]], most_digits: int = 10) -> Figure:
    """Each picture with its boxes and labels, beside its least certain digits and their scores."""
    figure = new_figure(15, 4.6 * len(pictures))
    parts = figure.subfigures(len(pictures), squeeze=False)[:, 0]
    for part, (name, reading) in zip(parts, pictures, strict=True):
        left, right = part.subfigures(1, 2)
        answer = f"{one_line(reading.text)[:40] or 'no digit found'} ({reading.confidence:.0%})"
        _page(left.subplots(), reading, f"{one_line(name)[-40:]}: {answer}")
        digits = reading.found
        unsure = sorted(np.argsort([d.confidence for d in digits], kind="stable")[:most_digits])
        if len(unsure) < len(digits):
            right.suptitle(f"The {len(unsure)} least certain of {len(digits)} digits", fontsize=9)
        cells = right.add_gridspec(4, most_digits // 2)
        for i, k in enumerate(unsure):
            row, column = divmod(i, most_digits // 2)
            digit, scores = digits[k], reading.scores[k]
            seen = reading.picture.crop(tuple(digit.box)) if digit.image is None else digit.image
            gap = "\n" if len(str(digit.label)) > 2 else " "
            title = f"{short(digit.label, 11)}{gap}({digit.confidence:.0%})"
            show(right.add_subplot(cells[2 * row, column]), seen, title)
            top = np.sort(np.argsort(-scores, kind="stable")[:10])
            names = [one_line(reading.classes[c])[:8] for c in top]
            bars = right.add_subplot(cells[2 * row + 1, column])
            bars.bar(range(len(top)), scores[top], tick_label=names)
            bars.set(ylim=(0, 1), yticks=[0, 1] if column == 0 else [])
            bars.tick_params(labelsize=7, length=1)
            bars.tick_params("x", rotation=90 * (max(map(len, names)) > 2))
    return figure


def _page(axes: Any, reading: Reading, title: str) -> None:
    show(axes, reading.picture, title)
    for symbol in reading.found:
        left, top, _, _ = symbol.box
        colour = "tab:green" if symbol.confidence >= SURE else "tab:red"
        box = Rectangle((left, top), symbol.width, symbol.height, fill=False, color=colour)
        axes.add_patch(box)
        place = symbol.x, top
        axes.annotate(
            short(symbol.label, 11),
            place,
            (0, 2),
            textcoords="offset points",
            color=colour,
            ha="center",
        )
