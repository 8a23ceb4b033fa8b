# What an object says of its matrix besides the numbers, and how that reaches an analysis.

# What aw_read() records of the samples, and its heading in colData().
SAMPLE_FACTS <- c(groups = "group", batches = "batch", short_names = "short_name")
# No instrument counts to 2^64.
HIGHEST_LOG2 <- 64

#' @export
print.aw_file <- function(x, ...) {
  cat("<read by arraywise as ", x$format, ">\n", sep = "")
  invisible(x)
}

# A list that may have scale, groups, batches, short_names, feature_labels and notes.
known_about <- function(container, x, assay) {
  is_experiment <- is_container(container) && !is_eset(container)
  record <- if (is_experiment) {
    S4Vectors::metadata(container)[["arraywise_file"]]
  } else {
    attr(container, "arraywise_file")
  }
  known <- list(notes = record$notes)
  headings <- c(SAMPLE_FACTS, feature_labels = "label")
  for (field in names(headings)) {
    is_of_rows <- field == "feature_labels"
    labels <- if (!is_experiment) {
      by_names(record[[field]], dimnames(x)[[2 - is_of_rows]])
    } else if (headings[[field]] %in% record$own) {
      get_annotation(container, if (is_of_rows) "row" else "column")[[headings[[field]]]]
    }
    known[[field]] <- if (length(labels)) as_labels(unname(labels))
  }
  scale <- record$scale %||% usual_scale(container, assay)
  known$scale <- scale_borne_out(scale, x, record$highest %||% Inf)
  known
}

by_names <- function(labels, names) {
  if (identical(names(labels), names)) labels else if (all(names %in% names(labels))) labels[names]
}

usual_scale <- function(x, assay) {
  if (is_limma_list(x)) {
    return(if (methods::is(x, "EListRaw")) "intensity" else "log2")
  }
  name <- if (is_container(x)) assay_name(x, assay %||% default_assay(x))
  if (identical(name, "logcounts")) "log2"
}

# People take or undo logs and keep the object, so the values have the last word.
scale_borne_out <- function(scale, x, highest) {
  if (is.null(scale)) {
    return(NULL)
  }
  top <- max(-Inf, x, na.rm = TRUE)
  holds <- if (scale == "intensity") {
    top > HIGHEST_LOG2 && min(x, na.rm = TRUE) >= 0
  } else {
    top <= min(highest, HIGHEST_LOG2)
  }
  if (holds) scale
}

# The caller's labels, none for FALSE, and otherwise the file's.
labels_or_known <- function(labels, known) {
  if (!isFALSE(labels)) labels %||% known
}

# Adds what is known as options, where the tool takes them and the caller gave none.
with_known_options <- function(options, known, request, con, timeout) {
  offered <- Filter(length, list(
    is_log2 = if (identical(known$scale, "log2")) TRUE,
    feature_labels = as.list(known$feature_labels),
    sample_labels = as.list(known$short_names),
    input_notes = as.list(known$notes)
  ))
  taken <- if (request$task == "tool" && length(offered)) {
    names(schema_of(request, con, timeout)$properties)
  }
  c(options, offered[setdiff(intersect(names(offered), taken), names(options))])
}

# The server's notes, in which quoted samples get their short names.
with_short_names <- function(notes, x, short_names) {
  for (j in which(colnames(x) != short_names)) {
    notes <- gsub(quoted(colnames(x)[j]), quoted(short_names[j]), notes, fixed = TRUE)
  }
  notes
}

# What plots and summaries call the rows and the columns, where that is not their names.
shown_names <- function(known) {
  shown <- Filter(length, list(row = known$feature_labels, column = known$short_names))
  if (length(shown)) shown
}

# `values` has an entry or a row for each row or column of the input; `dim` says which.
as_shown <- function(values, result, dim) {
  shown <- attr(result, "shown")[[sub("s$", "", dim)]]
  if (is.null(shown)) {
    return(values)
  }
  if (is.matrix(values)) `rownames<-`(values, shown) else stats::setNames(values, shown)
}
