# The two calls that the client makes. Cells go between the socket and R's vectors a chunk at a
# time, past RProtoBuf.

CELLS_PER_CHUNK <- 2^17
# Joining is twice as quick as filling in place, but holds the array twice for a moment.
MOST_CELLS_JOINED <- 2^25
MANY_CELLS <- 2^22
CELL_BYTES <- c(double = 8, integer = 4, logical = 1)
# A field's first byte is its number * 8 + 2 when a length follows.
REQUEST_CHUNK_TAG <- as.raw(2 * 8 + 2)
RESPONSE_CHUNK_TAG <- as.raw(3 * 8 + 2)

grpc_describe <- function(endpoint, timeout) {
  body <- request_body(new_message("ListPluginsRequest"))
  grpc_call(endpoint, "ListPlugins", body, timeout = timeout, function(stream) {
    answer <- read_message("ListPluginsResponse", stream$read("raw", stream$message_size()))
    lapply(c(answer$plugins, answer$tools), decode_plugin)
  })
}

# The latest models that a server has been sent, by the digest that it gave each.
sent <- list2env(list(models = list()))
MOST_MODELS_REMEMBERED <- 8

grpc_run <- function(endpoint, request, timeout, progress) {
  model <- request$model
  # This takes no time for the very same object, and tells one that was edited.
  known <- Position(function(other) identical(other, model), sent$models)
  if (!is.na(known)) {
    started <- Sys.time()
    by_digest <- c(request[names(request) != "model"], digest = names(sent$models)[known])
    answer <- tryCatch(
      grpc_exchange(endpoint, by_digest, timeout, progress),
      arraywise_unknown_model_error = function(error) NULL
    )
    if (!is.null(answer)) {
      return(answer)
    }
    timeout <- max(timeout - as.numeric(Sys.time() - started, units = "secs"), 0.001)
  }
  answer <- grpc_exchange(endpoint, request, timeout, progress)
  if (nzchar(answer$model_digest)) {
    sent$models[[answer$model_digest]] <- model
    sent$models <- utils::tail(sent$models, MOST_MODELS_REMEMBERED)
  }
  answer
}

grpc_exchange <- function(endpoint, request, timeout, progress) {
  arrays <- c(list(request$matrix, request$at_random), request$model$arrays)
  types <- c("double", vapply(arrays[-1], typeof, ""))
  header <- encode_header(request)
  body <- request_body(header, arrays, types)
  is_accepted <- FALSE
  receive <- function(stream) {
    repeat {
      answer <- read_message("RunResponse", stream$read("raw", stream$message_size()))
      is_accepted <<- TRUE
      if (answer$has("result")) {
        make_room_for(answer$result)
        return(decode_result(answer$result, function(type, count) read_cells(stream, type, count)))
      }
      progress(utf8(answer$progress$stage), answer$progress$share)
    }
  }
  tryCatch(
    grpc_call(endpoint, "Run", body, receive, timeout),
    arraywise_unavailable_error = function(error) {
      refusal <- if (body$is_begun() && !is_accepted) refusal_of(endpoint, header, timeout)
      stop(refusal %||% error)
    }
  )
}

# libcurl 7 loses a refusal that arrives while it is still sending. The header alone gets the same
# refusal; if there is none, the server only misses the chunks.
refusal_of <- function(endpoint, header, timeout) {
  receive <- function(stream) NULL
  tryCatch(
    grpc_call(endpoint, "Run", request_body(header), receive, min(timeout, CONNECT_SECONDS)),
    arraywise_deadline_error = function(error) NULL,
    arraywise_error = function(error) if (error$field != "chunk") error
  )
}

