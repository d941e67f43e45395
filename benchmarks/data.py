"""Seeded benchmark data: a response y, normal predictors x1, x2, ..., and transforms that modify them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

SMALL_ROW_COUNT = 1_000
_MAX_UNSCALED_ROWS = 5_000
type Transform = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def scale_row_count(row_count: int, scale: float) -> int:
    """Multiply a large `row_count` by `scale`, down to `SMALL_ROW_COUNT` at least. A small one is unchanged."""
    return row_count if row_count <= _MAX_UNSCALED_ROWS else max(SMALL_ROW_COUNT, round(row_count * scale))


def make_predictor_names(count: int) -> list[str]:
    """Return the names x1, x2, ... of `count` predictors."""
    return [f"x{index + 1}" for index in range(count)]


def generate_frame(row_count: int, predictor_count: int, transform: Transform | None = None) -> pd.DataFrame:
    """Generate data from a linear model with standard normal errors, then apply `transform`."""
    rng = np.random.default_rng(1886)
    values = rng.standard_normal((predictor_count + 1, row_count))
    slopes = np.linspace(0.5, 1.5, predictor_count) / np.sqrt(predictor_count)
    values[0] += 1 + slopes @ values[1:]
    frame = pd.DataFrame(values.T, columns=["y", *make_predictor_names(predictor_count)], copy=False)
    return transform(frame, rng) if transform else frame


def make_factor_transform(level_count: int, dtype: str = "category") -> Transform:
    """Return a transform that adds a balanced factor g, which also shifts y."""

    def add_factor(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        codes = rng.permutation(len(frame)) % level_count
        labels = pd.Categorical.from_codes(codes, [f"level{index:03}" for index in range(level_count)])
        return frame.assign(y=frame.y + codes / level_count, g=pd.Series(labels).astype(dtype))

    return add_factor


def make_cluster_transform(rows_per_cluster: int) -> Transform:
    """Return a transform that adds a column c of cluster numbers, in random order."""

    def add_clusters(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        return frame.assign(c=rng.permutation(len(frame)) // rows_per_cluster)

    return add_clusters


def make_sparse_model(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Replace y with a response that depends only on x1 and x2."""
    return frame.assign(y=frame.x1 - frame.x2 + rng.standard_normal(len(frame)))


def add_weights(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Add a column w of positive weights."""
    return frame.assign(w=rng.uniform(0.5, 2, len(frame)))


def add_missing_values(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Replace about 1% of the cells with NaN."""
    return frame.mask(rng.random(frame.shape) < 0.01)


def make_ill_conditioned(frame: pd.DataFrame, _rng: np.random.Generator) -> pd.DataFrame:
    """Make x2 nearly collinear with x1."""
    return frame.assign(x2=frame.x1 + 1e-6 * frame.x2)


def make_aliased(frame: pd.DataFrame, _rng: np.random.Generator) -> pd.DataFrame:
    """Make x3 the sum of x1 and x2."""
    return frame.assign(x3=frame.x1 + frame.x2)


def make_nearly_perfect(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Replace y with a response whose errors have standard deviation 1e-7."""
    return frame.assign(y=1 + frame.drop(columns="y").sum(axis=1) + 1e-7 * rng.standard_normal(len(frame)))
