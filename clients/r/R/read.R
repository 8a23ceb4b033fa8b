#' Read a matrix as a lab's tool exported it
#'
#' Reads text, workbooks, Parquet and h5ad, and knows the exports of MaxQuant,
#' FragPipe, DIA-NN, Spectronaut, Proteome Discoverer, Olink and many more. It
#' takes only the columns that are samples, and says what it decided.
#'
#' The file is read on this machine, by the command `arraywise` of the Python
#' package, even if the analyses go to a server.
#'
#' The groups, batches, scale and labels that the file gives are used by every
#' analysis of the result, unless the call gives its own; `groups = FALSE` and
#' `batches = FALSE` use none. A `SummarizedExperiment` keeps them when it is
#' subset, and a matrix does not.
#'
#' @param file The path of a file.
#' @param as What to return.
#' @param ... What the file does not say itself, or says otherwise:
#'   * which numbers: `quantity = "iBAQ"`, `columns = "ctrl_*"`,
#'     `annotation_columns`, `sheet`, `layer`, `keep_contaminants = TRUE`;
#'   * the layout: `transpose = TRUE`, `pivot = c("gene", "run", "value")`,
#'     `id_column` and `header_line` (0 for none), `ignore_design = TRUE`;
#'   * the text: `separator`, `decimal`, `encoding`, `missing_text`,
#'     `missing_values = 0`.
#' @return A matrix, or a `SummarizedExperiment` with the assay `values`. Its
#'   `rowData()` has the file's other columns and `label`; its `colData()` has
#'   `group`, `batch`, `short_name` and whatever else the file says of the
#'   samples; and `metadata(x)$arraywise_file` has the format, scale and notes.
#' @examplesIf aw_available()
#' file <- tempfile(fileext = ".csv")
#' writeLines(c("gene,a_1,a_2,b_1,b_2", "group,a,a,b,b", "x,1.5,2,NA,4", "y,5,6.5,7,8"), file)
#' aw_read(file, as = "matrix")
#' @export
aw_read <- function(file, as = c("SummarizedExperiment", "matrix"), ...) {
  check_string(file, "file")
  as <- match.arg(as)
  if (as == "SummarizedExperiment") {
    need_package("SummarizedExperiment")
  }
  folder <- withr::local_tempdir()
  run_reader(c(reading_flags(as_options(list(...))), "--dump", folder, "--", path.expand(file)))
  about <- jsonlite::read_json(file.path(folder, "about.json"), simplifyVector = FALSE)
  about <- c(lapply(about[!endsWith(names(about), "_data")], unlist), lapply(
    about[endsWith(names(about), "_data")], lapply, unlist
  ))
  x <- readBin(file.path(folder, "values"), "double", prod(about$shape), endian = "little")
  x[is.nan(x)] <- NA
  dim(x) <- about$shape
  dimnames(x) <- list(about$row_names, about$column_names)
  show_notes(about)
  record <- c(about[c("format", "notes", "scale")], list(highest = max(-Inf, x, na.rm = TRUE)))
  if (as == "matrix") read_matrix(x, about, record) else read_experiment(x, about, record)
}

reading_flags <- function(options) {
  if (is.list(options[["pivot"]])) {
    options$pivot <- paste(options$pivot, collapse = ",")
  }
  unlist(Map(function(name, value) {
    flag <- paste0("--", gsub("_", "-", name))
    if (is.logical(value)) flag[value] else paste0(flag, "=", value, recycle0 = TRUE)
  }, names(options), options), use.names = FALSE)
}

run_reader <- function(arguments) {
  command <- server_command()
  if (is.null(command)) {
    abort(
      "MissingDependencyError",
      "the command arraywise, which reads the file, was not found. Install it with ",
      "aw_install_server(), or set ARRAYWISE_COMMAND to its path."
    )
  }
  ran <- run_program(command, c("inspect", arguments))
  if (ran$status != 0) {
    said <- trimws(sub("(?s)^.*?(^|\n)Error: ", "", ran$stdout, perl = TRUE))
    if (startsWith(ran$stdout, "Usage: ")) {
      said <- without_dashes(said)
    }
    if (ran$status == 2) refuse("file", said) else abort("ArraywiseError", said)
  }
}

# The reader spells options as R does, but the parser of its command line cannot.
without_dashes <- function(text) {
  flags <- gregexpr("(?<= |^|')--[a-z][a-z-]+", text, perl = TRUE)
  regmatches(text, flags) <- lapply(regmatches(text, flags), function(found) {
    gsub("-", "_", substring(found, 3))
  })
  text
}

read_matrix <- function(x, about, record) {
  by_name <- function(labels, names) if (!is.null(labels)) stats::setNames(labels, names)
  record$feature_labels <- by_name(about$feature_labels, rownames(x))
  for (field in names(SAMPLE_FACTS)) {
    record[[field]] <- by_name(about[[field]], colnames(x))
  }
  structure(x, arraywise_file = structure(record, class = "aw_file"))
}

read_experiment <- function(x, about, record) {
  table_of <- function(own, others, size) {
    own <- lapply(Filter(Negate(is.null), own), function(labels) replace(labels, labels == "", NA))
    others <- lapply(others[setdiff(names(others), c(names(own), "short name"))], as_typed)
    table <- S4Vectors::make_zero_col_DFrame(size)
    table[names(c(own, others))] <- c(own, others)
    table
  }
  facts <- stats::setNames(about[names(SAMPLE_FACTS)], SAMPLE_FACTS)
  record$own <- c(SAMPLE_FACTS[lengths(facts) > 0], if (length(about$feature_labels)) "label")
  SummarizedExperiment::SummarizedExperiment(
    list(values = x),
    rowData = table_of(list(label = about$feature_labels), about$row_data, nrow(x)),
    colData = `rownames<-`(table_of(facts, about$column_data, ncol(x)), colnames(x)),
    metadata = list(arraywise_file = structure(record, class = "aw_file"))
  )
}

# Numbers become numbers, but not ids such as "007" or one of 19 digits.
as_typed <- function(cells) {
  given <- cells[!cells %in% c("", "NA", "NaN")]
  is_numeral <- grepl("^-?(0|[1-9][0-9]{0,14})([.][0-9]+)?([eE][-+][0-9]+)?$", given)
  if (length(given) && all(is_numeral)) suppressWarnings(as.numeric(cells)) else cells
}
