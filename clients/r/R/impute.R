#' Fill the gaps of a matrix
#'
#' Fills `NA`, `NaN` and `-Inf`, in the units of `x`, and leaves the observed
#' cells as they are. A row or column with nothing observed stays missing.
#' `aw_impute` can be given as `FUN` to `MsCoreUtils::impute_matrix()` and
#' `QFeatures::impute()`.
#'
#' @param x Features in rows and samples in columns: a matrix, data frame,
#'   `EList`, `ExpressionSet`, `SummarizedExperiment` or `SingleCellExperiment`.
#'   A data frame's column of ids names its rows, and its samples are then
#'   chosen as [aw_read()] would choose them.
#' @param method The name of a plugin; see [aw_plugins()].
#' @param ... The options of the plugin or tool, which [aw_plugins()] lists, and
#'   the settings below.
#' @param at_random A logical matrix, `TRUE` at gaps that are known not to be
#'   censored.
#' @param groups A label for each sample, in order or named by sample; or the
#'   name of a column of the container's sample annotation.
#' @param batches Likewise, each sample's plex, plate or study. Without it,
#'   samples that share their gaps are found from the data.
#' @param name The name of the new assay.
#' @param full Whether to return the whole result instead of the data.
#' @template options-impute
#' @inheritSection arraywise-settings Settings
#' @return A matrix, data frame or `EList` for one of the same class. A
#'   container comes back with the assays `imputed`, `imputed_missing` and
#'   `imputed_sd` added, and a record of the options; see [aw_add()].
#'
#'   With `full = TRUE`, an [aw_result] with `completed`, `missing`, `sd`,
#'   `rank`, `transform`, `expected_rmse` and whatever else the plugin found.
#' @seealso [aw_draws()], [predict.aw_result()]
#' @examplesIf aw_available()
#' x <- volcano
#' x[seq(1, length(x), by = 17)] <- NA
#' filled <- aw_impute(x)
#' range(filled - volcano)
#'
#' fit <- aw_impute(x, full = TRUE)
#' summary(fit)
#' @export
aw_impute <- function(x, method = "bayes-spectral", ..., at_random = NULL, groups = NULL,
                      name = "imputed", full = FALSE, batches = NULL) {
  check_flag(full, "full")
  check_string(name, "name")
  design <- list(at_random = at_random, groups = groups, batches = batches)
  given <- c(list(...), Filter(length, design))
  if (!full && has_nothing_to_fill(x, method, given)) {
    return(with_own_values(x, name, given[["assay"]]))
  }
  result <- analyse(
    "impute", method, x, ...,
    at_random = at_random, groups = groups, batches = batches
  )
  imputation_for(x, result, at_random, name, full, list(...)[["assay"]])
}

# Without making sparse or delayed values dense. FALSE for a call that the server would refuse.
has_nothing_to_fill <- function(x, method, arguments) {
  values <- stored_values(x, arguments[["assay"]])
  is_packed <- isS4(values) && any(methods::is(values) %in% c("Matrix", "DelayedMatrix"))
  # Other objects record the fit, or have columns to be checked.
  is_plain <- all(is.matrix(x), !is.object(x), is.numeric(x), !length(arguments))
  is_simple <- all(is_packed || is_plain, is_string(method), is.null(arguments[["missing_values"]]))
  if (!is_simple || any(dim(values) == 0) || !all(is.finite(c(min(values), max(values))))) {
    return(FALSE)
  }
  con <- as_connection(arguments[["con"]])
  schema <- schema_of(list(task = "impute", method = method), con, Inf)
  settings <- setdiff(names(formals(analyse)), c("options", "fields"))
  !is.null(schema) && all(names(arguments) %in% c(names(schema$properties), settings))
}

with_own_values <- function(x, name, assay) {
  if (!is_container(x)) {
    return(x)
  }
  none <- function(zero) Matrix::Matrix(zero, nrow(x), ncol(x), sparse = TRUE, doDiag = FALSE)
  fields <- list(completed = stored_values(x, assay), missing = none(FALSE), sd = none(0))
  result <- structure(
    c(fields, list(notes = "Nothing is missing, so nothing was fitted.")),
    class = "aw_result",
    dims = lapply(fields, function(field) c("row", "column")),
    input = list(dim = dim(x), row = rownames(x), column = colnames(x))
  )
  imputation_for(x, result, NULL, name, FALSE, assay)
}

imputation_for <- function(x, result, at_random, name, full, assay) {
  if (is.null(result[["completed"]])) {
    return(result)
  }
  result <- with_class(result, "aw_imputation")
  # A draw needs all that the fit was given.
  if (!is.null(at_random)) {
    result$at_random <- as_mask(at_random, result$completed)
    dimnames(result$at_random) <- dimnames(result$completed)
    attr(result, "dims")$at_random <- c("row", "column")
  }
  result$input_groups <- attr(result, "groups")
  result$input_batches <- attr(result, "batches")
  if (full) {
    show_scale(result)
    return(result)
  }
  show_notes(result)
  has_no_gap <- !is.null(result[["missing"]]) && !any(result[["missing"]])
  if (!is_container(x)) {
    return(if (has_no_gap) x else shaped_like(x, result$completed, attr(result, "input")$positions))
  }
  if (has_no_gap) {
    result$completed <- stored_values(x, assay)
  }
  result$assay <- assay_name(x, assay %||% default_assay(x))
  if (identical(result$assay, name)) {
    refuse("name", "the assay ", quoted(name), " is the input; set another name for the result")
  }
  aw_add(x, result, name)
}

#' Draw multiple imputations
#'
#' Draws completed matrices from the posterior. Analyse each, and pool the
#' answers, so that they carry the uncertainty of the fills. To test for
#' differences, use [aw_differential()] instead: it finds far more.
#'
#' @param x The result of `aw_impute(full = TRUE)`, or a container that
#'   [aw_impute()] returned.
#' @param count The number of matrices.
#' @param ... The settings of [arraywise-settings].
#' @param seed By default, the seed of the fit.
#' @param name The name that was given to [aw_impute()].
#' @return A list of matrices, each with the observed cells unchanged.
#' @examplesIf aw_available()
#' x <- volcano
#' x[seq(1, length(x), by = 17)] <- NA
#' draws <- aw_draws(aw_impute(x, full = TRUE), 3)
#' vapply(draws, `[`, 0, 18)
#' @export
aw_draws <- function(x, count = 5, ..., seed = NULL, name = "imputed") {
  if (is_container(x)) {
    x <- added_result(x, name, c("completed", "missing", "at_random"))
  } else if (!inherits(x, "aw_imputation")) {
    refuse("x", "draws need the whole result: use aw_impute(x, full = TRUE)")
  }
  if (is.null(x[["model"]]) && !is.null(x[["missing"]]) && !any(x[["missing"]])) {
    return(rep(list(x[["completed"]]), count))
  }
  draws <- analyse(
    "apply", "draw", replace(x[["completed"]], x[["missing"]], NA), ...,
    .model = model_of(x), count = count, seed = seed %||% x[["seed"]],
    at_random = x[["at_random"]], groups = x[["input_groups"]], batches = x[["input_batches"]]
  )$draws
  lapply(seq_len(count), function(i) array(draws[i, , ], dim(draws)[-1], dimnames(x$completed)))
}
