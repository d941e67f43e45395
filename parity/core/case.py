"""A case: one model on one table of rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from parity.core.covariance import ClusterCovariance, CovarianceLike, parse_covariance
from parity.core.frames import convert_to_pandas
from parity.core.options import DEFAULT_TOL, LM_OPTION_DEFAULTS
from parity.errors import ParityError

if TYPE_CHECKING:  # a port's process imports this module, and must not import pandas unless the port does
    import pandas as pd

DIAGNOSTICS = ("vif", "breusch_pagan", "breusch_godfrey", "reset", "step")


@dataclass(frozen=True)
class PublishedValue:
    """Element `index` of a quantity, as the publication `source` prints it."""

    quantity: str
    index: int
    printed: str
    label: str
    source: str


@dataclass(frozen=True, eq=False)
class Case:
    """A call of R's `lm`, with the predictions and the model comparison to compute from the fit.

    Parameters
    ----------
    name : str
        The name in reports, test identifiers and declarations.
    formula : str
        The model, in R's syntax.
    data : DataFrame
        The rows. A frame of another library is converted to pandas, and a lazy frame is executed once.
    weights, subset, offset : str, optional
        Each is the name of a column, or an R expression in the columns.
    na_action, contrasts, tol
        As for `parity.lm`.
    new : DataFrame, optional
        Rows to predict.
    nested : str, optional
        The formula of a smaller model to test against.
    covariance : str, ClusterCovariance or NeweyWestCovariance, optional
        The estimator behind `vcov`, `std_error`, `t_value`, `p_value`, `confint`, `f_statistic` and the tests below.
        The groups of a clustered one are names of columns.
    hypothesis : str or tuple of str, optional
        Linear restrictions to test jointly.
    ss_type : {2, 3}, optional
        The type of sums of squares in the analysis of variance, which is otherwise sequential.
    diagnostics : tuple of str
        Further results: any of "vif", "breusch_pagan", "breusch_godfrey", "reset" and "step".
    catches : str
        The mistake that the case is there to detect.
    origin : str
        "rows", or "summary statistics" where `data` is synthetic and has the statistics of a published data set.
    private : bool
        If true, no report shows the rows.
    catalogued : bool
        Whether the recording of R's result is distributed with parity.
    loader : str, optional
        A Python expression that evaluates to `data`, for use in snippets.
    published_values : tuple of PublishedValue
        Published results of this model.

    Examples
    --------
    >>> import parity
    >>> parity.Case("cars", "dist ~ speed", parity.dataset("cars"), subset="speed > 5").options
    {'subset': 'speed > 5'}
    """

    name: str
    formula: str
    data: "pd.DataFrame"  # noqa: UP037 - inspect.signature evaluates an annotation that is not quoted
    weights: str | None = None
    subset: str | None = None
    offset: str | None = None
    na_action: str = "omit"
    contrasts: Mapping[str, Any] | None = None
    tol: float = DEFAULT_TOL
    new: "pd.DataFrame | None" = None  # noqa: UP037
    nested: str | None = None
    catches: str = ""
    origin: str = "rows"
    private: bool = False
    catalogued: bool = False
    loader: str | None = None
    published_values: tuple[PublishedValue, ...] = ()
    covariance: CovarianceLike = None
    hypothesis: str | tuple[str, ...] | None = None
    ss_type: int | None = None
    diagnostics: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", convert_to_pandas(self.data))
        object.__setattr__(self, "new", convert_to_pandas(self.new))
        object.__setattr__(self, "covariance", parse_covariance(self.covariance))
        object.__setattr__(self, "hypothesis", _validate_hypothesis(self.hypothesis))
        object.__setattr__(self, "diagnostics", _validate_diagnostics(self.diagnostics))
        if not all(isinstance(group, str) for group in self.cluster_columns):
            raise ParityError("the cluster groups of a case must be column names: add each array to data as a column")
        if self.ss_type not in (None, 2, 3):
            raise ParityError(f"ss_type must be 2, 3, or None for sequential sums of squares, not {self.ss_type!r}")

    @property
    def cluster_columns(self) -> tuple[str, ...]:
        """The names of the columns that hold cluster labels. It is empty unless the covariance is clustered."""
        return self.covariance.groups if isinstance(self.covariance, ClusterCovariance) else ()

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `lm` that are not at their defaults, by name."""
        return {
            name: getattr(self, name) for name, default in LM_OPTION_DEFAULTS.items() if getattr(self, name) != default
        }


def _validate_hypothesis(hypothesis: object) -> str | tuple[str, ...] | None:
    if hypothesis is None:
        return None
    restrictions = tuple(hypothesis) if isinstance(hypothesis, list | tuple) else (hypothesis,)
    if not restrictions or not all(isinstance(text, str) and text.strip() for text in restrictions):
        raise ParityError(f'hypothesis must be an equation such as "a = 2 * b", or a list of them, not {hypothesis!r}')
    return hypothesis if isinstance(hypothesis, str) else restrictions


def _validate_diagnostics(diagnostics: object) -> tuple[str, ...]:
    """Return the names without duplicates and in a fixed order, since they are part of a recording's key."""
    names = diagnostics if isinstance(diagnostics, list | tuple | set | frozenset) else (diagnostics,)
    for name in names:
        if name not in DIAGNOSTICS:
            raise ParityError(f"diagnostics must be among {', '.join(DIAGNOSTICS)}, not {name!r}")
    return tuple(name for name in DIAGNOSTICS if name in names)
