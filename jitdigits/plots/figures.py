"""What every figure shares."""

import io
import math
from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike
from PIL.Image import Image

from jitdigits.errors import one_line
from jitdigits.support.files import PathLike, replacing

# Users' labels and file names may hold a $, which must not start a formula.
as_text: Callable = matplotlib.rc_context({"text.parse_math": False})


class _ShownFigure(Figure):
    """A notebook shows it as a picture, even before pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return _ShownFigure((width, height), layout="constrained")


def save(figure: Figure, path: PathLike) -> None:
    """As PNG, PDF or SVG, by its name."""
    kind = Path(path).suffix.lower()[1:] or "png"
    with replacing(path) as file:
        figure.savefig(file, format=kind)


def logarithmic(axes: Axes, name: str) -> None:
    """A log scale with plain numbers on it."""
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    low, high = axis.get_view_interval()
    ticks = LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5))
    axis.set_major_locator(ticks if high > 8 * low else MaxNLocator(5))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)


def short(label: object, most: int) -> str:
    words = one_line(label)
    return words if len(words) <= most else words[: most - 1] + "…"


def show(
    axes: Axes,
    image: ArrayLike | Image,
    title: str = "",
    cmap: str = "gray",
    vmin: float = 0,
    vmax: float = 255,
) -> None:
    axes.imshow(image, cmap=cmap, vmin=vmin, vmax=vmax)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=9)


def grid(count: int, columns: int, title: str) -> tuple[Figure, list[Axes]]:
    rows = max(1, math.ceil(count / columns))
    figure = new_figure(10, 0.5 + rows * 11 / columns)
    figure.suptitle(title)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
