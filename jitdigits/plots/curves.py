"""Loss and accuracy during training."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jitdigits.errors import InputError, one_line
from jitdigits.network.base import Network
from jitdigits.plots.figures import as_text, logarithmic, new_figure
from jitdigits.storage import loss_reader, losslog
from jitdigits.support.files import PathLike

VALIDATION: dict[str, Any] = {"linestyle": "--", "markerfacecolor": "white"}  # its curves' look
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "frameon": False}
LEGEND_WIDTH = 110  # characters that fit in a line below the plots
NO_GRADIENT = """A gradient of 0 cannot be drawn.
When a layer's units are all off or
saturated, no gradient passes it."""
MOST_NAMED_LAYERS = 12  # in a legend

Logs = PathLike | Sequence[PathLike] | Mapping[str, PathLike]  # or paths by the name to show


@as_text
def training(logs: Logs, log_time: bool = False) -> Figure | None:
    """Loss against epoch and against time; validation loss and error where a log has them."""
    logs = [logs] if isinstance(logs, str | os.PathLike) else logs
    named = logs if isinstance(logs, Mapping) else {str(path): path for path in logs}
    runs = {}
    for name, given in named.items():
        path = Path(given).expanduser().absolute()
        if not path.exists():
            print(f"There is no {path}. Check the name, or run `python mlp_mnist.py` first.")
        elif not (epochs := loss_reader.read(path)):
            print(f"There are no epochs in {path} yet.")
        else:
            runs[one_line(name)] = epochs
    if not runs:
        return None

    validated = any("validation_loss" in epoch for run in runs.values() for epoch in run)
    figure = new_figure(14 if validated else 11.5, 3.8)
    by_epoch, by_time, *errors = figure.subplots(1, 2 + validated)
    legend: list[tuple[Line2D, str]] = []
    for i, (name, run) in enumerate(runs.items()):
        column = {key: np.array([e.get(key, np.nan) for e in run]) for key in losslog.COLUMNS}
        style = _style(i, len(run))
        if _is_covered(run, list(runs.values())[i + 1 :]):
            style |= {"linewidth": 7, "markersize": 11, "alpha": 0.5}
        for axes, x in ((by_epoch, column["epoch"]), (by_time, column["seconds"].cumsum())):
            drawn = axes.plot(x, column["loss"], **style)
            drawn += axes.plot(x, column["validation_loss"], **style, **VALIDATION)
        for axes in errors:
            error = 100 * (1 - column["validation_accuracy"])
            axes.plot(column["epoch"], error, **style, **VALIDATION)
        shown = 1 + bool(np.isfinite(column["validation_loss"]).any())
        legend += zip(drawn[:shown], [name, f"{name}, validation"], strict=False)

    _legend_below(figure, legend)
    by_time.set(xlabel="training time (s)")
    for axes in (by_epoch, by_time):
        axes.set(ylabel="loss")
        logarithmic(axes, "y")
    for axes in errors:
        axes.set(ylabel="validation error (%)")
        axes.grid(alpha=0.3)
    for axes in (by_epoch, *errors):
        _epoch_axis(axes, [epoch["epoch"] for run in runs.values() for epoch in run])
    if log_time:
        logarithmic(by_time, "x")
    else:
        by_time.set_xlim(left=0)
    return figure


def _legend_below(figure: Figure, legend: list[tuple[Line2D, str]]) -> None:
    """The figure grows to hold it. Of a name that is longer than a line, the end is shown."""
    curves = [curve for curve, _ in legend]
    names = [name if len(name) < LEGEND_WIDTH else "…" + name[-LEGEND_WIDTH:] for _, name in legend]
    columns = max(1, LEGEND_WIDTH // (max(map(len, names)) + 8))  # with room for the curve's sample
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(len(names) / columns))
    figure.legend(curves, names, loc="outside lower center", ncols=columns, frameon=False)


def _style(i: int, epochs: int) -> dict[str, Any]:
    markers = {"marker": "os^Dv"[i % 5], "markersize": 4, "markevery": math.ceil(epochs / 15)}
    return {"color": f"C{i}"} | markers


def _is_covered(run: list[losslog.Epoch], later: list[list[losslog.Epoch]]) -> bool:
    """Whether a curve that is drawn later would hide this one."""
    own = [epoch["loss"] for epoch in run]
    others = [[e["loss"] for e in other[: len(run)]] for other in later if len(other) >= len(run)]
    return any(np.allclose(own, losses, rtol=0.1) for losses in others)


def _epoch_axis(axes: Axes, epochs: Sequence[float]) -> None:
    axes.set(xlabel="epoch", xlim=(min(epochs) - 0.5, max(epochs) + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)


@as_text
def learning_curves(models: Mapping[str, Network]) -> Figure:
    """The loss and accuracy of fitted networks, by name. Validation curves are dashed."""
    runs, figure = _histories(models), new_figure(11, 4)
    losses, accuracies = figure.subplots(1, 2)
    draw_curves(losses, accuracies, runs)
    return figure


def draw_curves(losses: Axes, accuracies: Axes, runs: Mapping[str, list[losslog.Epoch]]) -> None:
    for axes, scale, training_key, validation_key in (
        (losses, 1, "loss", "validation_loss"),
        (accuracies, 100, "training_accuracy", "validation_accuracy"),
    ):
        for i, epochs in enumerate(runs.values()):
            for line, key in (({}, training_key), (VALIDATION, validation_key)):
                if points := [(e["epoch"], scale * e[key]) for e in epochs if key in e]:
                    style = _style(i, len(epochs))
                    axes.plot(*zip(*points, strict=True), **style, **line)
        _epoch_axis(axes, [1, max(map(len, runs.values()))])
    losses.set(ylabel="loss")
    logarithmic(losses, "y")
    accuracies.set(ylabel="accuracy (%)")

    legend = {name: _style(i, 1) for i, name in enumerate(runs) if name}
    legend["training"] = _style(0, 1) | {"color": "grey"}
    if any("validation_loss" in epochs[-1] for epochs in runs.values()):
        legend["validation"] = legend["training"] | VALIDATION
    samples = [Line2D([], [], **style) for style in legend.values()]
    accuracies.legend(samples, legend, **BESIDE)


@as_text
def gradient_norms(models: Mapping[str, Network]) -> Figure:
    """The size of each layer's gradient during training, with a panel for each network."""
    runs, figure = _histories(models), new_figure(1.5 + 3.3 * len(models), 3.6)
    panels = figure.subplots(1, len(runs), sharey=True, squeeze=False)[0]
    for axes, (name, epochs) in zip(panels, runs.items(), strict=True):
        draw_norms(axes, epochs, has_legend=axes is panels[-1])
        axes.set(title=name)
        axes.label_outer()
    return figure


