# The record of each call of lm: whose code made it, and which variables hold its result. capture.R sources this file.
#
# lm's model frame, model matrix and data are taken from the calls that it makes, so no argument is evaluated twice.

# Functions of these packages only call what they are given, so a fit that they make belongs to their caller.
FORWARDING_PACKAGES <- c(
  "base", "data.table", "dplyr", "foreach", "furrr", "future.apply", "magrittr", "parallel", "pbapply", "plyr", "purrr",
  "rlang", "withr"
)
MAX_PACKAGE_FIT_COUNT <- 32
MAX_LIST_DEPTH <- 4
MAX_LIST_LENGTH <- 2000

main_process_id <- Sys.getpid()
active_record <- NULL # of the innermost call of lm that has not returned
script_records <- list()
script_fit_count <- 0
package_records <- list() # the latest fits of packages, such as step's, since an expression may ask for one
record_table <- NULL
delayed_names <- character()

instrument_stats <- function(namespace) {
  # From here on, stats' functions and methods take precedence over any that the script defines.
  parent.env(capture_env) <- namespace
  instrument_function(namespace, "lm", begin_fit, end_fit)
  instrument_function(namespace, "model.frame", begin_model_frame, end_model_frame)
  instrument_function(namespace, "model.matrix", function(frame) NULL, end_model_matrix)
}

begin_fit <- function(frame) {
  active_record <<- list2env(list(outer_record = active_record), parent = emptyenv())
}

begin_model_frame <- function(frame) {
  if (!is.null(active_record) && is.null(active_record$arguments_env)) active_record$arguments_env <- frame
}

end_model_frame <- function(frame, value) {
  if (identical(active_record$arguments_env, frame)) active_record$model_frame <- value
}

end_model_matrix <- function(frame, value) {
  if (!is.null(active_record$model_frame) && is.null(active_record$design)) active_record$design <- value
}

# The value of the argument `name` among the dots of `frame`.
get_dots_argument <- function(frame, name) {
  index <- match(name, eval(quote(...names()), frame))
  if (!is.na(index)) eval(call("...elt", index), frame)
}

end_fit <- function(frame, fit) {
  record <- active_record
  active_record <<- record$outer_record
  if (!inherits(fit, "lm")) return()
  stack <- get_call_stack(frame)
  record$fit <- fit
  record$tol <- if (is.null(fit[["qr"]])) get_dots_argument(frame, "tol") else fit$qr$tol
  record$inputs <- tryCatch(suppressWarnings(collect_call_inputs(record)), error = function(error) NULL)
  record$arguments_env <- record$outer_record <- NULL
  if (isNamespaceLoaded("data.table")) { # its := modifies columns in place
    record$inputs <- copy_deeply(record$inputs)
    record$model_frame[] <- copy_deeply(lapply(record$model_frame, identity))
  }
  if (is.null(record_table)) record_table <<- utils::hashtab("address")
  utils::sethash(record_table, fit$residuals, record)
  if (is_script_call(stack)) add_script_record(record, stack) else add_package_record(record)
}

copy_deeply <- function(value) unserialize(serialize(value, NULL, xdr = FALSE))

# The residuals identify a fit by their address, even after the script has changed another of its elements.
find_record <- function(fit) {
  if (!is.null(record_table) && is.list(fit)) utils::gethash(record_table, .subset2(fit, "residuals"))
}

add_package_record <- function(record) {
  package_records <<- c(package_records, record)
  if (length(package_records) <= MAX_PACKAGE_FIT_COUNT) return()
  oldest <- package_records[[1]]
  package_records[[1]] <<- NULL
  if (is.null(oldest$variable_names)) utils::remhash(record_table, oldest$fit$residuals)
}

add_script_record <- function(record, stack) {
  if (is_serving) return()
  script_fit_count <<- script_fit_count + 1
  if (script_fit_count > as.numeric(settings$max_fit_count)) {
    add_package_record(record)
    if (Sys.getpid() == main_process_id) {
      if (is.null(excess_location)) excess_location <<- locate_call(summarize_stack(stack))
      if (nzchar(settings$stops_at_limit)) quit("no", runLast = FALSE)
      return()
    }
  }
  record$stack <- summarize_stack(stack)
  if (Sys.getpid() == main_process_id) script_records[[length(script_records) + 1]] <<- record else save_record(record)
}

# Forked processes --------------------------------------------------------------------------------------------------

