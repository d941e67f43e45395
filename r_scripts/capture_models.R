# The message that describes a captured fit. parity/references/scripts/models.py decodes it.
# capture_session.R sources this file after the script has ended.

STANDARD_CONTRASTS <- c("contr.treatment", "contr.sum", "contr.helmert", "contr.poly", "contr.SAS")
MIN_FITS_PER_PROCESS <- 10

is_linear_model <- function(value) inherits(value, "lm") && all(class(value) %in% c("lm", "mlm", "aov", "maov"))

describe_script_records <- function(max_process_count) {
  # Identical calls are told apart by their order, so locations cannot be found in parallel.
  for (record in script_records) record$location <- locate_call(record$stack)
  process_count <- max(1, min(max_process_count, length(script_records) %/% MIN_FITS_PER_PROCESS))
  encode_record <- function(record) encode_or_fail(list(describe_fit(record$fit, record)), record$location)[[1]]
  payloads <- parallel::mclapply(script_records, encode_record, mc.cores = process_count, mc.set.seed = FALSE)
  if (!all(vapply(payloads, is.double, NA))) stop("an R process died; the system may have run out of memory")
  payloads
}

# A fit without a record was not made in this process: it was loaded from a file, for example.
describe_fit <- function(fit, record = find_record(fit)) {
  if (is.null(record)) {
    record <- list(model_frame = model.frame(fit), tol = fit[["qr"]]$tol)
    if (length(fit$coefficients)) record$design <- model.matrix(fit)
  }
  location <- record$location
  if (is.null(location) && !is.null(record$stack)) location <- locate_call(record$stack)
  tol <- if (is.null(record$tol)) formals(lm.fit)$tol else record$tol
  frame <- record$model_frame
  fit <- complete_fit(fit, record, tol)
  values <- evaluate_groups(quantity_groups, fit, list(), emptyenv())
  contrasts <- select_contrasts(fit, frame)
  inputs <- record$inputs
  has_case <- length(inputs$columns) > 0 && !anyNA(contrasts) && all(vapply(inputs$columns, NCOL, 0) == 1)
  about <- list(
    formula = deparse_code(formula(fit$terms)), variable_names = union(record$variable_names, location$targets),
    term_labels = attr(fit$terms, "term.labels"), has_intercept = attr(fit$terms, "intercept"), tol = tol,
    row_labels = row.names(frame), has_case = has_case, case_rows = inputs$rows
  )
  case <- if (has_case) c(describe_table("data", inputs$columns), describe_contrasts(contrasts), inputs["options"])
  c(
    list(
      about = about, location = describe_location(location), values = values,
      inputs = collect_inputs(fit, list(), emptyenv())
    ),
    describe_table("frame", frame),
    describe_table("unused", lapply(inputs$unused, select_rows, inputs$rows)),
    describe_table("variables", lapply(inputs$variables, select_rows, inputs$rows)),
    case
  )
}

# The fit with everything that the definitions use, so that none of them evaluates the script's code again.
complete_fit <- function(fit, record, tol) {
  class(fit) <- intersect(class(fit), c("mlm", "lm"))
  fit$model <- structure(record$model_frame, row.names = seq_len(nrow(record$model_frame)))
  if (is.character(fit$model[[1]])) storage.mode(fit$model[[1]]) <- "double" # as lm does
  fit[["x"]] <- record$design
  if (is.null(fit$assign)) fit$assign <- attr(record$design, "assign") # absent if every weight is zero
  if (is.null(fit[["qr"]]) && !is.null(record$design) && length(fit$residuals)) {
    weights <- if (is.null(fit$weights)) rep(1, nrow(fit$model)) else fit$weights
    fit$qr <- lm.wfit(record$design, model.response(fit$model, "numeric"), weights, tol = tol)$qr
  }
  fit
}

# The contrasts that differ from R's defaults. NA stands for a function of the script's own.
select_contrasts <- function(fit, frame) {
  contrasts <- list()
  for (name in names(fit$contrasts)) {
    contrast <- fit$contrasts[[name]]
    default <- if (is.ordered(frame[[name]])) "contr.poly" else "contr.treatment"
    if (identical(contrast, default) || startsWith(name, "C(")) next
    is_custom <- is.character(contrast) && !contrast %in% STANDARD_CONTRASTS
    contrasts[[name]] <- if (is_custom) NA else if (is.character(contrast)) contrast else as.matrix(contrast)
  }
  contrasts
}

describe_contrasts <- function(contrasts) list(contrasts = contrasts, contrast_labels = lapply(contrasts, colnames))

# Sections with the names, types, numbers and labels of the columns. A matrix becomes one column for each of its own.
describe_table <- function(section, table) {
  columns <- list()
  for (index in seq_along(table)) {
    column <- .subset2(table, index)
    name <- names(table)[index]
    if (length(dim(column)) != 2) {
      columns <- c(columns, setNames(list(column), name))
      next
    }
    suffixes <- if (ncol(column) == 1) "" else colnames(column, do.NULL = FALSE, prefix = "")
    matrix_columns <- lapply(seq_len(ncol(column)), function(index) unclass(column)[, index])
    columns <- c(columns, setNames(matrix_columns, paste0(name, suffixes)))
  }
  types <- vapply(columns, get_column_type, "")
  get_labels <- function(column, type) if (type == "text") sort(unique(as.character(column))) else levels(column)
  labels <- Map(get_labels, columns, types)
  get_numbers <- function(column, type, labels) {
    if (type == "text") match(as.character(column), labels) else as.double(unclass(column))
  }
  numbers <- Map(get_numbers, columns, types, labels)
  keys <- as.character(seq_along(columns))
  sections <- list(list(names = names(columns), types = unname(types)), setNames(numbers, keys), setNames(labels, keys))
  setNames(sections, paste0(section, c("", "_numbers", "_labels")))
}

get_column_type <- function(column) {
  if (is.factor(column)) return(if (is.ordered(column)) "ordered" else "factor")
  if (inherits(column, "Date")) return("date")
  if (inherits(column, "POSIXct")) return("time")
  if (typeof(column) %in% c("double", "integer", "logical")) typeof(column) else "text"
}
