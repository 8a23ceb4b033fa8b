"""The file that a saved model is: a header of 16 bytes, and then a serialized Model message."""

import struct

from arraywise_core.errors import InputError
from arraywise_core.model import Model
from arraywise_proto import analysis_pb2 as pb
from arraywise_proto.arrays import read_model, write_model
from arraywise_proto.codec import parse

MAGIC = b"AWMODEL\0"
CONTAINER_VERSION = 1

# The length is there because a message cut between two fields still parses.
_HEADER = struct.Struct("<8sII")


def model_to_bytes(model: Model) -> bytes:
    message = pb.Model()
    write_model(message, model)
    body = message.SerializeToString()
    return _HEADER.pack(MAGIC, CONTAINER_VERSION, len(body)) + body


def model_from_bytes(data: bytes) -> Model:
    if len(data) < _HEADER.size or not data.startswith(MAGIC):
        raise InputError("this is not an arraywise model file", "model")
    _, version, length = _HEADER.unpack_from(data)
    if version > CONTAINER_VERSION:
        raise InputError(
            f"the file has container version {version}, and this arraywise reads versions up to "
            f"{CONTAINER_VERSION}; upgrade it",
            "model",
        )
    body = data[_HEADER.size :]
    if len(body) != length:
        raise InputError(
            f"the file is truncated or damaged: its model has {len(body)} bytes, not {length}",
            "model",
        )
    return read_model(parse(pb.Model, body))
