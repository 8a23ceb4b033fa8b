"""What a job will need, from its shape and options alone, so that it can be queued or refused."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

from arraywise_core import ItemOptions, Options, Output, Plugin
from arraywise_core.outputs import MOST_MEMBERSHIP_CELLS
from arraywise_engine.registry import outputs_of

_BYTES = {"double": 8, "integer": 4, "boolean": 1, "text": 64}
# For a dimension, such as the number of components, that the data have yet to decide.
_USUAL_SIZE = 16


@dataclass(frozen=True)
class Need:
    """In bytes, beside the caller's own matrix and model."""

    working: int
    """Held only while the job runs."""
    result: int


def of_fit(plugin: Plugin, shape: tuple[int, int], options: Options, threads: int) -> Need:
    rows, columns = shape
    sizes = {"row": rows, "column": columns, "one": 1}
    if isinstance(options, ItemOptions) and options.axis == "columns":
        shape = (columns, rows)
    sizes["row|column"] = shape[0]
    for dim, option in (("component", "rank"), ("cluster", "k")):
        if isinstance(count := getattr(options, option, None), int):
            sizes[dim] = min(count, shape[0])
    if sizes.get("cluster", 0) * shape[0] > MOST_MEMBERSHIP_CELLS:
        sizes["cluster"] = MOST_MEMBERSHIP_CELLS // shape[0]
    # The engine's own copy is the matrix on the working scale.
    working = 8 * rows * columns + int(plugin.working_memory(shape, options, threads))
    return Need(working, _bytes_of(outputs_of(plugin), sizes))


def of_model_operation(shape: tuple[int, int], model_bytes: int, draws: int) -> Need:
    """Draws are held by the blocks, stacked, and then put back in the caller's units."""
    matrix = 8 * prod(shape)
    return Need((3 + 3 * draws) * matrix + 2 * model_bytes, (draws or 3) * matrix)


def _bytes_of(outputs: Iterable[Output], sizes: dict[str, int]) -> int:
    def size_of(dim: str) -> int:
        return sizes.get(dim, sizes.get(dim.partition("|")[0], _USUAL_SIZE))

    return sum(_BYTES[o.type] * prod(map(size_of, o.dims.split())) for o in outputs)
