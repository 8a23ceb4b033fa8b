#' Test which features differ
#'
#' A moderated test of the observed cells together with the evidence of the
#' gaps. It removes each sample's level, weighs down poor runs, allows for noise
#' that samples share, and sets single outlying cells aside. Fills are never
#' taken for measurements: given an imputation, or a container that holds one,
#' it goes back to the observed cells.
#'
#' A formula, such as `~ subject + treatment`, tests its last term, or the one
#' that holds `pair`. With `contrasts` it is a design matrix, and they name its
#' columns as [model.matrix()] does.
#'
#' @inheritParams aw_impute
#' @inheritSection arraywise-settings Settings
#' @template options-differential
#' @param x Features in rows and samples in columns: anything that [aw_impute()]
#'   takes, or its whole result.
#' @param groups A label for each sample, in order or named by sample; the name
#'   of a column of the container's sample annotation; or a formula.
#' @param pair Two groups: the difference is the first less the second. By
#'   default every pair is compared, the later group less the earlier, in the
#'   order of a factor's levels or else as they appear.
#' @param covariates What to allow for, such as subject or age: a data frame
#'   with a row for each sample, or names of columns of the sample annotation.
#' @param design A formula, or a design matrix with a row for each sample.
#' @param contrasts Expressions such as `"(b + c) / 2 - a"`, a vector of
#'   weights, a list of those, or a matrix with a column for each contrast, as
#'   from `limma::makeContrasts()`.
#' @param data Where a formula finds its variables. By default, the container's
#'   sample annotation and then the formula's environment.
#' @return An [aw_result] with `difference`, `se`, `p_value`, `q_value`, `seen`
#'   and `on_off` for each feature. The difference of an on/off feature is a
#'   bound. Of several comparisons, `p_value` tests for any difference, and the
#'   matrices `differences`, `p_values` and `q_values` have a column for each.
#' @seealso [aw_ranked()], [aw_add()]
#' @examplesIf aw_available()
#' x <- matrix(rnorm(200 * 6, mean = 20, sd = 0.3), 200)
#' x[1:10, 4:6] <- x[1:10, 4:6] + 2
#' samples <- data.frame(subject = gl(3, 1, 6), dose = gl(2, 3, labels = c("no", "yes")))
#' result <- aw_differential(x, ~ subject + dose, data = samples)
#' result
#' head(aw_ranked(result))
#' @export
aw_differential <- function(x, groups = NULL, pair = NULL, covariates = NULL, ..., design = NULL,
                            contrasts = NULL, data = NULL) {
  settings <- list(...)
  if (inherits(x, "aw_imputation")) {
    settings <- utils::modifyList(c(
      list(at_random = x[["at_random"]], batches = x[["input_batches"]]),
      x$options[c("transform", "missing_values")]
    ), settings)
    groups <- groups %||% x[["input_groups"]]
    x <- replace(x[["completed"]], x[["missing"]], NA)
  } else if (is_container(x)) {
    assay <- settings[["assay"]] %||% default_assay(x)
    settings$at_random <- settings[["at_random"]] %||% recorded_at_random(x, assay)
    x <- without_fills(x, assay)
  }
  given <- list(groups = groups, samples = covariates, pair = pair)
  arguments <- design_arguments(x, given, design, contrasts, data)
  arguments <- utils::modifyList(arguments, Filter(Negate(is.null), settings))
  result <- do.call(function(...) analyse("tool", "differential", x, ...), arguments, quote = TRUE)
  with_class(result, "aw_differential")
}

# One field of the imputation that made this assay, or else of any that it may stem from.
recorded_masks <- function(x, assay, field) {
  records <- get_records(x)
  own <- records[names(records) %in% assay_name(x, assay)]
  masks <- lapply(if (length(own)) own else records, function(record) {
    attr(record, "places")[[field]]$name
  })
  lapply(intersect(unlist(masks), assay_names(x)), function(mask) matrix_of(x, mask) == 1)
}

without_fills <- function(x, assay) {
  filled <- Reduce(`|`, recorded_masks(x, assay, "missing"))
  if (is.null(filled)) {
    return(x)
  }
  set_assay(x, assay_name(x, assay) %||% assay, replace(matrix_of(x, assay), filled, NA))
}

recorded_at_random <- function(x, assay) {
  Reduce(`|`, recorded_masks(x, assay, "at_random"))
}

BY_COMPARISON <- c(
  difference = "differences", se = "standard_errors", p_value = "p_values", q_value = "q_values",
  on_off = "on_offs"
)
DISCOVERY_RATE <- 0.05

#' The table and the plots of a test for differences
#'
#' `aw_ranked()` lists the features, the strongest first, with the `label` (such
#' as the gene) that their file gave them. `plot()` draws a
#' volcano plot or, given a feature, its levelled values by group with its gaps
#' as rings along the foot.
#'
#' @param x The result of [aw_differential()].
#' @param comparison One of `x$comparisons`. By default, the main test.
#' @param y A feature's name or position.
#' @param ... Graphical parameters.
#' @return `aw_ranked()` gives a data frame, and `plot()` gives `x` invisibly.
#' @examplesIf aw_available()
#' x <- matrix(rnorm(200 * 6, mean = 20, sd = 0.3), 200, dimnames = list(paste0("g", 1:200)))
#' x[1:10, 4:6] <- x[1:10, 4:6] + 2
#' result <- aw_differential(x, rep(c("control", "treated"), each = 3))
#' head(aw_ranked(result))
#' plot(result)
#' plot(result, "g1")
#' @export
aw_ranked <- function(x, comparison = NULL) {
  columns <- comparison_columns(x, comparison)
  labels <- Filter(length, list(label = attr(x, "shown")$row))
  table <- as_table(c(labels, columns), attr(x, "input")$row)
  table[order(table$p_value), , drop = FALSE]
}

