# R's result for one case. The quantities are defined in the Python package parity.quantities.
#
# By hand, for the coefficient table:
#   Rscript lm.R data.csv "y ~ x"
# and for every quantity that parity compares:
#   python -m parity.quantities > definitions.txt
#   Rscript lm.R data.csv "y ~ x" definitions.txt

# Fitting ---------------------------------------------------------------------------------------------------------

# The environment of a formula: it holds the function names[i] of packages[i] for each i, and nothing else.
make_formula_env <- function(names, packages) {
  functions <- setNames(Map(getExportedValue, packages, names), names)
  formula_env <- list2env(functions, parent = emptyenv())
  formula_env[["::"]] <- function(package, name) get(as.character(substitute(name)), formula_env, inherits = FALSE)
  formula_env
}

# Within parentheses a line break does not end the expression, as in the argument of a call.
parse_argument <- function(code) str2lang(paste0("(", code, "\n)"))[[2]]

fit_model <- function(case, formula_text, formula_env) {
  formula <- parse_argument(formula_text)
  attributes(formula) <- list(class = "formula", .Environment = formula_env)
  call <- call("lm", formula, quote(case$data), na.action = case$na_action, contrasts = case$contrasts, tol = case$tol)
  for (option in c("weights", "subset", "offset")) {
    if (!is.null(case[[option]])) call[[option]] <- parse_argument(case[[option]])
  }
  fit <- eval(call)
  if (is.empty.model(fit)) validate_rows(fit)
  fit
}

# lm() does not validate the rows of a model without columns. parity always does, so a dummy fit makes R do it too.
validate_rows <- function(fit) {
  ones <- rep(1, nrow(fit$model))
  weights <- if (is.null(fit$weights)) ones else fit$weights
  lm.wfit(cbind(ones), model.response(fit$model, "numeric"), weights, offset = model.offset(fit$model))
}

# Definitions -----------------------------------------------------------------------------------------------------

quantity_groups <- NULL
shared_calls <- NULL # by the name of the variable that replaces each in the definitions
per_row_names <- NULL
prediction_names <- NULL

# Parse the result of parity.quantities.get_r_definitions(). The worker calls this once, at start-up.
define_quantities <- function(definitions) {
  groups <- lapply(definitions, function(code) eval(str2lang(code), baseenv()))
  calls <- unique(do.call(c, lapply(groups, `[[`, "shared")))
  shared_calls <<- setNames(as.list(calls), sprintf(".shared_%d", seq_along(calls)))
  quantity_groups <<- lapply(groups, function(group) {
    group$quantities <- lapply(group$quantities, function(quantity) {
      fields <- c("code", "multi_response_code", "robust_code")
      replace(quantity, fields, lapply(quantity[fields], substitute_shared_calls))
    })
    group
  })
  quantities <- do.call(c, lapply(groups, `[[`, "quantities"))
  per_row_names <<- names(Filter(function(quantity) quantity$per_row, quantities))
  prediction_names <<- names(Filter(function(quantity) quantity$stage == "prediction", quantities))
  invisible(NULL)
}

substitute_shared_calls <- function(code) {
  if (!is.call(code)) return(code)
  for (name in names(shared_calls)) {
    if (identical(code, shared_calls[[name]])) return(as.name(name))
  }
  for (index in seq_along(code)) {
    if (is.call(code[[index]])) code[[index]] <- substitute_shared_calls(code[[index]])
  }
  code
}

# Evaluation ------------------------------------------------------------------------------------------------------

# A child of `parent` in which each of the named `expressions` is evaluated in `evaluation_env` on first use.
bind_lazily <- function(expressions, parent, evaluation_env = parent) {
  scope <- new.env(parent = parent)
  for (name in names(expressions)) {
    do.call(delayedAssign, list(name, expressions[[name]], evaluation_env, scope))
  }
  scope
}

