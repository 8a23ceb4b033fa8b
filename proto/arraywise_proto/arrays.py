"""Between numpy arrays and the messages Matrix, Array and Model.

Cells are either in the message or attached: sent after it, as raw bytes. A writer that is given a
list appends to it the arrays to attach, and a reader that is given a `Fetch` calls it for each
attached array, in the same order.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arraywise_core.errors import InputError
from arraywise_core.model import Model
from arraywise_proto import analysis_pb2 as pb
from arraywise_proto.chunks import Layout, field_prefix

Attached: TypeAlias = list[NDArray[Any]]
"""Each is to be sent with its last index varying fastest."""
Fetch: TypeAlias = Callable[[Layout], NDArray[Any]]

# What numpy can address, even in an array that is empty along one dimension.
_MOST_DIMENSIONS = 32
_MOST_CELLS = 1 << 59

_DOUBLE = np.dtype("<f8")
_TYPES: dict[int, tuple[np.dtype[Any], str]] = {
    pb.ARRAY_TYPE_DOUBLE: (_DOUBLE, "doubles"),
    pb.ARRAY_TYPE_INT32: (np.dtype("<i4"), "ints"),
    pb.ARRAY_TYPE_BOOL: (np.dtype(np.bool_), "bools"),
    pb.ARRAY_TYPE_TEXT: (np.dtype(object), "texts"),
}
_TYPE_OF_KIND = {
    "f": pb.ARRAY_TYPE_DOUBLE,
    "i": pb.ARRAY_TYPE_INT32,
    "b": pb.ARRAY_TYPE_BOOL,
    "O": pb.ARRAY_TYPE_TEXT,
}
# Below this many cells, a Python list is the quicker way into a repeated field.
_FEWEST_CELLS_PACKED = 64


def write_values(
    message: pb.Matrix | pb.Array, values: NDArray[Any], attached: Attached | None, row_major: bool
) -> None:
    if isinstance(message, pb.Matrix):
        message.rows, message.columns = values.shape
    else:
        message.type = _TYPE_OF_KIND[values.dtype.kind]
        message.shape.extend(values.shape)
    dtype, field = _type_of(message)
    message.row_major = row_major
    ordered = np.asarray(values if row_major else values.T, dtype)
    if attached is not None and field != "texts":
        attached.append(ordered)
    elif dtype.kind in "fb" and ordered.size >= _FEWEST_CELLS_PACKED:
        # Packed doubles and booleans are the same bytes in protobuf as in numpy.
        number = message.DESCRIPTOR.fields_by_name[field].number
        message.MergeFromString(field_prefix(number, ordered.nbytes) + ordered.tobytes())
    else:
        getattr(message, field).extend(ordered.ravel().tolist())


def layout_of(message: pb.Matrix | pb.Array, name: str, is_attached: bool) -> Layout:
    """Check that the message holds as many cells as it should. `name` is its field's."""
    dtype, field = _type_of(message, name)
    shape = (message.rows, message.columns) if isinstance(message, pb.Matrix) else message.shape[:]
    if len(shape) > _MOST_DIMENSIONS or math.prod(filter(None, shape)) > _MOST_CELLS:
        raise InputError(f"{name} has a shape that no array can have", name)
    layout = Layout(dtype, tuple(shape), message.row_major)
    count = len(getattr(message, field))
    if is_attached and field != "texts":
        if count:
            raise InputError(f"in Run, the cells of {name} go in chunks, not in the header", name)
    elif count != layout.size:
        size = " x ".join(map(str, shape)) or "1"
        raise InputError(f"{name} has {count} {field} for {size} cells", name)
    return layout


def read_values(message: pb.Matrix | pb.Array, name: str, fetch: Fetch | None) -> NDArray[Any]:
    """Cells from the message itself come back in C order, as the engine's own arrays are."""
    layout = layout_of(message, name, fetch is not None)
    field = _type_of(message)[1]
    if fetch is not None and field != "texts":
        return fetch(layout)
    listed = getattr(message, field)
    cells = np.asarray(listed[:] if field == "texts" else listed, layout.dtype)
    return layout.arrange(cells).copy()


def write_model(
    message: pb.Model, model: Model, attached: Attached | None = None, row_major: bool = False
) -> None:
    message.method, message.format_version = model.method, model.format_version
    for name, values in model.arrays.items():
        write_values(message.arrays.add(name=name), values, attached, row_major)


def read_model(message: pb.Model, fetch: Fetch | None = None) -> Model:
    arrays = {array.name: read_values(array, "model", fetch) for array in message.arrays}
    return Model(message.method, message.format_version, arrays)


def _type_of(message: pb.Matrix | pb.Array, name: str = "") -> tuple[np.dtype[Any], str]:
    if isinstance(message, pb.Matrix):
        return _DOUBLE, "values"
    if message.type not in _TYPES:
        raise InputError(f"an array in {name} has no known type", name)
    return _TYPES[message.type]
