# The request handlers of the R worker process.
# parity/references/r/worker.py sources this file after the other scripts that live.py lists, and calls
# handle_request() for each message. One vector goes in and one comes out, so no converter of rpy2 touches the data.

make_data_frame <- function(columns, row_count) {
  structure(
    as.list(columns),
    names = as.character(names(columns)), row.names = c(NA, -as.integer(row_count)), class = "data.frame"
  )
}

# Switch to Unicode collation if the locale lacks it, and return the resulting order of four letters.
configure_collation <- function() {
  expected_order <- "a b B Z"
  get_order <- function() paste(sort(c("Z", "B", "b", "a")), collapse = " ")
  if (get_order() != expected_order && capabilities("ICU")) icuSetCollate(locale = "root")
  if (get_order() != expected_order) suppressWarnings(Sys.setlocale("LC_COLLATE", "en_US.UTF-8"))
  get_order()
}

handle_start <- function(settings) {
  allowed_functions_env <<- make_formula_env(settings$names, settings$packages)
  summary_functions <<- settings$summary_functions
  define_quantities(settings$definitions)
  list(about = list(version = as.character(getRversion()), collation = configure_collation()))
}

# A stored contrast belongs to the levels that the factor had in its file.
attach_stored_contrasts <- function(columns, contrasts, stored_levels) {
  for (name in names(contrasts)) {
    if (!identical(levels(columns[[name]]), stored_levels[[name]])) next
    attr(columns[[name]], "contrasts") <- contrasts[[name]]
  }
  columns
}

# The index of the column that make.names() spells as `name`, if there is one and no column has that very name.
find_spelled_column <- function(name, column_names) {
  index <- if (!name %in% c(column_names, ".")) which(make.names(column_names) == name)
  if (length(index) > 1) stop(name, " is R's spelling of several columns: ", toString(column_names[index]))
  index
}

# Give a column the spelling that the formula uses. It keeps its own name only if the formula uses both.
apply_r_spellings <- function(columns, formula_names) {
  column_names <- names(columns)
  for (name in formula_names) {
    for (index in find_spelled_column(name, column_names)) {
      if (column_names[index] %in% formula_names) columns[[name]] <- columns[[index]] else names(columns)[index] <- name
    }
  }
  columns
}

# Rewrite the code of an option to use `new_names`, so that its spellings do not affect the names within `.`.
respell_option <- function(code, column_names, new_names) {
  expression <- parse_argument(code)
  replacements <- list()
  for (name in all.vars(expression)) {
    index <- c(which(column_names == name), find_spelled_column(name, column_names))
    if (length(index)) replacements[[name]] <- as.name(new_names[index])
  }
  rewritten <- do.call(substitute, list(expression, replacements))
  deparse1(rewritten, "\n", backtick = TRUE, control = c("keepInteger", "keepNA", "hexNumeric"))
}

handle_lm <- function(request) {
  case <- request$case
  columns <- attach_stored_contrasts(request[["data"]], request[["stored_contrasts"]], request[["stored_levels"]])
  new_columns <- request[["new"]]
  if (!is.null(formula_names <- case[["formula_names"]])) {
    column_names <- names(columns)
    columns <- apply_r_spellings(columns, formula_names)
    new_columns <- apply_r_spellings(new_columns, formula_names)
    for (option in intersect(c("weights", "subset", "offset"), names(case))) {
      case[[option]] <- respell_option(case[[option]], column_names, names(columns))
    }
  }
  case$data <- make_data_frame(columns, case$rows)
  if (!is.null(case$new_rows)) case$new <- make_data_frame(new_columns, case$new_rows)
  case$contrasts <- request$contrasts
  case$cluster <- request[["cluster"]]
  formula_env <- new.env(parent = allowed_functions_env)
  for (table_name in case$tables) formula_env[[table_name]] <- case$data
  compute_result(case, formula_env)
}

# Describe the columns as R holds them, so that tests can detect any loss in transfer.
handle_echo <- function(columns) {
  is_categorical <- function(column) is.factor(column) || is.character(column)
  get_values <- function(column) if (is_categorical(column)) as.character(column[!is.na(column)]) else unclass(column)
  list(
    values = lapply(columns, get_values),
    levels = lapply(columns, function(column) if (is_categorical(column)) levels(as.factor(column))),
    missing = lapply(columns, is.na),
    classes = lapply(columns, function(column) class(column)[1])
  )
}

dispatch_request <- function(request) {
  switch(request$case$task,
    start = handle_start(request$case),
    lm = handle_lm(request),
    echo = handle_echo(request$data),
    stop("the request has the unknown task ", request$case$task)
  )
}

handle_request <- function(bytes) {
  tryCatch(
    encode_message(dispatch_request(decode_message(bytes))),
    error = function(error) encode_message(list(about = list(failure = conditionMessage(error))))
  )
}
