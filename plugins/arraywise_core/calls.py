"""A call to the engine and its answer: the same objects whether embedded or served."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from arraywise_core.findings import Array, field_of
from arraywise_core.matrix import Matrix, Names
from arraywise_core.model import Model
from arraywise_core.options import Value
from arraywise_core.outputs import Output

Task: TypeAlias = Literal["impute", "robust_svd", "cluster", "apply", "tool"]
Client: TypeAlias = Literal["python", "r", "shell"]
Scale: TypeAlias = Literal["log2", "log", "intensity"]
"""The scale "log" has another base than 2."""
Progress: TypeAlias = Callable[[str, float], None]
"""Takes the name of a stage and the share of it that is done."""

TRANSFORMS: dict[Scale, str] = {"log2": "none", "log": "none", "intensity": "log2"}
"""The option `transform` that each scale calls for."""


@dataclass(frozen=True)
class Request:
    task: Task
    matrix: Matrix
    method: str = ""
    """A plugin (empty for the default), a tool, or for "apply": impute, draw, project or assign."""
    options: Mapping[str, Value] = field(default_factory=dict)
    seed: int = 0
    annotations: tuple[tuple[str, ...], ...] = ()
    """Each is an item's name and a term, and then the term's name if any term has one."""
    model: Model | None = None
    fields: tuple[str, ...] = ()
    """The arrays and tables to return, and "model" for the model. If empty, everything."""
    client: Client = "python"
    """Whose spelling of options the notes and errors use."""
    scale: Scale | None = None
    """What the values are known to be. It sets the option `transform`, unless that is given."""


@dataclass(frozen=True)
class Result:
    """Arrays are float64, int32, bool, or object arrays of str."""

    method: str
    options: Mapping[str, Value]
    seed: int
    version: str
    notes: list[str]
    values: Mapping[str, Value]
    arrays: Mapping[str, Array]
    names: Mapping[str, Names]
    """Names along each dimension that has them."""
    model: Model | None = None
    plugin_version: str = ""
    is_partial: bool = False
    """Whether the caller asked for some fields only."""

    @property
    def tables(self) -> dict[str, dict[str, Array]]:
        """The one-dimensional arrays named "table.column", by table and column."""
        tables: dict[str, dict[str, Array]] = {}
        for name, array in self.arrays.items():
            if (table := field_of(name, array)) != name:
                tables.setdefault(table, {})[name.removeprefix(f"{table}.")] = array
        return tables


@dataclass(frozen=True)
class PluginInfo:
    name: str
    task: str
    """impute, robust_svd, cluster or tool; empty for an entry point that did not load."""
    summary: str = ""
    schema: Mapping[str, Any] = field(default_factory=dict)
    """The JSON Schema of its options."""
    package: str = ""
    problem: str = ""
    """Why it cannot be used; empty if it can."""
    outputs: tuple[Output, ...] = ()
    version: str = ""
