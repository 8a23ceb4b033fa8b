skip_without_server <- function() {
  testthat::skip_if_not(aw_available(), "no server is named, and arraywise is not on PATH")
}

# A matrix of rank 2 with a little noise, before and after a tenth of its cells are hidden.
planted <- function(rows = 60, columns = 16) {
  withr::with_seed(1, {
    signal <- matrix(rnorm(rows * 2), rows) %*% matrix(rnorm(2 * columns), 2)
    dimnames(signal) <- list(paste0("g\u00e8ne", seq_len(rows)), paste0("s", seq_len(columns)))
    x <- signal + rnorm(length(signal), sd = 0.05)
    list(signal = signal, x = replace(x, sample(length(x), length(x) / 10), NA))
  })
}

# Three groups of ten rows, each following a profile of its own.
three_groups <- function() {
  withr::with_seed(2, {
    x <- matrix(rnorm(3 * 80), 3)[rep(1:3, each = 10), ] + rnorm(30 * 80, sd = 0.2)
    `rownames<-`(x, paste0("g", 1:30))
  })
}

expect_three_groups <- function(labels) {
  testthat::expect_equal(match(labels, unique(labels)), rep(1:3, each = 10))
}

expect_refusal <- function(code, pattern, field) {
  error <- testthat::expect_error(code, pattern, class = "arraywise_input_error")
  testthat::expect_identical(error$field, field)
}

rmse <- function(x, y) {
  sqrt(mean((x - y)^2))
}
