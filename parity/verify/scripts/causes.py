"""The mistakes of porting that can be recognized, each with its remedy."""

from collections.abc import Iterable
from dataclasses import dataclass

from parity.core.finding import Cause

_MAX_LISTED_NAMES = 6


@dataclass(frozen=True)
class Explanation:
    """A cause that reproduces the port's values. `detail` has counts, column names and level names, but no values."""

    cause: Cause
    detail: str


def format_names(names: Iterable[object]) -> str:
    """List the first few `names`, and count the others."""
    quoted_names = [f"`{name}`" for name in names]
    omitted_count = len(quoted_names) - _MAX_LISTED_NAMES
    return ", ".join(quoted_names[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


FILTER_OMITTED = Cause("a filter is left out", "Apply the script's subset() or filter, and the `subset` of its lm().")
FILTER_ADDED = Cause(
    "a filter is added", "The script keeps these rows: remove the filter, or the inner merge that acts as one."
)
FILTER_BOUNDARY = Cause(
    "a filter treats its boundary differently", "Use the script's comparison: > against >=, or < against <=."
)
MERGE_LOST_ROWS = Cause(
    "rows are lost in a merge",
    'Whole keys are absent and the index is new, as after an inner merge. merge(all.x = TRUE) is how="left"; check '
    "also the type, case and spacing of the keys, and any filter on them.",
)
MERGE_DUPLICATED_ROWS = Cause(
    "rows are duplicated in a merge",
    'Merge on all of the script\'s keys, drop duplicates where it does, and pass validate="many_to_one".',
)
DROPNA_ALL_COLUMNS = Cause(
    "rows are dropped for missing values in unused columns",
    "lm() drops a row only for NA in a variable of the model: use dropna(subset=[...]).",
)
MISSING_FILLED = Cause(
    "missing values are filled", "Remove the fillna(), or fill as the script does. lm() drops the incomplete rows."
)
MISSING_CODE_KEPT = Cause(
    "a missing-value code is kept", "The script turns this code into NA: pass it in na_values=, or replace it with NaN."
)
LABEL_READ_AS_MISSING = Cause(
    "a label is read as missing",
    'pandas reads "NA", "None", "null" and "" as missing: pass keep_default_na=False and the script\'s na_values.',
)
FEWER_ROWS = Cause("the port has fewer rows", "Look for an extra filter, an inner merge, or dropna() over all columns.")
MORE_ROWS = Cause("the port has more rows", "Look for a filter or an na.omit() of the script that the port lacks.")
LAG_DIRECTION = Cause("a lag is in the other direction", "dplyr's lag(x) is x.shift(1), and lead(x) is x.shift(-1).")
LAG_LENGTH = Cause(
    "a column is shifted by other rows",
    "Shift by as many rows as the script does. R's stats::lag() does not move the values of a plain vector.",
)
BINS_CLOSED = Cause(
    "bins are closed on the other side", "Pass the script's `right` to pd.cut. np.digitize closes bins on the left."
)
BINS_LOWEST = Cause("the lowest value is outside the bins", "include.lowest = TRUE is include_lowest=True in pd.cut.")
ORDERED_FACTOR = Cause(
    "a factor is ordered on one side only",
    "An ordered factor gets polynomial contrasts. pd.cut and pd.qcut give ordered categories, and R's cut() does not: "
    "use .cat.as_unordered(). For a factor that is ordered in R, use .cat.as_ordered(), or C(x, Poly) in patsy.",
)
REFERENCE_LEVEL = Cause(
    "another reference level",
    "Put R's first level first: pd.Categorical(x, categories=[...]) with the script's levels.",
)
LEVEL_ORDER = Cause(
    "the levels have another order", "These contrasts depend on the order: list the categories as R's levels() does."
)
CONTRASTS = Cause(
    "other contrasts", "Code the factor as the script does: see its contrasts(), C() and options(contrasts = )."
)
NUMBER_AS_FACTOR = Cause("a number is used as a factor", "Convert the column with pd.to_numeric, and remove any C().")
FACTOR_AS_NUMBER = Cause("a factor is used as a number", 'Write C(x), or convert the column with astype("category").')
UNUSED_LEVEL = Cause("an unused level is kept", "lm() drops levels without rows: use .cat.remove_unused_categories().")
SWAPPED_LABELS = Cause(
    "columns have each other's labels", "The values are R's under the wrong labels: check the list of names or levels."
)
LOGARITHM = Cause("another logarithm", "R's log() is np.log; log10(), log2() and log1p() have the same names in NumPy.")
UNITS = Cause("other units or scale", "Convert or standardize the column as the script does.")
DDOF = Cause(
    "the standard deviation divides by n",
    "R's sd() and scale() divide by n − 1. np.std and StandardScaler divide by n: use std(ddof=1).",
)
CENTRING = Cause("a column is centred on one side only", "Subtract the mean where the script does, and only there.")
CENTRING_ROWS = Cause(
    "a column is centred over other rows", "Compute the mean at the same step as the script: before or after filtering."
)
POLYNOMIAL = Cause(
    "raw against orthogonal polynomials",
    "R's poly(x, 2) is orthogonal, and poly(x, 2, raw = TRUE) is x and x**2. Use the same basis as the script.",
)
BASIS = Cause("another basis, with the same fitted values", "Build the same columns as R's model.matrix().")
XOR = Cause("^ is read as XOR", "In Python ^ is exclusive or: write x**2 for R's x^2.")
INTEGER_DIVISION = Cause("integer division", "R's / is Python's /, and %/% is //. astype(int) also drops the fraction.")
ROUNDING = Cause("values are rounded", "Round only where the script does, and write files with all digits.")
SINGLE_PRECISION = Cause(
    "a column is stored in single precision", "R's numbers are float64: do not convert to float32."
)
MISALIGNED_ROWS = Cause(
    "rows are misaligned between columns",
    "A column was sorted or reindexed apart from the others: keep all columns in one frame, and avoid .values.",
)
CHANGED_CELLS = Cause("a few values differ", "Check that both programs read the same file, and make the same edits.")
SWAPPED_RESPONSE = Cause("x and y are swapped", "statsmodels takes OLS(y, X), and scikit-learn takes fit(X, y).")
TERM_OMITTED = Cause("a term is omitted", "Fit every term of the script's formula.")
TERM_ADDED = Cause("a term is added", "Fit only the terms of the script's formula.")
INTERACTION_OMITTED = Cause("an interaction is omitted", "R's a * b is a + b + a:b: add the product.")
INTERACTION_ADDED = Cause("an interaction is added", "a * b adds the product a:b: write a + b, as the script does.")
INTERCEPT_OMITTED = Cause("the intercept is left out", "lm() adds an intercept: use sm.add_constant, or fit_intercept.")
INTERCEPT_ADDED = Cause("an intercept is added", "The script's formula has - 1 or 0 +: remove the intercept.")
WEIGHTS_OMITTED = Cause("the weights are left out", "Pass lm()'s weights: WLS(weights=), or fit(sample_weight=).")
WEIGHTS_ADDED = Cause("weights are added", "The script's lm() has no weights: remove them.")
WEIGHTS_INVERSE = Cause("the weights are inverted", "Pass R's weights unchanged: both are inverse variances.")
WEIGHTS_SQUARED = Cause("the weights are squared", "Pass R's weights unchanged: both multiply the squared residuals.")
WEIGHTS_ROOTED = Cause("the weights are square roots", "Pass R's weights unchanged: the library takes the root itself.")
OFFSET_OMITTED = Cause("the offset is left out", "Subtract the script's offset from the response.")