# The first message, and then a prefix and the bytes of each chunk, made only when asked for.
request_body <- function(first_message, arrays = list(), types = character()) {
  counts <- ifelse(types == "character", 0, ceiling(lengths(arrays) / CELLS_PER_CHUNK))
  owner <- rep(seq_along(arrays), counts)
  first <- (sequence(counts) - 1) * CELLS_PER_CHUNK + 1
  last <- pmin(first + CELLS_PER_CHUNK - 1, lengths(arrays)[owner])
  sizes <- unname((last - first + 1) * CELL_BYTES[types[owner]])
  prefixes <- lapply(sizes, function(size) {
    field <- c(REQUEST_CHUNK_TAG, varint(size))
    c(frame_prefix(length(field) + size), field)
  })
  opening <- frame(first_message)
  asked <- 0
  next_piece <- function() {
    asked <<- asked + 1
    chunk <- asked %/% 2
    if (chunk == 0) {
      opening
    } else if (chunk > length(owner)) {
      raw()
    } else if (asked %% 2 == 0) {
      prefixes[[chunk]]
    } else {
      cell_bytes(arrays[[owner[chunk]]], first[chunk]:last[chunk], types[owner[chunk]])
    }
  }
  list(
    size = length(opening) + sum(lengths(prefixes), sizes),
    next_piece = next_piece,
    is_begun = function() asked > 0
  )
}

cell_bytes <- function(values, at, type) {
  switch(type,
    # The product makes doubles of integers, and a quiet NaN of NA, which is a signalling one.
    double = writeBin(as.vector(values[at] * 1), raw(), endian = "little"),
    integer = writeBin(as.vector(values[at]), raw(), endian = "little"),
    logical = as.raw(values[at])
  )
}

varint <- function(number) {
  if (number < 128) as.raw(number) else c(as.raw(number %% 128 + 128), varint(number %/% 128))
}

read_varint <- function(stream) {
  byte <- as.integer(stream$read("raw", 1))
  if (byte < 128) byte else byte - 128 + 128 * read_varint(stream)
}

# R grows its heap in small steps, each after a full collection, which takes half a second once
# Bioconductor is loaded. Asking for all the room at once leaves one; no page of it is touched.
make_room_for <- function(result) {
  cells <- vapply(result$arrays, function(array) prod(array$shape), 0)
  if (sum(cells) > MANY_CELLS) {
    room <- sum(cells) + min(max(cells), MOST_CELLS_JOINED)
    try(readBin(raw(), "double", room), silent = TRUE)
  }
}

read_cells <- function(stream, type, count) {
  if (count > MANY_CELLS) {
    gc(full = FALSE) # frees the chunks that came before, at little cost
  }
  if (count <= MOST_CELLS_JOINED) {
    return(read_joined(stream, type, count))
  }
  values <- vector(type, count)
  filled <- 0
  while (filled < count) {
    cells <- read_chunk(stream, type, count - filled)
    values[(filled + 1):(filled + length(cells))] <- cells
    filled <- filled + length(cells)
  }
  values
}

# Of all that R offers, only cbind() copies whole blocks rather than a cell at a time.
read_joined <- function(stream, type, count) {
  chunks <- list(matrix(vector(type), 1, 0))
  while (count > 0) {
    cells <- read_chunk(stream, type, count)
    dim(cells) <- c(1, length(cells))
    chunks[[length(chunks) + 1]] <- cells
    count <- count - length(cells)
  }
  values <- do.call(cbind, chunks)
  dim(values) <- NULL
  values
}

read_chunk <- function(stream, type, most) {
  stream$message_size()
  if (stream$read("raw", 1) != RESPONSE_CHUNK_TAG) {
    stream$fail("an array is incomplete")
  }
  size <- read_varint(stream) / CELL_BYTES[[type]]
  if (size < 1 || size != round(size) || size > most) {
    stream$fail("a chunk does not fit its array")
  }
  if (type == "logical") {
    return(as.logical(stream$read("raw", size)))
  }
  nan_to_na(stream$read(type, size))
}

nan_to_na <- function(cells) {
  if (anyNA(cells)) {
    cells[is.na(cells)] <- NA
  }
  cells
}
