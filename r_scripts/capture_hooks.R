# Instrumentation of R's functions, and the record of the files that a script reads. capture.R sources this file.

# Make the function `name` of `namespace` call on_entry(frame) first, and on_exit(frame, value) last. It keeps its own
# frame, so match.call(), parent.frame() and lazy arguments behave as before. `value` is NULL after an error.
instrument_function <- function(namespace, name, on_entry, on_exit = NULL) {
  definition <- get(name, namespace)
  frame <- as.call(list(environment))
  statements <- list(as.call(list(on_entry, frame)))
  if (!is.null(on_exit)) {
    statements[[2]] <- call("on.exit", as.call(list(on_exit, frame, as.call(list(returnValue)))))
  }
  body(definition) <- as.call(c(as.name("{"), statements, body(definition)))
  is_locked <- bindingIsLocked(name, namespace)
  unlockBinding(name, namespace)
  assign(name, definition, namespace)
  if (is_locked) lockBinding(name, namespace)
}

call_on_load <- function(package, callback) {
  force(package)
  setHook(packageEvent(package, "onLoad"), function(...) callback(asNamespace(package)))
}

is_supplied <- function(name, frame) !eval(call("missing", as.name(name)), frame)

# Files -----------------------------------------------------------------------------------------------------------

# The readers of these packages open files from compiled code, without a connection.
READER_PACKAGES <- c(
  "arrow", "data.table", "feather", "foreign", "fst", "haven", "nanoparquet", "openxlsx", "openxlsx2", "qs", "qs2",
  "readODS", "readr", "readstata13", "readxl", "sf", "vroom", "xml2"
)
READER_PATTERN <- "^(read|fread$|vroom$|qread$|qs_read$|st_read$|loadWorkbook$|wb_load$)"
PATH_ARGUMENTS <- c("input", "file", "path", "data_file", "xlsxFile", "dsn", "x")

start_time <- Sys.time()
is_read_by_path <- new.env() # FALSE if the file was opened without a mode, and so may have been written instead
is_noting_file <- FALSE

is_unmodified <- function(paths) {
  information <- file.info(paths, extra_cols = FALSE)
  # A file from a machine with another clock may have a modification time in the future.
  !is.na(information$isdir) & !information$isdir & (information$mtime < start_time | information$mtime > Sys.time())
}

# A file that the script itself wrote is not one of its inputs.
note_files <- function(paths, is_read = TRUE) {
  if (!is.character(paths) || is_noting_file) return()
  is_noting_file <<- TRUE
  on.exit(is_noting_file <<- FALSE)
  paths <- paths[!is.na(paths) & nchar(paths, "bytes") < 1024 & validEnc(paths)]
  paths <- suppressWarnings(sub("^file://", "", paths))
  for (path in suppressWarnings(normalizePath(paths[is_unmodified(paths)]))) {
    is_read_by_path[[path]] <- is_read || isTRUE(is_read_by_path[[path]])
  }
}

note_connection <- function(frame) {
  if (!is_supplied("description", frame)) return()
  description <- frame$description
  mode <- frame$open
  if (is.character(mode) && length(mode) == 1 && !grepl("^[wa]", mode)) note_files(description, nzchar(mode))
}

instrument_readers <- function(namespace) {
  for (name in grep(READER_PATTERN, getNamespaceExports(namespace), value = TRUE)) {
    reader <- get0(name, namespace, mode = "function", inherits = FALSE)
    if (is.null(reader) || isS4(reader)) next
    instrument_function(namespace, name, local({
      arguments <- intersect(names(formals(reader))[1:2], PATH_ARGUMENTS)
      function(frame) for (argument in arguments) if (is_supplied(argument, frame)) note_files(frame[[argument]])
    }))
  }
}

instrument_files <- function() {
  for (name in c("file", "gzfile", "bzfile", "xzfile", "unz")) instrument_function(baseenv(), name, note_connection)
  # Most other packages resolve a path with this function before they pass it to compiled code.
  instrument_function(baseenv(), "normalizePath", function(frame) {
    if (is_supplied("path", frame)) note_files(frame$path, is_read = FALSE)
  })
  for (name in c("source", "sys.source")) {
    instrument_function(baseenv(), name, function(frame) if (is_supplied("file", frame)) note_source_file(frame$file))
  }
  call_on_load("utils", function(namespace) {
    instrument_function(namespace, "unzip", function(frame) note_files(frame$zipfile))
  })
  for (package in READER_PACKAGES) call_on_load(package, instrument_readers)
}

# Whether each of the normalized `paths` belongs to R, to an installed package, to parity or to the operating system.
is_installed_file <- function(paths) {
  packages <- vapply(setdiff(loadedNamespaces(), "base"), function(name) getNamespaceInfo(name, "path"), "")
  directories <- c(R.home(), .libPaths(), packages, settings$source_directory, "/proc", "/sys", "/dev", "/etc")
  prefixes <- paste0(normalizePath(directories, mustWork = FALSE), "/")
  vapply(paths, function(path) any(startsWith(path, prefixes)), NA)
}

list_files_read <- function() {
  paths <- setdiff(names(is_read_by_path), settings$script_path)
  is_read <- vapply(paths, function(path) is_read_by_path[[path]], NA) | is_unmodified(paths)
  paths[is_read & !is_installed_file(paths)]
}

list_package_versions <- function() {
  base_packages <- c(
    "base", "compiler", "datasets", "graphics", "grDevices", "grid", "methods", "parallel", "splines", "stats",
    "stats4", "tcltk", "tools", "utils"
  )
  sapply(setdiff(loadedNamespaces(), base_packages), function(name) getNamespaceVersion(name)[[1]], simplify = FALSE)
}
