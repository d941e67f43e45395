# Corrections of two faults of R: integer overflow, and transforms that predict() recomputes from the new rows.
# By hand:  Rscript corrections.R   shows both.

# Calls to these are replaced by their values on the training rows. The worker sets this list at start-up.
summary_functions <- c("mean", "median", "sd", "min", "max")
# These combine or select rows. A call is replaced by its training value if that is a scalar, or is a parameter such as
# knots. Any other call is left to R.
order_dependent_functions <- c("head", "tail", "diff", "cumsum", "rank", "seq_along")
stateful_functions <- c("scale", "poly", "polym", "ns", "bs", "factor", "ordered", "relevel", "C", "cut")

# A child of `formula_env` whose arithmetic converts integers to doubles.
make_double_arithmetic_env <- function(formula_env) {
  arithmetic_env <- new.env(parent = formula_env)
  for (name in c("+", "-", "*", "sum", "cumsum", "diff")) {
    arithmetic_env[[name]] <- local({
      operator <- get(name, baseenv())
      function(...) do.call(operator, lapply(list(...), convert_integer_to_double))
    })
  }
  arithmetic_env
}

convert_integer_to_double <- function(x) if (is.integer(x) && !is.factor(x)) x + 0 else x

# The fit, with each predictor rewritten so that its transforms keep the state of the training rows.
freeze_predvars <- function(fit, data) {
  variables <- attr(fit$terms, "variables")
  for (index in seq_along(variables)[-(1:2)]) { # the first two are `list` and the response
    variables[[index]] <- freeze_call(variables[[index]], data, environment(fit$terms))
  }
  attr(fit$terms, "predvars") <- variables
  fit
}

# Rewrite `call` so that its value for a row does not depend on the other new rows.
freeze_call <- function(call, data, formula_env, is_parameter = FALSE) {
  if (!is.call(call)) return(call)
  evaluate_on_training <- function(expression) eval(expression, data, formula_env)
  if (is.call(call[[1]])) call[[1]] <- call[[1]][[3]] # stats::poly is poly
  name <- as.character(call[[1]])
  if (is_column_reference(call, data)) return(as.name(as.character(call[[length(call)]])))
  if (name %in% summary_functions) return(evaluate_on_training(call))
  selects_rows <- name == "[" && !identical(call[[3]], quote(expr = ))
  if (selects_rows || name %in% order_dependent_functions) {
    value <- evaluate_on_training(call)
    if (is_parameter || NROW(value) == 1) return(value)
  }
  # With a single new row, X[, 1:2] would become a vector.
  if (name == "[" && length(call) > 3 && is.matrix(evaluate_on_training(call))) call$drop <- FALSE
  if (name %in% stateful_functions) {
    definition <- switch(name, cut = cut.default, ordered = factor, get(name, formula_env))
    call <- match.call(definition, call)
  }
  for (index in seq_along(call)[-1]) {
    if (!is.call(call[[index]])) next
    call[[index]] <- freeze_call(call[[index]], data, formula_env, is_parameter || is_parameter_argument(call, index))
  }
  freeze_levels <- function(expression) {
    as.call(list(apply_training_levels, expression, levels(as.factor(evaluate_on_training(expression)))))
  }
  switch(name,
    scale = , poly = , ns = , bs = makepredictcall(evaluate_on_training(call), call),
    polym = {
      coefs <- attr(evaluate_on_training(call), "coefs") # the argument needs a list even for a single variable
      call$coefs <- if (is.null(coefs$alpha)) coefs else list(coefs)
      call
    },
    cut = freeze_breaks(call, evaluate_on_training(call$x), evaluate_on_training(call$breaks)),
    factor = , ordered = {
      if (is.null(call$levels)) {
        used_levels <- levels(factor(evaluate_on_training(call$x)))
        call$x <- as.call(list(apply_training_levels, call$x, used_levels))
        call$levels <- setdiff(used_levels, evaluate_on_training(call$exclude))
      }
      call
    },
    as.factor = , as.ordered = , droplevels = , interaction = freeze_levels(call),
    C = freeze_levels(call$object),
    call
  )
}

# Whether `call` is d$x, d[["x"]] or d[, "x"], where d stands for the data.
is_column_reference <- function(call, data) {
  name <- as.character(call[[1]])
  if (name != "[") return(name %in% c("$", "[["))
  has_table <- is.name(call[[2]]) && !as.character(call[[2]]) %in% names(data)
  has_table && length(call) == 4 && identical(call[[3]], quote(expr = )) && is.character(call[[4]])
}

# Whether the elements of argument `index` of the matched `call` are parameters, as opposed to values of rows.
is_parameter_argument <- function(call, index) {
  name <- as.character(call[[1]])
  if (name == "%in%") return(index == 3)
  if (name == "[") return(index > 3)
  name %in% stateful_functions && index > 2 && (name == "relevel" || isTRUE(nzchar(names(call)[index])))
}

# As ?cut documents, the range is divided into equal intervals, and the outer limits are extended by 0.1% of it.
freeze_breaks <- function(call, x, breaks) {
  if (length(breaks) > 1) return(call)
  limits <- range(x, na.rm = TRUE)
  margins <- c(-1, 1) * Find(function(size) size > 0, c(diff(limits), abs(limits[1]), 1)) / 1000
  if (limits[1] == limits[2]) {
    call$breaks <- seq(limits[1] + margins[1], limits[2] + margins[2], length.out = breaks + 1)
  } else {
    call$breaks <- seq(limits[1], limits[2], length.out = breaks + 1) + c(margins[1], rep(0, breaks - 1), margins[2])
  }
  call
}

# Convert `x` to a factor with the training `levels`. Any other value is an error.
apply_training_levels <- function(x, levels) {
  new_levels <- setdiff(as.character(x), c(levels, NA))
  if (length(new_levels)) stop("factor has new level ", new_levels[1])
  factor(as.character(x), levels, ordered = is.ordered(x))
}

# Give each column of `new` that is a factor in `data` the training levels first, in their order.
match_training_levels <- function(new, data) {
  for (name in intersect(names(new), names(data))) {
    training_column <- data[[name]]
    if (is.factor(training_column)) {
      labels <- as.character(new[[name]])
      new[[name]] <- factor(labels, union(levels(training_column), labels), ordered = is.ordered(training_column))
    }
  }
  new
}

if (sys.nframe() == 0) {
  fit <- lm(dist ~ I(speed - mean(speed)), cars)
  new <- data.frame(speed = c(10, 12))
  print(rbind(R = predict(fit, new), right = predict(freeze_predvars(fit, cars), new)))
  product <- quote(50000L * 50000L)
  print(c(R = suppressWarnings(eval(product)), right = eval(product, make_double_arithmetic_env(baseenv()))))
}
