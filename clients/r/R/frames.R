# Data frames: which columns are samples, and how the others come back in place.

# It is matched against a heading in lower case, without spaces or punctuation.
ID_HEADING <- paste0(
  "^((gene|protein|probe|probeset|feature|entrez|entrezgene|ensembl|transcript|peptide|compound",
  "|metabolite|otu|row|ncbigene|pubchem)s?(c?ids?|names?)?|ids?|idref|uid|y?orf|index|names?",
  "|(gene)?symbol|accession|identifier)$"
)
# Also with a decimal comma or a unit: such a column is a spoiled sample, not one of names.
NUMERAL <- "^ *[<>]? *[-+]?[.]?[0-9][0-9.,]*([eE][-+]?[0-9]+)? *(%| [[:alpha:]]{1,6})? *$"

is_frame <- function(x) {
  is.data.frame(x) || (isS4(x) && methods::is(x, "DataFrame"))
}

name_columns <- function(frame) {
  is_id <- grepl(ID_HEADING, tolower(gsub("[^[:alnum:]]", "", names(frame))))
  which(unlist(Map(holds_names, as.list(frame), is_id, seq_along(frame)), use.names = FALSE))
}

# The positions of the samples, and notes. A frame with ids may be a tool's whole export, so the
# server judges it by the rule for files.
frame_samples <- function(frame, con, timeout) {
  names <- name_columns(frame)
  others <- setdiff(seq_along(frame), names)
  if (!length(names) || length(others) < 2) {
    return(list(positions = others))
  }
  columns <- as.list(frame)
  is_number <- vapply(columns, function(column) is.numeric(column) && is.null(dim(column)), TRUE)
  cells <- matrix(NA_real_, nrow(frame), length(frame), dimnames = list(NULL, names(frame)))
  for (j in intersect(others, which(is_number))) {
    cells[, j] <- as_doubles(columns[[j]])
  }
  cells[is.infinite(cells)] <- NA
  request <- list(
    task = "tool", method = "sample_columns", matrix = cells, seed = "0",
    options = list(name_columns = as.list(names - 1))
  )
  answer <- con$run(request, timeout, function(stage, share) NULL)
  # Text among the samples stays, to be refused with its place.
  is_spoiled <- !is_number & !vapply(columns, function(column) all(is.na(column)), TRUE)
  is_sample <- ifelse(is_spoiled, !answer$arrays$names_annotation, answer$arrays$is_sample)
  positions <- intersect(others, which(is_sample))
  carried <- names(frame)[-c(positions, names[1])]
  list(positions = positions, notes = c(
    answer$notes,
    if (length(carried)) paste0("Kept as annotations, not analysed: ", quoted(carried), ".")
  ))
}

holds_names <- function(column, is_id, position) {
  if (is.numeric(column)) {
    known <- if (is_id) stats::na.omit(as_doubles(column))
    return(length(known) > 0 && all(known == round(known)))
  }
  if (!is.character(column) && !is.factor(column)) {
    return(FALSE)
  }
  is_word <- !grepl(NUMERAL, stats::na.omit(as.character(column)))
  is_id || (any(is_word) && (all(is_word) || (position == 1 && mean(is_word) > 0.5)))
}

frame_to_matrix <- function(frame, samples = NULL) {
  names <- name_columns(frame)
  samples <- samples %||% setdiff(seq_along(frame), names)
  if (!length(samples)) {
    refuse("matrix", "no column holds the numbers of a sample: they are ", quoted(names(frame)))
  }
  x <- matrix(NA_real_, nrow(frame), length(samples))
  dimnames(x) <- list(frame_row_names(frame, names), names(frame)[samples])
  columns <- as.list(frame)[samples]
  for (j in seq_along(columns)) {
    column <- columns[[j]]
    if (length(column) != nrow(x)) {
      refuse("matrix", describe_position("column", j, colnames(x)), " is itself a table")
    } else if (is.numeric(column) || is.logical(column)) {
      x[, j] <- as_doubles(column)
    } else if (!all(is.na(column))) {
      refuse_cells(column, x, j)
    }
  }
  x
}

frame_row_names <- function(frame, names) {
  own <- if (is.data.frame(frame)) .row_names_info(frame, 0L) else rownames(frame)
  if (is.character(own) || !length(names)) {
    return(if (!is.data.frame(frame) || .row_names_info(frame) > 0) rownames(frame))
  }
  ids <- frame[[names[1]]]
  if (is.numeric(ids)) sprintf("%.0f", as_doubles(ids)) else as.character(ids)
}

# bit64 keeps an integer in the bits of each double, which as.double() knows once bit64 is loaded.
as_doubles <- function(x) {
  if (!inherits(x, "integer64")) {
    return(as.double(x))
  }
  bytes <- writeBin(as.vector(unclass(x)), raw(), endian = "little")
  words <- matrix(readBin(bytes, "integer", 2 * length(x), endian = "little"), 2)
  # The word with only its first bit set is R's NA.
  low <- ifelse(is.na(words[1, ]), 2^31, words[1, ] %% 2^32)
  words[2, ] * 2^32 + low
}

frame_with <- function(frame, values, samples) {
  columns <- lapply(seq_along(samples), function(j) unname(values[, j]))
  if (isS4(frame)) {
    frame[samples] <- columns
    return(frame)
  }
  filled <- unclass(frame)
  filled[samples] <- columns
  class(filled) <- class(frame)
  if (!inherits(frame, "data.table")) {
    return(filled)
  }
  # Its key and indices promise an order that the fills have broken.
  if (any(attr(frame, "sorted") %in% names(frame)[samples])) {
    attr(filled, "sorted") <- NULL
  }
  attr(filled, "index") <- NULL
  # data.table changes columns in place, so the two tables must share none.
  if (requireNamespace("data.table", quietly = TRUE)) data.table::copy(filled) else filled
}
