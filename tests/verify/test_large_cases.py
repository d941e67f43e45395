"""Large cases: the work in blocks gives the same findings in bounded memory, and a case past a limit is refused."""

import errno
import itertools
import sys
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import parity
from parity.cli import main
from parity.core import blocks
from parity.core.covariance import ClusterCovariance
from parity.core.storage_errors import StorageError
from parity.design.model_arrays import build_model_arrays
from parity.references.exact.oracle import compute_exact_result
from parity.references.qr import compute_qr_result
from parity.references.r.live import LiveR
from parity.subjects import resolve_subject
from parity.verify import conventions  # noqa: F401 - set_block_size must find the modules of the diagnosis
from parity.verify.accuracy import measure_digit_range
from parity.verify.check import check_case
from tests.verify.test_faulty_subjects import FAULTS


@pytest.fixture
def set_block_size(monkeypatch):
    def set_size(entry_count):
        for name, module in list(sys.modules.items()):
            if name.startswith("parity.") and "BLOCK_ENTRY_COUNT" in vars(module):
                monkeypatch.setattr(module, "BLOCK_ENTRY_COUNT", entry_count)
        build_model_arrays.cache_clear()

    return set_size


def make_data(row_count, column_count, level_count=3):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
    return data.assign(y=data.x0 + rng.normal(size=row_count), g=pd.Categorical(np.arange(row_count) % level_count))


def describe_findings(findings):
    return [(item.case, item.quantity, item.verdict, item.cause, item.follows_from) for item in findings]


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("against", "precision"), [("recorded", "float64"), ("exact", "float32")])
def test_blocks_do_not_change_verdicts_or_tolerances(set_block_size, against, precision):
    cases = [case for case in parity.cases() if len(case.data) < 100][:: 2 if against == "recorded" else 7]
    expected = parity.check("parity", cases, against, precision=precision)
    set_block_size(48)
    actual = parity.check("parity", cases, against, precision=precision)
    assert describe_findings(actual) == describe_findings(expected)
    tolerances = np.array(
        [
            (left.tolerance, right.tolerance)
            for left, right in zip(actual, expected, strict=True)
            if left.verdict == "agrees" and left.tolerance and left.error == right.error
        ]
    )
    assert np.isclose(*tolerances.T, rtol=1e-2, atol=0).mean() > 0.99  # a tie can select another worst element


def test_adapter_in_blocks_passes_the_catalog(set_block_size, monkeypatch):
    cases = [case for case in parity.cases() if len(case.data) < 100]
    expected = parity.check("parity", cases)
    set_block_size(48)
    monkeypatch.setattr("parity.subjects.parity_lm._MAX_FRAME_ENTRIES", 0)
    assert describe_findings(parity.check("parity", cases)) == describe_findings(expected)


@pytest.mark.parametrize("name", FAULTS)
def test_blocks_do_not_change_diagnosis(set_block_size, name):
    subject, pattern = FAULTS[name][:2]
    cases = parity.cases(pattern)[:1]
    expected = parity.check(subject, cases, "exact")
    set_block_size(48)
    assert describe_findings(parity.check(subject, cases, "exact")) == describe_findings(expected)


@pytest.mark.parametrize("row", [0, 499, 999])
@pytest.mark.parametrize("quantity", ["design", "residuals", "dfbetas"])
def test_one_wrong_element_in_any_block_differs(set_block_size, quantity, row):
    def answer(case):
        values = parity.ask("parity", case)
        values[quantity] = values[quantity].copy()
        values[quantity][row] += 1e-9
        return values

    set_block_size(256)
    findings = parity.check(parity.Subject("edited", answer), [parity.Case("c", "y ~ .", make_data(1000, 2))], "exact")
    (failure,) = [finding for finding in findings if finding.fails]
    assert failure.quantity == quantity
    assert f"row {row + 1}" in failure.where


