"""Array types that the kernels share."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Singles: TypeAlias = NDArray[np.float32]
Positions: TypeAlias = NDArray[np.int32]
Codes: TypeAlias = NDArray[np.int8]
"""Each cell's bin, or -1 where it is missing."""

_CACHE_LINE = 64


def aligned(codes: Codes) -> Codes:
    """A C-ordered copy that starts on a cache line, which makes vector loads faster."""
    buffer = np.empty(codes.size + _CACHE_LINE, np.int8)
    start = -buffer.ctypes.data % _CACHE_LINE
    copy = buffer[start : start + codes.size].reshape(codes.shape)
    copy[...] = codes
    return copy
