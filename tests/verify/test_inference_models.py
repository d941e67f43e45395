"""The inference parameters reach only the subjects that take them, in fuzzing and in the catalog."""

import numpy as np
import pytest

import parity
from parity.references import get_reference
from parity.subjects import resolve_subject
from parity.verify.fuzzing import run_fuzzer
from parity.verify.inference_models import list_inference_options

PROBE_CASE = parity.cases("hc0")[0]


def fit_plain(X, y):
    return np.linalg.lstsq(X, y)[0]


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("parity", ["covariance", "hypothesis", "ss_type", "diagnostics"]),
        (lambda X, y, covariance=None: fit_plain(X, y), ["covariance"]),
        (fit_plain, []),
    ],
)
def test_options_follow_subject(subject, expected):
    case = parity.Case("probe", PROBE_CASE.formula, PROBE_CASE.data)
    assert list_inference_options(resolve_subject(subject), case) == expected


def test_fuzzer_draws_every_option_that_subject_takes():
    generated_cases = []

    def collect_case(case):
        if case.ss_type or case.name == "generated":
            generated_cases.append(case)
            raise parity.UnsupportedError("only the case is needed")
        return parity.ask("parity", case)

    run_fuzzer(parity.Subject("collector", collect_case), get_reference("exact"), 200, 0)
    cases = [case for case in generated_cases if case.name == "generated"]
    covariance_types = {type(case.covariance).__name__ for case in cases}
    assert covariance_types == {"NoneType", "HCType", "ClusterCovariance", "NeweyWestCovariance"}
    assert any(case.hypothesis for case in cases)
    assert any(case.diagnostics for case in cases)
    assert not any(case.ss_type for case in cases)


def test_plain_subject_skips_every_inference_case():
    def reject_case(formula, data, weights=None, subset=None, offset=None, na_action="omit", contrasts=None):
        raise AssertionError("the case was not skipped")

    cases = [case for case in parity.cases() if case.covariance or case.hypothesis or case.ss_type or case.diagnostics]
    assert len(cases) >= 40
    assert {finding.verdict for finding in parity.check(reject_case, cases)} == {"unsupported"}
