"""Construction of the cases defined in `fixtures/cases/`, with their data and published values."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

from parity.catalog.datasets import FIXTURES, dataset, load_fixture_toml, parse_csv
from parity.catalog.summaries import load_summary_statistics
from parity.core.case import Case, PublishedValue
from parity.core.covariance import ClusterCovariance, NeweyWestCovariance

_FIRST_CASE_FILE = "lectures.toml"  # It has the simplest models, so its cases are listed first.


def cases(pattern: str = "") -> list[Case]:
    """List the built-in cases whose names match `pattern`.

    Parameters
    ----------
    pattern : str, optional
        A substring of the name, or a glob that matches the whole name. The default selects every case.

    Returns
    -------
    list of Case
        The matching cases, with an exact match first. A case based on summary statistics is followed by
        "<name>-rows", the same model on the original rows, if those have been downloaded.

    Raises
    ------
    ParityError
        If a downloaded file fails its checksum, or ``PARITY_DATA`` is not a directory.

    Examples
    --------
    >>> [case.name for case in cases("galton-near-*")]
    ['galton-near-65', 'galton-near-71']
    """

    def is_selected(name: str) -> bool:
        return pattern in name or fnmatchcase(name, pattern)

    summaries = load_summary_statistics()
    selected_cases = []
    for name, definition in _iterate_definitions():
        summary = summaries.get(definition["data"])
        if summary is None:
            if is_selected(name):
                selected_cases.append(_build_case(name, definition, dataset(definition["data"])))
            continue
        if is_selected(name):
            selected_cases.append(_build_case(name, definition, summary.synthesize_rows(), origin="summary statistics"))
        if is_selected(f"{name}-rows") and (rows := summary.load_rows()) is not None:
            selected_cases.append(_build_case(name, definition, rows, private=True))
    return sorted(selected_cases, key=lambda case: case.name != pattern)


def _iterate_definitions() -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and TOML table of each case."""
    file_names = (file.name for file in FIXTURES.joinpath("cases").iterdir() if file.name.endswith(".toml"))
    for file_name in sorted(file_names, key=lambda name: (name != _FIRST_CASE_FILE, name)):
        yield from load_fixture_toml("cases", file_name).items()


def _build_case(
    name: str, definition: dict[str, Any], data: pd.DataFrame, *, origin: str = "rows", private: bool = False
) -> Case:
    fields = {**definition, "data": data}
    if "new" in definition:
        # Factor columns are parsed as text, which preserves a level that is absent from the training data.
        date_columns = load_fixture_toml("datasets.toml")[definition["data"]].get("dates", ())
        fields["new"] = parse_csv(definition["new"], dates=date_columns)
    match definition.get("covariance"):
        case {"cluster": cluster}:
            fields["covariance"] = ClusterCovariance(*cluster["groups"], hc_type=cluster.get("hc_type", "HC1"))
        case {"newey_west": options}:
            fields["covariance"] = NeweyWestCovariance(**options)
    publication = load_fixture_toml("published.toml").get(name, {})
    published_values = tuple(
        PublishedValue(**entry, source=publication["source"]) for entry in publication.get("figures", ())
    )
    case_name = f"{name}-rows" if private else name
    fields |= {"origin": origin, "private": private, "loader": f"parity.cases({case_name!r})[0].data"}
    return Case(case_name, **fields, catalogued=True, published_values=published_values)
