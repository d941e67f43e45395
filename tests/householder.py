"""Textbook Householder least squares in double precision: a correct subject that shares no code with parity."""

import numpy as np
from scipy import linalg, special


def decompose_qr(X, y, tol):
    """Return the kept columns, R and Qᵀy. A column is dropped if its relative residual norm is below `tol`."""
    augmented, kept = np.column_stack([X, y]), []
    for column_index in range(X.shape[1]):
        submatrix = augmented[len(kept) :, column_index:]
        column_norm = linalg.norm(submatrix[:, 0])
        if column_norm == 0 or column_norm < tol * linalg.norm(X[:, column_index]):
            continue
        reflector = submatrix[:, 0] / np.copysign(column_norm, submatrix[0, 0])
        reflector[0] += 1
        submatrix -= np.outer(reflector, reflector @ submatrix / reflector[0])
        kept.append(column_index)
    return kept, np.triu(augmented[: len(kept), kept]), augmented[:, -1]


def least_squares(X, y, weights=None, offset=0.0, tol=1e-7, new=None):
    """Return the quantities of `lm` by name, with predictions if the model matrix `new` is given."""
    weights = np.ones(len(y)) if weights is None else weights
    has_weight, target = weights > 0, y - offset
    sqrt_weights = np.sqrt(weights[has_weight])
    kept, R, effects = decompose_qr(X[has_weight] * sqrt_weights[:, None], target[has_weight] * sqrt_weights, tol)
    row_count, rank = has_weight.sum(), len(kept)
    df, residual_norm = row_count - rank, linalg.norm(effects[rank:])
    sigma = residual_norm / np.sqrt(df)
    R_inverse = linalg.solve_triangular(R, np.eye(rank))

    coef, std_error = np.full((2, X.shape[1]), np.nan)
    coef[kept] = linalg.solve_triangular(R, effects[:rank])
    std_error[kept] = sigma * np.hypot.reduce(R_inverse, axis=1, initial=0)
    fitted = X[:, kept] @ coef[kept]

    intercept = int((X[:, 0] == 1).all())
    explained_norm = linalg.norm(effects[intercept:rank])
    r_squared = (explained_norm / np.hypot(explained_norm, residual_norm)) ** 2 if rank > intercept else 0
    log_lik = (
        np.log(sqrt_weights).sum()
        - row_count / 2 * (np.log(2 * np.pi / row_count) + 1)
        - row_count * np.log(residual_norm)
    )
    half_width = std_error * special.stdtrit(df, 0.975)
    values = {
        "coef": coef,
        "rank": rank,
        "fitted": fitted + offset,
        "residuals": target - fitted,
        "df_residual": df,
        "sigma": sigma,
        "std_error": std_error,
        "t_value": coef / std_error,
        "p_value": 2 * special.stdtr(df, -np.abs(coef / std_error)),
        "confint": np.column_stack([coef - half_width, coef + half_width]),
        "r_squared": r_squared,
        "adj_r_squared": 1 - (1 - r_squared) * (row_count - intercept) / df if rank > intercept else 0,
        "f_statistic": (explained_norm / sigma) ** 2 / (rank - intercept) if rank > intercept else np.nan,
        "log_lik": log_lik,
        "aic": 2 * (rank + 1) - 2 * log_lik,
        "bic": np.log(row_count) * (rank + 1) - 2 * log_lik,
        "hat_values": np.square((X[has_weight][:, kept] * sqrt_weights[:, None]) @ R_inverse).sum(axis=1),
    }
    if new is not None:
        values["predict"] = new[:, kept] @ coef[kept]
        values["predict_se"] = sigma * np.hypot.reduce(new[:, kept] @ R_inverse, axis=1, initial=0)
    return values