# The environment of the definitions' expressions. fit_formula() fits another formula with the case's data and options.
# `case` has the settings of the request, and inference.R describes `corrected_fit` and `robust_vcov`.
make_fit_scope <- function(fit, case, formula_env) {
  fit_formula <- function(formula_text) fit_model(case, formula_text, formula_env)
  scope <- list2env(list(fit = fit, case = case, fit_formula = fit_formula), parent = environment(make_fit_scope))
  delayedAssign("corrected_fit", make_corrected_fit(fit, isTRUE(case[["keeps_zero_weights"]])), scope, scope)
  delayedAssign("robust_vcov", compute_robust_vcov(corrected_fit, case), scope, scope)
  bind_lazily(shared_calls, scope)
}

# A group with variables of its own also has its own values of the shared calls, which may depend on them.
make_group_scope <- function(group, case, fit_scope) {
  if (!length(group$parameters) && !length(group$bindings)) return(fit_scope)
  parameter_scope <- list2env(case[group$parameters], parent = fit_scope)
  bind_lazily(shared_calls, bind_lazily(group$bindings, parameter_scope))
}

# R raises errors on some of its own fits, as anova() does if a row of zero weight holds an infinity.
# Running out of memory is not a property of the fit, so that error is not taken for an undefined quantity.
try_or_null <- function(expression) {
  tryCatch(expression, error = function(error) if (grepl("allocate|memory", conditionMessage(error))) stop(error))
}

# Expand dimension `axis` of `values` from the estimable coefficients to all coefficients.
insert_aliased_na <- function(values, fit, axis) {
  kept <- fit$qr$pivot[seq_len(fit$rank)]
  column_count <- length(fit$assign)
  if (axis == 2) {
    padded <- matrix(NA_real_, NROW(values), column_count)
    padded[, kept] <- values
    return(padded)
  }
  is_multi_response <- inherits(fit, "mlm")
  padded <- matrix(NA_real_, column_count, if (is_multi_response) ncol(fit$coefficients) else NCOL(values))
  padded[kept, ] <- unlist(values)
  if (is_multi_response || is.matrix(values)) padded else padded[, 1]
}

apply_robust_code <- function(quantity) {
  if (is.null(quantity$robust_code)) return(quantity)
  modifyList(quantity, list(code = quantity$robust_code, multi_response_code = NULL, padded_axis = 0))
}

evaluate_quantities <- function(quantities, group_condition, scope) {
  fit <- get("fit", scope)
  code_field <- if (inherits(fit, "mlm")) "multi_response_code" else "code"
  if (!is.null(get("case", scope)[["covariance"]])) quantities <- lapply(quantities, apply_robust_code)
  quantities <- quantities[!vapply(quantities, function(quantity) is.null(quantity[[code_field]]), NA)]
  if (!length(quantities) || !eval(group_condition, scope)) return(NULL)
  values <- list()
  for (name in names(quantities)) {
    quantity <- quantities[[name]]
    if (!eval(quantity$condition, scope)) next
    if (quantity$is_refusal) {
      error <- tryCatch(eval(quantity[[code_field]], scope), error = identity)
      if (inherits(error, "error")) return(setNames(list(conditionMessage(error)), name))
      next
    }
    value <- unclass(eval(quantity[[code_field]], scope))
    values[[name]] <- if (quantity$padded_axis) insert_aliased_na(value, fit, quantity$padded_axis) else value
  }
  values
}

# The quantities of `group` to evaluate: all if one is requested. NULL for `requested_names` requests everything.
select_quantities <- function(group, requested_names) {
  quantities <- group$quantities
  if (is.null(requested_names) || any(names(quantities) %in% requested_names)) return(quantities)
  if (!group$is_always_computed) return(NULL)
  # Per-row values are costly to transfer, so they accompany only a request for other per-row values.
  if (any(requested_names %in% per_row_names)) quantities else quantities[!names(quantities) %in% per_row_names]
}

require_packages <- function(packages, purpose) {
  for (package in packages) {
    if (!requireNamespace(package, quietly = TRUE)) {
      stop(sprintf("%s needs the R package %s, which is not installed", purpose, package), call. = FALSE)
    }
  }
}

get_covariance_packages <- function(case) if (!is.null(case[["covariance"]])) c("lmtest", "sandwich")
get_anova_packages <- function(case) if (!is.null(case[["ss_type"]])) "car"

