"""The workloads that are timed. To add one, add an entry to a list here."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import pandas as pd

from benchmarks import data

PEERS = ("R", "statsmodels", "scikit-learn", "pyfixest", "polars-ds", "fereg")
R, STATSMODELS, SKLEARN, PYFIXEST, POLARS_DS, FEREG = PEERS
_FORMULA_PEERS = (R, STATSMODELS, PYFIXEST)
_LAST_ROW = slice(-1, None)


@dataclass(frozen=True)
class Workload:
    """A data set, a model and a task to time, and the peer libraries to compare with."""

    name: str
    row_count: int = 1_000_000
    predictor_count: int = 5
    transform: data.Transform | None = None
    terms: str = ""  # The default is every numeric predictor.
    patsy_terms: str = ""  # Set where statsmodels needs different syntax.
    task: str = "summary"  # A task name in peers.py and benchmark.R. A peer that lacks it is omitted.
    peers: tuple[str, ...] = PEERS
    skipped_peers: tuple[str, ...] = ()  # Peers that are too slow at this row count.
    compared_rows: slice = field(default_factory=lambda: slice(None))  # The result rows that must match.

    @property
    def predictor_names(self) -> list[str]:
        """The names of the numeric predictors."""
        return data.make_predictor_names(self.predictor_count)

    @property
    def formula(self) -> str:
        """The model formula in R's syntax."""
        return f"y ~ {self.terms or ' + '.join(self.predictor_names)}"

    def generate_frame(self, scale: float) -> pd.DataFrame:
        """Generate the data, multiplying a large row count by `scale`."""
        return data.generate_frame(data.scale_row_count(self.row_count, scale), self.predictor_count, self.transform)


def _make_factor_workload(name: str, row_count: int, level_count: int, peers: tuple[str, ...]) -> Workload:
    transform = data.make_factor_transform(level_count)
    return Workload(name, row_count, 3, transform, "g + x1 + x2 + x3", peers=peers, compared_rows=slice(-3, None))


_ADD_CLUSTERS = data.make_cluster_transform(rows_per_cluster=200)

SPEED_WORKLOADS = [
    Workload("1 predictor", 10_000_000, 1),
    Workload("20 predictors", 1_000_000, 20),
    Workload("200 predictors", 100_000, 200),
    Workload("3 predictors", data.SMALL_ROW_COUNT, 3),
    _make_factor_workload("100-level factor", 1_000_000, 100, (*_FORMULA_PEERS, FEREG)),
    _make_factor_workload("1,000-level factor", 1_000_000, 1_000, (FEREG,)),
    _make_factor_workload("4,990-level factor", 50_000, 4_990, (FEREG,)),
    _make_factor_workload("panel of 1,200 levels", 2_400, 1_200, (R, STATSMODELS, FEREG)),
    Workload("800 predictors", 1_200, 800, peers=(R, STATSMODELS, SKLEARN, POLARS_DS)),
    Workload("20 predictors, HC1", 1_000_000, 20, task="hc1", skipped_peers=(R,)),
    Workload("20 predictors, HC3", 1_000_000, 20, task="hc3", skipped_peers=(R,)),
    Workload("20 predictors, 5,000 clusters", 1_000_000, 20, _ADD_CLUSTERS, task="cluster", skipped_peers=(R,)),
    replace(_make_factor_workload("1,000-level factor, HC1", 1_000_000, 1_000, (FEREG,)), task="hc1"),
]

_TWO_SIZE_WORKLOADS = [
    Workload("lm_fit", task="lm_fit"),
    Workload("closed form fit_line", predictor_count=1, task="line"),
    Workload("closed form slope_through_origin", predictor_count=1, task="origin"),
    Workload("closed form correlation", predictor_count=1, task="correlation"),
    Workload("weights", transform=data.add_weights, peers=(*_FORMULA_PEERS, SKLEARN, FEREG)),
    Workload("missing values", transform=data.add_missing_values, peers=(*_FORMULA_PEERS, POLARS_DS)),
    Workload(
        "text factor",
        predictor_count=1,
        transform=data.make_factor_transform(10, "str"),
        terms="x1 + g",
        peers=_FORMULA_PEERS,
    ),
    Workload(
        "interactions",
        predictor_count=2,
        transform=data.make_factor_transform(5),
        terms="x1 * x2 + x1 * g",
        peers=_FORMULA_PEERS,
    ),
    Workload(
        "poly",
        predictor_count=2,
        terms="poly(x1, 3) + x2",
        patsy_terms="x1 + I(x1**2) + I(x1**3) + x2",
        peers=_FORMULA_PEERS,
        compared_rows=_LAST_ROW,
    ),
    Workload(
        "ns",
        predictor_count=2,
        terms="ns(x1, 4) + x2",
        patsy_terms="cr(x1, df=4, constraints='center') + x2",
        peers=(R, STATSMODELS),
        compared_rows=_LAST_ROW,
    ),
    Workload("predict with intervals", task="predict"),
    Workload("anova", task="anova"),
    Workload("influence: hat, rstandard, Cook", task="leverage"),
    Workload("influence: rstudent, dffits, dfbetas", task="deletion", skipped_peers=(STATSMODELS,)),
]


def _make_two_sizes(workloads: list[Workload]) -> Iterator[Workload]:
    for workload in workloads:
        yield replace(workload, name=f"{workload.name}, small", row_count=data.SMALL_ROW_COUNT, skipped_peers=())
        yield replace(workload, name=f"{workload.name}, large")


FEATURE_WORKLOADS = [
    *_make_two_sizes(_TWO_SIZE_WORKLOADS),
    Workload("ill-conditioned, large", predictor_count=20, transform=data.make_ill_conditioned, peers=(R, STATSMODELS)),
    Workload(
        "aliased, large", predictor_count=20, transform=data.make_aliased, peers=_FORMULA_PEERS, compared_rows=_LAST_ROW
    ),
    Workload("nearly perfect, large", predictor_count=20, transform=data.make_nearly_perfect),
]

INFERENCE_WORKLOADS = list(
    _make_two_sizes(
        [
            Workload("HC3", 200_000, task="hc3"),
            Workload("clusters", 200_000, transform=data.make_cluster_transform(rows_per_cluster=20), task="cluster"),
            Workload("Newey-West", 200_000, task="newey_west"),
            Workload("linear hypothesis", 200_000, task="hypothesis"),
            Workload("type II table", 200_000, 2, data.make_factor_transform(5), "x1 * g + x2", task="type_2"),
            Workload("VIF", 200_000, task="vif"),
            Workload("Breusch-Pagan", 200_000, task="breusch_pagan"),
            Workload("RESET", 200_000, task="reset"),
            Workload("stepwise selection", 200_000, transform=data.make_sparse_model, task="step"),
        ]
    )
)

LIVE_R_WORKLOAD = Workload("small case", row_count=100, predictor_count=3)

MEMORY_WORKLOADS = [
    *(workload for workload in SPEED_WORKLOADS if workload.row_count >= 100_000 and workload.task == "summary"),
    *(workload for workload in _TWO_SIZE_WORKLOADS if workload.name in ("poly", "ns", "text factor", "missing values")),
]