comparison_columns <- function(result, comparison) {
  if (!inherits(result, "aw_differential")) {
    refuse("x", "this needs the whole result of aw_differential()")
  }
  if (is.null(comparison)) {
    columns <- unclass(result)[names(BY_COMPARISON)]
    columns <- c(if (length(result$comparisons) > 1) list(comparison = result$strongest), columns)
  } else if (is_string(comparison) && comparison %in% result$comparisons) {
    columns <- lapply(BY_COMPARISON, function(field) result[[field]][, comparison])
  } else {
    refuse("comparison", "comparison must be one of: ", toString(quoted(result$comparisons)))
  }
  seen <- lapply(seq_along(result$groups), function(j) result$seen[, j])
  c(columns, list(average = result$average), stats::setNames(seen, paste0("seen_", result$groups)))
}

differential_facts <- function(result) {
  found <- result$q_values < DISCOVERY_RATE
  levels <- range(result$sample_levels, na.rm = TRUE)
  counts <- sprintf("%s: %d", result$comparisons, colSums(found, na.rm = TRUE))
  c(
    discoveries = sprintf(
      "%d of %d tested, at a false discovery rate of 5%%",
      result$discoveries, sum(!is.na(result$p_value))
    ),
    "by comparison" = if (length(counts) > 1) toString(counts, width = 200),
    "on/off among them" = sum(result$on_off & result$q_value < DISCOVERY_RATE, na.rm = TRUE),
    "levels removed" = sprintf("%.2f to %.2f", levels[1], levels[2]),
    drift = if (max(result$inflation) >= 1.25) {
      sprintf("widens the errors %.2f times; see the option drift", sqrt(max(result$inflation)))
    }
  )
}

#' @rdname aw_ranked
#' @export
plot.aw_differential <- function(x, y = NULL, comparison = NULL, ...) {
  if (is.null(y)) plot_volcano(x, comparison, ...) else plot_feature(x, y, ...)
  invisible(x)
}

plot_volcano <- function(result, comparison, ...) {
  columns <- comparison_columns(result, comparison)
  if (all(is.na(columns$p_value))) {
    refuse("x", "no feature has a p-value")
  }
  height <- -log10(pmax(columns$p_value, 1e-300))
  found <- which(columns$q_value < DISCOVERY_RATE)
  colours <- rep(RULE_COLOUR, length(height))
  colours[found] <- ifelse(columns$difference[found] > 0, MARKED_COLOUR, USUAL_COLOUR)
  draw(graphics::plot, list(
    x = columns$difference, y = height, col = colours, pch = ifelse(columns$on_off, 17, 16),
    cex = 0.7, main = comparison %||% result$comparison, ylab = "-log10 p",
    xlab = in_units(result, "difference")
  ), ...)
  if (length(named <- utils::head(found[order(-height[found])], 5))) {
    labels <- attr(result, "input")$row[named] %||% named
    graphics::text(columns$difference[named], height[named], labels, pos = 3, cex = 0.7, xpd = TRUE)
  }
  if (any(columns$on_off)) {
    graphics::legend("bottomleft", "on/off (a bound)", pch = 17, bty = "n", cex = 0.8)
  }
}

plot_feature <- function(result, feature, ...) {
  values <- result$levelled
  row <- match(feature, if (is.numeric(feature)) seq_len(nrow(values)) else rownames(values))
  if (length(row) != 1 || is.na(row)) {
    refuse("y", "there is no feature ", toString(quoted(feature)))
  }
  groups <- factor(attr(result, "groups") %||% rep("all", ncol(values)), result$groups)
  values <- values[row, !is.na(groups)]
  groups <- groups[!is.na(groups)]
  side_by_side <- function(entries) (seq_along(entries) - 0.5) / length(entries) - 0.5
  across <- as.integer(groups) + 0.6 * stats::ave(values, groups, FUN = side_by_side)
  is_gap <- is.na(values)
  span <- if (all(is_gap)) c(0, 1) else range(values, na.rm = TRUE)
  values[is_gap] <- span[1] - 0.15 * (if (diff(span) > 0) diff(span) else 1)
  q <- result$q_value[[row]]
  draw(graphics::plot, list(
    x = across, y = values, pch = ifelse(is_gap, 1, 16), xlim = c(0.5, nlevels(groups) + 0.5),
    col = ifelse(is_gap, RULE_COLOUR, USUAL_COLOUR), xaxt = "n",
    xlab = if (any(is_gap)) "rings: not seen" else "", ylab = in_units(result, "levelled value"),
    main = paste0(feature, ": ", if (is.na(q)) "not tested" else sprintf("q = %.2g", q))
  ), ...)
  graphics::axis(1, seq_len(nlevels(groups)), levels(groups))
}

in_units <- function(result, quantity) {
  if (result$transform == "none") quantity else sprintf("%s (%s)", quantity, result$transform)
}
