"""The `parity` command. A subcommand's module is imported only when it runs."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
lazy import traceback

from parity.errors import ParityError
lazy from parity.report.text import escape_unprintable

_FILE_HELP = "CSV, TSV, Parquet, Excel, R (.rds, .rda), Stata (.dta), SPSS (.sav) or SAS (.sas7bdat)"
_SUBJECT_HELP = "statsmodels, sklearn, ... (see `parity list`), or package.module:function"


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line. Return 0 if the check passes, 1 if something differs, and 2 if it cannot be made."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = _build_parser().parse_args(argv)
    if argv is None:  # parity owns the process: garbage collection of library objects would take a tenth of a run
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        import_module("parity.cli.process").prepare_process(arguments)
    try:
        status: int = import_module(f"parity.cli.{_get_module_name(arguments)}").run(arguments)
        sys.stdout.flush()
    except (ParityError, MemoryError) as error:
        print(f"parity: {escape_unprintable(str(error) or 'there is not enough memory')}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("parity: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader closed the pipe, as `| head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception:  # Python would exit with 1, which here means that something differs
        traceback.print_exc()
        return 2
    return status


def _get_module_name(arguments: argparse.Namespace) -> str:
    """Return the module that runs the subcommand. `check` and `declare` have another one for an R script."""
    is_script = arguments.module in ("check", "declare") and arguments.file and arguments.file.suffix.lower() == ".r"
    return "script" if is_script else str(arguments.module)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="parity", description=import_module("parity").__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, description: str, module: str | None = None) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=description, description=description)
        subparser.set_defaults(module=module or name.replace("-", "_"))
        return subparser

    check = add_command("check", "compare an implementation with R, on the catalog, your own model or your R script")
    check.add_argument("file", nargs="?", type=Path, metavar="FILE", help=f"an R script (.R) to run, or {_FILE_HELP}")
    check.add_argument(
        "formula", nargs="?", metavar="FORMULA|PORT", help='as in R: "y ~ x"; or the Python port (.py) of the script'
    )
    _add_model_options(check)
    _add_selection_options(check)
    check.add_argument("--laws", action="store_true", help="test the laws of least squares too")
    check.add_argument(
        "--baseline", type=Path, metavar="FILE", help="fail on digits or coverage lost since this --json report"
    )
    check.add_argument("-v", "--verbose", action="store_true", help="show every difference, with its snippets")
    for name, format_name in {"json": "JSON", "junit": "JUnit XML", "html": "one HTML page"}.items():
        check.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"write the findings as {format_name}")

    fit = add_command("fit", "print R's summary of a model, without R")
    fit.add_argument(
        "file", type=Path, metavar="FILE", help=f"{_FILE_HELP}; or a directory or quoted glob of Parquet files"
    )
    fit.add_argument("formula", metavar="FORMULA", help='as in R: "y ~ x"')
    _add_model_options(fit)
    fit.add_argument("--anova", action="store_true", help="print the analysis of variance too")
    _add_inference_options(fit)
    fit.add_argument("--predict", type=Path, metavar="FILE", help="print predictions for these rows")
    fit.add_argument("--plot", type=Path, metavar="FILE", help="draw R's four diagnostic plots (.png, .svg, .pdf)")
    fit.add_argument("--json", type=Path, metavar="FILE", help="write the results as JSON")
    fit.add_argument("--scheduler", metavar="ADDRESS", help="fit Parquet data on the Dask cluster of this scheduler")

    explore = add_command("explore", "write a page that walks through least squares, on Galton's data or on yours")
    explore.add_argument("file", nargs="?", type=Path, metavar="FILE", help=_FILE_HELP)
    explore.add_argument("columns", nargs="*", metavar="COLUMN", help='two columns: X Y, or "y ~ x"')
    explore.add_argument("-o", "--output", type=Path, default=Path("explore.html"), metavar="FILE")
    _add_reading_options(explore)

    fuzz = add_command("fuzz", "search for a difference from live R, and shrink it to a few rows")
    fuzz.add_argument("--subject", default="parity", help=_SUBJECT_HELP)
    _add_run_options(fuzz)
    fuzz.add_argument("--examples", type=int, default=500, metavar="N", help="how many to try (default: 500)")
    fuzz.add_argument("--seed", type=int, help="repeat an earlier run")
    fuzz.add_argument("--against", choices=("r", "exact"), default="r")

    declare = add_command("declare", "write a subject's present differences into pyproject.toml as known ones")
    declare.add_argument("file", nargs="?", type=Path, metavar="SCRIPT", help="an R script (.R) to run")
    declare.add_argument("formula", nargs="?", metavar="PORT", help="its port (.py): declare the models that it lacks")
    _add_selection_options(declare)
    declare.add_argument("--laws", action="store_true", help="the laws that it breaks too")

    listing = add_command("list", "show the subjects, cases, laws and quantities", "listing")
    listing.add_argument("topic", nargs="?", choices=("subjects", "cases", "laws", "quantities"))

    compare = add_command("compare", "write a Markdown page on where each library differs from R")
    compare.add_argument("-o", "--output", type=Path, metavar="FILE", help="(default: standard output)")

    record = add_command("record", "refresh the catalog's recorded answers from live R")
    record.add_argument("--check", action="store_true", help="only compare them with live R")
    record.add_argument("-k", dest="pattern", default="", help="only the cases whose name has this text or glob")

    install_r = add_command("install-r", "install a private R from conda-forge, without root")
    install_r.add_argument(
        "--package",
        action="append",
        default=[],
        dest="packages",
        metavar="NAME",
        help="add this R package (repeatable)",
    )

    add_command("download", "fetch the rows of the three data sets that parity does not carry")
    return parser


def _add_selection_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--subject", help=f"{_SUBJECT_HELP} (default: parity's own)")
    parser.add_argument(
        "--against", choices=("recorded", "r", "exact"), help="(default: recorded; r for your own model)"
    )
    parser.add_argument("-k", dest="pattern", default="", help="only the cases whose name has this text or glob")
    _add_run_options(parser)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rtol", type=float, default=0.0, help="a relative error that is acceptable")
    parser.add_argument("--atol", type=float, default=0.0, help="an absolute error that is acceptable")
    parser.add_argument(
        "--precision", choices=("float64", "float32"), default="float64", help="derive tolerances for this precision"
    )
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="the time limit for each call of your subject, script or port"
    )


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="COLUMN", help='or an expression, as in R: "1 / x"')
    parser.add_argument("--subset", metavar="CONDITION", help='as in R: "x > 0"')
    _add_reading_options(parser)


def _add_inference_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ss-type", type=int, choices=(1, 2, 3), help="the type of sums of squares; implies --anova")
    parser.add_argument(
        "--covariance",
        type=lambda name: name.upper() if name.upper().startswith("HC") else name.lower(),
        choices=("HC0", "HC1", "HC2", "HC3", "HC4", "newey-west"),
        help="use robust standard errors; with --cluster, its small-sample correction (default: HC1)",
    )
    parser.add_argument(
        "--cluster", action="append", metavar="COLUMN", help="cluster the standard errors by this column (repeatable)"
    )
    parser.add_argument(
        "--hypothesis",
        action="append",
        metavar="TEXT",
        help='test an equation in the coefficients, such as "a = 2 * b" (repeatable; all are tested jointly)',
    )


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, where it is ambiguous")
    parser.add_argument("--encoding", default="utf-8", help="(default: utf-8)")
    parser.add_argument(
        "--table", metavar="NAME|NUMBER", help="the sheet (by name, or by number from 1) or the R object to read"
    )
    parser.add_argument(
        "--na-values", action="append", metavar="MARKER", help="read this text or number as missing (repeatable)"
    )
    parser.add_argument("--keep-last-row", action="store_true", help="read a last row that looks like totals as data")
