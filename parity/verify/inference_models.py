"""Hypothesis strategies for cases that set `covariance`, `hypothesis`, `ss_type` or `diagnostics`."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from parity.core.case import DIAGNOSTICS, Case
from parity.core.covariance import ClusterCovariance, CovarianceLike, HCType, NeweyWestCovariance
from parity.core.subject import Subject, UnsupportedError
from parity.design.model_arrays import build_model_arrays
from parity.errors import ParityError
from parity.verify import models
from parity.verify.check import ask

_PROBE_VALUES: dict[str, Any] = {"covariance": "HC1", "hypothesis": "x = 0", "ss_type": 2, "diagnostics": DIAGNOSTICS}
# Most of the formulas in `models` have too many columns for their rows, or only one term.
_REGULAR_FORMULAS = [
    *("y ~ x", "y ~ x + z", "y ~ x + lambda + age.yrs", "y ~ x + f", "y ~ ok * g", "y ~ x * ok + lambda", "y ~ f + o"),
    *("y ~ x + dup + z", "y ~ 0 + x + z", "y ~ 0 + g + x", "y ~ ok/lambda", "y ~ poly(lambda, 2) + `unit price`"),
]
_CLUSTER_COLUMNS = ("k", "age.yrs", "day", "f", "g", "ok")
_RESTRICTION_TEMPLATES = ("{} = 0", "{} = 1.5", "{} = {}", "{} + 2 * {} = 1", "0.5 * {} - {} = -2")


def list_inference_options(subject: Subject, probe_case: Case) -> list[str]:
    """List the inference fields of a case that `subject` takes, by setting each on `probe_case`, which has an `x`."""
    options = []
    for option, value in _PROBE_VALUES.items():
        try:
            values = ask(subject, replace(probe_case, **{option: value}))
        except UnsupportedError:
            continue
        except Exception, SystemExit:  # The generated examples raise it again, and it is reported then.
            options.append(option)
            continue
        if option != "diagnostics" or any(name.startswith(DIAGNOSTICS) for name in values):
            options.append(option)
    return options


@st.composite
def inference_cases(draw: st.DrawFn, options: Collection[str] = tuple(_PROBE_VALUES)) -> Case:
    """Return a Hypothesis strategy for the cases of `models.cases`, about half of which set some of `options`."""
    case = draw(models.cases())
    if not draw(st.booleans()):
        return case
    if draw(st.booleans()):
        case = replace(case, formula=draw(st.sampled_from(_REGULAR_FORMULAS)), nested=None)
        if draw(st.booleans()):  # Few generated cases have no option, and many subjects take none.
            case = Case(case.name, case.formula, case.data)
    strategies: dict[str, st.SearchStrategy[Any]] = {
        "covariance": _build_covariance_strategy(),
        "hypothesis": _build_hypothesis_strategy(case),
        "ss_type": st.sampled_from((2, 3)),
        "diagnostics": st.sets(st.sampled_from(DIAGNOSTICS), min_size=1),
    }
    selected_options = draw(st.lists(st.sampled_from(list(options)), min_size=1, unique=True))
    return replace(case, **{option: draw(strategies[option]) for option in selected_options})


def _build_covariance_strategy() -> st.SearchStrategy[CovarianceLike]:
    clustered = st.builds(
        lambda groups, hc_type: ClusterCovariance(*groups, hc_type=hc_type),
        st.lists(st.sampled_from(_CLUSTER_COLUMNS), min_size=1, max_size=2, unique=True),
        st.sampled_from(("HC1", "HC1", "HC0", "HC2", "HC3")),
    )
    newey_west = st.builds(NeweyWestCovariance, st.none() | st.integers(0, 5), st.booleans(), st.booleans())
    return st.one_of(st.sampled_from(HCType), clustered, newey_west)


def _build_hypothesis_strategy(case: Case) -> st.SearchStrategy[tuple[str, ...] | None]:
    """Return a strategy for one or two restrictions on the coefficients of `case`, or for None if it has none."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            names = build_model_arrays(case).get_input_values()["names"]
    except ParityError:
        names = ()
    if not names:
        return st.none()
    # car does not add up the multipliers of a name that is repeated within a restriction, so the names are distinct.
    templates = st.sampled_from([template for template in _RESTRICTION_TEMPLATES if template.count("{}") <= len(names)])
    restriction = st.builds(lambda template, order: template.format(*order), templates, st.permutations(names))
    return st.lists(restriction, min_size=1, max_size=2, unique=True).map(tuple)
