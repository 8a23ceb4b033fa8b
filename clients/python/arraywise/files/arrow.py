"""Moves data between numpy and Arrow through their buffers.

pyarrow's own conversions import pandas, which would add a third of a second to every command.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arraywise_core.matrix import Bools, Floats

Column: TypeAlias = Any
"""A pyarrow array."""


def from_texts(texts: Iterable[str]) -> Column:
    encoded = list(map(str.encode, texts))
    offsets = np.zeros(len(encoded) + 1, np.int32)
    np.cumsum(list(map(len, encoded)), out=offsets[1:])
    buffers = pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    return pa.StringArray.from_buffers(len(encoded), *buffers)


def text_scalar(text: str) -> Any:
    return from_texts([text])[0]


def from_numbers(values: NDArray[Any]) -> Column:
    """NaN becomes null, and booleans become 0 and 1."""
    values = np.ascontiguousarray(values, np.uint8 if values.dtype == bool else None).ravel()
    present = pa.py_buffer(np.packbits(values == values, bitorder="little"))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [present, pa.py_buffer(values)])


def to_floats(column: Column) -> Floats:
    """Null becomes NaN."""
    doubles = column if column.type == pa.float64() else pc.cast(column, pa.float64(), safe=False)
    values = np.frombuffer(doubles.buffers()[1], np.float64, len(doubles), 8 * doubles.offset)
    return np.where(to_bools(doubles.is_null()), np.nan, values) if doubles.null_count else values


def to_bools(column: Column) -> Bools:
    bits = np.unpackbits(np.frombuffer(column.buffers()[1], np.uint8), bitorder="little")
    return bits[column.offset : column.offset + len(column)].view(np.bool_)


def to_text(column: Column) -> Column:
    """Null becomes the empty string."""
    text = column if column.type == pa.string() else pc.cast(column, pa.string())
    return pc.coalesce(text, text_scalar("")) if text.null_count else text


def with_nulls(text: Column, nulls: Column) -> Column:
    """Without copying the text, which must not be a slice."""
    _, offsets, data = text.buffers()
    return pa.StringArray.from_buffers(len(text), offsets, data, pc.invert(nulls).buffers()[1])


def with_byte_replaced(text: Column, old: str, new: str) -> Column:
    """Several times quicker than `replace_substring`, for ASCII in text that is not a slice."""
    _, offsets, data = text.buffers()
    replaced = data.to_pybytes().translate(bytes.maketrans(old.encode(), new.encode()))
    return pa.StringArray.from_buffers(len(text), offsets, pa.py_buffer(replaced))


def matches(text: Column, pattern: str) -> Bools:
    return to_bools(pc.match_substring_regex(text, pattern))


def contains(text: Column, character: str) -> bool:
    """A quick look at the bytes, which for a slice may see its neighbours too."""
    return character.encode() in text.buffers()[2].to_pybytes()
