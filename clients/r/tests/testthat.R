library(testthat)
library(arraywise)

test_check("arraywise")
