"""Does this Python regression give R's answer, and is that answer right?"""

# Each name loads on first use, so that the pytest plugin and `parity --help` import nothing heavy.
lazy from parity import plots
lazy from parity.catalog import cases, dataset
lazy from parity.core.case import Case
lazy from parity.core.covariance import ClusterCovariance, NeweyWestCovariance
lazy from parity.core.finding import Finding
lazy from parity.core.subject import Subject, UnsupportedError
lazy from parity.errors import FormulaError, ParityError, ParityWarning
lazy from parity.files import read_table
lazy from parity.regression.lm.fit import Fit
lazy from parity.regression.lm.fitting import lm, lm_fit
lazy from parity.regression.lm.hypothesis import HypothesisTest
lazy from parity.regression.lm.summary import Summary
lazy from parity.regression.simple.closed_forms import (
    centre,
    conditional_mean,
    correlation,
    fit_line,
    mean,
    normalise,
    regression_to_the_mean,
    sd,
    slope_through_origin,
)
lazy from parity.regression.simple.line import FittedLine
lazy from parity.regression.simple.moments import Line, Moments
lazy from parity.regression.simple.squared_errors import mse_of_guess, mse_of_line, mse_of_slope
lazy from parity.regression.tabulation.fit_table import FitTable, tabulate_fits
lazy from parity.testing.assertion import assert_matches_r
lazy from parity.testing.suite import suite
lazy from parity.verify.check import ask, check
lazy from parity.verify.declarations import Declared
lazy from parity.verify.snippets import r_frame

__all__ = [
    "Case",
    "ClusterCovariance",
    "Declared",
    "Finding",
    "Fit",
    "FitTable",
    "FittedLine",
    "FormulaError",
    "HypothesisTest",
    "Line",
    "Moments",
    "NeweyWestCovariance",
    "ParityError",
    "ParityWarning",
    "Subject",
    "Summary",
    "UnsupportedError",
    "ask",
    "assert_matches_r",
    "cases",
    "centre",
    "check",
    "conditional_mean",
    "correlation",
    "dataset",
    "fit_line",
    "lm",
    "lm_fit",
    "mean",
    "mse_of_guess",
    "mse_of_line",
    "mse_of_slope",
    "normalise",
    "plots",
    "r_frame",
    "read_table",
    "regression_to_the_mean",
    "sd",
    "slope_through_origin",
    "suite",
    "tabulate_fits",
]
