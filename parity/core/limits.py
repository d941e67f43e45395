"""The largest model matrices that parity checks. docs/tolerances.md gives the cost at these limits."""

from dataclasses import dataclass

from parity.errors import FormulaError


class CaseTooLargeError(FormulaError):
    """The model matrix of a case exceeds a limit. Like an unsupported formula, it is never a refusal by one side."""


@dataclass(frozen=True)
class SizeLimit:
    """A limit on the shape of the model matrix, with the subject and the last clause of its error message."""

    description: str
    max_rows: int
    max_columns: int
    max_entries: int
    remedy: str

    def allows(self, row_count: int, column_count: int) -> bool:
        """Return whether a model matrix of this shape is within the limit."""
        is_within_axes = row_count <= self.max_rows and column_count <= self.max_columns
        return is_within_axes and row_count * column_count <= self.max_entries

    def require(self, case_name: str, row_count: int, column_count: int) -> None:
        """Raise `CaseTooLargeError` unless a model matrix of this shape is within the limit."""
        if self.allows(row_count, column_count):
            return
        bounds = f"{self.max_columns:,} columns and {self.max_entries:,} entries of the design"
        if row_count > self.max_rows:
            bounds = f"{self.max_rows:,} rows"
        raise CaseTooLargeError(
            f"{self.description} takes at most {bounds}, but {case_name} has {row_count:,} rows and "
            f"{column_count:,} columns: {self.remedy}"
        )


CHECK_LIMIT = SizeLimit(
    "a check, like R's lm, needs the dense model matrix, and",
    max_rows=10_000_000,
    max_columns=2_000,
    max_entries=60_000_000,
    remedy="check the model on a sample of the rows, or of the levels of its factors",
)
EXACT_LIMIT = SizeLimit(
    "exact arithmetic", max_rows=10_000_000, max_columns=150, max_entries=25_000_000, remedy="compare it against R"
)


def get_size_limit(against: str) -> SizeLimit:
    """Return the limit of a check against the reference of this name."""
    return EXACT_LIMIT if against == "exact" else CHECK_LIMIT