evaluate_groups <- function(groups, fit, case, formula_env) {
  require_packages(get_covariance_packages(case), "covariance")
  require_packages(get_anova_packages(case), "ss_type")
  fit_scope <- make_fit_scope(fit, case, formula_env)
  values <- list()
  for (group in groups) {
    quantities <- select_quantities(group, case[["requested_quantities"]])
    if (!length(quantities) || any(vapply(case[group$parameters], is.null, NA))) next
    if (!all(group$diagnostic %in% case[["diagnostics"]])) next
    require_packages(group$packages, names(quantities)[1])
    scope <- make_group_scope(group, case, fit_scope)
    handle_errors <- if (group$may_fail) try_or_null else identity
    values <- c(values, handle_errors(evaluate_quantities(quantities, group$condition, scope)))
  }
  values
}

compute_uncorrected_result <- function(case, formula_env) {
  fit <- tryCatch(fit_model(case, case$formula, formula_env), error = identity)
  if (inherits(fit, "error")) return(list(values = list(refusal = conditionMessage(fit))))
  list(fit = fit, values = evaluate_groups(quantity_groups, fit, case, formula_env))
}

# The prediction quantities, with every transform held at the state that it had on the training rows.
compute_frozen_predictions <- function(fit, case, formula_env) {
  groups <- Filter(function(group) any(names(group$quantities) %in% prediction_names), quantity_groups)
  case[["new"]] <- match_training_levels(case[["new"]], case$data)
  evaluate_groups(groups, freeze_predvars(fit, case$data), case, formula_env)
}

has_same_predictions <- function(values, other_values) {
  if (is.null(values[["predict"]]) || is.null(other_values[["predict"]])) {
    return(identical(as.character(names(values)), as.character(names(other_values))))
  }
  identical(c(unname(values[["predict"]])), c(unname(other_values[["predict"]])))
}

# Inputs ----------------------------------------------------------------------------------------------------------

# A model without columns may have unused factors that have no contrasts.
build_design <- function(fit, frame = fit$model) {
  if (!length(coef(fit))) return(matrix(0, nrow(frame), 0))
  model.matrix(delete.response(fit$terms), frame, contrasts.arg = fit$contrasts)
}

# The model matrix and the offset of the new rows, with every transform held at its state on the training rows.
collect_new_inputs <- function(fit, case, formula_env) {
  new <- match_training_levels(case[["new"]], case$data)
  predictors <- delete.response(freeze_predvars(fit, case$data)$terms)
  frame <- model.frame(predictors, new, na.action = na.pass, xlev = fit$xlevels)
  offset_option <- eval(freeze_call(fit$call[["offset"]], case$data, formula_env), new, formula_env)
  offsets <- Filter(Negate(is.null), list(model.offset(frame), offset_option))
  list(new_design = build_design(fit, frame), new_offset = c(Reduce(`+`, offsets)))
}

collect_nested_inputs <- function(fit, case, formula_env) {
  nested <- fit_model(case, case[["nested"]], formula_env)
  if (!identical(rownames(nested$model), rownames(fit$model))) return(NULL)
  list(
    nested_design = build_design(nested),
    nested_response = as.matrix(unclass(nested$model[[1]])),
    nested_offset = c(model.offset(nested$model))
  )
}

# What the oracle needs besides the design and the response. parity/verify/input_check.py compares these with its own.
collect_inputs <- function(fit, case, formula_env) {
  inputs <- c(
    list(
      column_terms = as.double(fit$assign),
      droppable_terms = match(drop.scope(fit$terms), attr(fit$terms, "term.labels")),
      weights = c(model.weights(fit$model)),
      offset = c(model.offset(fit$model)),
      hypothesis = if (!is.null(case[["hypothesis"]])) {
        try_or_null(unname(rbind(car::makeHypothesis(rownames(as.matrix(coef(fit))), case[["hypothesis"]]))))
      },
      clusters = if (length(case[["cluster"]])) {
        codes <- encode_clusters(make_corrected_fit(fit), case[["cluster"]])
        replace(codes - 1, is.na(codes), -1)
      }
    ),
    if (!is.null(case[["new"]])) try_or_null(collect_new_inputs(fit, case, formula_env)),
    if (!is.null(case[["nested"]])) try_or_null(collect_nested_inputs(fit, case, formula_env))
  )
  Filter(Negate(is.null), inputs)
}

