skip_without_server()
x <- planted()$x
filled <- aw_impute(x)
numbers <- as.data.frame(unname(x))

test_that("a column of ids names the rows and comes back in place", {
  for (ids in list(rownames(x), factor(rownames(x)), 100000 * seq_len(nrow(x)))) {
    frame <- cbind(numbers[1:2], entrez_id = ids, numbers[-(1:2)])
    imputed <- aw_impute(frame)
    expect_identical(imputed[3], frame[3])
    expect_identical(unname(as.matrix(imputed[-3])), unname(filled))
  }
  expect_identical(rownames(aw_robust_svd(frame, 1)$u)[1:2], c("100000", "200000"))
  table <- cbind(x = rownames(x), Peptides = 1:60, note = "text", numbers)
  expect_identical(rownames(aw_robust_svd(table, 1)$v), names(numbers))
})

test_that("a frame's samples are those that its file would have", {
  samples_of <- function(frame) rownames(aw_robust_svd(frame, 1)$v)
  table <- data.frame(id = rownames(x), chr = c("1", "X"), exp(filled[, 1:6] / 4))
  names(table)[3:8] <- c("nuclear", "cytosol", "membrane", "total", "er", "golgi")
  expect_identical(samples_of(table), names(table)[3:8])
  table$sum <- rowSums(table[3:8])
  file <- withr::local_tempfile(fileext = ".csv")
  utils::write.csv(table, file, row.names = FALSE)
  expect_identical(samples_of(table), names(table)[3:8])
  expect_identical(colnames(suppressMessages(aw_read(file, "matrix"))), names(table)[3:8])
  table$er[2] <- "n.d."
  expect_refusal(aw_impute(table), "n.d.", "matrix")
})

test_that("integer64 is read without bit64", {
  words <- c(5L, 0L, -3L, -1L, 0L, NA, NA, 0L, 1L, 2L)
  bits <- readBin(writeBin(words, raw(), endian = "little"), "double", 5, endian = "little")
  frame <- list2DF(list(a = structure(bits, class = "integer64"), b = 1:5))
  expect_identical(matrix_of(frame)[, "a"], c(5, -3, NA, 2^31, 2^33 + 1))
})

test_that("a data.table keeps only a key that still holds", {
  skip_if_not_installed("data.table")
  table <- data.table::as.data.table(cbind(id = rownames(x), numbers))
  expect_identical(data.table::key(aw_impute(data.table::setkey(table, "id"))), "id")
  imputed <- aw_impute(data.table::setkey(table, "V1"))
  expect_null(data.table::key(imputed))
  before <- data.table::copy(table)
  data.table::setkey(imputed, "V2")
  expect_equal(table, before)
})

test_that("an EList comes back as an EList, and is known to hold logs", {
  skip_if_not_installed("limma")
  class <- methods::getClass("EList", where = asNamespace("limma"))
  elist <- methods::new(class, list(E = x, targets = data.frame(kind = rep(c("a", "b"), 8))))
  imputed <- aw_impute(elist, groups = "kind")
  expect_s4_class(imputed, "EList")
  expect_identical(imputed$E, aw_impute(x, groups = elist$targets$kind, transform = "none"))
  expect_identical(imputed$targets, elist$targets)
  expect_identical(aw_robust_svd(elist, 1)$options$transform, "none")
})

test_that("nothing is made dense when there is nothing to fill", {
  skip_if_not_installed("SummarizedExperiment")
  counts <- Matrix::sparseMatrix(1:3, 1:3, x = c(4, 5, 6), dims = c(1e5, 1e5))
  expect_identical(aw_impute(counts), counts)
  imputed <- aw_impute(SummarizedExperiment::SummarizedExperiment(list(counts = counts)))
  expect_identical(SummarizedExperiment::assay(imputed, "imputed"), counts)
  expect_lt(object.size(imputed), 1e7)
  expect_refusal(aw_impute(counts[1:3, 1:3], colour = 1), "no option", "colour")
})

test_that("too high a rank is clamped, and clusters can be swept", {
  skip_if_not_installed("BiocSingular")
  skip_if_not_installed("bluster")
  expect_warning(
    pca <- BiocSingular::runPCA(t(filled[, 1:5]), 50, BSPARAM = RobustSvdParam()), "than available"
  )
  expect_identical(dim(pca$x), c(5L, length(pca$sdev)))
  swept <- bluster::clusterSweep(three_groups(), IclustParam(), k = 2:3, seed = 1)$clusters
  expect_identical(unname(vapply(swept, nlevels, 0L)), 2:3)
})

report <- function() {
  file <- withr::local_tempfile(.local_envir = parent.frame())
  long <- data.frame(
    R.Condition = rep(c("a", "b"), each = 480), R.FileName = paste0("D:\\s", col(x), ".raw"),
    PG.ProteinGroups = rownames(x), PG.Genes = paste0("\u00c4", 1:60), PG.Quantity = 2^(c(x) + 20)
  )
  utils::write.csv(long, file, row.names = FALSE, fileEncoding = "UTF-8")
  file
}

test_that("a file is read with its design, which the analyses use", {
  skip_if_not_installed("SummarizedExperiment")
  skip_if_not(l10n_info()$`UTF-8`)
  se <- aw_read(report())
  expect_equal(unname(log2(SummarizedExperiment::assay(se))), unname(x) + 20)
  expect_identical(se$short_name, paste0("s", 1:16))
  expect_identical(SummarizedExperiment::rowData(se)$label[2], "\u00c42")
  for (given in list(se, aw_read(report(), "matrix"))) {
    fit <- aw_robust_svd(given, 1)
    expect_identical(unname(attr(fit, "groups")), rep(c("a", "b"), each = 8))
    expect_identical(fit$options$transform, "log2")
  }
  fit$outlying_columns[] <- seq_len(16) == 3
  expect_output(print(fit), "[ (]s3\\b")
  expect_identical(aw_robust_svd(log2(given), 1)$options$transform, "auto")
  fit <- aw_robust_svd(se[, 7:10], 1, transform = "none")
  expect_identical(unname(attr(fit, "groups")), c("a", "a", "b", "b"))
  expect_identical(fit$options$transform, "none")
  expect_null(attr(aw_robust_svd(se, 1, groups = FALSE), "groups"))
})

test_that("reading takes options, and its advice is in R's spelling", {
  file <- withr::local_tempfile(lines = c("g,run,v", "NA,a,1", "NA,b,0", "y,a,3", "y,b,4"))
  expect_refusal(aw_read(file, "matrix"), "pivot = \"g,run,v\"", "file")
  read <- aw_read(file, "matrix", pivot = c("g", "run", "v"), missing_values = 0)
  expect_identical(read[, ], matrix(c(1, 3, NA, 4), 2, dimnames = list(c("NA", "y"), c("a", "b"))))
  expect_refusal(aw_read(file, "matrix", colour = 1), "colour", "file")
  expect_refusal(aw_read("no such file", "matrix"), "does not exist", "file")
})

test_that("a parameter object works in a session that has only read it", {
  skip_if_not_installed("BiocSingular")
  file <- withr::local_tempfile()
  saveRDS(list(x = filled, p = RobustSvdParam()), file)
  code <- "with(readRDS(commandArgs(TRUE)), cat(ncol(BiocSingular::runSVD(x, 2, BSPARAM = p)$u)))"
  printed <- system2(file.path(R.home("bin"), "Rscript"), c("-e", shQuote(code), file), TRUE, FALSE)
  expect_identical(printed, "2")
})
