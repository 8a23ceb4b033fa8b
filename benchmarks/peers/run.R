# Usage: Rscript run.R SCRIPT FUNCTION FILE [ARGUMENT ...]
# FILE holds doubles: the shape, then the matrix. It is rewritten with the seconds that the call
# took, the shape of the answer, and the answer. A function `load_FUNCTION`, if there is one, runs
# first and is not timed.
arguments <- commandArgs(trailingOnly = TRUE)
source(arguments[1])
exchange <- arguments[3]
numbers <- readBin(exchange, "double", file.size(exchange) / 8)
x <- matrix(numbers[-(1:2)], numbers[1], numbers[2])
x[is.nan(x)] <- NA
extra <- lapply(arguments[-(1:3)], utils::type.convert, as.is = TRUE)
get0(paste0("load_", arguments[2]), ifnotfound = function() NULL)()
set.seed(1)
seconds <- system.time(answer <- as.matrix(do.call(arguments[2], c(list(x), extra))))[["elapsed"]]
writeBin(as.double(c(seconds, dim(answer), answer)), exchange)
