"""What a file says of its matrix besides the numbers, and how that stays with a DataFrame."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from arraywise_core.calls import Scale
from arraywise_core.matrix import Floats, Names

_HIGHEST_LOG2 = 64  # no instrument counts to 2**64


def scale_borne_out(scale: Scale | None, values: Floats, highest: float = np.inf) -> Scale | None:
    """People take or undo logs and keep the headings, so the values have the last word.

    `highest` is the largest value when the file was read: undoing a log always passes it.
    """
    if scale is None or not values.size:
        return None
    top = np.fmax.reduce(values, axis=None)
    if scale != "intensity":
        return scale if top <= min(highest, _HIGHEST_LOG2) else None
    return scale if top > _HIGHEST_LOG2 and np.fmin.reduce(values, axis=None) >= 0 else None


class ByName(dict[str, str]):
    """A label for each name, which so survives the subsetting and sorting of a DataFrame."""

    @classmethod
    def of(cls, names: Sequence[str], labels: Sequence[str]) -> Self:
        """A repeated name with two different labels is left out."""
        found = cls(zip(names, labels, strict=True))
        for name in {n for n, label in zip(names, labels, strict=True) if found[n] != label}:
            del found[name]
        return found

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # pandas would copy every entry at each operation on the frame


def looked_up(labels: Any, names: Names | None, is_required: bool) -> Names | None:
    """The label of each name. One without keeps its name, unless labels are required."""
    if not (names and isinstance(labels, Mapping)):
        return None
    if not (all if is_required else any)(name in labels for name in names):
        return None
    return tuple(str(labels.get(name, name)) for name in names)
