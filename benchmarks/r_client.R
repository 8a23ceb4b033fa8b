# Times calls of a tool. Arguments: address, rows, columns, repetitions, the tool and perhaps its
# option `like`. It waits for a line before and after each call, so that the caller can watch it.

library(arraywise)

arguments <- commandArgs(trailingOnly = TRUE)
con <- aw_connect(arguments[1])
shape <- as.integer(arguments[2:3])
x <- rnorm(prod(shape))
x[runif(length(x)) < 0.1] <- NA
dim(x) <- shape
dimnames(x) <- list(paste0("g", seq_len(shape[1])), paste0("s", seq_len(shape[2])))
options <- if (length(arguments) > 5) list(like = arguments[6]) else list()
call <- function(x) aw_tool(x, arguments[5], con = con, options = options)

invisible(call(x[1:30, 1:30]))
input <- file("stdin", "r")
for (repetition in seq_len(as.integer(arguments[4]))) {
  invisible(gc())
  cat("ready\n")
  readLines(input, 1)
  seconds <- system.time(result <- call(x), gcFirst = FALSE)
  cat(seconds[["elapsed"]], sum(seconds[1:2]), object.size(result), "\n")
  readLines(input, 1)
  stopifnot(is.null(result[["cleaned"]]) || identical(result$cleaned, x))
  rm(result)
}
