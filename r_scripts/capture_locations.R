# The file and line of a call. capture.R sources this file.
#
# Source references would change how the script's functions print, so a call is looked up in the parsed files instead.

source_by_path <- list()
completed_count <- 0 # of the script's top-level expressions
use_count_by_sites <- new.env()

parse_source_file <- function(path) {
  previous_options <- options(keep.parse.data = TRUE)
  on.exit(options(previous_options))
  lines <- readLines(path, warn = FALSE)
  source <- new.env()
  source$path <- path
  source$expressions <- parse(text = lines, keep.source = FALSE, srcfile = path)
  source$lines <- lines
  source$sites_by_name <- list()
  source
}

note_source_file <- function(path) {
  if (!is.character(path) || length(path) != 1 || !file.exists(path)) return()
  path <- normalizePath(path)
  if (is_installed_file(path)) return()
  source <- tryCatch(suppressWarnings(parse_source_file(path)), error = function(error) NULL)
  if (!is.null(source)) source_by_path[[path]] <<- source
}

# The syntax tree with positions. It is built on first use, since most files have no fit.
get_parse_data <- function(source) {
  if (is.null(source$parse_data)) {
    previous_options <- options(keep.parse.data = TRUE)
    on.exit(options(previous_options))
    located <- suppressWarnings(parse(text = source$lines, keep.source = TRUE))
    source$first_lines <- vapply(attr(located, "srcref"), `[`, 0L, 7)
    parse_data <- utils::getParseData(located)
    source$parse_data <- parse_data[parse_data$token != "COMMENT", ]
    attr(source$parse_data, "srcfile") <- attr(parse_data, "srcfile")
  }
  source$parse_data
}

get_call_name <- function(call) {
  callee <- if (is.call(call)) call[[1]]
  if (is.call(callee) && is.name(callee[[1]]) && as.character(callee[[1]]) %in% c("::", ":::")) callee <- callee[[3]]
  if (is.name(callee)) as.character(callee) else ""
}

# Describe each call of the function `name` in `source`.
list_call_sites <- function(source, name) {
  if (!any(grepl(name, source$lines, fixed = TRUE, useBytes = TRUE))) return(list())
  data <- get_parse_data(source)
  get_parent <- function(id) c(data$parent[data$id == id], 0)[1]
  get_children <- function(id) which(data$parent == id & id > 0)
  parse_node <- function(id) {
    tryCatch(str2lang(paste0("(", utils::getParseText(data, id), "\n)"))[[2]], error = function(error) NULL)
  }
  describe_site <- function(row) {
    id <- get_parent(data$parent[row])
    calls <- list(parse_node(id))
    siblings <- get_children(get_parent(id))
    if (length(siblings) == 3 && data$id[siblings[3]] == id && data$token[siblings[2]] %in% c("PIPE", "SPECIAL")) {
      id <- get_parent(id)
      is_native_pipe <- data$token[siblings[2]] == "PIPE"
      calls[[2]] <- if (is_native_pipe) parse_node(id) else as.call(append(as.list(calls[[1]]), quote(.), 1))
      siblings <- get_children(get_parent(id))
    }
    target <- NULL
    if (length(siblings) == 3 && data$token[siblings[2]] %in% c("LEFT_ASSIGN", "EQ_ASSIGN", "RIGHT_ASSIGN")) {
      target <- parse_node(data$id[siblings[if (data$token[siblings[2]] == "RIGHT_ASSIGN") 3 else 1]])
    }
    function_id <- top_id <- id
    while (get_parent(top_id) > 0) top_id <- get_parent(top_id)
    while (function_id > 0 && !data$token[get_children(function_id)[1]] %in% c("FUNCTION", "'\\\\'")) {
      function_id <- get_parent(function_id)
    }
    list(
      path = source$path, line = data$line1[row], key = paste(source$path, id), calls = calls, target = target,
      top_index = match(top_id, data$id[data$parent == 0 & !data$terminal]),
      function_body = if (function_id > 0) parse_node(function_id)[[3]]
    )
  }
  lapply(which(data$token == "SYMBOL_FUNCTION_CALL" & data$text == name), describe_site)
}

