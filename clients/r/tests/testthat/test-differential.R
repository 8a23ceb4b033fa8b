# g1 to g20 are 2 higher when treated, and g21 is off there. Subjects differ in every feature.
experiment <- function() {
  withr::with_seed(3, {
    samples <- data.frame(
      subject = rep(c("p", "q", "r", "s"), 2),
      arm = factor(rep(c("treated", "control"), each = 4), c("control", "treated")),
      row.names = paste0("s", 1:8)
    )
    x <- c(rep(25, 21), rnorm(279, 21, 2)) + matrix(rnorm(300 * 4, sd = 0.5), 300)[, c(1:4, 1:4)]
    x <- x + rnorm(length(x), sd = 0.2)
    x[1:21, 1:4] <- x[1:21, 1:4] + c(rep(2, 20), -12)
    dimnames(x) <- list(paste0("g", 1:300), rownames(samples))
    list(x = replace(x, x + rnorm(length(x), sd = 0.4) < 18, NA), samples = samples)
  })
}

test_that("groups, a formula and a design matrix give one answer", {
  skip_without_server()
  given <- experiment()
  x <- given$x
  samples <- given$samples
  result <- aw_differential(x, samples$arm, covariates = samples["subject"])
  expect_identical(result$comparison, "treated - control")
  expect_equal(mean(result$difference[1:20]), 2, tolerance = 0.05)
  expect_true(all(result$q_value[1:21] < 0.05))
  expect_true(result$on_off[["g21"]] && result$difference[["g21"]] < -3)

  same <- function(other) expect_equal(other$p_value, result$p_value, tolerance = 1e-3)
  same(aw_differential(x, ~ subject + arm, data = samples[8:1, ]))
  same(aw_differential(x, ~ arm + subject, pair = c("treated", "control"), data = samples))
  sheet <- data.frame(run = rownames(samples), samples, row.names = NULL)[c(5, 2:4, 1, 8:6), ]
  same(aw_differential(x, ~ subject + arm, data = sheet))
  same(aw_differential(data.frame(gene = rownames(x), x), ~ subject + arm, data = sheet))
  same(aw_differential(x, samples$arm, covariates = sheet[c("run", "subject")]))
  expect_refusal(aw_differential(x, ~arm, data = sheet[-1, ]), "does not list 's5'", "samples")
  twice <- `rownames<-`(sheet[c(1:8, 1), ], NULL)
  expect_refusal(aw_differential(x, ~arm, data = twice), "'s5' twice", "samples")
  by_name <- "armtreated - armcontrol"
  same(with(samples, aw_differential(x, ~ 0 + arm + subject, contrasts = by_name)))
  design <- model.matrix(~ subject + arm, `rownames<-`(samples, NULL))
  same(aw_differential(x, design = design))
  same(aw_differential(x, design = design, contrasts = c(0, 0, 0, 0, 1)))
  skip_if_not_installed("limma")
  contrasts <- suppressWarnings(limma::makeContrasts(drug = armtreated, levels = design))
  named <- aw_differential(x, design = design, contrasts = contrasts)
  same(named)
  expect_identical(named$comparison, "drug")
  same(aw_differential(methods::new("EList", list(E = x, targets = samples)), ~ subject + arm))
})

test_that("a wrong design is refused", {
  skip_without_server()
  given <- experiment()
  samples <- transform(given$samples, day = as.character(arm))
  expect_refusal(aw_differential(given$x, ~ day + arm, data = samples), "from 'day'", "samples")
  expect_refusal(aw_differential(given$x, ~ age + arm, data = samples), "age", "design")
  expect_refusal(aw_differential(given$x, ~ subject * arm, data = samples), "replicates", "groups")
})

test_that("the result ranks, prints and plots", {
  skip_without_server()
  given <- experiment()
  result <- aw_differential(given$x, ~ subject + arm, data = given$samples)
  table <- aw_ranked(result)
  expect_setequal(rownames(table)[1:21], paste0("g", 1:21))
  expect_equal(unlist(table["g21", c("seen_control", "seen_treated")]), c(4, 0), ignore_attr = TRUE)
  expect_identical(aw_ranked(result, "treated - control"), table)
  expect_output(print(result), "on/off among them +1")
  withr::local_pdf(NULL)
  expect_identical(plot(result), result)
  expect_identical(plot(result, "g21"), result)
  expect_refusal(plot(result, "g999"), "no feature", "y")
})

test_that("fills are set aside, and the result goes into a container", {
  skip_without_server()
  skip_if_not_installed("SummarizedExperiment")
  given <- experiment()
  expected <- aw_differential(given$x, given$samples$arm)$p_value
  fit <- aw_impute(given$x, "knn", full = TRUE)
  expect_identical(aw_differential(fit, given$samples$arm)$p_value, expected)

  se <- SummarizedExperiment::SummarizedExperiment(list(raw = given$x), colData = given$samples)
  se <- suppressMessages(aw_impute(se, "knn"))
  expect_identical(aw_differential(se, "arm", assay = "imputed")$p_value, expected)
  result <- aw_differential(se, ~arm)
  se <- aw_add(se, result, "test")
  expect_identical(SummarizedExperiment::rowData(se)$test_p_value, unname(expected))
  expect_identical(se$test_sample_levels, unname(result$sample_levels))
})

test_that("gaps that a container's imputation took as random stay so", {
  skip_without_server()
  skip_if_not_installed("SummarizedExperiment")
  given <- experiment()
  se <- SummarizedExperiment::SummarizedExperiment(list(x = given$x), colData = given$samples)
  se <- suppressMessages(aw_impute(se, "knn", at_random = is.na(given$x)))
  expect_identical(
    aw_differential(se, "arm", assay = "imputed")$p_value,
    aw_differential(given$x, given$samples$arm, at_random = is.na(given$x))$p_value
  )
})
