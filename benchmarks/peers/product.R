load_ppca <- function() loadNamespace("pcaMethods")

ppca <- function(x) {
  x <- x[rowSums(!is.na(x)) > 0, ]
  pcaMethods::pca(x, method = "ppca", nPcs = min(10, dim(x) - 2))
  0
}

heap <- new.env()

load_client <- function() {
  arraywise::aw_plugins(con = arraywise::aw_connect(Sys.getenv("BENCHMARK_SERVER")))
  heap$before <- sum(gc(reset = TRUE)[, 2])
}

# Returns the megabytes by which R's heap rose.
client <- function(x, feature, k) {
  con <- arraywise::aw_connect(Sys.getenv("BENCHMARK_SERVER"))
  halves <- ifelse(seq_len(ncol(x)) <= ncol(x) %/% 2, "first", "second")
  switch(feature,
    impute = arraywise::aw_impute(x, con = con),
    impute_fast = arraywise::aw_impute(x, effort = "fast", con = con),
    impute_groups = arraywise::aw_impute(x, groups = halves, con = con),
    differential = arraywise::aw_differential(x, halves, con = con),
    analyze = arraywise::aw_analyze(x, groups = halves, con = con),
    robust_svd = arraywise::aw_robust_svd(x, con = con),
    information = arraywise::aw_mutual_information(x, con = con),
    cluster = arraywise::aw_cluster(x, con = con),
    cluster_k = arraywise::aw_cluster(x, k = k, con = con),
    cluster_samples = arraywise::aw_cluster(x, axis = "columns", con = con),
    triplet = arraywise::aw_cluster(x, k = k, method = "iclust-triplet", con = con)
  )
  sum(gc(full = FALSE)[, 6]) - heap$before
}
