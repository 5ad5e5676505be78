"""Every figure of the scripts and the notebooks. Each function returns a Matplotlib Figure."""

from jitdigits.plots.comparison import error_against_size, error_against_time
from jitdigits.plots.curves import gradient_norms, learning_curves, training
from jitdigits.plots.figures import save
from jitdigits.plots.models import confusion, first_layer, mistakes, preview, summary
from jitdigits.plots.pages import readings

__all__ = [
    "confusion",
    "error_against_size",
    "error_against_time",
    "first_layer",
    "gradient_norms",
    "learning_curves",
    "mistakes",
    "preview",
    "readings",
    "save",
    "summary",
    "training",
]
