# gRPC on libcurl's HTTP/2: a POST of length-prefixed messages, with the status in the trailers.

HTTP1 <- 2L
HTTP2_PRIOR_KNOWLEDGE <- 5L
SECONDS_TO_REFUSE <- 2
CONNECT_SECONDS <- 10
UPLOAD_BUFFER_BYTES <- 2^21
# With its default of 16 KiB, libcurl 7.88 sleeps for up to a second on data that it has read.
DOWNLOAD_BUFFER_BYTES <- 2^19
# Cells or bytes; answers of fewer were not seen to end late.
LONG_ANSWER <- 2^16
# The header grpc-timeout holds at most eight digits.
LONGEST_TIMEOUT <- 1e8 - 1
# libcurl and the server round their clocks, so either may end a call just before its deadline.
CLOCK_SLACK_SECONDS <- 0.02

STATUS_ERRORS <- c(
  "1" = "CancelledError", "3" = "InputError", "4" = "DeadlineError", "7" = "AuthenticationError",
  "8" = "LimitError", "13" = "PluginError", "14" = "UnavailableError", "16" = "AuthenticationError"
)
# For a reply without a gRPC status, as in gRPC's doc/http-grpc-status-mapping.md. Any other HTTP
# status is UNKNOWN.
STATUS_OF_HTTP <- c(
  "400" = "13", "401" = "16", "403" = "7", "404" = "12",
  "429" = "14", "502" = "14", "503" = "14", "504" = "14"
)
HTTP_ADVICE <- c(
  "401" = "it wants other credentials", "403" = "it denies access",
  "413" = "the request is larger than it allows", "429" = "it has had too many requests",
  "502" = "it cannot reach the server behind it", "503" = "it has no server behind it",
  "504" = "the server behind it was silent for too long"
)

frame_prefix <- function(size) {
  c(as.raw(0), writeBin(as.integer(size), raw(), endian = "big"))
}

frame <- function(message) {
  bytes <- message$serialize(NULL)
  c(frame_prefix(length(bytes)), bytes)
}

# Sends the `body$size` bytes that `body$next_piece()` gives, and returns `receive(stream)`. Leaving
# early, as on an interrupt, closes the socket, and that cancels the job on the server.
grpc_call <- function(endpoint, method, body, receive, timeout) {
  started <- Sys.time()
  upload <- rawConnection(raw())
  on.exit(close(upload))
  handle <- grpc_handle(endpoint, timeout, function(size) {
    # libcurl's callback would swallow an interrupt; held back, it is raised after the callback.
    suspendInterrupts({
      bytes <- readBin(upload, "raw", size)
      if (!length(bytes)) {
        bytes <- body$next_piece()
        if (length(bytes) > size) {
          close(upload)
          upload <<- rawConnection(bytes)
          bytes <- readBin(upload, "raw", size)
        }
      }
      bytes
    })
  })
  # With a known size, the last bytes also end the request. Otherwise libcurl 7.88 ends it later,
  # and loses a reply that comes in between.
  curl::handle_setopt(handle, postfieldsize_large = body$size)
  scheme <- if (endpoint$tls) "https://" else "http://"
  url <- paste0(scheme, endpoint$address, "/arraywise.v1.AnalysisService/", method)
  response <- curl::curl(url, handle = handle)
  on.exit(close(response), add = TRUE)
  # With "s", waiting is left to the first read; with "f", any HTTP status is readable.
  open(response, "rbsf", blocking = TRUE)
  ask_again <- function() lost_http_status(endpoint, url, body$size, timeout)
  stream <- response_stream(response, handle, endpoint, timeout, started, ask_again)
  answer <- receive(stream)
  stream$finish()
  answer
}

grpc_handle <- function(endpoint, timeout, read_upload) {
  if (!curl::curl_version()$http2) {
    abort("MissingDependencyError", "gRPC needs HTTP/2, which this build of the package curl lacks")
  }
  handle <- curl::new_handle(
    post = TRUE, readfunction = read_upload, upload_buffersize = UPLOAD_BUFFER_BYTES,
    http_version = HTTP2_PRIOR_KNOWLEDGE, followlocation = FALSE, httpproxytunnel = TRUE,
    connecttimeout = CONNECT_SECONDS, buffersize = DOWNLOAD_BUFFER_BYTES
  )
  curl::handle_setopt(handle, .list = endpoint$curl_options)
  headers <- list("content-type" = "application/grpc", te = "trailers")
  if (nzchar(endpoint$token)) {
    headers$authorization <- paste("Bearer", endpoint$token)
  }
  if (timeout * 1000 < LONGEST_TIMEOUT) {
    headers[["grpc-timeout"]] <- sprintf("%.0fm", ceiling(timeout * 1000))
    curl::handle_setopt(handle, timeout_ms = ceiling(timeout * 1000))
  } else if (timeout < LONGEST_TIMEOUT) {
    headers[["grpc-timeout"]] <- sprintf("%.0fS", ceiling(timeout))
  }
  curl::handle_setheaders(handle, .list = headers)
}

