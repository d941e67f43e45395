# Times one benchmark task in R. Prints the minimum time in seconds and the number of columns in the result.
# Usage: Rscript benchmark.R data.csv "y ~ x" summary
# The data may also be a directory with one file per column. A column named w holds weights.
# A fourth argument names a file for the result, as doubles.

library(splines)

read_column <- function(path) {
  switch(tools::file_ext(path),
    double = {
      numbers <- readBin(path, "double", file.size(path) / 8)
      replace(numbers, is.na(numbers), NA)
    },
    text = readLines(path),
    factor = factor(readLines(path))
  )
}

read_data <- function(path) {
  if (!dir.exists(path)) return(read.csv(path))
  files <- list.files(path, "[.](double|text|factor)$")
  list2DF(setNames(lapply(file.path(path, files), read_column), tools::file_path_sans_ext(files)))
}

# Returns the task as a function without arguments, so that its inputs are prepared before timing starts.
build_task <- function(name, formula, data) {
  fit_model <- if ("w" %in% names(data)) \() lm(formula, data, weights = w) else \() lm(formula, data)
  if (name %in% c("lm_fit", "line", "origin", "correlation")) {
    design <- model.matrix(formula, data)
    rownames(design) <- NULL
    x <- design[, 2]
    y <- data[[all.vars(formula)[1]]]
  }
  test_coefficients <- function(...) \() unclass(lmtest::coeftest(fit_model(), ...))
  switch(name,
    summary = \() summary(fit_model())$coefficients,
    hc1 = test_coefficients(sandwich::vcovHC, type = "HC1"),
    hc3 = test_coefficients(sandwich::vcovHC, type = "HC3"),
    cluster = test_coefficients(sandwich::vcovCL, cluster = data[["c"]], type = "HC1"),
    newey_west = test_coefficients(sandwich::NeweyWest, lag = 8, prewhite = FALSE),
    hypothesis = \() car::linearHypothesis(fit_model(), "x1 = x2")$F[2],
    type_2 = \() car::Anova(fit_model())$`Sum Sq`,
    vif = \() car::vif(fit_model()),
    breusch_pagan = \() lmtest::bptest(fit_model())$statistic,
    reset = \() lmtest::resettest(fit_model())$statistic,
    step = function() {
      environment(formula) <- environment() # step() evaluates the call again, in the formula's environment
      coef(step(lm(formula, data), trace = 0))
    },
    lm_fit = \() lm.fit(design, y)$coefficients,
    line = function() {
      slope <- cov(x, y) / var(x)
      c(mean(y) - slope * mean(x), slope)
    },
    origin = \() crossprod(x, y) / crossprod(x),
    correlation = \() cor(x, y),
    predict = \() predict(fit_model(), data, interval = "prediction"),
    anova = \() anova(fit_model()),
    leverage = function() {
      model <- fit_model()
      influence_values <- lm.influence(model, do.coef = FALSE)
      list(influence_values$hat, rstandard(model, influence_values), cooks.distance(model, influence_values))
    },
    deletion = function() {
      model <- fit_model()
      influence_values <- lm.influence(model)
      list(rstudent(model, influence_values), dffits(model, influence_values), dfbetas(model, influence_values))
    },
    stop("unknown task: ", name, call. = FALSE)
  )
}

# Uses the same repetition rule as time_call in benchmarks/timing.py.
time_task <- function(task) {
  gc()
  min_seconds <- Inf
  run_count <- total_seconds <- 0
  while (total_seconds < 0.3 || run_count < (if (total_seconds < 2) 4 else if (total_seconds < 8) 2 else 1)) {
    result <- NULL
    start <- unclass(Sys.time())
    result <- task()
    elapsed_seconds <- unclass(Sys.time()) - start
    min_seconds <- min(min_seconds, elapsed_seconds)
    total_seconds <- total_seconds + elapsed_seconds
    run_count <- run_count + 1
  }
  list(seconds = min_seconds, result = result)
}

if (sys.nframe() == 0) {
  arguments <- commandArgs(trailingOnly = TRUE)
  if (identical(arguments, "about")) {
    cat(sprintf("R %s with %s\n", getRversion(), basename(extSoftVersion()[["BLAS"]])))
    quit()
  }
  if (!length(arguments) %in% 3:4) stop('usage: Rscript benchmark.R data.csv "y ~ x" summary', call. = FALSE)
  timing <- time_task(build_task(arguments[3], as.formula(arguments[2]), read_data(arguments[1])))
  result_matrix <- if (is.list(timing$result)) do.call(cbind, lapply(timing$result, unname)) else timing$result
  if (length(arguments) == 4) writeBin(as.double(result_matrix), arguments[4])
  cat(timing$seconds, NCOL(result_matrix), "\n")
}
