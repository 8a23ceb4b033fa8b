# Each peer takes features in rows, and returns its fit of the given rank, centre included.

load_hubert <- function() loadNamespace("rrcov")
load_pcamethods <- function() loadNamespace("pcaMethods")
load_macropca <- function() loadNamespace("cellWise")

# PcaHubert refuses gaps, so they are filled with the row's median.
hubert <- function(x, rank) {
  gaps <- which(is.na(x), arr.ind = TRUE)
  x[gaps] <- apply(x, 1, median, na.rm = TRUE)[gaps[, 1]]
  fit <- rrcov::PcaHubert(t(x), k = rank)
  fit@center + fit@loadings %*% t(fit@scores)
}

# robustSvd computes every component, one after the other; it has no argument for the rank.
pcamethods <- function(x, rank) {
  center <- apply(x, 1, median, na.rm = TRUE)
  fit <- pcaMethods::robustSvd(x - center)
  kept <- seq_len(rank)
  center + fit$u[, kept] %*% (fit$d[kept] * t(fit$v[, kept]))
}

macropca <- function(x, rank) {
  settings <- list(scale = FALSE, silent = TRUE)
  fit <- cellWise::MacroPCA(t(x), k = rank, MacroPCApars = settings)
  fit$center + fit$loadings %*% t(fit$Fullimp$scoresfi)
}
