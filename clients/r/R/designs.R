# Turns groups, formulas, design matrices and contrasts into the arguments of the test.

# `given` holds groups, samples and pair.
design_arguments <- function(x, given, design, contrasts, data) {
  if (inherits(given$groups, "formula")) {
    if (!is.null(design)) {
      refuse("design", "give a formula or a design, not both")
    }
    design <- given$groups
    given$groups <- NULL
  }
  if (!is.null(design) && !is.null(given$samples)) {
    refuse("covariates", "give covariates as terms of the design")
  }
  if (inherits(design, "formula")) {
    return(formula_arguments(x, given, formula_frame(design, formula_data(x, data)), contrasts))
  }
  if (!is.null(design)) {
    given$samples <- design_columns(design, x)
    given$design <- as.list(names(given$samples))
  }
  if (is_string(given$groups) && has_sample_table(x)) {
    given$groups <- sample_annotation(x, given$groups, "groups")
  }
  given$order <- if (is.factor(given$groups)) as.list(levels(given$groups))
  c(given, contrast_options(contrasts, names(given$samples)))
}

formula_arguments <- function(x, given, frame, contrasts) {
  tested <- if (is.null(contrasts)) tested_variable(frame, given$pair)
  if (!is.null(tested)) {
    given$groups <- stats::setNames(frame[[tested]], sample_names(frame, x))
    given$samples <- if (ncol(frame) > 1) as_columns(frame[-tested], x)
    return(design_arguments(x, given, NULL, NULL, NULL))
  }
  design <- stats::model.matrix(attr(frame, "terms"), frame)
  last <- attr(design, "assign") == max(attr(design, "assign"))
  contrasts <- contrasts %||% if (is.null(given$pair)) colnames(design)[last]
  design_arguments(x, given, design, contrasts, NULL)
}

formula_data <- function(x, data) {
  if (is.null(data)) {
    return(if (has_sample_table(x)) get_annotation(x, "column"))
  }
  data <- as.data.frame(data, optional = TRUE)
  samples <- colnames(x)
  if (is_frame(x) && length(name_columns(x))) {
    # Which of its columns are samples is not known yet, so take those that the table names.
    cells <- unlist(lapply(data, as.character))
    samples <- intersect(samples, c(cells, make.names(cells)))
    samples <- if (2 * length(samples) > nrow(data)) samples
  }
  keyed_by_sample(data, samples)
}

formula_frame <- function(formula, data) {
  if (length(formula) != 2) {
    refuse("design", "the formula must have nothing on its left, as in ~ subject + treatment")
  }
  data <- if (!is.null(data)) as.data.frame(data, optional = TRUE)
  tryCatch(
    stats::model.frame(formula, data, na.action = stats::na.pass, drop.unused.levels = TRUE),
    error = function(error) refuse("design", "in the formula: ", conditionMessage(error))
  )
}

# Where a formula only adds plain variables and tests a category, that is the groups.
tested_variable <- function(frame, pair) {
  terms <- attr(frame, "terms")
  is_sum <- all(attr(terms, "order") == 1) && length(attr(terms, "order")) == ncol(frame)
  if (!ncol(frame) || !is_sum || any(vapply(frame, is.matrix, TRUE))) {
    return(NULL)
  }
  holds_pair <- vapply(frame, function(entries) length(pair) && all(pair %in% entries), TRUE)
  tested <- if (any(holds_pair)) max(which(holds_pair)) else ncol(frame)
  if (any(holds_pair) || !is.numeric(frame[[tested]])) tested
}

# Row names that are mere numbers, as model.matrix() leaves them, do not name samples.
sample_names <- function(table, x) {
  names <- rownames(table)
  is_counted <- all(grepl("^[0-9]+$", names))
  is_own <- !is.matrix(table) && is.character(attr(table, "row.names"))
  if (!is_counted || (is_own && setequal(names, colnames(x)))) names
}

as_columns <- function(table, x) {
  lapply(as.data.frame(table, optional = TRUE), stats::setNames, sample_names(table, x))
}

design_columns <- function(design, x) {
  design <- if (is.data.frame(design)) as.matrix(design) else design
  if (!is.matrix(design) || !(is.numeric(design) || is.logical(design))) {
    refuse("design", "design must be a formula, or a matrix of numbers with a row for each sample")
  }
  names <- colnames(design) %||% character(ncol(design))
  colnames(design) <- ifelse(nzchar(names), names, paste0("x", seq_along(names)))
  as_columns(design + 0, x)
}

contrast_options <- function(contrasts, columns) {
  if (is.matrix(contrasts)) {
    contrasts <- lapply(asplit(contrasts, 2), c)
  } else if (is.numeric(contrasts)) {
    contrasts <- list(contrasts)
  }
  if (length(contrasts)) {
    list(
      contrasts = lapply(unname(contrasts), one_contrast, columns),
      contrast_names = if (!is.null(names(contrasts))) as.list(names(contrasts))
    )
  }
}

# Weights that have names go by those, whatever their order.
one_contrast <- function(contrast, columns) {
  names <- names(contrast)
  if (!is.numeric(contrast) || is.null(names)) {
    return(if (is.numeric(contrast)) as.list(contrast) else contrast)
  }
  # limma::makeContrasts() renames it.
  names[names == "Intercept" & "(Intercept)" %in% columns] <- "(Intercept)"
  paste(sprintf("%.17f * %s", contrast, names)[contrast != 0], collapse = " + ")
}
