"""Converts between Python values and R's plain vectors and lists."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise.r.runtime import rinterface
from arraywise_core.errors import InputError

_NA_INTEGER = -(2**31)
# Arithmetic on R's NA warns in numpy, because it is a signalling NaN. This is its quiet form.
_NA_DOUBLE = np.array(0x7FF80000000007A2, np.uint64).view(np.float64)


def to_r(value: Any) -> Any:
    """Mappings and sequences become lists, and arrays keep their shape. R objects pass as is."""
    r = rinterface()
    if isinstance(value, r.Sexp):
        return value
    if value is None:
        return r.NULL
    if isinstance(value, Mapping):
        items = to_r(list(value.values()))
        items.names = r.StrSexpVector([str(key) for key in value])
        return items
    if isinstance(value, list | tuple | range):
        return r.ListSexpVector([to_r(item) for item in value])
    if isinstance(value, int) and not isinstance(value, bool):
        value = float(value)
    return _array_to_r(np.asarray(value))


def texts_to_r(texts: Any) -> Any:
    return rinterface().NULL if texts is None else rinterface().StrSexpVector(list(texts))


def _array_to_r(array: NDArray[Any]) -> Any:
    r, kind = rinterface(), array.dtype.kind
    if kind in "fiub":
        mode = "logical" if kind == "b" else "integer" if array.dtype == np.int32 else "double"
        vector = r.baseenv["vector"](mode, float(array.size))
        cells = _cells_of(vector).reshape(array.shape, order="F")
        cells[...] = array
        if kind == "f":
            np.copyto(cells, _NA_DOUBLE, where=np.isnan(cells))
    elif all(isinstance(item, str) for item in array.flat):
        vector = texts_to_r(array.ravel("F").tolist())
    else:
        raise InputError(f"R cannot be given a value of type {type(array.flat[0]).__name__}")
    if array.ndim:
        vector.do_slot_assign("dim", r.IntSexpVector(array.shape))
    return vector


def _cells_of(vector: Any) -> NDArray[Any]:
    """A flat view of R's own memory, valid as long as `vector` is."""
    dtype = np.float64 if vector.typeof == rinterface().RTYPES.REALSXP else np.int32
    if not len(vector):
        return np.empty(0, dtype)
    return np.asarray(vector.memoryview(), dtype=dtype).ravel("K")


def is_null(value: Any) -> bool:
    return bool(value.typeof == rinterface().RTYPES.NILSXP)


def is_list(value: Any) -> bool:
    return bool(value.typeof == rinterface().RTYPES.VECSXP)


def fields_of(items: Any) -> dict[str, Any]:
    """The elements of a named list that are not NULL."""
    return {name: item for name, item in items_of(items) if not is_null(item)}


def items_of(items: Any) -> list[tuple[str, Any]]:
    return list(zip(items.names, items, strict=True)) if len(items) else []


def texts_of(vector: Any) -> tuple[str, ...] | None:
    if vector is None or is_null(vector):
        return None
    return tuple(text if isinstance(text, str) else "NA" for text in vector)


def _shape_of(vector: Any) -> tuple[int, ...]:
    dim = rinterface().baseenv["dim"](vector)
    return (len(vector),) if is_null(dim) else tuple(dim)


def doubles_of(vector: Any) -> NDArray[np.float64]:
    """A C-ordered copy of a numeric or logical array, with NaN for NA."""
    types = rinterface().RTYPES
    if vector.typeof not in (types.REALSXP, types.INTSXP, types.LGLSXP):
        raise TypeError(f"expected numbers from R, not {vector.rclass[0]}")
    cells = _cells_of(vector).reshape(_shape_of(vector), order="F")
    doubles = np.array(cells, dtype=np.float64, order="C")
    doubles[np.isnan(doubles) if cells.dtype == np.float64 else cells == _NA_INTEGER] = np.nan
    return doubles


def array_of(vector: Any) -> NDArray[Any]:
    """The inverse of `to_r` for arrays: a vector without dimensions is a single value."""
    types = rinterface().RTYPES
    if vector.typeof == types.STRSXP:
        array = np.array(texts_of(vector), dtype=object).reshape(_shape_of(vector), order="F")
    else:
        dtype = {types.INTSXP: np.int32, types.LGLSXP: np.bool_}.get(vector.typeof, np.float64)
        array = doubles_of(vector).astype(dtype, copy=False)
    return array.reshape(()) if is_null(rinterface().baseenv["dim"](vector)) else array


def option_of(value: Any) -> Any:
    """NULL, one value or a list of those. As on the wire, a whole number is an integer."""
    if is_null(value):
        return None
    if is_list(value):
        return [option_of(item) for item in value]
    item = array_of(value).item()
    return (
        int(item) if isinstance(item, float) and item.is_integer() and abs(item) <= 2**53 else item
    )
