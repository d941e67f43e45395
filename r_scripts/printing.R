# Records R's printed output for linear models, together with the underlying numbers.
#
#   Rscript r_scripts/printing.R tests/regression/printing/printed
#
# writes one JSON file for each example. Sourcing this file only defines the functions. Needs a UTF-8 locale.

# Serializes x as JSON with base R only. A list becomes an object, I() marks an array, and non-finite numbers
# become strings.
encode_json <- function(x, indent = "") {
  if (is.null(x)) return("null")
  if (is.list(x)) {
    inner_indent <- paste0(indent, "  ")
    values <- vapply(x, encode_json, "", inner_indent)
    fields <- paste0(inner_indent, encode_json_strings(names(x)), ": ", values, collapse = ",\n")
    return(paste0("{\n", fields, "\n", indent, "}"))
  }
  items <- if (is.character(x)) {
    encode_json_strings(x)
  } else if (is.logical(x)) {
    tolower(x)
  } else {
    encode_json_numbers(x)
  }
  if (!inherits(x, "AsIs")) return(items)
  if (!inherits(x, "lines")) return(paste0("[", paste(items, collapse = ", "), "]"))
  paste0("[\n", paste0(indent, "  ", items, collapse = ",\n"), "\n", indent, "]")
}

encode_json_numbers <- function(x) {
  ifelse(is.finite(x), sprintf("%.17g", as.double(x)), ifelse(is.na(x), '"NaN"', sprintf('"%s"', x)))
}

encode_json_strings <- function(x) {
  vapply(enc2utf8(x), USE.NAMES = FALSE, FUN.VALUE = "", function(text) {
    code_points <- utf8ToInt(text)
    needs_escape <- code_points < 32 | code_points %in% c(34, 92, 127:159, 0x2028, 0x2029)
    characters <- ifelse(needs_escape, sprintf("\\u%04x", code_points), intToUtf8(code_points, multiple = TRUE))
    paste0('"', paste(characters, collapse = ""), '"')
  })
}

as_string_array <- function(x) I(as.character(x))
as_number_array <- function(x) I(as.double(x))
capture_printed_lines <- function(x) structure(capture.output(print(x)), class = c("lines", "AsIs"))
deparse_call <- function(x) paste(deparse(x$call), collapse = "\n")

record_fit <- function(fit) {
  coef <- as.matrix(coef(fit))
  responses <- if (is.null(colnames(coef))) character(ncol(coef)) else colnames(coef)
  list(
    kind = "fit",
    call = deparse_call(fit),
    names = as_string_array(rownames(coef)),
    responses = if (inherits(fit, "mlm")) as_string_array(responses),
    coef = as_number_array(t(coef)),
    printed = capture_printed_lines(fit)
  )
}

record_summary <- function(fit) {
  fit_summary <- suppressWarnings(summary(fit))
  f_statistic <- unname(fit_summary$fstatistic)
  # quantile() is idempotent on its five default values, so they replace a long vector of residuals.
  residuals <- fit_summary$residuals
  if (length(residuals) > 50 && fit_summary$df[2] > 5) residuals <- quantile(residuals)
  coefficients <- lapply(1:4, function(column_index) as_number_array(fit_summary$coefficients[, column_index]))
  names(coefficients) <- c("estimate", "std_error", "t_value", "p_value")
  f_p_value <- NaN
  if (length(f_statistic)) {
    f_p_value <- suppressWarnings(pf(f_statistic[1], f_statistic[2], f_statistic[3], lower.tail = FALSE))
  }
  list(
    kind = "summary",
    call = deparse_call(fit_summary),
    rows = as_string_array(names(residuals)),
    residuals = as_number_array(residuals),
    weighted = length(unique(weights(fit))) > 1,
    names = as_string_array(names(fit_summary$aliased)),
    aliased = I(unname(fit_summary$aliased)),
    coefficients = coefficients,
    sigma = fit_summary$sigma,
    df_residual = fit_summary$df[2],
    r_squared = fit_summary$r.squared,
    adj_r_squared = fit_summary$adj.r.squared,
    f_statistic = if (length(f_statistic)) as_number_array(f_statistic),
    f_p_value = f_p_value,
    dropped = length(fit_summary$na.action),
    printed = suppressWarnings(capture_printed_lines(fit_summary))
  )
}

record_anova <- function(table) {
  table <- suppressWarnings(table)
  column_name_by_header <- c(
    "Res.Df" = "res_df", "RSS" = "rss", "Df" = "df", "Sum Sq" = "sum_sq", "Sum of Sq" = "sum_sq",
    "Mean Sq" = "mean_sq", "AIC" = "aic", "F value" = "f_value", "F" = "f_value", "Pr(>F)" = "p_value"
  )
  list(
    kind = "anova",
    heading = paste(attr(table, "heading"), collapse = "\n"),
    rows = as_string_array(rownames(table)),
    table = setNames(lapply(table, as_number_array), column_name_by_header[names(table)]),
    printed = capture_printed_lines(table)
  )
}

