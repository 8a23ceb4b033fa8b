"""Between the engine's requests and results and the messages of analysis.proto."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast, get_args

import numpy as np
from google.protobuf.message import DecodeError, Message

from arraywise_core.calls import Client, PluginInfo, Request, Result, Scale, Task
from arraywise_core.errors import InputError
from arraywise_core.findings import Array
from arraywise_core.matrix import Matrix
from arraywise_core.options import Value
from arraywise_core.outputs import Output
from arraywise_core.version import __version__
from arraywise_proto import analysis_pb2 as pb
from arraywise_proto.arrays import (
    Attached,
    Fetch,
    read_model,
    read_values,
    write_model,
    write_values,
)
from arraywise_proto.digest import digest_of

MessageT = TypeVar("MessageT", bound=Message)

SERVICE = "arraywise.v1.AnalysisService"
UNARY_RPCS: dict[Task, str] = {
    "impute": "Impute",
    "robust_svd": "RobustSVD",
    "cluster": "Cluster",
    "apply": "Apply",
    "tool": "RunTool",
}
"""Each task is also the name of a field of RunHeader."""


def parse(kind: type[MessageT], data: bytes) -> MessageT:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise InputError(f"the message is not a valid {kind.DESCRIPTOR.name}") from None


def parse_request(rpc: str, data: bytes) -> tuple[Task, Any]:
    """The task and its request message, from the first message of any analysis RPC."""
    if rpc == "Run":
        header = parse(pb.RunRequest, data).header
        if (task := header.WhichOneof("request")) is None:
            raise InputError("the first message of Run must be a header with a request", "header")
        return cast(Task, task), getattr(header, task)
    if rpc == "MutualInformation":
        # Its fields have the numbers that they have in RunToolRequest.
        message = parse(pb.RunToolRequest, data)
        message.method = "mutual_information"
        return "tool", message
    task = next(task for task, name in UNARY_RPCS.items() if name == rpc)
    return task, parse(getattr(pb, f"{rpc}Request"), data)


def has(message: Any, field: str) -> bool:
    """Whether this kind of request has that submessage, and it is set."""
    return field in message.DESCRIPTOR.fields_by_name and message.HasField(field)


def write_request(request: Request, attached: Attached | None) -> pb.RunHeader:
    """Parts that a task's message has no field for are parts that the task does not read."""
    header = pb.RunHeader(accepts_row_major=True)
    message, matrix = getattr(header, request.task), request.matrix
    fields = message.DESCRIPTOR.fields_by_name
    message.method, message.seed = request.method, request.seed
    message.client, message.scale = request.client, request.scale or ""
    _write_map(message.options, request.options)
    message.matrix.row_names.extend(matrix.row_names or ())
    message.matrix.column_names.extend(matrix.column_names or ())
    write_values(message.matrix, matrix.values, attached, not matrix.values.flags.f_contiguous)
    if matrix.at_random is not None and "at_random" in fields:
        write_values(message.at_random, matrix.at_random, attached, row_major=True)
    message.fields.extend(request.fields)
    message.groups.extend(matrix.groups or ())
    message.batches.extend(matrix.batches or ())
    if matrix.samples and "samples" in fields:
        for heading, entries in matrix.samples.items():
            write_values(message.samples.add(name=heading), entries, None, row_major=False)
    if request.annotations and "annotations" in fields:
        message.annotations.items.extend(entry[0] for entry in request.annotations)
        message.annotations.terms.extend(entry[1] for entry in request.annotations)
        message.annotations.names.extend(name for e in request.annotations for name in e[2:])
    if request.model is not None:
        write_model(message.model, request.model, attached, row_major=True)
    return header


def read_request(task: Task, message: Any, fetch: Fetch | None) -> Request:
    values = read_values(message.matrix, "matrix", fetch)
    at_random = None
    if has(message, "at_random"):
        if message.at_random.type != pb.ARRAY_TYPE_BOOL:
            raise InputError("at_random must be an array of type ARRAY_TYPE_BOOL", "at_random")
        at_random = read_values(message.at_random, "at_random", fetch)
    matrix = Matrix(
        values,
        tuple(message.matrix.row_names) or None,
        tuple(message.matrix.column_names) or None,
        at_random,
        tuple(message.groups) or None,
        tuple(message.batches) or None,
        _read_samples(getattr(message, "samples", ())) or None,
    )
    return Request(
        task,
        matrix,
        message.method,
        _read_map(message.options),
        message.seed,
        _read_annotations(message.annotations) if has(message, "annotations") else (),
        read_model(message.model, fetch) if has(message, "model") else None,
        tuple(message.fields),
        **_read_choices(message),
    )


def read_outline(task: Task, message: Any) -> Request:
    """All that decides what a request costs: its shape and options, without cells or names."""
    values = np.broadcast_to(0.0, (message.matrix.rows, message.matrix.columns))
    options = _read_map(message.options)
    request = Request(task, Matrix(values), message.method, options, fields=tuple(message.fields))
    return replace(request, **_read_choices(message))


