# The columns and options that a call of lm was given, recovered without evaluating any of its code again.
# capture.R sources this file.

ELEMENTWISE_FUNCTIONS <- c(
  "(", "+", "-", "*", "/", "^", "<", "<=", ">", ">=", "==", "!=", "!", "&", "|", "abs", "exp", "is.na", "log", "sqrt"
)

# The variables of `code`, each a symbol or a call such as d$x, and the names of the functions that it calls.
find_references <- function(code) {
  variables <- list()
  functions <- character()
  visit <- function(node) {
    is_member <- is.call(node) && identical(node[[1]], quote(`$`)) && is.name(node[[2]])
    if (is.name(node) || is_member) {
      variables[[length(variables) + 1]] <<- node
    } else if (is.call(node)) {
      name <- if (is.name(node[[1]])) as.character(node[[1]]) else "::"
      functions <<- c(functions, name)
      if (is.name(node[[1]]) && name %in% c("function", "::", ":::", "$", "@")) return()
      for (index in seq_along(node)[-1]) if (!identical(node[[index]], quote(expr = ))) visit(node[[index]])
    }
  }
  visit(code)
  list(variables = unique(variables), functions = unique(functions))
}

# The values of `variables`, by column name. That of an undefined variable is NULL.
get_variable_values <- function(variables, data, formula_env) {
  get_value <- function(variable) {
    if (is.call(variable)) {
      table <- get_value(variable[[2]])
      return(if (is.list(table)) .subset2(table, as.character(variable[[3]])))
    }
    name <- as.character(variable)
    if (is.environment(data)) return(get0(name, data))
    if (name %in% names(data)) .subset2(data, name) else get0(name, formula_env)
  }
  get_name <- function(variable) as.character(if (is.call(variable)) variable[[3]] else variable)
  setNames(lapply(variables, get_value), vapply(variables, get_name, ""))
}

# Whether `name` means in `env` what it means in a formula of parity's, or means nothing there.
is_standard_binding <- function(name, env, mode = "any") {
  value <- get0(name, env, mode = mode)
  standard_value <- get0(name, baseenv(), inherits = FALSE)
  if (is.null(standard_value)) standard_value <- get0(name, asNamespace("stats"), inherits = FALSE)
  if (!is.null(standard_value)) return(identical(value, standard_value))
  mode == "function" && (!name %in% c("bs", "ns", "head", "tail") || get_package_name(value) %in% c("splines", "utils"))
}

# The indices in the input columns of the fitted rows, and of the incomplete rows that the subset includes.
find_input_rows <- function(frame, data, values, has_subset) {
  omitted <- attr(frame, "na.action")
  if (!has_subset) {
    row_count <- nrow(frame) + length(omitted)
    return(list(count = row_count, fitted = setdiff(seq_len(row_count), omitted), omitted = as.integer(omitted)))
  }
  response <- Find(function(value) is.atomic(value) && NROW(value) > 1, values)
  labels <- if (is.data.frame(data) && nrow(data) == NROW(response)) row.names(data) else names(response)
  if (is.null(labels)) labels <- as.character(seq_len(NROW(response)))
  if (anyDuplicated(labels)) return(NULL)
  fitted <- match(row.names(frame), labels)
  # A row that the subset repeats has a suffix.
  fitted[is.na(fitted)] <- match(sub("[.][0-9]+$", "", row.names(frame)[is.na(fitted)]), labels)
  if (!anyNA(fitted)) list(count = length(labels), fitted = fitted, omitted = match(names(omitted), labels))
}

has_stored_state <- function(formula) {
  predvars <- attr(if (is.data.frame(formula)) attr(formula, "terms") else formula, "predvars")
  !is.null(predvars) && !identical(predvars, attr(formula, "variables"))
}

# The other columns of the data, which tell why a port has lost rows. Those of a large table are not worth their transfer.
select_unused_columns <- function(data, columns, row_count) {
  if (!is.data.frame(data) || nrow(data) != row_count || prod(dim(data)) > 1e6) return(list())
  unused <- .subset(data, setdiff(names(data), c(names(columns), "", NA)))
  is_plain <- function(column) !is.object(column) && typeof(column) %in% c("double", "integer", "logical")
  is_text <- function(column) is.character(column) && !is.object(column) && all(validEnc(column))
  Filter(function(column) is.null(dim(column)) && (is.factor(column) || is_plain(column) || is_text(column)), unused)
}

select_rows <- function(column, rows) if (is.matrix(column)) column[rows, , drop = FALSE] else column[rows]