# A fit in a child of mclapply() reaches the main process through a file in R's temporary directory.
get_record_directory <- function() file.path(dirname(tempdir()), "records")

save_record <- function(record) {
  dir.create(get_record_directory(), showWarnings = FALSE)
  path <- file.path(get_record_directory(), sprintf("%010d-%010d", Sys.getpid(), script_fit_count))
  saveRDS(as.list(record), path, compress = FALSE)
}

load_saved_records <- function() {
  for (path in list.files(get_record_directory(), full.names = TRUE)) {
    record <- list2env(readRDS(path), parent = emptyenv())
    unlink(path)
    record$is_copy <- TRUE
    script_records[[length(script_records) + 1]] <<- record
    script_fit_count <<- script_fit_count + 1
  }
}

# Attribution -----------------------------------------------------------------------------------------------------

# The call stack up to the function whose environment is `frame`.
get_call_stack <- function(frame) {
  frames <- as.list(sys.frames())
  indices <- seq_len(Position(function(candidate) identical(candidate, frame), frames))
  list(
    calls = as.list(sys.calls())[indices], frames = frames[indices], parents = sys.parents()[indices],
    functions = lapply(indices, sys.function)
  )
}

get_package_name <- function(definition) {
  if (is.primitive(definition)) return("base")
  top_env <- topenv(environment(definition))
  if (isNamespace(top_env)) getNamespaceName(top_env)[[1]] else ""
}

is_script_call <- function(stack) {
  index <- length(stack$calls)
  if (is_called_by_script(stack, index)) return(TRUE)
  # A package may evaluate code that the script passed to it. A refit differs from that in naming its formula.
  call <- stack$calls[[index]]
  !identical(names(call)[2], "formula") && length(find_call_sites(call)) > 0 && get_call_name(call) == "lm"
}

# Follow the callers of frame `index`, through forwarding functions, to the script or to another package.
is_called_by_script <- function(stack, index) {
  parent <- stack$parents[index]
  previous <- if (index > 1) stack$functions[[index - 1]]
  # step() and others evaluate their calls in the script's environment, so the caller of eval() is what counts.
  # eval() has two frames: that of its closure, and that of the evaluation.
  if (is.primitive(previous) && index > 2) return(is_called_by_script(stack, index - 2))
  if (identical(previous, do.call)) return(is_called_by_script(stack, index - 1))
  if (parent == 0) return(TRUE)
  if (parent >= index) { # the calling environment is not a frame: it is a data mask, or its function has returned
    caller_env <- do.call(parent.frame, list(), envir = stack$frames[[index]])
    return(!isNamespace(topenv(caller_env)))
  }
  caller <- stack$functions[[parent]]
  if (is.primitive(caller)) return(is_called_by_script(stack, parent - 1))
  package <- get_package_name(caller)
  if (package == "") return(TRUE)
  is_forwarding <- package %in% FORWARDING_PACKAGES || identical(caller, update.default)
  is_forwarding && is_called_by_script(stack, parent)
}

# Variable names --------------------------------------------------------------------------------------------------

# Add the name of each global variable, or element of a list, that now holds a fit.
note_variable_names <- function() {
  if (is.null(record_table) && !length(script_records)) return()
  for (name in sort(setdiff(names(globalenv()), delayed_names), method = "radix")) {
    if (bindingIsActive(name, globalenv())) next
    if (is.list(globalenv()[[name]])) note_fit_names(globalenv()[[name]], name, 0)
  }
}

note_fit_names <- function(value, name, depth) {
  if (inherits(value, "lm")) {
    record <- find_record(value)
    if (is.null(record)) {
      is_original <- function(record) isTRUE(record$is_copy) && identical(record$fit$residuals, value[["residuals"]])
      record <- Find(is_original, script_records)
    }
    if (!is.null(record)) record$variable_names <- union(record$variable_names, name)
    return()
  }
  elements <- unclass(value)
  if (depth >= MAX_LIST_DEPTH || length(elements) > MAX_LIST_LENGTH) return()
  for (index in which(vapply(elements, is.list, NA))) {
    note_fit_names(elements[[index]], format_element_name(name, names(elements)[index], index), depth + 1)
  }
}

format_element_name <- function(list_name, label, index) {
  if (is.null(label) || is.na(label) || !nzchar(label)) return(sprintf("%s[[%d]]", list_name, index))
  if (make.names(label) == label) paste0(list_name, "$", label) else sprintf("%s[[%s]]", list_name, deparse(label))
}