def draw_norms(axes: Axes, epochs: list[losslog.Epoch], has_legend: bool = True) -> None:
    """The first layer is the darkest."""
    known = [epoch for epoch in epochs if "gradient_norms" in epoch]
    layers = np.transpose([epoch["gradient_norms"] for epoch in known])
    for n, norms in enumerate(layers):
        colour = colormaps["viridis"](0.85 * n / max(1, len(layers) - 1))
        [curve] = axes.plot([epoch["epoch"] for epoch in known], norms, **_style(n, len(known)))
        curve.set(color=colour, label=f"layer {n + 1}")
    _epoch_axis(axes, [1, len(epochs)])
    axes.set(ylabel="norm of the gradient")
    if layers.any():
        logarithmic(axes, "y")
    if (layers == 0).any():
        axes.text(
            0.5, 0.5, NO_GRADIENT, transform=axes.transAxes, ha="center", va="center", fontsize=9
        )
    if has_legend and 0 < len(layers) <= MOST_NAMED_LAYERS:
        axes.legend(**BESIDE)


def _histories(models: Mapping[str, Network]) -> dict[str, list[losslog.Epoch]]:
    runs = {one_line(name): getattr(model, "history_", []) for name, model in models.items()}
    if not runs or not all(runs.values()):
        raise InputError(
            "learning curves need networks that have been trained for an epoch or more"
        )
    return runs