# `read(what, count)` gives exactly that much, or raises the error with which the call ended.
response_stream <- function(response, handle, endpoint, timeout, started, ask_again) {
  is_late <- function() {
    difftime(Sys.time(), started, units = "secs") >= timeout - CLOCK_SLACK_SECONDS
  }
  fail <- function(reason) {
    if (is_late()) {
      abort("DeadlineError", "the call did not finish within ", timeout, " s")
    }
    check_status(handle)
    status <- curl::handle_data(handle)$status_code
    check_http_status(if (status == 0 && grepl("HTTP/2", reason)) ask_again() else status, endpoint)
    advice <- if (endpoint$tls) {
      " with TLS (see ca and cert in ?aw_connect; tls = FALSE suits an --insecure server): "
    } else {
      " without TLS (is `arraywise serve` running there?): "
    }
    abort("UnavailableError", "no answer from a server at ", endpoint$address, advice, reason)
  }
  items_read <- 0
  read_up_to <- function(what, count) {
    force(count)
    items_read <<- items_read + count
    # What tryCatch() returns, or this frame still holds, would be copied at its first change.
    on.exit(values <- NULL)
    tryCatch(
      {
        values <- readBin(response, what, count, endian = "little")
        NULL
      },
      error = function(error) fail(conditionMessage(error))
    )
    values
  }
  read <- function(what, count) {
    values <- read_up_to(what, count)
    if (length(values) < count) fail("the reply ended early") else values
  }
  list(
    read = read,
    fail = fail,
    message_size = function() {
      prefix <- read("raw", 5)
      if (prefix[1] != 0) fail("the reply is not gRPC")
      readBin(prefix[-1], "integer", endian = "big")
    },
    finish = function() {
      # After a long answer, libcurl 7.88 often sleeps a second before it shows the status. An
      # answer states its own size, so one that was cut short has failed by now.
      may_sleep <- items_read > LONG_ANSWER && startsWith(curl::curl_version()$version, "7.88")
      if (!may_sleep && (length(read_up_to("raw", 1)) || !check_status(handle))) {
        fail("the reply has no status")
      }
    }
  )
}

# A proxy that refuses a request also resets its upload, and libcurl 7.88 then drops the refusal.
lost_http_status <- function(endpoint, url, size, timeout) {
  status_with <- function(seconds, ...) {
    handle <- grpc_handle(endpoint, min(timeout, seconds), function(size) raw())
    curl::handle_setopt(handle, fresh_connect = TRUE, ...)
    tryCatch(curl::curl_fetch_memory(url, handle)$status_code, error = function(error) 0)
  }
  # HTTP/1.1 has no such reset. A proxy that accepts the size waits for a body that never comes.
  if (status_with(SECONDS_TO_REFUSE, http_version = HTTP1, postfieldsize_large = size) == 413) {
    return(413)
  }
  # A request with no body has no upload to reset.
  status_with(CONNECT_SECONDS, httpget = TRUE, customrequest = "POST")
}

check_http_status <- function(code, endpoint) {
  status <- as.character(code)
  if (!status %in% c("0", "200")) {
    kind <- unname(STATUS_ERRORS[STATUS_OF_HTTP[status]])
    abort(
      if (is.na(kind)) "ArraywiseError" else kind,
      "a proxy or web server at ", endpoint$address, " answered with HTTP status ", status,
      if (status %in% names(HTTP_ADVICE)) paste0(": ", HTTP_ADVICE[[status]])
    )
  }
}

# TRUE if the call succeeded, FALSE if no status has arrived, and otherwise an error.
check_status <- function(handle) {
  # Trailers follow a blank line, and curl's own parser keeps one block only.
  lines <- strsplit(rawToChar(curl::handle_data(handle)$headers), "\r?\n")[[1]]
  header <- function(name) {
    found <- lines[startsWith(lines, paste0(name, ":"))]
    if (length(found)) utf8(curl::curl_unescape(sub("^[^:]*: *", "", found[1])))
  }
  status <- header("grpc-status")
  if (is.null(status) || status == "0") {
    return(!is.null(status))
  }
  kind <- header("arraywise-error") %||% unname(STATUS_ERRORS[status])
  abort(
    if (is.na(kind)) "ArraywiseError" else kind,
    header("grpc-message") %||% paste("the call failed with gRPC status", status),
    field = header("arraywise-field") %||% ""
  )
}
