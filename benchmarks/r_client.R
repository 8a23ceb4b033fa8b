# Times round trips of a matrix through the plugin "nothing". Arguments: address, rows, columns and
# repetitions. It waits for a line before and after each trip, so that the caller can watch it.

library(arraywise)

arguments <- commandArgs(trailingOnly = TRUE)
con <- aw_connect(arguments[1])
shape <- as.integer(arguments[2:3])
x <- rnorm(prod(shape))
dim(x) <- shape
trip <- function(x) aw_impute(x, "nothing", transform = "none", con = con, full = TRUE)

invisible(trip(x[1:10, 1:10]))
input <- file("stdin", "r")
for (repetition in seq_len(as.integer(arguments[4]))) {
  invisible(gc())
  cat("ready\n")
  readLines(input, 1)
  seconds <- system.time(result <- trip(x), gcFirst = FALSE)[["elapsed"]]
  cat(seconds, object.size(result), "\n")
  readLines(input, 1)
  stopifnot(identical(result$completed, x))
  rm(result)
}
