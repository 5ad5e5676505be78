"""Every figure of the scripts and the notebooks. Each function returns a Matplotlib Figure."""

import jitdigits.support.backend  # noqa: F401
from jitdigits.plots.curves import gradient_norms, learning_curves, training
from jitdigits.plots.figures import save
from jitdigits.plots.models import confusion, first_layer, mistakes, preview, readings, summary

__all__ = ["gradient_norms", "learning_curves", "training", "save"]
__all__ += ["confusion", "first_layer", "mistakes", "preview", "readings", "summary"]