def _read_choices(message: Any) -> dict[str, Any]:
    given = {}
    for field, choices in (("client", get_args(Client)), ("scale", get_args(Scale))):
        if choice := getattr(message, field):
            if choice not in choices:
                raise InputError(f"{field} must be empty or one of: {', '.join(choices)}", field)
            given[field] = choice
    return given


def write_result(
    message: pb.Result, result: Result, attached: Attached | None, row_major: bool
) -> None:
    message.method, message.seed, message.version = result.method, result.seed, result.version
    message.plugin_version = result.plugin_version
    message.notes.extend(result.notes)
    _write_map(message.options, result.options)
    _write_map(message.values, result.values)
    for name, array in result.arrays.items():
        added = message.arrays.add(name=name, dims=array.dims)
        write_values(added, array.values, attached, row_major)
    for dim, names in result.names.items():
        message.names[dim].names.extend(names)
    if result.model is not None:
        write_model(message.model, result.model, attached, row_major)
        message.model.digest = digest_of(result.model)


def read_result(message: pb.Result, fetch: Fetch | None) -> Result:
    return Result(
        method=message.method,
        options=_read_map(message.options),
        seed=message.seed,
        version=message.version,
        notes=message.notes[:],
        values=_read_map(message.values),
        arrays={
            array.name: Array(read_values(array, array.name, fetch), tuple(array.dims[:]))
            for array in message.arrays
        },
        names={dim: tuple(message.names[dim].names) for dim in sorted(message.names)},
        model=read_model(message.model, fetch) if message.HasField("model") else None,
        plugin_version=message.plugin_version,
    )


def write_plugins(described: Iterable[PluginInfo]) -> pb.ListPluginsResponse:
    message = pb.ListPluginsResponse(version=__version__)
    for info in described:
        (message.tools if info.task == "tool" else message.plugins).add(
            name=info.name,
            task=info.task,
            summary=info.summary,
            options_schema=json.dumps(info.schema),
            package=info.package,
            problem=info.problem,
            outputs=[
                pb.Output(name=o.name, dims=o.dims.split(), type=o.type, meaning=o.meaning)
                for o in info.outputs
            ],
            version=info.version,
        )
    return message


def read_plugins(message: pb.ListPluginsResponse) -> list[PluginInfo]:
    return [
        PluginInfo(
            p.name,
            p.task,
            p.summary,
            json.loads(p.options_schema),
            p.package,
            p.problem,
            tuple(map(_read_output, p.outputs)),
            p.version,
        )
        for p in (*message.plugins, *message.tools)
    ]


def _read_output(message: pb.Output) -> Output:
    return Output(message.name, " ".join(message.dims), cast(Any, message.type), message.meaning)


def _read_samples(arrays: Iterable[pb.Array]) -> dict[str, Any]:
    table = {}
    for array in arrays:
        is_plain = (
            array.type in (pb.ARRAY_TYPE_DOUBLE, pb.ARRAY_TYPE_TEXT) and len(array.shape) == 1
        )
        if not is_plain or array.name in table:
            problem = "one-dimensional DOUBLE or TEXT arrays, each with a name of its own"
            raise InputError(f"samples must hold {problem}", "samples")
        table[array.name] = read_values(array, "samples", None)
    return table


def _read_annotations(message: pb.Annotations) -> tuple[tuple[str, ...], ...]:
    if len(message.items) != len(message.terms):
        counts = f"{len(message.items)} items and {len(message.terms)} terms"
        raise InputError(f"annotations has {counts}; they must pair up", "annotations")
    if len(message.names) not in (0, len(message.terms)):
        counts = f"{len(message.terms)} terms and {len(message.names)} names"
        raise InputError(f"annotations has {counts}; give a name for each, or none", "annotations")
    named = [message.names] if message.names else []
    return tuple(zip(message.items, message.terms, *named, strict=True))


def _write_map(entries: Any, values: Mapping[str, Value]) -> None:
    for name, value in values.items():
        _write_value(entries[name], value)


def _read_map(entries: Mapping[str, pb.Value]) -> dict[str, Value]:
    # A protobuf map has no order, and iterates differently in each process.
    return {name: _read_value(entries[name]) for name in sorted(entries)}


def _write_value(message: pb.Value, value: Value) -> None:
    if isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, int):
        message.int_value = value
    elif isinstance(value, float):
        message.double_value = value
    elif isinstance(value, str):
        message.string_value = value
    elif isinstance(value, list):
        message.list_value.SetInParent()
        for item in value:
            _write_value(message.list_value.values.add(), item)
    elif value is not None:
        raise TypeError(f"a value of type {type(value).__name__} cannot be sent")


def _read_value(message: pb.Value) -> Value:
    kind = message.WhichOneof("kind")
    if kind == "list_value":
        return [_read_value(item) for item in message.list_value.values]
    return None if kind is None else cast(Value, getattr(message, kind))
