"""lm.R evaluates whatever groups it is given."""

import subprocess
from importlib.resources import files

import pytest

import parity
from parity.quantities import Kind, Quantity, Stage, get_r_definitions
from parity.quantities.definition import QuantityGroup
from parity.quantities.r_definitions import format_r_definition
from parity.references.r.installation import find_r_home
from parity.references.r.live import get_live_r

pytestmark = pytest.mark.live_r
LM_SCRIPT = files("parity_r_scripts") / "lm.R"


def run_rscript(*arguments):
    command = [find_r_home() / "bin" / "Rscript", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    return process.stdout + process.stderr


@pytest.fixture
def run_by_hand(tmp_path):
    def run(definitions):
        parity.dataset("cars").to_csv(tmp_path / "cars.csv", index=False)
        (tmp_path / "definitions.txt").write_text("\n".join(definitions) + "\n")
        return run_rscript(LM_SCRIPT, tmp_path / "cars.csv", "dist ~ speed", tmp_path / "definitions.txt")

    return run


def format_group(r_codes, **options):
    quantities = tuple(Quantity(name, Stage.INFERENCE, code, kind=Kind.COUNT) for name, code in r_codes.items())
    return format_r_definition(QuantityGroup(quantities, **options))


def test_script_prints_quantities_from_definitions_file(run_by_hand):
    assert "$aic\n[1] 419.15" in run_by_hand(get_r_definitions())


def test_shared_call_is_evaluated_once(run_by_hand):
    call = 'c(nobs(fit), cat("evaluated"))'
    output = run_by_hand([format_group({"once": call}, r_shared=(call,)), format_group({"twice": f"2 * {call}"})])
    assert output.count("evaluated") == 1
    assert "$twice\n[1] 100" in output


def test_missing_r_package_is_an_error(run_by_hand):
    output = run_by_hand([format_group({"count": "nobs(fit)"}, r_packages=("notInstalled",))])
    assert "count needs the R package notInstalled" in output


def test_r_error_omits_only_its_group(run_by_hand):
    output = run_by_hand([format_group({"failing": 'stop("undefined")'}), format_group({"count": "nobs(fit)"})])
    assert output.strip() == "$count\n[1] 50"


def test_allocation_failure_is_not_taken_for_an_undefined_quantity(run_by_hand):
    assert "cannot allocate" in run_by_hand([format_group({"huge": "numeric(2^45)"})])


def test_worker_skips_groups_that_are_not_requested():
    case = parity.Case("cars", "dist ~ speed", parity.dataset("cars"))
    values = get_live_r().compute_result(case, ["aic"]).values
    assert values.keys() == {"names", "coef", "rank", "df_residual", "sigma", "log_lik", "aic", "bic"}
