"""A fitted model: plain arrays, so that it crosses the wire and is saved without pickle."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Model:
    method: str
    format_version: int
    """The plugin's `model_version` when it made this model."""
    arrays: Mapping[str, NDArray[Any]]
    """The plugin's `state`. Names that start with "input/" are the engine's."""
