"""The types with which a module defines a group of quantities."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum

from parity.core.case import Case
from parity.quantities.interval import Interval
from parity.quantities.model import ResponseModel

type Labels = tuple[str, ...]

R_SUMMARY = "summary(fit)"
R_HAS_COEFFICIENTS = "fit$rank > 0"


class DefinitionError(Exception):
    """The definition of a quantity is incomplete or inconsistent. This is a bug in parity, never bad input."""


class Stage(StrEnum):
    """The step of a fit that produces a quantity."""

    ROWS_USED = "rows used"
    DESIGN_COLUMNS = "design columns"
    COEFFICIENTS = "coefficients"
    INFERENCE = "inference"
    PREDICTION = "prediction"


class Axis(StrEnum):
    """What one dimension of a quantity runs over."""

    COEFFICIENT = "coefficient"
    ROW = "row"
    WEIGHTED_ROW = "weighted row"  # a fitted row whose weight is not zero
    TERM = "term"
    DROPPABLE = "droppable"  # the full model, then each term that drop1() removes
    NEW_ROW = "new row"
    LIMIT = "limit"  # lower, upper


class Kind(StrEnum):
    """How a quantity is compared: a real one within its tolerance, the others for equality."""

    REAL = "real"
    COUNT = "count"
    TEXT = "text"


@dataclass(frozen=True)
class Quantity:
    """One value or array that a subject and a reference both compute.

    Attributes
    ----------
    name : str
        The key in results, reports and declarations.
    stage : Stage
        The step of the fit that produces it.
    r_code : str
        An R expression in `fit` and the group's parameters. The worker evaluates it, and snippets print it.
    derive : callable or None
        Computes it from the primitives of one response. The midpoint is the oracle's value and the radius is the
        tolerance. A text quantity gives labels. It is mandatory for a real quantity.
    axes : tuple of Axis
        Its dimensions for one response.
    dependencies : tuple of str
        Earlier quantities whose difference explains a difference in this one.
    kind : Kind
        How it is compared.
    each_response : bool
        With several responses it gains a last axis.
    response_independent : bool
        With several responses it is unchanged. A quantity with neither flag is absent from such a fit.
    is_refusal : bool
        Its value is the error message of `r_code`, and it is absent if there is no error. A refusal replaces the
        rest of its group.
    r_condition : str
        An R expression that is true where R defines the quantity.
    r_omits_aliased : bool
        `r_code` leaves out aliased coefficients, so the worker inserts NA for them.
    r_robust_code : str or None
        Replaces `r_code` for a case with a covariance. It can use `corrected_fit` and `robust_vcov` (inference.R), and
        it gives a value for aliased coefficients too. A fit with several responses then lacks the quantity.
    """

    name: str
    stage: Stage
    r_code: str
    derive: Callable[[ResponseModel], Interval | Labels | None] | None = None
    _: KW_ONLY
    axes: tuple[Axis, ...] = ()
    dependencies: tuple[str, ...] = ()
    kind: Kind = Kind.REAL
    each_response: bool = False
    response_independent: bool = False
    is_refusal: bool = False
    r_condition: str = "TRUE"
    r_omits_aliased: bool = False
    r_robust_code: str | None = None

    def __post_init__(self) -> None:
        if self.kind == Kind.REAL and self.derive is None:
            raise DefinitionError(f"the real quantity {self.name!r} has no derivation, so no tolerance: pass `derive`")

    @property
    def per_row(self) -> bool:
        """Whether it has a value for each row of the data."""
        return Axis.ROW in self.axes or Axis.WEIGHTED_ROW in self.axes

    @property
    def multi_response_r_code(self) -> str | None:
        """The form of `r_code` for a fit with several responses, or None if the quantity is then absent."""
        if not (self.each_response or self.response_independent):
            return None
        if R_SUMMARY not in self.r_code:
            return self.r_code
        # With several responses, summary() returns a list of summaries.
        return f"sapply({R_SUMMARY}, function(response) {self.r_code.replace(R_SUMMARY, 'response')})"


@dataclass(frozen=True, eq=False)
class QuantityGroup:
    """Quantities that are computed together: a request for one is a request for all.

    Attributes
    ----------
    quantities : tuple of Quantity
        In the order in which they are compared.
    parameters : tuple of str
        The attributes of `Case` that the group takes. Without one of them the group is absent. R sees each as a
        variable of that name, and a derivation reads it from `model.arrays.case`.
    diagnostic : str or None
        The group is absent unless `Case.diagnostics` has this name.
    is_always_computed : bool
        The group is computed even if it is not requested, because the comparison of other quantities uses it.
    is_defined : callable or None
        Whether the derivations apply to a model. None means that they apply to all.
    r_condition : str
        The counterpart of `is_defined` in R.
    r_bindings : mapping of str to str
        Variables that the worker defines or redefines, lazily, before it evaluates the group.
    r_shared : tuple of str
        Costly calls within the R expressions. The worker evaluates each at most once for a fit.
    r_packages : tuple of str
        The R packages that the expressions call with `::`. A missing one is an error.
    r_may_fail : bool
        R raises an error for these quantities on some fits that it accepts. The group is then absent.
    """

    quantities: tuple[Quantity, ...]
    _: KW_ONLY
    parameters: tuple[str, ...] = ()
    diagnostic: str | None = None
    is_always_computed: bool = False
    is_defined: Callable[[ResponseModel], bool] | None = None
    r_condition: str = "TRUE"
    r_bindings: Mapping[str, str] = field(default_factory=dict)
    r_shared: tuple[str, ...] = ()
    r_packages: tuple[str, ...] = ()
    r_may_fail: bool = True

    def applies_to(self, case: Case) -> bool:
        """Return whether `case` has the group's parameters and its diagnostic."""
        values = [getattr(case, name) for name in self.parameters]
        if any(value is None or (isinstance(value, tuple) and not value) for value in values):
            return False
        return self.diagnostic is None or self.diagnostic in case.diagnostics


def find_antecedents(groups: Iterable[QuantityGroup]) -> dict[str, frozenset[str]]:
    """Map each quantity's name to its direct and indirect dependencies.

    Raises
    ------
    DefinitionError
        If a name is defined twice, or a dependency is not an earlier quantity.
    """
    antecedents: dict[str, frozenset[str]] = {}
    for group in groups:
        for quantity in group.quantities:
            if quantity.name in antecedents:
                raise DefinitionError(f"the quantity {quantity.name!r} is defined twice")
            names = set(quantity.dependencies)
            for dependency in quantity.dependencies:
                if dependency not in antecedents:
                    raise DefinitionError(f"{quantity.name!r} depends on {dependency!r}, which is not defined earlier")
                names |= antecedents[dependency]
            antecedents[quantity.name] = frozenset(names)
    return antecedents
