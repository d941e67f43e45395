"""Two short programs for each difference: one prints R's value, and one the subject's."""

import re
import shutil
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.finding import Finding
from parity.core.options import ROW_OPTIONS
from parity.core.result import QuantityValues
from parity.formula.deparse import deparse_name, quote_r_string
from parity.quantities import QUANTITIES
from parity.references.r.columns import TableSerializer
from parity.references.r.request import build_request
from parity.references.r.serialization import Entry, RType
from parity.subjects import BUILTIN_SUBJECTS
from parity.verify.frame_literals import escape_r_code, format_python_frame, format_r_frame, format_r_vector
from parity.verify.inference_snippets import build_r_setup_lines, format_python_arguments, format_r_expression

_MAX_INLINE_CELLS = 400
_MAX_INLINE_VALUES = 40
_TABLE_BY_SECTION = {"data": "data", "cluster": "data", "new": "new"}
_REFUSAL_QUANTITIES = ("refusal", "predict_refusal")


@dataclass(frozen=True)
class AssertionCall:
    """A call of `assert_matches_r`, as Python code in the caller's variables.

    Attributes
    ----------
    arguments : str
        The fit, formula, data and options, as an argument list.
    tables : dict
        An expression for "data" and for "new", where the caller passed that table as a pandas DataFrame.
    placeholders : dict
        The description of each name in `arguments` that the user must define, by name.
    """

    arguments: str
    tables: dict[str, str]
    placeholders: dict[str, str]


def attach_snippets(
    findings: list[Finding], case: Case, values: QuantityValues, call: AssertionCall | None = None
) -> list[Finding]:
    """Return `findings` with snippets on those that fail. All are of one subject, which gave `values` for `case`."""
    builder = _SnippetBuilder(case, findings[0].subject, values, call)

    def attach_to_finding(finding: Finding) -> Finding:
        if not finding.fails or finding.reference == "declaration":
            return finding
        return replace(
            finding,
            r_snippet=builder.build_r_snippet(finding.quantity),
            python_snippet=builder.build_python_snippet(finding.quantity),
        )

    return [attach_to_finding(finding) for finding in findings]


def r_frame(data: pd.DataFrame) -> str:
    """Return R code that builds a data frame with the columns of `data`.

    Parameters
    ----------
    data : DataFrame
        The table. Its columns get the R types that live R receives. The index is not included.

    Returns
    -------
    str
        An R expression, with every number at full precision.

    Raises
    ------
    ParityError
        If a column has no R equivalent, such as one that mixes numbers and text.

    Examples
    --------
    >>> import pandas as pd, parity
    >>> print(parity.r_frame(pd.DataFrame({"x": [1.5, None], "g": ["a", "b"]})))
    list2DF(list(
      x = c(1.5, NA),
      g = c("a", "b")))
    """
    table = TableSerializer("data", data)
    return format_r_frame(map(table.serialize_column, table.column_names))


