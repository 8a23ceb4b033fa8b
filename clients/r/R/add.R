#' Keep a result inside a Bioconductor container
#'
#' Puts each part of a result where it is subset along with the data.
#'
#' | part of the result | goes to |
#' | --- | --- |
#' | a value for each cell | an assay |
#' | a value for each feature | `rowData()` or `fData()` |
#' | a value for each sample | `colData()` or `pData()` |
#' | `column_markers` | `reducedDim()`, in a `SingleCellExperiment` |
#' | the rest | `metadata(x)$arraywise[[name]]`, or the same under `notes(x)` |
#'
#' The main part (`completed`, `column_markers` or `labels`) is called `name`,
#' and the others `name_part`. An earlier result of the same name is replaced;
#' nothing else is ever overwritten.
#'
#' @param x The `SummarizedExperiment`, `SingleCellExperiment` or
#'   `ExpressionSet` that was analysed.
#' @param result The result of any analysis.
#' @param name What to call it.
#' @return `x` with the result added.
#' @examplesIf aw_available() && requireNamespace("Biobase", quietly = TRUE)
#' data(sample.ExpressionSet, package = "Biobase")
#' fit <- aw_robust_svd(sample.ExpressionSet, rank = 2)
#' annotated <- aw_add(sample.ExpressionSet, fit, "svd")
#' table(annotated$svd_outlying_columns)
#' @export
aw_add <- function(x, result, name) {
  if (!is_container(x)) {
    refuse("x", "x must be a SummarizedExperiment or an ExpressionSet, not ", class(x)[1])
  }
  check_result(result)
  check_string(name, "name")
  check_same_items(x, result)
  records <- get_records(x)
  for (place in attr(records[[name]], "places")) {
    x <- set_part(x, place, NULL)
  }
  places <- places_in(x, result, name)
  for (field in names(places)) {
    place <- places[[field]]
    if (place$name %in% part_names(x, place$kind)) {
      refuse("name", "x already has something called ", quoted(place$name), "; set another name")
    }
    part <- if (place$kind == "reduced") reduced_dim(result) else result[[field]]
    x <- set_part(x, place, part)
  }
  records[[name]] <- structure(result[!names(result) %in% names(places)], places = places)
  set_records(x, records)
}

# Only along the dimensions that the result has: clusters of samples fit any choice of features.
check_same_items <- function(x, result) {
  input <- attr(result, "input")
  for (axis in which(c("row", "column") %in% unlist(attr(result, "dims")))) {
    dim <- c("row", "column")[axis]
    if (input$dim[axis] != dim(x)[axis] || !names_agree(input[[dim]], dimnames(x)[[axis]])) {
      refuse("x", "x does not have the ", dim, "s that were analysed, in the same order")
    }
  }
}

places_in <- function(x, result, name) {
  dims <- vapply(attr(result, "dims"), paste, "", collapse = " ")
  kinds <- c("row column" = "assay", row = "row", column = "column")[dims]
  names(kinds) <- names(dims)
  if ("column_markers" %in% names(dims) && methods::is(x, "SingleCellExperiment")) {
    kinds["column_markers"] <- "reduced"
  }
  kinds <- kinds[!is.na(kinds)]
  Map(function(kind, field) {
    list(kind = kind, name = if (field %in% MAIN_FIELDS) name else paste0(name, "_", field))
  }, kinds, names(kinds))
}

part_names <- function(x, kind) {
  switch(kind,
    assay = assay_names(x),
    reduced = SingleCellExperiment::reducedDimNames(x),
    names(get_annotation(x, kind))
  )
}

# NULL removes the part.
set_part <- function(x, place, part) {
  if (is.null(part) && !place$name %in% part_names(x, place$kind)) {
    return(x)
  }
  if (place$kind == "assay") {
    return(set_assay(x, place$name, part))
  }
  if (place$kind == "reduced") {
    SingleCellExperiment::reducedDim(x, place$name) <- part
    return(x)
  }
  table <- get_annotation(x, place$kind)
  table[[place$name]] <- unname(part)
  set_annotation(x, place$kind, table)
}

# With the attributes that scater's plots read.
reduced_dim <- function(result) {
  structure(
    result$column_markers,
    varExplained = component_sd(result)^2,
    percentVar = if (!is.null(result[["variance_share"]])) 100 * result[["variance_share"]],
    rotation = result[["u"]]
  )
}

# The recorded fields of a result, and those of its assays that are asked for.
added_result <- function(x, name, fields) {
  check_string(name, "name")
  record <- get_records(x)[[name]]
  if (is.null(record)) {
    refuse("name", "x holds no result called ", quoted(name), "; run aw_impute() on it first")
  }
  places <- attr(record, "places")
  c(record, lapply(places[names(places) %in% fields], function(place) matrix_of(x, place$name)))
}
