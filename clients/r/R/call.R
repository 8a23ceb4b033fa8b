# The one path of every analysis: check the arguments, ask the connection, label the answer.

#' Settings of every call
#'
#' Every analysis takes these arguments by name, among the options of its
#' plugin or tool.
#'
#' An interrupt (Ctrl-C or Esc) stops the work on the server too. No call uses
#' or changes R's random state.
#'
#' @section Settings:
#' \describe{
#' \item{`assay`}{The name or number of the assay to use. By default it is
#'   `"logcounts"` of a `SingleCellExperiment` that has it, `"exprs"` of an
#'   `ExpressionSet`, and otherwise the first.}
#' \item{`seed`}{A whole number, 0 by default, or its digits if it is past
#'   2^53. The same seed gives the same result, in R and in Python.}
#' \item{`fields`}{The names of the arrays and tables to return, and `"model"`
#'   for the model. By default, everything. Single values and notes always come.}
#' \item{`con`}{A connection from [aw_connect()].}
#' \item{`timeout`}{Seconds after which the call is stopped.}
#' \item{`progress`}{Whether to show a progress bar, as is the default in an
#'   interactive session; or a `function(stage, share)`.}
#' \item{`options`}{A list of further options, for any whose name is also that
#'   of an argument.}
#' }
#' @name arraywise-settings
#' @return Apart from `fields`, the settings do not change the form of a result.
#' @examplesIf aw_available()
#' aw_cluster(t(as.matrix(mtcars)), k = 2, seed = 1, timeout = 600, progress = FALSE)
NULL

# `run(request, timeout, progress)` and `describe(timeout)` are all that a transport supplies.
new_connection <- function(label, run, describe) {
  structure(list(label = label, run = run, describe = describe), class = "aw_connection")
}

#' @export
print.aw_connection <- function(x, ...) {
  cat("<arraywise connection to ", x$label, ">\n", sep = "")
  invisible(x)
}

as_connection <- function(con) {
  con <- con %||% getOption("arraywise.connection") %||% aw_connect()
  if (!inherits(con, "aw_connection")) {
    refuse("con", "con must come from aw_connect()")
  }
  con
}

# The leading dots leave every plain name free for a plugin's options.
analyse <- function(.task, .method, .x, ..., .model = NULL, assay = NULL, at_random = NULL,
                    groups = NULL, batches = NULL, samples = NULL, annotations = NULL, seed = 0,
                    con = NULL, timeout = NULL, progress = interactive(), fields = NULL,
                    options = list()) {
  check_string(.method, "method")
  con <- as_connection(con)
  timeout <- as_timeout(timeout)
  options <- as_options(c(list(...), options))
  check_declared_distance(.x, options)
  chosen <- if (is_frame(.x) && all(dim(.x) > 0)) frame_samples(.x, con, timeout)
  x <- matrix_of(.x, assay, chosen$positions)
  known <- known_about(.x, x, assay)
  request <- list(
    task = .task, method = .method, matrix = x, seed = as_seed(seed), model = .model,
    at_random = as_mask(at_random, x),
    groups = as_groups(labels_or_known(groups, known$groups), .x, x),
    batches = as_groups(labels_or_known(batches, known$batches), .x, x, "batches"),
    samples = as_samples(samples, .x, x),
    annotations = as_annotations(annotations),
    fields = as_fields(fields),
    scale = known$scale
  )
  check_extras(request)
  check_annotated_names(request, options)
  options <- with_known_options(options, known, request, con, timeout)
  request$options <- with_declared_lists(options, request, con, timeout)
  if (isTRUE(progress)) {
    progress <- progress_bar()
    on.exit(progress(NULL))
  } else if (!is.function(progress)) {
    progress <- function(stage, share) NULL
  }
  result <- new_result(con$run(request, timeout, progress), request, seed)
  attr(result, "input")$positions <- chosen$positions
  attr(result, "shown") <- shown_names(known)
  result$notes <- c(chosen$notes, with_short_names(result$notes, x, known$short_names))
  # An imputation says so among its notes.
  if (.task != "impute") {
    show_scale(result)
  }
  if (!result$converged) {
    warning(warningCondition(
      paste(result$method, "stopped before it converged; see the result's notes"),
      class = "arraywise_convergence_warning"
    ))
  }
  result
}

as_fields <- function(fields) {
  if (!is.null(fields) && (!is.character(fields) || anyNA(fields))) {
    refuse("fields", "fields must be a character vector of names")
  }
  # To the server, no entries mean everything; a single value names no array.
  if (is.null(fields) || length(fields)) fields else "converged"
}

check_extras <- function(request) {
  users <- list(
    at_random = c("impute", "apply", "tool"),
    samples = "tool",
    annotations = c("cluster", "tool")
  )
  for (field in names(users)) {
    if (!is.null(request[[field]]) && !request$task %in% users[[field]]) {
      refuse(field, "this analysis takes no ", field)
    }
  }
}

# Unnamed items would be matched by their positions from 0, which is not how R counts.
check_annotated_names <- function(request, options) {
  axis <- if (identical(options[["axis"]], "columns")) 2 else 1
  if (!is.null(request$annotations) && is.null(dimnames(request$matrix)[[axis]])) {
    refuse("annotations", "annotations need names on the ", c("rows", "columns")[axis], " of x")
  }
}

schema_of <- function(request, con, timeout) {
  is_asked <- function(plugin) plugin$name == request$method && plugin$task == request$task
  Find(is_asked, con$describe(timeout))$schema
}

# R has no scalars, so only the schema tells whether 5 means the number or a list of one.
with_declared_lists <- function(options, request, con, timeout) {
  is_single <- vapply(options, function(value) !is.list(value) && !is.null(value), TRUE)
  if (!any(is_single)) {
    return(options)
  }
  schema <- schema_of(request, con, timeout)
  for (name in names(options)[is_single]) {
    types <- vapply(alternatives(schema$properties[[name]], schema), function(alternative) {
      alternative[["type"]] %||% "any"
    }, "")
    if (identical(setdiff(types, "null"), "array")) {
      options[[name]] <- list(options[[name]])
    }
  }
  options
}

# A function of a stage and its share that redraws one line. NULL wipes the line.
progress_bar <- function(width = 20) {
  shown <- ""
  function(stage, share) {
    line <- if (!is.null(stage)) {
      bar <- strrep("=", round(share * width))
      sprintf("[%-*s] %3.0f%% %s", width, bar, 100 * share, strtrim(stage, 50))
    }
    cat("\r", strrep(" ", nchar(shown, "width")), "\r", line, sep = "", file = stderr())
    shown <<- line %||% ""
  }
}