class _SnippetBuilder:
    """Builds snippets for one subject's `values` on one case.

    A snippet never contains private rows, and no file is written: it refers to the user's own variables or file.
    """

    def __init__(self, case: Case, subject_name: str, values: QuantityValues, call: AssertionCall | None) -> None:
        self._case = case
        self._call = call
        self._subject_name = subject_name
        self._values = values
        self._entries_by_section: dict[str, list[Entry]] = defaultdict(list)
        for entry in build_request(case):
            self._entries_by_section[entry.section].append(entry)

    def build_r_snippet(self, quantity: str) -> str:
        """Return an R program that prints R's value of `quantity`."""
        lines = list(self._r_model_lines)
        if QUANTITIES[quantity].stage == "prediction":
            lines += self._build_r_table_lines("new", "new")
        definition = QUANTITIES[quantity]
        has_several_responses = np.ndim(self._values.get("coef", 0)) > 1
        expression = (has_several_responses and definition.multi_response_r_code) or format_r_expression(
            self._case, quantity
        )
        if "robust_vcov" in expression and self._case.cluster_columns:
            lines += self._build_r_table_lines("cluster", "clusters")
        lines += build_r_setup_lines(self._case, expression)
        lines.append(f"print({expression}, digits = 15)")
        code = escape_r_code("\n".join(lines))
        return f"try({{\n{code}\n}})" if quantity in _REFUSAL_QUANTITIES else code

    def build_python_snippet(self, quantity: str) -> str:
        """Return a Python program that prints the subject's value of `quantity`."""
        is_refusal = quantity in _REFUSAL_QUANTITIES
        subscript = "" if is_refusal else f"[{quantity!r}]"
        if self._call:
            lines, case_variable = self._build_case_lookup_lines(), "parity_case"
        else:
            lines, case_variable = [self._python_case_code], "case"
        setup_lines = None if self._call else _build_subject_setup(self._subject_name)
        if setup_lines is not None:
            lines = [*setup_lines, *lines, f"print(parity.ask({self._subject_name!r}, case){subscript})"]
        elif is_refusal:
            lines.append(f"print(parity.check('parity', [{case_variable}], 'exact')[0].note or 'R answers')")
        else:
            lines.append(f"print(parity.ask('parity', {case_variable}){subscript})  # R's answer, from Python")
            if quantity in self._values:
                lines.append(self._format_subject_statement(quantity))
        return "\n".join([_format_imports("".join(lines)), *lines])

    def _format_subject_statement(self, quantity: str) -> str:
        """Return a statement that prints the value of a subject that another process cannot load by name."""
        if self._call:
            return f"print(parity_values[{quantity!r}])  # the fit's"
        value = self._values[quantity]
        definition = QUANTITIES[quantity]
        has_private_rows = self._case.private and (definition.per_row or definition.stage == "prediction")
        if np.size(value) > _MAX_INLINE_VALUES or has_private_rows:
            return f"print(parity.ask(your_subject, case)[{quantity!r}])  # your_subject is {self._subject_name!r}"
        if isinstance(value, tuple):
            return f"print({value!r})  # the subject's"
        literal = re.sub(r"nan|inf", r'float("\g<0>")', repr(value.tolist()))
        return f"print({literal})  # the subject's"

    def _build_case_lookup_lines(self) -> list[str]:
        """Return Python lines that define `parity_case` after an assertion, or else that describe `your_case`."""
        if self._call is None:
            return [f"# your_case is the parity.Case named {self._case.name!r}"]
        return [
            "from parity.testing.fitted_model import inspect_fit",
            *(f"# {name} is {description}" for name, description in self._call.placeholders.items()),
            f"parity_case, parity_values = inspect_fit({self._call.arguments})",
        ]

    def _is_inlined(self, section: str) -> bool:
        """Return whether a snippet may contain the rows of the table."""
        cell_count = sum(column.numbers.size for column in self._entries_by_section[section])
        is_public = not self._case.private or (self._case.catalogued and section == "new")
        return is_public and 0 < cell_count <= _MAX_INLINE_CELLS

    def _get_table_loader(self, section: str) -> str | None:
        """Return a Python expression that loads the table in any process, or None if there is none."""
        if section != "new":
            return self._case.loader
        return f"parity.cases({self._case.name!r})[0].new" if self._case.catalogued else None

    def _format_column_selection(self, section: str, columns: list[Entry]) -> str:
        """Return the subscript that selects `columns` from the case's table."""
        names = [column.name for column in columns]
        frame = getattr(self._case, _TABLE_BY_SECTION[section])
        return f"[{names!r}]" if all(name in frame for name in names) else f".rename(columns=str)[{names!r}]"

    def _build_r_table_lines(self, section: str, variable: str) -> list[str]:
        """Return R lines that assign the table to `variable`."""
        columns = self._entries_by_section[section]
        if not columns:
            return [f"{variable} <- data.frame(row = seq_len({len(getattr(self._case, section))}))"]
        if self._is_inlined(section):
            return [f"{variable} <- {format_r_frame(columns)}"]
        selection = self._format_column_selection(section, columns)
        if loader := self._get_table_loader(section):
            python_program = quote_r_string(f"{_format_imports(loader)}; print(parity.r_frame({loader}{selection}))")
            arguments = f'{quote_r_string(_find_python_command())}, c("-X", "utf8", "-c", shQuote({python_program}))'
            return [f"{variable} <- eval(parse(text = system2({arguments}, stdout = TRUE)))"]

        has_option_column = any(f"({option})" == getattr(self._case, option) for option in ROW_OPTIONS)
        table_name = _TABLE_BY_SECTION[section]
        has_added_column = has_option_column or section == "cluster"
        if self._call and table_name in self._call.tables and not has_added_column:
            python_lines, table = [], self._call.tables[table_name]
        else:
            python_lines = self._build_case_lookup_lines()
            table = f"{'parity_case' if self._call else 'your_case'}.{table_name}"
        file_name = f"parity_{section}.R"
        python_lines.append(f"pathlib.Path({file_name!r}).write_text(parity.r_frame({table}{selection}), 'utf-8')")
        return [
            "# First export the rows from Python:",
            *(f"#   {line}" for line in [_format_imports("".join(python_lines)), *python_lines]),
            f'{variable} <- dget("{file_name}")',
        ]

    def _format_python_table(self, section: str) -> str | None:
        """Return a Python expression for the table, or None if only the user's own `Case` has it."""
        sections = ("data", "cluster") if section == "data" else (section,)
        columns = list({column.name: column for name in sections for column in self._entries_by_section[name]}.values())
        if self._is_inlined(section):
            return format_python_frame(columns)
        loader = self._get_table_loader(section)
        return loader and loader + self._format_column_selection(section, columns)

    @cached_property
    def _r_model_lines(self) -> list[str]:
        """R statements that define the data `d`, the model `fit` and, if the case has one, the model `nested`."""
        case = self._case
        settings = {entry.name: entry.strings for entry in self._entries_by_section["case"]}
        arguments = ["d", *(f"{option} = {settings[option][0]}" for option in ROW_OPTIONS if option in settings)]
        if "na_action" in case.options:
            arguments.append(f"na.action = {settings['na_action'][0]}")
        if "tol" in case.options:
            arguments.append(f"tol = {case.tol!r}")
        if contrasts := self._entries_by_section["contrasts"]:
            elements = [f"{deparse_name(contrast.name)} = {format_r_vector(contrast)}" for contrast in contrasts]
            arguments.append(f"contrasts = list({', '.join(elements)})")

        lines = ["library(splines)"] if re.search(r"\b[nb]s\(", f"{case.formula} {case.nested}") else []
        lines += self._build_r_table_lines("data", "d")
        lines += [f"{deparse_name(table_name)} <- d" for table_name in settings["tables"]]
        for variable, formula in {"fit": case.formula, "nested": case.nested}.items():
            if formula:
                comment_terminator = "\n" if "#" in formula else ""
                lines.append(f"{variable} <- lm({formula}{comment_terminator}, {', '.join(arguments)})")
        return lines

    @cached_property
    def _python_case_code(self) -> str:
        """Python statements that define `case`."""
        case = self._case
        if case.catalogued:
            return f"case = parity.cases({case.name!r})[0]"
        data_code = self._format_python_table("data")
        new_code = None if case.new is None else self._format_python_table("new")
        if data_code is None or (case.new is not None and new_code is None):
            return "\n".join([*self._build_case_lookup_lines(), "case = your_case"])
        options = case.options | ({"nested": case.nested} if case.nested else {})
        if contrasts := self._entries_by_section["contrasts"]:
            options["contrasts"] = {
                contrast.name: contrast.strings[0] if contrast.r_type is RType.STRINGS else contrast.numbers.tolist()
                for contrast in contrasts
            }
        arguments = [repr(case.name), repr(case.formula), "d", *(f"{key}={value!r}" for key, value in options.items())]
        arguments += format_python_arguments(case)
        lines = [f"d = {data_code}"]
        if case.new is not None:
            lines.append(f"new = {new_code}")
            arguments.append("new=new")
        lines.append(f"case = parity.Case({', '.join(arguments)})")
        return "\n".join(lines)


