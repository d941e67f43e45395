# Describe any R value as a message for encode_message(). parity/references/scripts/values.py is the other end.
# The value and each element of a list, depth first, become the sections value_1, value_2 and so on.
# Usage:  Rscript values.R   describes the result of a t-test.

get_value_kind <- function(value) {
  if (is.null(value)) return("null")
  if (isS4(value)) return("s4")
  if (is.data.frame(value)) return("data frame")
  if (is.list(value)) return("list")
  if (!is.atomic(value) || inherits(value, "integer64")) return("opaque") # integer64 stores its bits in doubles
  if (is.factor(value)) return(if (is.ordered(value)) "ordered" else "factor")
  if (is.character(value)) return("character")
  if (inherits(value, "Date")) return("date")
  if (inherits(value, "POSIXct")) return("time")
  if (inherits(value, "difftime")) return("duration")
  if (is.raw(value)) "integer" else typeof(value)
}

# Return the entries `shape` and, for each axis that has labels, `labels_1`, `labels_2` and so on.
describe_axes <- function(value, kind) {
  plain <- unclass(value)
  if (kind == "data frame") {
    shape <- c(.row_names_info(value, 2L), length(plain))
    row_names <- attr(value, "row.names")
    labels <- list(if (!identical(row_names, seq_len(shape[1]))) row_names, names(plain))
  } else if (is.null(dim(plain)) || kind == "list") {
    shape <- length(plain)
    labels <- list(names(plain))
  } else {
    shape <- unname(dim(plain))
    labels <- dimnames(plain)
  }
  entries <- list(shape = shape)
  for (axis in seq_along(labels)) {
    if (!is.null(labels[[axis]])) entries[[paste0("labels_", axis)]] <- as.character(labels[[axis]])
  }
  entries
}

# The positions of NA are sent separately, because the message does not distinguish NA from NaN or from "NA".
describe_elements <- function(value, kind) {
  elements <- unclass(value)
  attributes(elements) <- NULL
  if (is.raw(elements)) elements <- as.integer(elements)
  is_nan <- if (is.character(elements)) FALSE else is.nan(elements)
  entries <- list(na_positions = which(is.na(elements) & !is_nan))
  entries$elements <- if (kind == "complex") Re(elements) else elements
  if (kind == "complex") entries$imaginary <- Im(elements)
  if (is.factor(value)) entries$levels <- as.character(levels(value))
  if (kind == "duration") entries$units <- attr(value, "units")
  entries
}

list_value_sections <- function(value) {
  if (inherits(value, "POSIXlt")) value <- as.POSIXct(value)
  kind <- get_value_kind(value)
  section <- list(kind = kind, class = as.character(class(value)))
  if (kind %in% c("null", "s4", "opaque")) return(list(section))
  section <- c(section, describe_axes(value, kind))
  if (!kind %in% c("list", "data frame")) return(list(c(section, describe_elements(value, kind))))
  # A list of formal arguments holds the empty symbol, which cannot be evaluated.
  elements <- as.list(unclass(value))
  elements[vapply(elements, is.symbol, NA)] <- list(quote(symbol))
  c(list(section), unlist(unname(lapply(elements, list_value_sections)), recursive = FALSE))
}

describe_value <- function(value) {
  sections <- list_value_sections(value)
  names(sections) <- paste0("value_", seq_along(sections))
  sections
}

if (sys.nframe() == 0) str(describe_value(t.test(extra ~ group, sleep)))
