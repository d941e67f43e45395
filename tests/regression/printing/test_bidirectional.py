"""Bidirectional control characters are escaped in printed output, and kept in the names of coefficients."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

import parity
from parity.cli import main

MARKS = "\N{ARABIC LETTER MARK}\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}"
EXPLICIT_CLASSES = {"LRE", "RLE", "PDF", "LRO", "RLO", "LRI", "RLI", "FSI", "PDI"}
CONTROLS = MARKS + "".join(
    character for character in map(chr, range(0x10000)) if unicodedata.bidirectional(character) in EXPLICIT_CLASSES
)


def make_model(suffix):
    generator = np.random.default_rng(0)
    columns = {f"y{suffix}": generator.normal(size=12), f"g{suffix}": ["a", f"b{suffix}"] * 6}
    return f"`y{suffix}` ~ `g{suffix}`", pd.DataFrame(columns)


def assert_escaped(text, controls):
    assert not set(controls) & set(text)
    assert controls.encode("unicode_escape").decode() in text


def test_printed_results_are_escaped():
    fit = parity.lm(*make_model(CONTROLS))
    assert fit.coef.index[1].endswith(f"b{CONTROLS}")
    for result in (fit, fit.summary(), fit.anova(), fit.drop1()):
        assert_escaped(str(result), CONTROLS)


def test_fit_command_escapes_its_output(tmp_path, capsys):
    formula, data = make_model(CONTROLS)
    path = str(tmp_path / f"data{CONTROLS}.csv")
    data.to_csv(path, index=False)
    assert main(["fit", path, formula, "--anova", "--predict", path]) == 0
    assert_escaped("".join(capsys.readouterr()), CONTROLS)


@pytest.mark.parametrize("command", ["fit", "check"])
def test_command_escapes_file_name_in_error(command, tmp_path, capsys):
    assert main([command, str(tmp_path / f"absent{CONTROLS}.csv"), "y ~ x"]) == 2
    assert_escaped(capsys.readouterr().err, CONTROLS)


def test_failure_report_is_escaped():
    formula, data = make_model(CONTROLS)
    with pytest.raises(AssertionError) as raised:
        parity.assert_matches_r(np.array([10.0, 20.0]), formula, data, against="exact")
    assert_escaped(str(raised.value), CONTROLS)
