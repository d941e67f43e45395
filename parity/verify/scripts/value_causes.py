"""The causes for which one numeric column of a port has other values than R's."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from parity.core.finding import Cause
from parity.data.arrays import FloatArray
from parity.verify.scripts import causes
from parity.verify.scripts.causes import Explanation
from parity.verify.scripts.column_matching import Column, is_constant

type Candidate = tuple[Cause, str, FloatArray]
"""A cause, its description, and the values that the port would have under it."""

MAX_LAG = 12
_CONFIRMATION_RTOL = 1e-10
_MAX_UNEXPLAINED_FRACTION = 1e-3  # of the difference between the two columns
_MAX_CHANGED_FRACTION = 0.1
_MISSING_CODES = (
    -1,
    -7,
    -8,
    -9,
    -77,
    -88,
    -98,
    *(sign * (10**digits - 1) for digits in range(2, 10) for sign in (1, -1)),
)
_LOGARITHMS: dict[str, tuple[Callable[[FloatArray], FloatArray], Callable[[FloatArray], FloatArray]]] = {
    "no logarithm": (np.positive, np.positive),
    "log": (np.log, np.exp),
    "log10": (np.log10, lambda values: 10**values),
    "log2": (np.log2, np.exp2),
    "log1p": (np.log1p, np.expm1),
}


def reproduces_values(candidate: FloatArray, r_values: FloatArray, port_values: FloatArray) -> bool:
    """Return whether `candidate` equals `port_values`, and is far closer to them than `r_values` are."""
    magnitudes = np.abs(port_values)
    difference = np.abs(port_values - r_values).max(initial=0)
    tolerance = np.minimum(
        _CONFIRMATION_RTOL * (magnitudes + magnitudes.mean()), _MAX_UNEXPLAINED_FRACTION * difference
    )
    return bool(0 < difference < np.inf and (np.abs(candidate - port_values) <= tolerance).all())


def explain_values(r_column: Column, port_values: FloatArray, r_inputs: Sequence[FloatArray]) -> Explanation | None:
    """Return the first cause that turns `r_column` into `port_values`. `r_inputs` are R's untransformed variables."""
    r_values = r_column.values
    if is_constant(r_values) or is_constant(port_values):
        return None
    if explanation := _explain_rounding(r_column, port_values):
        return explanation
    for generate in (_generate_logarithms, _generate_xor, _generate_affine_maps):
        for cause, description, candidate in generate(r_values, port_values, r_inputs):
            if reproduces_values(candidate, r_values, port_values):
                return Explanation(cause, f"`{r_column.name}` {description}")
    return _explain_moved_values(r_column, port_values) or _explain_changed_cells(r_column, port_values)


def explain_weights(r_weights: Column, port_weights: FloatArray) -> Explanation | None:
    """Return the cause for which the port has other weights than R."""
    values = r_weights.values
    candidates = (
        (causes.WEIGHTS_OMITTED, "the port has no weights", np.ones(len(values))),
        (causes.WEIGHTS_INVERSE, "the port has 1 / w for R's w", 1 / values),
        (causes.WEIGHTS_SQUARED, "the port has w² for R's w", values**2),
        (causes.WEIGHTS_ROOTED, "the port has √w for R's w", np.sqrt(values)),
        (causes.WEIGHTS_INVERSE, "the port has 1 / w² for R's w", values**-2),
        (causes.WEIGHTS_INVERSE, "the port has 1 / √w for R's w", values**-0.5),
    )
    if (values == 1).all():
        return Explanation(causes.WEIGHTS_ADDED, "R has no weights")
    for cause, detail, candidate in candidates:
        if reproduces_values(candidate, values, port_weights):
            return Explanation(cause, detail)
    return explain_values(r_weights, port_weights, ())