@pytest.mark.parametrize("has_aliased_column", [False, True])
def test_qr_oracle_in_blocks_matches_exact_arithmetic(set_block_size, has_aliased_column):
    data = make_data(150, 70).round(1)
    data = data.assign(x69=2 * data.x3 if has_aliased_column else data.x69, w=np.arange(150) % 7)
    set_block_size(1024)
    formula = "y ~ x0 + cbind({}) + x69".format(", ".join(data.columns[1:69]))
    case = parity.Case("wide", formula, data, weights="w")
    names = ["residuals", "dfbetas", "drop1_rss", "drop1_df"]
    exact, solved = compute_exact_result(case, names), compute_qr_result(build_model_arrays(case), names)
    for name in names:
        np.testing.assert_allclose(solved.values[name], exact.values[name], rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(
    ("options", "coef_error"),
    [
        ({}, 1e-3),
        ({"weights": "abs(x1)", "covariance": "HC3"}, 0),
        ({"covariance": ClusterCovariance("g")}, 0),
    ],
    ids=str,
)
def test_check_allocates_less_than_three_model_matrices(set_block_size, monkeypatch, options, coef_error):
    def check_rows(row_count):
        case = parity.Case("large", "y ~ . - g", make_data(row_count, 30, 100), **options)
        values = parity.ask("parity", case)
        subject = parity.Subject("stored", lambda _: values | {"coef": values["coef"] + coef_error})
        return measure_peak_bytes(lambda: check_case(case, subject, solve_by_qr))

    def solve_by_qr(case, names):
        return compute_qr_result(build_model_arrays(case), names)

    set_block_size(2**14)
    monkeypatch.setattr("parity.verify.diagnosis.solver_rules._MAX_DENSE_SIZE", 2**16)
    check_rows(40)  # imports are not part of the measurement
    findings, peak_bytes = check_rows(20_000)
    assert any(finding.fails for finding in findings) == bool(coef_error)
    assert peak_bytes < 3 * 20_000 * 31 * 8


def test_wide_comparison_allocates_less_than_seven_square_matrices(set_block_size):
    set_block_size(2**12)
    case = parity.Case("wide", "y ~ x0 + g", make_data(900, 1, 299))
    values = parity.ask("parity", case)
    reference = compute_qr_result(build_model_arrays(case), values)
    subject = parity.Subject("stored", lambda _: values)
    findings, peak_bytes = measure_peak_bytes(lambda: check_case(case, subject, lambda *_: reference))
    assert {finding.verdict for finding in findings} == {"agrees"}
    assert peak_bytes < 7 * 300 * 300 * 8


def test_rows_of_a_wide_stored_matrix_are_read_unchanged(set_block_size):
    set_block_size(2**10)
    matrix = np.arange(40.0 * 300).reshape(40, 300)
    stored = blocks.store_array(matrix)
    rows = blocks.read_rows(stored, slice(7, 19))
    assert blocks.is_file_backed(stored)
    assert not blocks.is_file_backed(rows)
    np.testing.assert_array_equal(rows, matrix[7:19])


@pytest.mark.parametrize(
    ("row_count", "level_count", "against", "limit"),
    [
        (100_000, 1_000, "r", "60,000,000 entries"),
        (4_200, 2_100, "r", "2,000 columns"),
        (12_000, 6_000, "r", "2,000 columns"),
        (400, 200, "exact", "150 columns"),
        (300_000, 100, "exact", "25,000,000 entries"),
    ],
)
def test_case_past_a_limit_is_refused_before_any_work(monkeypatch, row_count, level_count, against, limit):
    def fail(*_):
        pytest.fail("the subject or R was started")

    monkeypatch.setattr("parity.references.r.live.LiveR._ensure_started", fail)
    monkeypatch.setattr("parity.design.response.AugmentedMatrix.build_block", fail)
    case = parity.Case("large", "y ~ x0 + g", make_data(row_count, 1, level_count))
    with pytest.raises(parity.ParityError, match=f"{limit}.* {row_count:,} rows and {level_count + 1:,} columns"):
        parity.check(parity.Subject("unused", fail), [case], against)
    with pytest.raises(parity.ParityError, match=limit):
        parity.assert_matches_r(np.zeros(level_count + 1), case.formula, case.data, against=against)


def test_command_refuses_case_past_the_limit(tmp_path, capsys):
    make_data(400, 1, 200).to_csv(tmp_path / "data.csv")
    assert main(["check", str(tmp_path / "data.csv"), "y ~ factor(g)", "--against", "exact"]) == 2
    assert "at most 150 columns" in capsys.readouterr().err


@pytest.mark.live_r
def test_drop1_past_its_limit_is_reported_as_not_compared():
    findings = parity.check("parity", [parity.Case("c", "y ~ .", make_data(700, 560))], "r")
    finding_by_quantity = {finding.quantity: finding for finding in findings}
    assert finding_by_quantity["coef"].verdict == "agrees"
    assert "the limit of drop1" in finding_by_quantity["drop1_df"].note


def test_full_disk_is_neither_a_refusal_nor_a_difference(set_block_size, monkeypatch):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    set_block_size(48)
    monkeypatch.setattr(tempfile, "TemporaryFile", fail)
    for subject in ("parity", "numpy"):
        with pytest.raises(StorageError, match="TMPDIR"):
            parity.check(subject, [parity.Case("c", "y ~ .", make_data(100, 2))], "exact")


@pytest.mark.parametrize(
    "run_check",
    [
        lambda case: parity.check(lambda X, y: np.linalg.lstsq(X, y)[0] + 1, [case], "exact"),
        lambda case: measure_digit_range(case, resolve_subject("parity")),
    ],
    ids=["diagnosis", "correct digits"],
)
def test_failure_of_any_one_temporary_file_ends_the_check(set_block_size, monkeypatch, run_check):
    def create_file(create_real_file=tempfile.TemporaryFile):
        if next(file_indices) == failing_index:
            raise OSError(errno.ENOSPC, "No space left on device")
        return create_real_file()

    data = make_data(40, 2)
    set_block_size(64)
    monkeypatch.setattr(tempfile, "TemporaryFile", create_file)
    file_indices, failing_index = itertools.count(), None
    run_check(parity.Case("c", "y ~ x0 + x1", data))
    file_count = next(file_indices)
    assert file_count > 3
    for failing_index in range(file_count):  # noqa: B007 - create_file reads it
        file_indices = itertools.count()
        with pytest.raises(StorageError, match="TMPDIR"):
            run_check(parity.Case("c", "y ~ x0 + x1", data))


@pytest.mark.live_r
def test_r_without_a_temporary_directory_names_tmpdir(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(StorageError, match=r"R's temporary files .* TMPDIR"):
        _ = LiveR().version
