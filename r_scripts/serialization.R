# The binary format of messages to and from Python. parity/references/r/serialization.py is the other end.
# A message is a list of entries, each with a section, a name, a type, doubles and strings.
# Usage:  Rscript serialization.R   encodes and decodes an example.

# For text and factors, `numbers` holds indices into `labels`. R merges levels whose labels are equal.
make_typed_vector <- function(type, numbers, labels) {
  switch(type,
    strings = labels,
    double = numbers,
    integer = as.integer(numbers),
    logical = as.logical(numbers),
    text = labels[numbers],
    factor = ,
    ordered = factor(as.integer(numbers), seq_along(labels), labels, ordered = type == "ordered"),
    date = .Date(numbers),
    time = .POSIXct(numbers, "UTC"),
    duration = .difftime(numbers, "secs"),
    stop("the message has an entry of unknown type ", type)
  )
}

# Return a list of sections, each a named list of vectors.
decode_message <- function(bytes) {
  stream <- rawConnection(bytes)
  on.exit(close(stream))
  entry_count <- readBin(stream, "integer")
  sizes <- matrix(readBin(stream, "integer", 4 * entry_count), 4)
  number_counts <- sizes[1, ]
  label_counts <- sizes[2, ]
  row_counts <- sizes[3, ] # -1 unless the entry is a matrix
  strings <- readBin(stream, "character", 3 * entry_count + sum(label_counts))
  Encoding(strings) <- "UTF-8"
  seek(stream, length(bytes) - 8 * sum(as.double(number_counts)))

  message <- list()
  string_offset <- 0
  numeric_levels <- NULL
  for (index in seq_len(entry_count)) {
    section <- strings[string_offset + 1]
    name <- strings[string_offset + 2]
    type <- strings[string_offset + 3]
    labels <- strings[string_offset + 3 + seq_len(label_counts[index])]
    string_offset <- string_offset + 3 + label_counts[index]
    numbers <- readBin(stream, "double", number_counts[index])
    numbers[is.na(numbers)] <- NA

    # An entry in the section "levels" holds the levels of the factor that follows it.
    if (!is.null(numeric_levels)) labels <- as.character(numeric_levels)
    value <- make_typed_vector(type, numbers, labels)
    numeric_levels <- if (section == "levels") value
    if (row_counts[index] >= 0) {
      value <- matrix(value, row_counts[index], dimnames = list(NULL, if (length(labels)) labels))
    }
    message[[section]] <- c(message[[section]], setNames(list(value), name))
  }
  message
}

# Return the bytes as a vector of doubles, because rpy2 exposes the memory of those but not of a raw vector.
encode_message <- function(message) {
  values <- unlist(unname(message), recursive = FALSE)
  sections <- rep(names(message), lengths(message))
  strings <- numbers <- vector("list", length(values))
  sizes <- matrix(-1L, 4, length(values))
  for (index in seq_along(values)) {
    value <- values[[index]]
    is_text <- is.character(value) || is.null(value)
    type <- if (is_text) "strings" else "double"
    strings[[index]] <- c(sections[index], names(values)[index], type, if (is_text) value)
    if (!is_text) numbers[[index]] <- as.double(value)
    sizes[1:2, index] <- c(length(numbers[[index]]), length(strings[[index]]) - 3L)
    if (is.matrix(value)) sizes[3:4, index] <- dim(value)
  }
  size_bytes <- writeBin(c(length(values), sizes), raw())
  string_bytes <- writeBin(enc2utf8(unlist(strings)), raw(), useBytes = TRUE)
  header <- c(size_bytes, string_bytes)
  padded_header <- readBin(c(header, raw(7)), "double", ceiling(length(header) / 8))
  c(padded_header, unlist(numbers))
}

if (sys.nframe() == 0) {
  list(data = list(x = c(0.1, NA), label = c("a", "B"))) |> encode_message() |> writeBin(raw()) |> decode_message() |> str()
}
