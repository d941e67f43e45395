"""The sources of expected values: recorded R, live R and exact arithmetic."""

from collections.abc import Callable, Collection

from parity.core.case import Case
from parity.core.result import ReferenceResult
from parity.errors import ParityError
lazy from parity.references.exact.oracle import compute_exact_result
lazy from parity.references.r.live import get_live_r
lazy from parity.references.recordings.catalog_recordings import replay_catalog_case

type Reference = Callable[[Case, Collection[str]], ReferenceResult]
"""Takes a case and the names of the requested quantities. The result may omit other quantities."""


def get_reference(name: str) -> Reference:
    """Return the reference `name`: "recorded" (the catalog's recordings), "r" (live R) or "exact"."""
    if name == "recorded":
        return replay_catalog_case
    if name == "r":
        return get_live_r().compute_result
    if name == "exact":
        return compute_exact_result
    raise ParityError(f'there is no reference {name!r}: use "recorded", "r" or "exact"')