def _format_imports(code: str) -> str:
    """Return the import statement that `code` needs."""
    modules = [module for prefix, module in (("pathlib.", "pathlib"), ("pd.", "pandas as pd")) if prefix in code]
    return f"import {', '.join([*modules, 'parity'])}"


def _find_python_command() -> str:
    """Return the command that starts this interpreter: its path only if `PATH` leads to another environment."""
    executable = Path(sys.executable)
    for command in ("python", executable.name):
        command_path = shutil.which(command)
        # All virtual environments link to the same file, so the directory must match too.
        if command_path and Path(command_path).parent == executable.parent and executable.samefile(command_path):
            return command
    return sys.executable


def _build_subject_setup(subject_name: str) -> list[str] | None:
    """Return the statements that let another process load the subject by name, or None if it cannot be loaded."""
    if subject_name in BUILTIN_SUBJECTS:
        return []
    module_name, _, function_name = subject_name.partition(":")
    module = sys.modules.get(module_name)
    if module is None and function_name and (package_name := module_name.partition(".")[0]).isidentifier():
        # The command line imports the module only in its worker process, from this search path.
        return [] if PathFinder.find_spec(package_name, [str(Path.cwd())]) or find_spec(package_name) else None
    module_file = getattr(module, "__file__", None)
    is_module_attribute = hasattr(module, function_name.partition(".")[0]) and "<" not in function_name
    if module_name == "__main__" or module_file is None or not is_module_attribute:
        return None
    module_path = Path(module_file)
    package_depth = module_name.count(".") + (module_path.stem == "__init__")
    import_root = module_path.parents[package_depth]
    if import_root == Path.cwd() or import_root.name == "site-packages":
        return []
    return [f"import sys; sys.path.insert(0, {str(import_root)!r})"]