def find_shift(r_column: Column, port_values: FloatArray) -> int | None:
    """Return the smallest s for which row i + s of the port is row i of R, wherever both exist."""
    if len(np.unique(r_column.values)) <= 2:  # Runs of an indicator match under many shifts.
        return None
    for shift in sorted(range(-MAX_LAG, MAX_LAG + 1), key=abs):
        rows = np.arange(max(0, -shift), min(len(r_column.values), len(port_values) - shift))
        is_long_enough = len(rows) > max(4, len(r_column.values) // 2)
        if is_long_enough and r_column.select_rows(rows).matches(port_values[rows + shift]):
            return shift
    return None


def is_missing_code(value: float, other_values: FloatArray) -> bool:
    """Return whether `value` is a customary code for a missing value, and lies well apart from `other_values`."""
    minimum, maximum = other_values.min(), other_values.max()
    distance = max(minimum - value, value - maximum)
    return value in _MISSING_CODES and bool(value < 0 <= minimum or distance > (maximum - minimum) / 4)


def identify_fill(value: float, other_values: FloatArray) -> str | None:
    """Return which usual replacement for a missing value `value` is, if any."""
    fills = {"zero": 0.0, "the mean": other_values.mean(), "the median": np.median(other_values)}
    return next((name for name, fill in fills.items() if np.isclose(value, fill, rtol=1e-12, atol=0)), None)


def _explain_rounding(r_column: Column, port_values: FloatArray) -> Explanation | None:
    r_values, name = r_column.values, r_column.name
    sides = (("the port", r_values, port_values), ("R", port_values, r_values))
    for side, exact, rounded in sides:
        if (rounded == np.rint(rounded)).all():
            for truncate in (np.floor, np.trunc):
                if np.array_equal(truncate(exact), rounded):
                    return Explanation(causes.INTEGER_DIVISION, f"`{name}` has lost its fraction in {side}")
    if np.array_equal(r_values.astype(np.float32), port_values):
        return Explanation(causes.SINGLE_PRECISION, f"`{name}` has R's values as float32")
    for side, exact, rounded in sides:
        exponents = np.floor(np.log10(np.where(exact == 0, 1, np.abs(exact))))
        for digits in range(14):
            for unit, noun in ((10.0**-digits, "decimals"), (10 ** (exponents + 1 - digits), "significant digits")):
                # Either neighbour of a tie is accepted, because R and NumPy break ties differently.
                is_nearest = (np.abs(rounded - exact) <= unit * 0.500001).all()
                is_multiple = np.abs(np.rint(rounded / unit) * unit - rounded) <= 2.0**-50 * np.abs(rounded)
                if is_nearest and is_multiple.all() and np.mean(r_column.find_differences(port_values)) > 0.25:
                    return Explanation(causes.ROUNDING, f"`{name}` is rounded to {digits} {noun} in {side}")
    is_float32 = np.array_equal(port_values.astype(np.float32), port_values)
    has_long_fractions = (port_values != np.rint(port_values * 256) / 256).any()  # Short ones fit any storage.
    if is_float32 and has_long_fractions and np.abs(port_values - r_values).max() <= 2.0**-21 * np.abs(r_values).max():
        return Explanation(causes.SINGLE_PRECISION, f"`{name}` is computed in float32")
    return None


def _generate_logarithms(r_values: FloatArray, _: FloatArray, __: Sequence[FloatArray]) -> Iterator[Candidate]:
    for r_name, (_r_function, r_inverse) in _LOGARITHMS.items():
        argument = r_inverse(r_values)
        for port_name, (port_function, _port_inverse) in _LOGARITHMS.items():
            if port_name != r_name:
                yield causes.LOGARITHM, f"has {port_name} in the port and {r_name} in R", port_function(argument)


def _generate_xor(r_values: FloatArray, _: FloatArray, r_inputs: Sequence[FloatArray]) -> Iterator[Candidate]:
    for exponent in range(2, 6):
        for base in (np.rint(np.abs(r_values) ** (1 / exponent)), *r_inputs):
            if np.array_equal(base**exponent, r_values) and (base == np.rint(base)).all():
                yield causes.XOR, f"is XOR with {exponent}", (base.astype(np.int64) ^ exponent).astype(float)


def _generate_affine_maps(
    r_values: FloatArray, port_values: FloatArray, r_inputs: Sequence[FloatArray]
) -> Iterator[Candidate]:
    row_count = len(r_values)
    r_centred, port_mean = r_values - r_values.mean(), port_values.mean()
    slope = r_centred @ (port_values - port_mean) / (r_centred @ r_centred)
    for factor in (np.sqrt(row_count / (row_count - 1)), np.sqrt((row_count - 1) / row_count)):
        yield causes.DDOF, "is scaled by √(n / (n − 1)) on one side", r_values * factor
    ratio = r_values @ port_values / (r_values @ r_values)
    if 1 < ratio < 1 + 1 / row_count:  # The standard deviation may be that of more rows than were fitted.
        source_row_count = np.rint(ratio**2 / (ratio**2 - 1))
        if source_row_count < 100 * row_count:
            factor = np.sqrt(source_row_count / (source_row_count - 1))
            yield causes.DDOF, "is scaled by √(n / (n − 1)) on one side", r_values * factor
    yield causes.UNITS, f"is R's times {ratio:.6g}", r_values * ratio
    shifted, rescaled = r_centred + port_mean, slope * r_centred + port_mean
    is_r_centred, is_port_centred = _is_centred(r_values), _is_centred(port_values)
    other_values = port_values if is_r_centred else r_values
    is_untransformed = any(np.allclose(other_values, values, rtol=1e-12, atol=0) for values in r_inputs)
    if _is_near_zero_mean(r_values) and _is_near_zero_mean(port_values) and not is_untransformed:
        if is_r_centred or is_port_centred:
            yield causes.CENTRING_ROWS, "is centred on another mean", shifted
        if _is_standardized(r_values) or _is_standardized(port_values):
            yield causes.CENTRING_ROWS, "is standardized with another mean and standard deviation", rescaled
    if is_r_centred != is_port_centred:
        side = "R" if is_r_centred else "the port"
        yield causes.CENTRING, f"is centred only in {side}", shifted
        yield causes.UNITS, f"is centred and scaled only in {side}", rescaled
    yield causes.UNITS, "is R's plus a constant", shifted
    if len(np.unique(r_values)) > 2:  # Any recoding of two values is affine.
        yield causes.UNITS, f"is R's times {slope:.6g}, plus a constant", rescaled


def _is_centred(values: FloatArray) -> bool:
    return bool(abs(values.mean()) < 1e-9 * values.std())


def _is_near_zero_mean(values: FloatArray) -> bool:
    return bool(values.min() < 0 < values.max())


def _is_standardized(values: FloatArray) -> bool:
    return _is_centred(values) and bool(np.isclose(values.std(ddof=1), 1, rtol=1e-9, atol=0))


def _explain_moved_values(r_column: Column, port_values: FloatArray) -> Explanation | None:
    if shift := find_shift(r_column, port_values):
        return Explanation(causes.LAG_LENGTH, f"`{r_column.name}` is shifted by {abs(shift)} rows from R's")
    # Indicators of two equally large groups also have the same sorted values.
    is_indicator = len(np.unique(r_column.values)) <= 2
    if not is_indicator and r_column.select_rows(np.argsort(r_column.values)).matches(np.sort(port_values)):
        return Explanation(causes.MISALIGNED_ROWS, f"`{r_column.name}` has R's values in other rows")
    return None


def _explain_changed_cells(r_column: Column, port_values: FloatArray) -> Explanation | None:
    is_changed = r_column.find_differences(port_values)
    changed_count, other_values = int(is_changed.sum()), port_values[~is_changed]
    if not 0 < changed_count <= len(port_values) / 2:
        return None
    detail = f"`{r_column.name}` differs in {changed_count} of {len(port_values)} rows"
    port_cells, r_cells = port_values[is_changed], r_column.values[is_changed]
    if is_constant(port_cells) and len(np.unique(other_values)) > 2:
        if is_missing_code(port_cells[0], other_values):
            return Explanation(causes.MISSING_CODE_KEPT, detail)
        port_fill, r_fill = identify_fill(port_cells[0], other_values), identify_fill(r_cells[0], other_values)
        if port_fill and r_fill and is_constant(r_cells):
            return Explanation(causes.MISSING_FILLED, f"{detail}: {port_fill} in the port, {r_fill} in R")
    is_few = changed_count <= max(1, _MAX_CHANGED_FRACTION * len(port_values))
    return Explanation(causes.CHANGED_CELLS, detail) if is_few else None
