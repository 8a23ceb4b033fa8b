test_that("chunks of any sizes make one array, joined or filled in place", {
  values <- c(1.5, NA, -3, 4, 5, NA, 7)
  bytes <- unlist(lapply(split(values, c(1, 1, 1, 2, 3, 3, 3)), function(cells) {
    cells <- writeBin(replace(cells, is.na(cells), NaN), raw(), endian = "little")
    c(RESPONSE_CHUNK_TAG, varint(length(cells)), cells)
  }))
  for (most in c(0, 100)) {
    source <- withr::local_connection(rawConnection(bytes))
    stream <- list(message_size = function() 0, fail = stop, read = function(what, count) {
      readBin(source, what, count, endian = "little")
    })
    read <- read_cells
    environment(read) <- list2env(list(MOST_CELLS_JOINED = most), parent = environment(read))
    expect_true(identical(read(stream, "double", 7), values))
  }
})

test_that("the server's advice is in R's spelling", {
  skip_without_server()
  distances <- as.matrix(dist(mtcars))
  expect_error(aw_cluster(distances, similarity = "precomputed"), 'similarity = "distance"')
})
