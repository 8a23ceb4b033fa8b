"""Raw array bytes, as the chunks of Run carry them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CHUNK_BYTES = 1 << 20

_LENGTH_DELIMITED = 2
# A transposition goes by slabs, to hold little memory, and by tiles, to stay in the cache.
_SLAB_BYTES = 4 << 20
_LINES_IN_WIDE_SLAB = 16
_FEWEST_SLABS = 8
_CELLS_IN_TILE = 1 << 14


class Layout(NamedTuple):
    """What the raw bytes of one array mean."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    row_major: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def arrange(self, cells: NDArray[Any]) -> NDArray[Any]:
        """A view of flat cells in this shape."""
        return cells.reshape(self.shape, order="C" if self.row_major else "F")


def field_prefix(number: int, length: int) -> bytes:
    """What precedes `length` bytes in a protobuf field of bytes or of packed numbers.

    Going through a message object instead would copy each chunk twice more.
    """
    prefix = bytearray([number << 3 | _LENGTH_DELIMITED])
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    return bytes(prefix)


def sole_field(number: int, message: bytes) -> memoryview | None:
    """The content of field `number`, if the serialized message holds that and nothing else."""
    for start in range(2, min(len(message), 6) + 1):
        if message[:start] == field_prefix(number, len(message) - start):
            return memoryview(message)[start:]
    return None


def bytes_of(contiguous: NDArray[Any]) -> memoryview:
    return contiguous.reshape(-1).view(np.uint8).data


def chunks_of(values: NDArray[Any]) -> Iterator[memoryview]:
    """The cells with the last index varying fastest, without a copy of the whole array."""
    if values.flags.c_contiguous:
        raw = bytes_of(values)
        yield from (raw[start : start + CHUNK_BYTES] for start in range(0, len(raw), CHUNK_BYTES))
        return
    for lines in slabs_of(values):
        slab = np.empty(values[lines].shape, values.dtype)
        copy_by_tiles(slab, values[lines])
        yield from chunks_of(slab)


def slabs_of(values: NDArray[Any]) -> Iterator[slice]:
    """Slices of the first axis, each wide enough to use whole cache lines if memory allows."""
    lines = len(values)
    step = max(
        1,
        _SLAB_BYTES * lines // max(1, values.nbytes),
        min(_LINES_IN_WIDE_SLAB, lines // _FEWEST_SLABS),
    )
    return (slice(start, start + step) for start in range(0, lines, step))


def copy_by_tiles(target: NDArray[Any], source: NDArray[Any]) -> None:
    """`target[...] = source`, quick where the two differ in memory order."""
    axis = int(np.argmax(source.shape))
    target, source = np.moveaxis(target, axis, 0), np.moveaxis(source, axis, 0)
    step = max(_LINES_IN_WIDE_SLAB, _CELLS_IN_TILE * len(source) // max(1, source.size))
    for start in range(0, len(source), step):
        target[start : start + step] = source[start : start + step]
