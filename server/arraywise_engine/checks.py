"""Checks on what a plugin returns, so that a faulty result is never passed on as a success."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from arraywise_core.errors import PluginError
from arraywise_core.findings import Array, Findings
from arraywise_core.matrix import Floats
from arraywise_engine.rowwise import all_finite
from arraywise_engine.selection import Window
from arraywise_engine.slabs import is_lazy

FindingsT = TypeVar("FindingsT", bound=Findings)

_PORTABLE_TYPES = {"f": np.float64, "i": np.int32, "u": np.int32, "b": np.bool_}


def of_type(returned: object, kind: type[FindingsT]) -> FindingsT:
    if not isinstance(returned, kind):
        raise PluginError(f"it returned {type(returned).__name__} instead of {kind.__name__}")
    return returned


def of_shape(name: str, values: Any, shape: tuple[int, ...], finite: bool = True) -> Floats:
    doubles: Floats = values if is_lazy(values) else np.asarray(values, dtype=np.float64)
    if doubles.shape != shape:
        raise PluginError(f"{name} has the shape {doubles.shape} instead of {shape}")
    if finite and not all_finite(doubles):
        raise PluginError(f"{name} holds values that are not finite")
    return doubles


def portable(name: str, values: Any) -> NDArray[Any]:
    """As one of the four types that every client has, so that embedded equals served."""
    array: NDArray[Any] = values if is_lazy(values) else np.asarray(values)
    kind = array.dtype.kind
    if kind in "iu" and array.size and not -(2**31) < array.min() <= array.max() < 2**31:
        raise PluginError(f"{name} holds integers past 32 bits; return them as doubles")
    if kind in _PORTABLE_TYPES:
        wanted = _PORTABLE_TYPES[kind]
        return array if array.dtype == wanted else array.astype(wanted)
    if kind in "UOT" and all(issubclass(t, str) for t in set(map(type, array.flat))):
        return array.astype(object)
    raise PluginError(f"{name} must hold numbers, booleans or text, not {array.dtype}")


def portable_array(name: str, array: Array) -> Array:
    values = portable(name, array.values)
    if values.ndim != len(array.dims):
        raise PluginError(f"{name} has {values.ndim} dimensions and names {len(array.dims)}")
    return Array(values, tuple(array.dims))


def put_back_all(window: Window, arrays: dict[str, Array]) -> dict[str, Array]:
    """Empties `arrays` as it goes, so that only one array is ever held twice."""
    return {
        name: window.put_back(name, portable_array(name, arrays.pop(name))) for name in list(arrays)
    }