record_examples <- function() {
  small <- data.frame(x = 1:8, y = c(2.1, 3.9, 6.2, 7.8, 10.5, 11.6, 14.3, 15.9), zero = 0, noise = c(3, 1, 4, 1))
  make_factor_data <- function(levels) data.frame(g = factor(rep_len(levels, 8), levels), y = small$y)
  wide_labels <- make_factor_data(c("base", "日本語の水準", "e\u0301te\u0301", "\U{1F600}"))
  control_labels <- make_factor_data(c("base", "two\nlines", "\033[1mbold\t", "back\\slash\"\u0085"))
  long_labels <- make_factor_data(c("base", strrep("long ", 10), "short"))
  large <- data.frame(x = 1:100002, y = sin(1:100002))
  aliased_fit <- lm(mpg ~ wt + I(2 * wt) + hp, mtcars)
  saturated_fit <- lm(y ~ x, small[1:2, ])

  list(
    fit_wrapped = record_fit(lm(mpg ~ ., mtcars)),
    fit_aliased = record_fit(aliased_fit),
    fit_empty = record_fit(lm(y ~ 0, small)),
    fit_scientific = record_fit(lm(y ~ I(x * 1e120), small)),
    fit_wide_characters = record_fit(lm(y ~ g, wide_labels)),
    fit_control_characters = record_fit(lm(y ~ g, control_labels)),
    fit_responses = record_fit(lm(cbind(mpg, disp, hp, drat, qsec, vs, am, gear) ~ wt + I(2 * wt), mtcars)),
    fit_unnamed_responses = record_fit(lm(cbind(log(y), sqrt(y)) ~ x, small)),
    fit_one_named_response = record_fit(lm(cbind(log(y), y) ~ x, small)),

    summary_cars = record_summary(lm(dist ~ speed, cars)),
    summary_iris = record_summary(lm(Sepal.Length ~ Petal.Length * Species, iris)),
    summary_aliased = record_summary(aliased_fit),
    summary_all_aliased = record_summary(lm(y ~ 0 + zero, small)),
    summary_weighted = record_summary(lm(mpg ~ wt + hp, mtcars, weights = cyl)),
    summary_missing = record_summary(lm(Ozone ~ Wind + Temp, airquality)),
    summary_one_missing = record_summary(lm(replace(y, 2, NA) ~ x, small)),
    summary_residuals_listed = record_summary(lm(mpg ~ wt, mtcars[1:7, ])),
    summary_saturated = record_summary(saturated_fit),
    summary_empty = record_summary(lm(y ~ 0, small)),
    summary_intercept_only = record_summary(lm(eruptions ~ 1, faithful)),
    summary_constant = record_summary(lm(zero ~ x, small)),
    summary_perfect = record_summary(lm(I(2 * x) ~ 0 + x, small[c(1, 1, 1, 1), ])),
    summary_no_stars = record_summary(lm(noise ~ x, small)),
    summary_tiny = record_summary(lm(I(y * 1e-12) ~ x, small)),
    summary_huge = record_summary(lm(I(y * 1e12) ~ x, small)),
    summary_long_names = record_summary(lm(y ~ g, long_labels)),
    summary_wide_characters = record_summary(lm(y ~ g, wide_labels)),
    summary_control_characters = record_summary(lm(y ~ g, control_labels)),
    summary_rounds_up = record_summary(lm(y ~ 0, data.frame(y = c(-999.98, -4.21, -4.21, 3.65, 10, 10, 99.99)))),
    summary_round_df = record_summary(lm(y ~ x, large)),

    anova_warpbreaks = record_anova(anova(lm(breaks ~ wool * tension, warpbreaks))),
    anova_iris = record_anova(anova(lm(Petal.Length ~ Species + Sepal.Length + Sepal.Width, iris))),
    anova_empty = record_anova(anova(lm(y ~ 0, small))),
    anova_saturated = record_anova(anova(saturated_fit)),
    anova_huge = record_anova(anova(lm(I(y * 1e9) ~ x + noise, small))),
    anova_round_df = record_anova(anova(lm(y ~ x, large))),
    nested_trees = record_anova(anova(lm(Volume ~ 1, trees), lm(Volume ~ Girth, trees), lm(Volume ~ ., trees))),
    nested_untestable = record_anova(anova(
      lm(mpg ~ wt, mtcars), lm(mpg ~ qsec + drat, mtcars), lm(mpg ~ wt + hp, mtcars), lm(mpg ~ 1, mtcars)
    )),
    nested_saturated = record_anova(anova(
      lm(mpg ~ wt, mtcars[3:6, ]), lm(mpg ~ gear + carb, mtcars[3:6, ]), lm(mpg ~ wt + hp + qsec, mtcars[3:6, ])
    )),
    drop1_swiss = record_anova(drop1(lm(Fertility ~ ., swiss), test = "F")),
    drop1_aliased = record_anova(drop1(aliased_fit, test = "F")),
    drop1_constant = record_anova(drop1(lm(zero ~ x, small), test = "F")),
    drop1_untested = record_anova(drop1(lm(stack.loss ~ ., stackloss)))
  )
}

if (sys.nframe() == 0) {
  output_directory <- commandArgs(trailingOnly = TRUE)
  if (length(output_directory) != 1) stop("usage: Rscript printing.R OUTPUT_DIRECTORY")
  if (!l10n_info()$`UTF-8`) stop("R's quotes and widths depend on the locale: run with LC_ALL=C.UTF-8")
  dir.create(output_directory, showWarnings = FALSE, recursive = TRUE)
  records <- record_examples()
  for (name in names(records)) {
    record <- c(list(r_version = as.character(getRversion())), records[[name]])
    writeLines(encode_json(record), file.path(output_directory, paste0(name, ".json")))
  }
}