# Result ----------------------------------------------------------------------------------------------------------

# The correct `values`. Where R itself is wrong, `about$fault` describes the fault and `uncorrected` has R's own values.
compute_result <- function(case, formula_env) {
  if (!length(quantity_groups)) stop("no quantity is defined: call define_quantities() first")
  has_overflowed <- FALSE
  fault <- NULL
  withCallingHandlers(
    {
      uncorrected <- corrected <- compute_uncorrected_result(case, formula_env)
      if (has_overflowed) {
        formula_env <- make_double_arithmetic_env(formula_env)
        corrected <- compute_uncorrected_result(case, formula_env)
        fault <- "R's 32-bit integers overflow to NA here; the right answer is R's own in doubles"
      }
      if (length(c(case[["covariance"]], case[["diagnostics"]])) && any(uncorrected$fit$weights == 0)) {
        own_values <- evaluate_groups(quantity_groups, uncorrected$fit, c(case, keeps_zero_weights = TRUE), formula_env)
        if (!identical(own_values, uncorrected$values)) {
          uncorrected$values <- own_values
          fault <- c(fault, "R's packages count rows of zero weight; the right answer is R's own without those rows")
        }
      }
      if (!is.null(case[["new"]]) && !is.null(corrected$fit)) {
        frozen_predictions <- compute_frozen_predictions(corrected$fit, case, formula_env)
        is_prediction <- names(corrected$values) %in% prediction_names
        if (!has_same_predictions(frozen_predictions, corrected$values[is_prediction])) {
          corrected$values <- c(corrected$values[!is_prediction], frozen_predictions)
          fault <- c(fault, "R's predict() learns a term afresh from the new rows; the right answer keeps what was fitted")
        }
      }
      # Without the design the oracle cannot be consulted, so the other inputs would be of no use.
      has_design <- !is.null(corrected$values[["design"]])
      inputs <- if (has_design) try_or_null(collect_inputs(corrected$fit, case, formula_env))
    },
    warning = function(warning) {
      has_overflowed <<- has_overflowed || grepl("integer overflow", conditionMessage(warning))
      invokeRestart("muffleWarning")
    }
  )
  is_changed <- function(name) !identical(uncorrected$values[[name]], corrected$values[[name]])
  changed_names <- if (length(fault)) Filter(is_changed, names(uncorrected$values))
  list(
    values = corrected$values, uncorrected = uncorrected$values[changed_names], inputs = inputs,
    about = list(fault = fault), packages = get_package_versions(names(corrected$values), case)
  )
}

# The version of each package that a group with one of `quantity_names` needs, or the covariance of `case`.
get_package_versions <- function(quantity_names, case) {
  get_packages <- function(group) if (length(group$packages) && any(names(group$quantities) %in% quantity_names)) {
    group$packages
  }
  case_packages <- c(get_covariance_packages(case), get_anova_packages(case))
  packages <- unique(c(unlist(lapply(quantity_groups, get_packages)), case_packages))
  sapply(packages, function(package) getNamespaceVersion(package)[[1]], simplify = FALSE)
}

if (sys.nframe() == 0) {
  script_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
  source(file.path(script_directory, "corrections.R"))
  source(file.path(script_directory, "inference.R"))
  library(splines)
  arguments <- commandArgs(trailingOnly = TRUE)
  if (!length(arguments) %in% 2:3) stop('usage: Rscript lm.R data.csv "y ~ x" [definitions.txt]', call. = FALSE)
  data <- read.csv(arguments[1], check.names = FALSE)
  case <- list(data = data, formula = arguments[2], na_action = "na.omit", tol = formals(lm.fit)$tol)
  if (length(arguments) == 3) {
    define_quantities(readLines(arguments[3]))
    print(compute_result(case, globalenv())$values, digits = 17)
  } else {
    print(coef(summary(fit_model(case, case$formula, make_double_arithmetic_env(globalenv())))), digits = 17)
  }
}
