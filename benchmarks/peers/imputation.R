# Imputers from pcaMethods, impute and softImpute. Each takes features in rows.

load_ppca <- load_bpca <- function() loadNamespace("pcaMethods")
load_knn <- function() loadNamespace("impute")
load_soft <- function() loadNamespace("softImpute")

# pcaMethods works on the covariance of the columns, so the shorter side goes there.
with_pca_methods <- function(x, method, components) {
  if (ncol(x) > nrow(x)) {
    return(t(with_pca_methods(t(x), method, components)))
  }
  fit <- pcaMethods::pca(x, method = method, nPcs = min(components, ncol(x) - 1), verbose = FALSE)
  pcaMethods::completeObs(fit)
}

ppca <- function(x) with_pca_methods(x, "ppca", min(10, min(dim(x)) %/% 2))

bpca <- function(x) with_pca_methods(x, "bpca", Inf)

knn <- function(x) suppressWarnings(impute::impute.knn(x, colmax = 1)$data)

# The penalty is a share of the smallest one that gives a fit of rank zero.
soft <- function(x, share) {
  means <- rowMeans(x, na.rm = TRUE)
  centred <- x - means
  fit <- softImpute::softImpute(
    centred,
    rank.max = min(50, min(dim(x)) - 1), lambda = share * softImpute::lambda0(centred)
  )
  softImpute::complete(centred, fit) + means
}
