# Captures the lm fits of a user's script, and then answers requests from parity/references/scripts/runner.py.
#
# Rscript runs the script itself, so that its arguments, call stack and output are as usual. R sources this file first,
# because the environment variable R_TESTS names it. Nothing is assigned in the global environment.

local(envir = new.env(parent = .BaseNamespaceEnv), {
  settings <- as.list(Sys.getenv(paste0("PARITY_CAPTURE_", c("SOURCES", "SCRIPT", "PIPES", "LIMIT", "STOPS"))))
  Sys.unsetenv(c("R_TESTS", names(settings))) # an R process that the script starts is not captured
  names(settings) <- c("source_directory", "script_path", "pipes", "max_fit_count", "stops_at_limit")
  capture_env <- environment()
  source_files <- function(names) {
    for (path in file.path(settings$source_directory, names)) eval(parse(path, keep.source = FALSE), capture_env)
  }
  source_files(sprintf("capture_%s.R", c("hooks", "fits", "inputs", "locations", "session")))
  start_capture()
})
