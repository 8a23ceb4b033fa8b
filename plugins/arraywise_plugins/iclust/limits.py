"""Refuses a job that is too large or too small, before any of it is done."""

from bisect import bisect_right
from collections.abc import Callable
from math import inf

import numpy as np

from arraywise_core import Bools, Context, Floats, InputError, LimitError
from arraywise_plugins.iclust import SimilarityOptions, bytes_needed

FEWEST_VALUES = 3
"""Two values of a row are in order or reversed with any other row's, which says nothing."""
_MOST_COMPARED_IN_PAIRS = 65_536


def check_memory(
    items: int, bytes_for: Callable[[int], int], context: Context, advice: str = ""
) -> None:
    """`bytes_for(n)` is what n items need, and grows with n."""
    if (needed := bytes_for(items)) > context.memory_limit:
        largest = bisect_right(range(1, items), context.memory_limit, key=bytes_for)
        raise LimitError(
            f"{items} items need about {needed / 1e9:.3g} GB of memory and the limit is "
            f"{context.memory_limit / 1e9:.3g} GB; at most {largest} items would fit{advice}",
            "matrix",
        )


def check_size(
    shape: tuple[int, ...], k: int | None, options: SimilarityOptions, context: Context
) -> None:
    check_memory(
        shape[0], lambda n: bytes_needed((n, shape[1]), k, options, context.threads), context
    )
    most = options.max_items or (inf if options.takes_candidates else _MOST_COMPARED_IN_PAIRS)
    if shape[0] > most:
        raise LimitError(
            f"{shape[0]} items are too many: at most {most} would "
            "fit the limit. Keep the most variable ones, or raise `max_items` if time allows",
            "max_items",
        )


def usable_rows(values: Floats, k: int | None, is_profiles: bool = True) -> Bools:
    usable: Bools = (~np.isnan(values)).sum(axis=1) >= (FEWEST_VALUES if is_profiles else 0)
    if not usable.any():
        raise InputError(
            f"an item needs {FEWEST_VALUES} or more values to be related to others, and none has "
            "that many; to cluster points in space, give distances with `similarity='distance'`",
            "matrix",
        )
    if k is not None and k > usable.sum():
        raise InputError(
            f"k = {k} is too large: only {usable.sum()} items have {FEWEST_VALUES} or more values, "
            f"so the largest possible k is {usable.sum()}",
            "k",
        )
    return usable
