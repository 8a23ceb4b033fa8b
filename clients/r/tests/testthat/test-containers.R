skip_without_server()
for (package in c("Biobase", "BiocSingular", "bluster", "SingleCellExperiment")) {
  skip_if_not_installed(package)
}
data <- planted()
x <- data$x
batch <- rep(c("a", "b"), 8)
fit <- aw_impute(x, full = TRUE)
assay <- SummarizedExperiment::assay
se <- SummarizedExperiment::SummarizedExperiment(
  list(ratios = x),
  colData = data.frame(batch = batch), metadata = list(lab = "ours")
)

test_that("a SummarizedExperiment gains assays and a record, and keeps all else", {
  imputed <- aw_impute(se, seed = 0)
  expect_identical(class(imputed), class(se))
  expect_identical(assay(imputed), x)
  expect_identical(assay(imputed, "imputed"), fit$completed)
  expect_identical(assay(imputed, "imputed_missing"), is.na(x))
  expect_identical(assay(imputed, "imputed_sd"), fit$sd)
  expect_identical(imputed$batch, batch)
  expect_identical(imputed@metadata$lab, "ours")
  record <- imputed@metadata$arraywise$imputed
  expect_identical(record[c("assay", "options")], list(assay = "ratios", options = fit$options))
})

test_that("draws from a container use the groups and the mask of the fit", {
  marked <- is.na(x) & row(x) > 30
  whole <- aw_impute(x, groups = batch, at_random = marked, full = TRUE)
  imputed <- aw_impute(se, groups = "batch", at_random = marked)
  expect_identical(aw_draws(imputed, 2), aw_draws(whole, 2))
  expect_refusal(aw_draws(se), "aw_impute", "name")
  expect_refusal(aw_impute(se, groups = "no"), "batch", "groups")
})

test_that("draws from a subset never mistake one feature for another", {
  imputed <- aw_impute(se)
  drawn <- aw_draws(imputed[30:11, 9:2], 1)[[1]]
  expect_lt(rmse(drawn, data$signal[30:11, 9:2]), 0.1)
})

test_that("only an earlier result is overwritten", {
  imputed <- aw_impute(se)
  expect_equal(aw_impute(imputed), imputed)
  expect_refusal(aw_impute(imputed, assay = "imputed"), "is the input", "name")
  expect_refusal(aw_impute(se, assay = "no"), "ratios", "assay")
  SummarizedExperiment::assay(se, "imputed") <- x
  expect_refusal(aw_impute(se), "already has", "name")
})

test_that("a feature without a name does not stop a result from being added", {
  rownames(se)[2] <- NA
  svd <- aw_robust_svd(se, 2)
  added <- SummarizedExperiment::rowData(aw_add(se, svd, "svd"), use.names = FALSE)
  expect_identical(added$svd_outlying_rows, unname(svd$outlying_rows))
})

test_that("a DataFrame keeps its class", {
  expect_identical(aw_impute(S4Vectors::DataFrame(x)), S4Vectors::DataFrame(fit$completed))
})

test_that("an unnamed assay stays first", {
  imputed <- aw_impute(SummarizedExperiment::SummarizedExperiment(x))
  expect_identical(assay(imputed), x)
  expect_identical(assay(imputed, "imputed"), fit$completed)
})

test_that("an ExpressionSet gains assays, and the caller's own is untouched", {
  for (mode in c("lockedEnvironment", "environment", "list")) {
    set <- Biobase::ExpressionSet(x)
    Biobase::storageMode(set) <- mode
    imputed <- aw_impute(set)
    expect_true(validObject(imputed))
    expect_identical(Biobase::exprs(imputed), x)
    expect_identical(Biobase::assayDataElement(imputed, "imputed"), fit$completed)
    expect_identical(Biobase::assayDataElementNames(set), "exprs")
    expect_identical(aw_draws(imputed, 1), aw_draws(fit, 1))
  }
})

test_that("a SingleCellExperiment is analysed on logcounts and takes a reducedDim", {
  sce <- SingleCellExperiment::SingleCellExperiment(list(counts = 2^x, logcounts = x))
  expect_s4_class(aw_impute(sce), "SingleCellExperiment")
  svd <- aw_robust_svd(sce, 2)
  expect_identical(svd$u, aw_robust_svd(x, 2)$u)
  sce <- aw_add(sce, svd, "robust")
  scores <- SingleCellExperiment::reducedDim(sce, "robust")
  expect_identical(scores[, ], svd$column_markers)
  expect_identical(attr(scores, "rotation"), svd$u)
  expect_equal(attr(scores, "percentVar"), 100 * svd$variance_share)
  expect_identical(sce$robust_outlying_columns, unname(svd$outlying_columns))
  expect_refusal(aw_add(sce[60:1, ], svd, "other"), "the rows that", "x")
})

test_that("runSVD and runPCA agree with the exact ones on clean data, and resist a bad cell", {
  clean <- t(data$signal + withr::with_seed(6, rnorm(960, sd = 0.01)))
  param <- RobustSvdParam(coverage = 1, cell_coverage = 1)
  for (center in list(TRUE, FALSE, colMeans(clean))) for (scale in c(FALSE, TRUE)) {
    ours <- BiocSingular::runSVD(clean, 2, center = center, scale = scale, BSPARAM = param)
    exact <- BiocSingular::runSVD(clean, 2, center = center, scale = scale)
    expect_equal(lapply(ours, abs), lapply(exact, abs), tolerance = 0.01)
  }
  expect_identical(dim(BiocSingular::runSVD(clean, 2, nu = 0, BSPARAM = param)$u), c(16L, 0L))
  robust <- BiocSingular::runPCA(replace(clean, 1:2, c(1000, NA)), 2, BSPARAM = RobustSvdParam())
  expect_equal(robust$sdev, BiocSingular::runPCA(clean, 2)$sdev, tolerance = 0.1)
  expect_output(show(param), "coverage: 1")
})

test_that("clusterRows gives a factor, or with full = TRUE the result too", {
  expect_three_groups(bluster::clusterRows(three_groups(), IclustParam(3)))
  full <- bluster::clusterRows(three_groups(), IclustParam(3, seed = 7), full = TRUE)
  expect_identical(full$clusters, full$objects$arraywise$labels)
  expect_identical(full$objects$arraywise$seed, 7)
})
