"""`parity explore`"""

from argparse import Namespace

import pandas as pd

from parity.atomic import replace_file
from parity.catalog import dataset
from parity.cli.data_file import get_reading_options, read_data_file
from parity.cli.inputs import check_outputs
from parity.data.columns import ColumnSource
from parity.data.vectors import Factor
from parity.errors import ParityError
from parity.formula.evaluation import Evaluator
from parity.formula.parser import parse_formula
from parity.formula.syntax import Name
from parity.plots.explore import explore_page, galton_page
from parity.report.text import escape_unprintable


def run(arguments: Namespace) -> int:
    """Write the explanatory page for Galton's data, or for two columns of a file."""
    check_outputs([arguments.output], arguments.file)
    replace_file(
        arguments.output, galton_page(dataset("galton")) if arguments.file is None else _render_user_page(arguments)
    )
    print(escape_unprintable(f"wrote {arguments.output}"))
    return 0


def _render_user_page(arguments: Namespace) -> str:
    names = _parse_column_names(arguments.columns)
    data = read_data_file(arguments.file, names or None, get_reading_options(arguments)).data
    if not names and len(names := [str(name) for name in data]) != 2:
        raise ParityError(f"name two of the file's columns, x and then y: it has {', '.join(map(repr, names[:12]))}")
    evaluator, columns = Evaluator(ColumnSource(data)), []
    for name in names:
        if isinstance(value := evaluator.evaluate(Name(name)), Factor):
            raise ParityError(f"column {name!r} holds labels, but both columns must be numbers")
        columns.append(pd.Series(value.data[:], name=name))
    is_complete = columns[0].notna() & columns[1].notna()
    if dropped_count := int((~is_complete).sum()):
        print(f"{dropped_count:,} of {len(data):,} rows are dropped for a missing value")
    return explore_page(columns[0][is_complete], columns[1][is_complete], dropped=dropped_count)


def _parse_column_names(words: list[str]) -> list[str]:
    if len(words) == 1 and "~" in words[0]:
        formula = parse_formula(words[0])
        if isinstance(formula.predictors, Name) and isinstance(formula.response, Name):
            return [formula.predictors.name, formula.response.name]
    if len(words) not in (0, 2):
        raise ParityError('name two columns: X Y, or "y ~ x"')
    return words