# Compare code as text, which ignores source references. The limit keeps a call that holds data cheap.
format_call_key <- function(code) deparse(code, 500L, nlines = 50, control = c("keepInteger", "showAttributes"))

find_call_sites <- function(call) {
  name <- get_call_name(call)
  if (!nzchar(name)) return(list())
  key <- NULL
  matches <- list()
  for (source in source_by_path) {
    if (is.null(source$sites_by_name[[name]])) {
      add_keys <- function(site) c(site, list(call_keys = lapply(site$calls, format_call_key)))
      source$sites_by_name[[name]] <- lapply(list_call_sites(source, name), add_keys)
    }
    for (site in source$sites_by_name[[name]]) {
      if (is.null(key)) key <- format_call_key(call)
      if (any(vapply(site$call_keys, identical, NA, key))) matches[[length(matches) + 1]] <- site
    }
  }
  matches
}

# What locate_call() needs, without the frames, whose variables need not stay in memory.
summarize_stack <- function(stack) {
  is_script_function <- vapply(stack$functions, get_package_name, "") == ""
  list(
    calls = lapply(stack$calls, `attr<-`, "srcref", NULL), top_index = completed_count + 1,
    bodies = Map(function(definition, is_kept) if (is_kept) body(definition), stack$functions, is_script_function)
  )
}

# Choose among identical calls: by the running function, then by the running top-level expression, then in rotation.
select_call_site <- function(sites, stack, index) {
  narrow <- function(predicate) {
    matches <- Filter(predicate, sites)
    if (length(matches)) sites <<- matches
    length(matches) > 0
  }
  if (length(sites) == 1) return(sites[[1]])
  is_in_function <- FALSE
  for (body in rev(Filter(Negate(is.null), stack$bodies[seq_len(index - 1)]))) {
    key <- format_call_key(body)
    is_in_function <- narrow(function(site) identical(format_call_key(site$function_body), key))
    if (is_in_function) break
  }
  if (!is_in_function) narrow(function(site) is.null(site$function_body))
  if (!narrow(function(site) site$path == settings$script_path && isTRUE(site$top_index == stack$top_index))) {
    if (!is_in_function) narrow(function(site) site$path != settings$script_path)
  }
  key <- paste(sites[[1]]$key, length(sites))
  use_count <- get0(key, use_count_by_sites, inherits = FALSE, ifnotfound = 0)
  use_count_by_sites[[key]] <- use_count + 1
  sites[[use_count %% length(sites) + 1]]
}

# Whether `code`, the body of a function, ends with the call at `site` or with the variable that it is assigned to.
is_returned <- function(site, code = site$function_body) {
  if (get_call_name(code) %in% c("{", "return", "invisible")) return(is_returned(site, code[[length(code)]]))
  !is.null(code) && (identical(code, site$target) || any(vapply(site$calls, identical, NA, code)))
}

# The innermost call of `stack` that is written in the script or in a sourced file, and the variables assigned from it.
locate_call <- function(stack) {
  location <- NULL
  for (index in rev(seq_along(stack$calls))) {
    if (!is.null(location) && is.null(stack$bodies[[index]])) next
    sites <- find_call_sites(stack$calls[[index]])
    if (!length(sites)) {
      if (is.null(location)) next else break
    }
    site <- select_call_site(sites, stack, index)
    if (is.null(location)) {
      location <- site[c("path", "line")]
      if (!get_call_name(stack$calls[[index]]) %in% c("lm", "update", "do.call")) break
    }
    location$targets <- c(format_target(site$target), location$targets)
    if (!is_returned(site)) break
  }
  if (!is.null(location)) return(location)
  script <- source_by_path[[settings$script_path]]
  get_parse_data(script)
  list(path = script$path, line = script$first_lines[min(stack$top_index, length(script$first_lines))])
}

# The name of an assignment's target, unless it depends on a variable, as fits[[i]] does.
format_target <- function(target) {
  if (is.name(target) || is.character(target)) return(as.character(target))
  operator <- get_call_name(target)
  if (operator != "$" && !(operator == "[[" && is.character(target[[3]]))) return(NULL)
  list_name <- format_target(target[[2]])
  if (!is.null(list_name)) format_element_name(list_name, as.character(target[[3]]), 0)
}
