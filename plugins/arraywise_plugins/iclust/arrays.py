"""Array types that the kernels share."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Singles: TypeAlias = NDArray[np.float32]
Positions: TypeAlias = NDArray[np.int32]
Codes: TypeAlias = NDArray[np.int8]
"""Each cell's bin, or -1 where it is missing."""

ArrayT = TypeVar("ArrayT", bound=NDArray[Any])


def frozen(array: ArrayT) -> ArrayT:
    """Arrays from another process may be read-only, and numba would compile again for those."""
    view = array.view()
    view.flags.writeable = False
    return view
