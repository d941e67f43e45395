# Robust covariances from the packages sandwich and lmtest, for the definitions in parity.quantities.
# lm.R binds `corrected_fit` and `robust_vcov` to the results of make_corrected_fit() and compute_robust_vcov().
# By hand:  Rscript inference.R   shows the fault that the correction removes.

# The fit without its rows of zero weight, which sandwich counts as observations, and without padding for
# na.exclude. The decomposition never had those rows, so the coefficients and the columns stay as they are.
make_corrected_fit <- function(fit, keeps_zero_weights = FALSE) {
  fit$na.action <- NULL
  is_kept <- fit$weights != 0
  if (keeps_zero_weights || all(is_kept)) return(fit)
  select_rows <- function(values) if (is.matrix(values)) values[is_kept, , drop = FALSE] else values[is_kept]
  if (length(fit$coefficients)) {
    design <- model.matrix(fit)
    fit[["x"]] <- structure(select_rows(design), assign = attr(design, "assign"), contrasts = attr(design, "contrasts"))
  }
  for (name in intersect(c("residuals", "fitted.values", "weights", "offset"), names(fit))) {
    fit[[name]] <- select_rows(fit[[name]])
  }
  fit$model <- fit$model[is_kept, , drop = FALSE]
  fit
}

# One column for each of `cluster_columns`: the labels of the fitted rows, numbered in order of appearance.
# sandwich would count the unused levels of a factor as clusters.
encode_clusters <- function(fit, cluster_columns) {
  rows <- as.integer(attr(fit$model, "row.names"))
  encode_labels <- function(labels) match(labels, unique(labels[!is.na(labels)]))
  do.call(cbind, lapply(unname(cluster_columns), function(column) encode_labels(column[rows])))
}

get_estimable_indices <- function(fit) fit$qr$pivot[seq_len(fit$rank)]

# The covariance of the estimable coefficients, or NULL for the classical estimator.
# An error of sandwich, or a matrix that is not finite, means that the estimator is undefined: every entry is then NaN.
compute_robust_vcov <- function(fit, case) {
  if (is.null(case[["covariance"]])) return(NULL)
  covariance <- try_or_null(switch(case[["covariance"]],
    cluster = sandwich::vcovCL(fit, as.data.frame(encode_clusters(fit, case[["cluster"]])), type = case[["hc_type"]]),
    newey_west = sandwich::NeweyWest(fit, case[["lag"]], prewhite = case[["prewhite"]], adjust = case[["adjust"]]),
    sandwich::vcovHC(fit, type = case[["covariance"]])
  ))
  if (is.null(covariance) || !all(is.finite(covariance))) covariance <- NaN
  labels <- names(fit$coefficients)[get_estimable_indices(fit)]
  matrix(Re(covariance), fit$rank, fit$rank, dimnames = list(labels, labels))
}

# Apply coeftest() or coefci(), and return a row for every coefficient. Both look coefficients up by name, and two may
# have the same name.
tabulate_coefficients <- function(fit, covariance, lmtest_function, column_count) {
  table <- matrix(NA_real_, length(fit$coefficients), column_count)
  if (!fit$rank) return(table)
  kept <- get_estimable_indices(fit)
  labels <- make.unique(names(fit$coefficients))[kept]
  fit$coefficients <- setNames(fit$coefficients[kept], labels)
  dimnames(covariance) <- list(labels, labels)
  table[kept, ] <- lmtest_function(fit, vcov. = covariance)
  table
}

# The Wald test of all coefficients but the intercept. waldtest() rejects aliased columns and refits the null model
# from its call, so it receives both models, fitted to the estimable columns.
compute_wald_f <- function(fit, covariance) {
  has_intercept <- attr(fit$terms, "intercept") == 1
  if (fit$rank <= has_intercept) return(NA_real_)
  design <- unname(model.matrix(fit)[, get_estimable_indices(fit), drop = FALSE])
  tested <- design[, seq_len(fit$rank) > has_intercept, drop = FALSE]
  response <- c(model.response(fit$model, "numeric"))
  fit_columns <- function(formula) lm(formula, weights = fit$weights, offset = c(fit$offset), tol = 0)
  full <- fit_columns(if (has_intercept) response ~ tested else response ~ 0 + tested)
  null <- fit_columns(if (has_intercept) response ~ 1 else response ~ 0)
  dimnames(covariance) <- rep(list(names(full$coefficients)), 2)
  c(try_or_null(lmtest::waldtest(full, null, vcov = covariance, test = "F")$F[2]), NaN)[[1]]
}

# Expand a covariance matrix to all coefficients, as vcov() does.
insert_aliased_covariances <- function(fit, covariance) {
  padded <- matrix(NA_real_, length(fit$coefficients), length(fit$coefficients))
  padded[get_estimable_indices(fit), get_estimable_indices(fit)] <- covariance
  padded
}

if (sys.nframe() == 0) {
  fit <- lm(dist ~ speed, cars, weights = rep(0:1, 25))
  get_std_errors <- function(fit) sqrt(diag(sandwich::vcovHC(fit, type = "HC0")))
  print(rbind(R = get_std_errors(fit), right = get_std_errors(make_corrected_fit(fit))))
}
