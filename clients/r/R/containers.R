# Gets a matrix out of what the caller has, and reads and writes the parts of a container.

is_eset <- function(x) {
  isS4(x) && methods::is(x, "eSet")
}

is_container <- function(x) {
  is_eset(x) || (isS4(x) && methods::is(x, "SummarizedExperiment"))
}

# limma's EList, EListRaw and MAList.
is_limma_list <- function(x) {
  isS4(x) && any(vapply(c("EList", "EListRaw", "MAList"), methods::is, TRUE, object = x))
}

has_sample_table <- function(x) {
  is_container(x) || is_limma_list(x)
}

limma_part <- function(x) {
  if (methods::is(x, "MAList")) "M" else "E"
}

# The values as the caller keeps them, which may be sparse or on disk.
stored_values <- function(x, assay) {
  if (is_container(x)) {
    return(get_assay(x, assay %||% default_assay(x)))
  }
  if (!is.null(assay)) {
    refuse("assay", "x is a ", class(x)[1], ", which has no assays")
  }
  if (is_limma_list(x)) x[[limma_part(x)]] else x
}

# A numeric or logical matrix. One that is given as such is not copied. `samples` are the
# positions of the columns to take from a data frame.
matrix_of <- function(x, assay = NULL, samples = NULL) {
  x <- stored_values(x, assay)
  if (length(dim(x)) != 2 && !inherits(x, "dist")) {
    refuse(
      "matrix", "x must be a matrix, data frame, ExpressionSet or SummarizedExperiment, not ",
      if (is.array(x)) paste("an array of", length(dim(x)), "dimensions") else class(x)[1],
      if (is_string(x)) "; read a file with aw_read()"
    )
  }
  if (any(dim(x) == 0)) {
    refuse("matrix", "the matrix is empty: it has ", nrow(x), " rows and ", ncol(x), " columns")
  }
  x <- if (is_frame(x)) frame_to_matrix(x, samples) else as.matrix(x)
  if (!is.numeric(x) && !is.logical(x)) {
    refuse_cells(x, x, seq_len(ncol(x)))
  }
  # A class such as integer64 keeps other things than its numbers in the cells.
  if (is.object(x)) array(as_doubles(x), dim(x), dimnames(x)) else x
}

# One word turns a whole column into text, so point at the word rather than at a numeral.
refuse_cells <- function(cells, x, columns) {
  text <- as.character(cells)
  is_word <- !grepl("^ *[-+]?[0-9.]+([eE][-+]?[0-9]+)? *$", text)
  first <- which.max((1 + is_word) * !is.na(text))
  cell <- arrayInd(first, dim(x))
  refuse(
    "matrix", describe_position("row", cell[1], rownames(x)), ", ",
    describe_position("column", columns[cell[2]], colnames(x)), " holds the ",
    if (is.character(cells)) "text" else class(cells[first])[1], " ", quoted(text[first]),
    ", not a number"
  )
}

describe_position <- function(axis, position, names) {
  paste(axis, if (is.null(names)) position else quoted(names[position]))
}

assay_names <- function(x) {
  if (is_eset(x)) Biobase::assayDataElementNames(x) else SummarizedExperiment::assayNames(x)
}

default_assay <- function(x) {
  usual <- if (is_eset(x)) "exprs" else if (methods::is(x, "SingleCellExperiment")) "logcounts"
  if (any(usual %in% assay_names(x))) usual else 1
}

assay_name <- function(x, assay) {
  if (is.numeric(assay)) assay_names(x)[assay] else assay
}

get_assay <- function(x, assay) {
  count <- length(if (is_eset(x)) assay_names(x) else SummarizedExperiment::assays(x, FALSE))
  choices <- if (is.numeric(assay)) seq_len(count) else assay_names(x)
  if (length(assay) != 1 || !assay %in% choices) {
    refuse("assay", "x has no assay ", quoted(assay), "; its assays are: ", toString(choices))
  }
  if (is_eset(x)) {
    Biobase::assayDataElement(x, assay_name(x, assay))
  } else {
    SummarizedExperiment::assay(x, assay)
  }
}

set_assay <- function(x, name, values) {
  if (!is_eset(x)) {
    SummarizedExperiment::assay(x, name, withDimnames = FALSE) <- values
    return(x)
  }
  # An unlocked environment is shared with the caller's object, which must not change.
  if (Biobase::storageMode(x) == "environment") {
    Biobase::assayData(x) <- list2env(as.list(Biobase::assayData(x)), parent = emptyenv())
  }
  Biobase::assayDataElement(x, name) <- values
  x
}

# The table that annotates the rows or the columns.
get_annotation <- function(x, dim) {
  if (is_limma_list(x)) {
    x[[if (dim == "row") "genes" else "targets"]]
  } else if (is_eset(x)) {
    if (dim == "row") Biobase::fData(x) else Biobase::pData(x)
  } else if (dim == "row") {
    # With names, this fails if one of them is NA.
    SummarizedExperiment::rowData(x, use.names = FALSE)
  } else {
    SummarizedExperiment::colData(x)
  }
}

set_annotation <- function(x, dim, table) {
  if (is_eset(x)) {
    if (dim == "row") Biobase::fData(x) <- table else Biobase::pData(x) <- table
  } else if (dim == "row") {
    SummarizedExperiment::rowData(x) <- table
  } else {
    SummarizedExperiment::colData(x) <- table
  }
  x
}

sample_annotation <- function(x, name, field) {
  table <- get_annotation(x, "column")
  if (!name %in% names(table)) {
    choices <- toString(names(table))
    refuse(field, "x has no sample annotation ", quoted(name), "; it has: ", choices)
  }
  unname(table[[name]])
}

# What aw_add() recorded, by name.
get_records <- function(x) {
  (if (is_eset(x)) Biobase::notes(x) else S4Vectors::metadata(x))[["arraywise"]] %||% list()
}

set_records <- function(x, records) {
  if (is_eset(x)) {
    Biobase::notes(x)[["arraywise"]] <- records
  } else {
    S4Vectors::metadata(x)[["arraywise"]] <- records
  }
  x
}

# `values` in the form of `x`, which is not a container.
shaped_like <- function(x, values, samples) {
  if (is_frame(x)) {
    return(frame_with(x, values, samples))
  }
  if (is_limma_list(x)) {
    x[[limma_part(x)]] <- shaped_like(x[[limma_part(x)]], values, seq_len(ncol(values)))
    return(x)
  }
  if (is.matrix(x) && !is.object(x)) {
    own <- setdiff(names(attributes(x)), c("dim", "dimnames"))
    for (name in own) attr(values, name) <- attr(x, name)
  }
  values
}