get_na_action_name <- function(record) {
  if (inherits(record$fit$na.action, "exclude")) return("exclude")
  action <- get_dots_argument(record$arguments_env, "na.action")
  if (is.null(action)) action <- getOption("na.action")
  is_action <- function(name) identical(action, paste0("na.", name)) || identical(action, get(paste0("na.", name)))
  if (is_action("exclude")) "exclude" else if (is_action("fail") && is.null(record$fit$na.action)) "fail" else "omit"
}

# `variables` has the formula's columns. `columns` and `options` are present if they suffice to repeat the call.
collect_call_inputs <- function(record) {
  frame <- record$model_frame
  call <- record$fit$call
  data <- get_dots_argument(record$arguments_env, "data")
  formula_argument <- record$arguments_env$formula
  if (is.null(data) && is.data.frame(formula_argument)) data <- formula_argument
  if (!is.null(data) && !is.list(data) && !is.environment(data)) data <- as.data.frame(data)
  formula_env <- environment(record$fit$terms)
  if (is.null(formula_env)) formula_env <- baseenv()
  references <- find_references(attr(record$fit$terms, "variables"))
  values <- get_variable_values(references$variables, data, formula_env)
  rows <- find_input_rows(frame, data, values, !is.null(call[["subset"]]))
  if (is.null(rows)) return(NULL)

  is_column <- function(value) is.atomic(value) && length(dim(value)) <= 2 && NROW(value) == rows$count
  are_columns <- vapply(values, is_column, NA)
  columns <- values[are_columns & !duplicated(names(values))]
  is_consistent <- function(values) all(mapply(identical, values, c(columns, values)[names(values)]))
  if (!is_consistent(values[are_columns])) return(NULL) # as with a$x and b$x
  for (name in intersect(names(columns), names(frame))) {
    if (!identical(as.vector(select_rows(columns[[name]], rows$fitted)), as.vector(frame[[name]]))) return(NULL)
  }
  inputs <- list(variables = columns, rows = rows$fitted, unused = select_unused_columns(data, columns, rows$count))
  # A terms object may fix the order of the terms or the state of a transform, which the text of a formula cannot.
  if (is.unsorted(attr(record$fit$terms, "order")) || has_stored_state(formula_argument)) return(inputs)
  is_constant <- function(name) !name %in% names(data) && is_standard_binding(name, formula_env)
  are_standard <- function(functions) all(vapply(functions, is_standard_binding, NA, formula_env, "function"))
  if (!all(vapply(names(values)[!are_columns], is_constant, NA)) || !are_standard(references$functions)) return(inputs)

  options <- list(na_action = get_na_action_name(record))
  for (option in c("weights", "subset", "offset")) {
    code <- call[[option]]
    if (is.null(code) || option != "subset" && is.null(frame[[sprintf("(%s)", option)]])) next
    references <- find_references(code)
    is_elementwise <- all(references$functions %in% ELEMENTWISE_FUNCTIONS) && are_standard(references$functions)
    values <- if (is_elementwise) get_variable_values(references$variables, data, formula_env)
    is_index <- option == "subset" && !any(references$functions %in% c("<", "<=", ">", ">=", "==", "!=", "!", "is.na"))
    if (length(values) && !is_index && all(vapply(values, is_column, NA)) && is_consistent(values)) {
      columns[names(values)] <- values
      options[[option]] <- deparse_code(code)
      next
    }
    # Any other option becomes a column of the values that it had.
    if (option == "subset") {
      if (is.unsorted(rows$fitted, strictly = TRUE)) return(inputs)
      column <- seq_len(rows$count) %in% c(rows$fitted, rows$omitted)
    } else {
      column <- replace(rep(NA_real_, rows$count), rows$fitted, frame[[sprintf("(%s)", option)]])
    }
    options[[option]] <- make.unique(c(names(columns), paste0(".", option)))[length(columns) + 1]
    columns[[options[[option]]]] <- column
  }
  c(inputs, list(columns = columns, options = options))
}

# Numbers keep 15 digits, as in R's labels, unless that changes them.
deparse_code <- function(code) {
  attributes(code) <- if (!is.null(names(code))) list(names = names(code))
  format_code <- function(code, ...) paste(trimws(deparse(code, 500L, backtick = TRUE, ...)), collapse = " ")
  text <- format_code(code)
  parsed <- tryCatch(str2lang(text), error = function(error) code)
  precise_control <- c("keepNA", "keepInteger", "niceNames", "digits17")
  precise_text <- format_code(code, control = precise_control)
  if (format_code(parsed, control = precise_control) == precise_text) text else precise_text
}
