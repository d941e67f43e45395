# The life cycle of a captured script, and the requests that R answers after it. capture.R sources this file.

is_serving <- FALSE
jit_level <- 0
exit_status <- NULL # set when the script reaches its end or calls quit()
last_error <- NULL
excess_location <- NULL # of the first fit beyond the limit

start_capture <- function() {
  # R runs this finalizer however the script ends.
  reg.finalizer(capture_env, serve_requests, onexit = TRUE)
  script <- tryCatch(suppressWarnings(parse_source_file(settings$script_path)), error = identity)
  if (inherits(script, "error")) {
    last_error <<- list(condition = script)
    loadNamespace("stats")
    quit("no")
  }
  source_by_path[[settings$script_path]] <<- script
  if (!length(script$expressions)) exit_status <<- 0
  options(device = function(...) grDevices::pdf(NULL)) # the default device would write Rplots.pdf
  call_on_load("stats", instrument_stats)
  instrument_files()
  for (name in c("quit", "q")) instrument_function(baseenv(), name, note_quit)
  # Looking for fits must not force a promise.
  instrument_function(baseenv(), "delayedAssign", function(frame) {
    is_global <- is_supplied("x", frame) && identical(frame$assign.env, globalenv())
    if (is_global) delayed_names <<- union(delayed_names, frame$x)
  })
  addTaskCallback(complete_expression, name = "parity")
  globalCallingHandlers(error = note_error)
}

complete_expression <- function(expression, ...) {
  expressions <- source_by_path[[settings$script_path]]$expressions
  # With options(error = ), R goes on after an expression that fails, and does not call this function for it.
  is_expression <- function(index) index > completed_count && identical(expressions[[index]], expression)
  index <- if (!is.null(last_error)) Find(is_expression, seq_along(expressions))
  completed_count <<- if (is.null(index)) completed_count + 1 else index
  last_error <<- NULL
  load_saved_records()
  note_variable_names()
  if (completed_count >= length(expressions)) note_exit(0)
  TRUE
}

note_quit <- function(frame) {
  if (is_serving) stop("the expression calls quit()", call. = FALSE)
  note_exit(frame$status)
}

note_exit <- function(status) {
  exit_status <<- status
  # The latest finalizer runs first, so requests are answered before packages release their resources.
  reg.finalizer(capture_env, serve_requests, onexit = TRUE)
}

note_error <- function(condition) {
  stack <- summarize_stack(get_call_stack(environment()))
  last_error <<- list(condition = condition, stack = stack)
}

# Requests --------------------------------------------------------------------------------------------------------

# Each message is preceded by its size in bytes, as a double.
serve_requests <- function(...) {
  if (is_serving || Sys.getpid() != main_process_id) return()
  is_serving <<- TRUE
  error_message <- geterrmessage()
  jit_level <<- compiler::enableJIT(0) # compiling code that runs a few times costs more than it saves
  parent.env(capture_env) <- asNamespace("stats")
  source_files(c("lm.R", "serialization.R", "worker.R", "capture_models.R"))
  paths <- file.path("/dev/fd", strsplit(settings$pipes, " ")[[1]])
  requests <- file(paths[1], "rb", raw = TRUE)
  responses <- file(paths[2], "wb", raw = TRUE)
  flush(stdout())
  while (length(size <- readBin(requests, "double"))) {
    request <- decode_message(readBin(requests, "raw", size))
    payloads <- encode_or_fail(switch(request$case$task,
      outcome = list(describe_outcome(request$case$definitions, error_message)),
      models = describe_script_records(as.integer(request$case$process_count)),
      evaluate = evaluate_in_child(request)
    ))
    writeBin(as.double(length(payloads)), responses)
    for (payload in payloads) writeBin(c(8 * length(payload), payload), responses)
    flush(responses)
  }
  close(requests)
  close(responses)
}

encode_or_fail <- function(messages, location = NULL) {
  encode <- function(message) if (is.list(message)) encode_message(message) else message
  tryCatch(
    suppressWarnings(lapply(messages, encode)),
    error = function(error) list(encode(list(about = describe_error(error), location = describe_location(location))))
  )
}

describe_error <- function(condition) {
  list(
    failure = paste(conditionMessage(condition), collapse = "\n"),
    missing_package = if (inherits(condition, "packageNotFoundError")) condition$package
  )
}

describe_location <- function(location) list(path = location$path, line = location$line)

describe_dependencies <- function() list(files = list(paths = list_files_read()), packages = list_package_versions())

describe_outcome <- function(definitions, error_message) {
  define_quantities(definitions)
  load_saved_records()
  note_variable_names()
  about <- list(version = as.character(getRversion()), status = exit_status, fit_count = script_fit_count)
  location <- excess_location
  has_failed <- is.null(exit_status) || !is.null(last_error)
  if (has_failed) {
    error <- last_error
    if (is.null(error)) { # no handler runs after a stack overflow or an interrupt
      error <- list(condition = simpleError(trimws(error_message)), stack = list(top_index = completed_count + 1))
    }
    about <- c(about, describe_error(error$condition))
    location <- if (!is.null(error$stack)) locate_call(error$stack)
  }
  c(list(about = about, location = describe_location(location)), describe_dependencies())
}

# The child process takes every side effect with it: assignments, options, loaded packages and the random seed.
evaluate_in_child <- function(request) {
  job <- parallel::mcparallel(encode_or_fail(evaluate_code(request)), mc.set.seed = FALSE)
  payloads <- parallel::mccollect(job)[[1]]
  if (!is.list(payloads)) stop("R's process died while it evaluated the expression")
  payloads
}

evaluate_code <- function(request) {
  scope <- new.env(parent = globalenv())
  if (!is.null(request$case[["rows"]])) scope$data <- make_data_frame(request[["data"]], request$case$rows)
  expressions <- parse(text = request$case$code, keep.source = FALSE, encoding = "UTF-8")
  compiler::enableJIT(jit_level)
  value <- eval(expressions, scope)
  compiler::enableJIT(0)
  dependencies <- describe_dependencies()
  if (is_linear_model(value)) return(list(c(dependencies, list(about = list(kind = "model"))), describe_fit(value)))
  source_files("values.R")
  list(c(dependencies, list(about = list(kind = "value"))), describe_value(value))
}
