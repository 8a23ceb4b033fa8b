#' From a matrix to findings, with a report
#'
#' `aw_analyze()` checks and levels the samples, decomposes, fills the gaps,
#' compares the groups and clusters the features. The server does all of it, so
#' the result is that of Python's `analyze()` and of the command line.
#' `aw_save_report()` writes its page: one HTML file, which needs no network.
#'
#' Any option of a step may be given, such as `k = 10`, `pair = c("a", "b")` or
#' `svd.center = "both"`. `svd_method`, `impute_method`, `test_method` and
#' `cluster_method` choose the plugins. With `level = FALSE`, no sample is
#' levelled.
#'
#' @inheritParams aw_impute
#' @inheritParams aw_cluster
#' @inheritSection arraywise-settings Settings
#' @param x A matrix or container, as for [aw_impute()], or the path of a file
#'   for [aw_read()]. Fills that an imputation left in a container are set aside.
#' @param groups,batches A label for each sample, in order or named by sample;
#'   or the name of a column of the container's sample annotation.
#' @param covariates What the test allows for, such as subject or age: a data
#'   frame with a row for each sample, or names of columns of the container's
#'   sample annotation.
#' @param exclude The names of samples to leave out.
#' @param result The result of `aw_analyze()`.
#' @param file Where to write the page.
#' @return `aw_analyze()` gives an [aw_result] with the data frames `findings`,
#'   `samples`, `features`, `differences`, `clusters` and `associations`; the
#'   matrices `completed` and `cleaned`; and the texts `methods` and `page`.
#'   What a step that was not done would give is absent. `aw_save_report()`
#'   returns `file`, invisibly.
#' @seealso [plot.aw_report()]
#' @examplesIf aw_available()
#' result <- aw_analyze(t(as.matrix(iris[1:4])), groups = iris$Species)
#' result
#' head(result$differences)
#' aw_save_report(result, tempfile(fileext = ".html"))
#' @export
aw_analyze <- function(x, groups = NULL, ..., batches = NULL, covariates = NULL,
                       annotations = NULL, exclude = NULL) {
  command <- quoted_call(match.call())
  settings <- list(exclude = as.list(as.character(exclude)), command = command)
  if (is_string(x)) {
    settings$title <- basename(x)
    x <- aw_read(x)
  } else if (is_container(x)) {
    assay <- list(...)[["assay"]] %||% default_assay(x)
    settings$at_random <- recorded_at_random(x, assay)
    x <- without_fills(x, assay)
  }
  given <- list(groups = groups, batches = batches, samples = covariates, annotations = annotations)
  arguments <- c(design_arguments(x, given, NULL, NULL, NULL), settings)
  arguments[names(list(...))] <- NULL
  run <- function(...) analyse("tool", "analyze", x, ...)
  result <- do.call(run, c(arguments, list(...)), quote = TRUE)
  with_class(result, "aw_report")
}

# For the page, which gets passed around: without the connection, and without data that do.call()
# has put in the place of their names.
quoted_call <- function(call) {
  arguments <- as.list(call)[-1]
  arguments <- arguments[!names(arguments) %in% c("con", "progress", "timeout")]
  arguments <- lapply(arguments, function(value) {
    if (is.call(value) && identical(value[[1]], quote(base::quote))) value[[2]] else value
  })
  is_data <- vapply(arguments, function(value) {
    !is.language(value) && (!is.atomic(value) || length(value) > 4)
  }, TRUE)
  arguments[is_data] <- lapply(make.names(names(arguments)[is_data]), as.name)
  strtrim(deparse1(as.call(c(as.name("aw_analyze"), arguments))), 10000)
}

#' @rdname aw_analyze
#' @export
aw_save_report <- function(result, file) {
  check_string(file, "file")
  if (!inherits(result, "aw_report") || is.null(result[["page"]])) {
    refuse("result", "this needs a result of aw_analyze() that holds its page")
  }
  writeBin(charToRaw(enc2utf8(result$page)), file)
  invisible(file)
}

#' @export
print.aw_report <- function(x, ...) {
  findings <- x[["findings"]]
  for (topic in unique(findings$topic)) {
    said <- strwrap(findings$text[findings$topic == topic], indent = 2, exdent = 4)
    writeLines(c(topic, said))
  }
  cat(strwrap(paste("Fields:", toString(names(x))), exdent = 2), sep = "\n")
  invisible(x)
}

#' @export
summary.aw_report <- function(object, ...) {
  object[c("page", "figures", "methods", "steps")] <- NULL
  NextMethod()
}
