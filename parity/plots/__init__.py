"""Figures of least squares. Each draws on `ax`, or on a new figure, and returns its axes.

matplotlib is imported when a figure is first drawn, not when this package is imported.
"""

from parity.drawing.canvas import save
from parity.drawing.diagnostics import (
    diagnostics,
    normal_qq,
    residuals_vs_fitted,
    residuals_vs_leverage,
    scale_location,
)
from parity.plots.data import bubbles, guess, histogram, histograms, jittered, scatter
from parity.plots.lines import (
    conditional_means,
    confidence_band,
    fitted_line,
    predictions,
    regression_to_the_mean,
    residuals,
    through_origin,
)

__all__ = [
    "bubbles",
    "conditional_means",
    "confidence_band",
    "diagnostics",
    "fitted_line",
    "guess",
    "histogram",
    "histograms",
    "jittered",
    "normal_qq",
    "predictions",
    "regression_to_the_mean",
    "residuals",
    "residuals_vs_fitted",
    "residuals_vs_leverage",
    "save",
    "scale_location",
    "scatter",
    "through_origin",
]
