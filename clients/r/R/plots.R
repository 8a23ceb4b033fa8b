#' Plot a result
#'
#' `plot()` draws the main figure of a result:
#'
#' * for an imputation, the observed values beside the filled ones;
#' * for a robust SVD, each sample's distance within the fit against its
#'   distance from the fit, with the outlying ones named;
#' * for clusters, the memberships, with the items in order of cluster;
#' * for a comparison, each method's score in every trial, and its mean;
#' * for another tool, the numeric columns of its table against each other.
#'
#' `biplot()` shows the samples with the features that weigh most, and
#' `screeplot()` the variance of each component.
#'
#' @param x A result.
#' @param y For a tool, a formula in the columns of its table, to plot only those.
#' @param what As in [as.data.frame.aw_result()]; for a robust SVD, `"columns"`
#'   or `"rows"`.
#' @param choices The two components to show.
#' @param features How many features to show.
#' @param ... Graphical parameters.
#' @return `x`, invisibly.
#' @examplesIf aw_available()
#' fit <- aw_robust_svd(t(scale(USJudgeRatings)), rank = 2)
#' plot(fit)
#' biplot(fit)
#' screeplot(fit)
#' @export
plot.aw_result <- function(x, y = NULL, what = NULL, ...) {
  table <- as.data.frame(x, what = what)
  numbers <- Filter(is.numeric, table)
  if (!is.null(y)) {
    graphics::plot(y, data = table, ...)
  } else if (length(numbers)) {
    graphics::plot(numbers, ...)
  } else {
    refuse("x", "this table holds no numbers to plot")
  }
  invisible(x)
}

USUAL_COLOUR <- "#0072B2"
MARKED_COLOUR <- "#D55E00"

# The caller's graphical parameters take the place of ours.
draw <- function(painter, defaults, ...) {
  do.call(painter, utils::modifyList(defaults, list(...)))
}

#' @rdname plot.aw_result
#' @export
plot.aw_comparison <- function(x, ...) {
  if (is.null(x[["best"]])) {
    refuse("x", "no method has a score to plot")
  }
  scored <- x$ranking[rev(which(!is.na(x$ranking$score))), ]
  better <- if (x$higher_is_better) "higher" else "lower"
  draw(graphics::dotchart, list(
    x = scored$score, labels = scored$method, xlim = range(x$trials$score, finite = TRUE), pch = 18,
    color = ifelse(scored$tied, MARKED_COLOUR, USUAL_COLOUR), pt.cex = 1.6,
    main = "Methods compared", xlab = sprintf("%s (%s is better)", x$measure, better)
  ), ...)
  graphics::points(x$trials$score, match(x$trials$method, scored$method), col = "grey50")
  invisible(x)
}

#' @rdname plot.aw_result
#' @export
plot.aw_imputation <- function(x, ...) {
  is_logged <- identical(x[["transform"]], "log2")
  values <- if (is_logged) log2(pmax(x$completed, 0)) else x$completed
  breaks <- pretty(range(values, finite = TRUE), 40)
  counts <- function(cells) graphics::hist(cells[is.finite(cells)], breaks, plot = FALSE)
  observed <- counts(values[!x$missing])
  filled <- counts(values[x$missing])
  colours <- grDevices::adjustcolor(c(USUAL_COLOUR, MARKED_COLOUR), 0.6)
  draw(graphics::plot, list(
    x = observed, freq = FALSE, col = colours[1], border = NA, main = "Observed and filled values",
    xlab = if (is_logged) "log2 value" else "value",
    ylim = c(0, max(observed$density, filled$density, na.rm = TRUE))
  ), ...)
  graphics::plot(filled, freq = FALSE, col = colours[2], border = NA, add = TRUE)
  graphics::legend("topright", c("observed", "filled"), fill = colours, border = NA, bty = "n")
  invisible(x)
}

#' @rdname plot.aw_result
#' @export
plot.aw_svd <- function(x, what = c("columns", "rows"), ...) {
  what <- match.arg(what)
  field <- function(name) x[[paste0(sub("s$", "", what), "_", name)]]
  within <- field("score_distance")
  away <- field("orthogonal_distance")
  if (is.null(within) || is.null(away)) {
    return(screeplot.aw_svd(x, ...))
  }
  is_outlying <- x[[paste0("outlying_", what)]] %||% FALSE
  draw(graphics::plot, list(
    x = within, y = away, pch = 19, col = ifelse(is_outlying, MARKED_COLOUR, USUAL_COLOUR),
    xlim = range(0, within, field("score_cutoff"), finite = TRUE),
    ylim = range(0, away, field("orthogonal_cutoff"), finite = TRUE),
    xlab = "score distance", ylab = "orthogonal distance", main = paste("Outlying", what)
  ), ...)
  graphics::abline(v = field("score_cutoff"), h = field("orthogonal_cutoff"), lty = 2)
  reach <- pmax(within / max(within, na.rm = TRUE), away / max(away, na.rm = TRUE))
  named <- utils::head(intersect(order(-reach), which(is_outlying)), MOST_NAMES_SHOWN)
  if (length(named)) {
    labels <- names(as_shown(within, x, what))[named] %||% named
    graphics::text(within[named], away[named], labels, pos = 3, cex = 0.7, xpd = TRUE)
  }
  invisible(x)
}

#' @rdname plot.aw_result
#' @export
plot.aw_clustering <- function(x, ...) {
  if (all(is.na(x$labels))) {
    graphics::plot.new()
    graphics::title("No clusters")
    return(invisible(x))
  }
  if (is.null(x[["membership"]])) {
    draw(graphics::barplot, list(height = x$sizes, xlab = "cluster", ylab = "items"), ...)
    return(invisible(x))
  }
  strength <- apply(x$membership, 1, max)
  shown <- x$membership[order(x$labels, -strength, na.last = NA), , drop = FALSE]
  draw(graphics::image, list(
    x = 0:nrow(shown) + 0.5, y = 0:ncol(shown) + 0.5, z = shown, zlim = c(0, max(1, shown)),
    col = grDevices::hcl.colors(32, "Blues", rev = TRUE), yaxt = "n",
    xlab = "items, in order of cluster", ylab = "cluster", main = "Membership"
  ), ...)
  graphics::axis(2, seq_len(ncol(shown)), las = 1)
  invisible(x)
}

#' @rdname plot.aw_result
#' @importFrom stats biplot
#' @export
biplot.aw_svd <- function(x, choices = 1:2, features = 15, ...) {
  if (length(choices) != 2 || !all(choices %in% seq_along(x$d))) {
    refuse("choices", "a biplot needs two components, out of the fit's ", length(x$d))
  }
  markers <- function(values) {
    rownames(values) <- rownames(values) %||% seq_len(nrow(values))
    stats::na.omit(values[, choices, drop = FALSE])
  }
  loadings <- markers(as_shown(x$u, x, "row"))
  heaviest <- utils::head(order(-rowSums(loadings^2)), features)
  draw(stats::biplot, list(
    x = markers(as_shown(x$column_markers, x, "column")),
    y = loadings[heaviest, , drop = FALSE],
    col = c(USUAL_COLOUR, MARKED_COLOUR), cex = 0.7
  ), ...)
  invisible(x)
}

#' @rdname plot.aw_result
#' @importFrom stats screeplot
#' @export
screeplot.aw_svd <- function(x, ...) {
  draw(graphics::barplot, list(
    height = component_sd(x)^2, names.arg = colnames(x$u), col = USUAL_COLOUR, border = NA,
    ylab = "variance"
  ), ...)
  invisible(x)
}
