# Converts between R values and the messages of analysis.proto.

# In the order of the enum ArrayType.
ARRAY_FIELDS <- c(double = "doubles", integer = "ints", logical = "bools", character = "texts")
ARRAY_TYPES <- names(ARRAY_FIELDS)

contract <- new.env()

descriptor <- function(type) {
  if (is.null(contract$is_read)) {
    folder <- system.file("proto", package = "arraywise")
    RProtoBuf::readProtoFiles2("analysis.proto", protoPath = folder)
    contract$is_read <- TRUE
  }
  RProtoBuf::P(paste0("arraywise.v1.", type))
}

new_message <- function(.type, ...) {
  fields <- Filter(Negate(is.null), list(...))
  fields <- lapply(fields, function(field) if (is.character(field)) enc2utf8(field) else field)
  do.call(RProtoBuf::new, c(list(descriptor(.type)), fields))
}

read_message <- function(type, bytes) {
  # An error raised while S4 evaluates an argument loses its class.
  force(bytes)
  RProtoBuf::read(descriptor(type), bytes)
}

# RProtoBuf leaves its UTF-8 unmarked.
utf8 <- function(text) {
  Encoding(text) <- "UTF-8"
  text
}

named_by <- function(messages, key, convert) {
  keys <- vapply(messages, function(message) message[[key]], "")
  stats::setNames(lapply(messages, convert), utf8(keys))
}

encode_value <- function(value) {
  if (is.null(value)) {
    new_message("Value")
  } else if (is.list(value)) {
    items <- new_message("ValueList", values = lapply(value, encode_value))
    new_message("Value", list_value = items)
  } else if (is.logical(value)) {
    new_message("Value", bool_value = value)
  } else if (is.character(value)) {
    new_message("Value", string_value = value)
  } else if (is_whole(value)) {
    new_message("Value", int_value = value)
  } else {
    new_message("Value", double_value = value)
  }
}

decode_value <- function(message) {
  kinds <- c("bool_value", "int_value", "double_value", "string_value", "list_value")
  switch(Find(message$has, kinds) %||% "null",
    bool_value = message$bool_value,
    int_value = message$int_value,
    double_value = message$double_value,
    string_value = utf8(message$string_value),
    list_value = lapply(message$list_value$values, decode_value)
  )
}

decode_values <- function(entries) {
  named_by(entries, "key", function(entry) decode_value(entry$value))
}

# In a stream, only text travels inside the message. An array without `dim` is a single value.
encode_array <- function(values, name = "", inline = FALSE) {
  type <- typeof(values)
  fields <- list("Array", name = name, type = match(type, ARRAY_TYPES), shape = dim(values))
  if (inline || type == "character") {
    fields[[ARRAY_FIELDS[[type]]]] <- as.vector(values)
  }
  do.call(new_message, fields)
}

# `read_cells(type, count)` supplies the cells that follow the message in a stream.
decode_array <- function(message, read_cells = NULL) {
  type <- ARRAY_TYPES[message$type]
  shape <- message$shape
  values <- if (type == "character") {
    utf8(message$texts)
  } else if (is.null(read_cells)) {
    message[[ARRAY_FIELDS[[type]]]]
  } else {
    read_cells(type, prod(shape))
  }
  if (length(shape) > 1 && message$row_major) {
    return(aperm(array(values, rev(shape))))
  }
  if (length(shape)) {
    dim(values) <- shape
  }
  values
}

encode_model <- function(model, inline = FALSE) {
  arrays <- Map(encode_array, model$arrays, names(model$arrays), inline)
  new_message(
    "Model",
    method = model$method, format_version = model$format_version, arrays = unname(arrays)
  )
}

decode_model <- function(message, read_cells = NULL) {
  list(
    method = utf8(message$method),
    format_version = as.integer(message$format_version),
    arrays = named_by(message$arrays, "name", function(array) decode_array(array, read_cells))
  )
}

encode_header <- function(request) {
  type <- switch(request$task,
    impute = "ImputeRequest",
    robust_svd = "RobustSVDRequest",
    cluster = "ClusterRequest",
    apply = "ApplyRequest",
    tool = "RunToolRequest"
  )
  x <- request$matrix
  options <- Map(function(name, value) {
    new_message(paste0(type, ".OptionsEntry"), key = name, value = encode_value(value))
  }, names(request$options), request$options)
  body <- new_message(
    type,
    matrix = new_message(
      "Matrix",
      rows = nrow(x), columns = ncol(x), row_names = rownames(x), column_names = colnames(x)
    ),
    method = request$method,
    options = unname(options),
    seed = request$seed,
    fields = request$fields,
    client = "r",
    scale = request$scale,
    groups = request$groups,
    batches = request$batches,
    samples = if (length(request$samples)) {
      unname(Map(encode_array, request$samples, names(request$samples), inline = TRUE))
    },
    at_random = if (!is.null(request$at_random)) encode_array(request$at_random),
    annotations = if (!is.null(request$annotations)) {
      do.call(new_message, c("Annotations", request$annotations))
    },
    model = if (!is.null(request[["digest"]])) {
      new_message("Model", digest = request$digest)
    } else if (!is.null(request$model)) {
      encode_model(request$model)
    }
  )
  header <- do.call(new_message, stats::setNames(list("RunHeader", body), c("", request$task)))
  new_message("RunRequest", header = header)
}

decode_result <- function(message, read_cells) {
  list(
    method = utf8(message$method),
    options = decode_values(message$options),
    version = message$version,
    plugin_version = utf8(message$plugin_version),
    model_digest = message$model_digest,
    notes = utf8(message$notes),
    values = decode_values(message$values),
    # Those of the rows and the columns are the caller's own, and may be a million.
    names = named_by(message$names, "key", function(entry) {
      if (!entry$key %in% c("row", "column")) utf8(entry$value$names)
    }),
    dims = named_by(message$arrays, "name", function(array) utf8(array$dims)),
    arrays = named_by(message$arrays, "name", function(array) decode_array(array, read_cells)),
    model = if (message$has("model")) decode_model(message$model, read_cells)
  )
}

decode_plugin <- function(message) {
  plugin <- lapply(PLUGIN_FIELDS, function(field) utf8(message[[field]]))
  schema <- utf8(message$options_schema)
  plugin$outputs <- lapply(message$outputs, function(output) {
    dims <- paste(utf8(output$dims), collapse = " ")
    list(name = utf8(output$name), dims = dims, type = output$type, meaning = utf8(output$meaning))
  })
  c(plugin, list(schema = if (nzchar(schema)) jsonlite::parse_json(schema)))
}
