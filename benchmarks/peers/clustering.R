# Each peer takes features in rows.

load_wgcna <- function() {
  # blockwiseModules finds its own cor() on the search path.
  suppressMessages(library(WGCNA))
}

wgcna <- function(x, threads) {
  WGCNA::blockwiseModules(t(x), numericLabels = TRUE, nThreads = threads)$colors
}

load_parmigene <- function() loadNamespace("parmigene")

parmigene <- function(x) parmigene::knnmi.all(x)

load_fast_gene_mi <- function() loadNamespace("fastGeneMI")

fast_gene_mi <- function(x, threads) {
  fastGeneMI::get.mim.ML(t(x), discretisation = "equalfreq", n.bins = 5, n.cores = threads)
}
