"""Results as Python callers see them: every value, array and table is an attribute."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from arraywise.inputs import Input
from arraywise_core.calls import Result
from arraywise_core.errors import InputError
from arraywise_core.findings import Array

if TYPE_CHECKING:
    from arraywise.models import FittedModel
    from arraywise.session import Session


def field_of(name: str, array: Array) -> str:
    """An array's own name, unless it is one-dimensional and named "table.column"."""
    return name.partition(".")[0] if len(array.dims) == 1 else name


def columns_by_table(raw: Result) -> dict[str, dict[str, Array]]:
    tables: dict[str, dict[str, Array]] = {}
    for name, array in raw.arrays.items():
        if (table := field_of(name, array)) != name:
            tables.setdefault(table, {})[name.removeprefix(f"{table}.")] = array
    return tables


class AnalysisResult:
    """`raw` holds the plain arrays; attributes carry the input's names if it was a DataFrame."""

    def __init__(self, raw: Result, given: Input, session: "Session") -> None:
        self.raw = raw
        self.input = given
        self.session = session
        self.method = raw.method
        self.options = raw.options
        self.seed = raw.seed
        self.version = raw.version
        self.notes = [*given.notes, *raw.notes]

    @property
    def fields(self) -> list[str]:
        """The names of this result's values, arrays and tables."""
        arrays = (field_of(name, array) for name, array in self.raw.arrays.items())
        return list(dict.fromkeys([*self.raw.values, *arrays]))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "raw":
            raise AttributeError(name)
        if name in self.raw.values:
            return self.raw.values[name]
        if name in self.raw.arrays:
            found = self.labelled(self.raw.arrays[name])
        elif name in self.fields:
            found = self._table(name)
        else:
            listed = ", ".join(self.fields)
            raise AttributeError(f"this result of {self.method} has no {name!r}; it has: {listed}")
        setattr(self, name, found)
        return found

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.fields]

    def __getstate__(self) -> dict[str, Any]:
        # A connection cannot be pickled; an unpickled result works with the embedded engine.
        return {"raw": self.raw, "given": self.input}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from arraywise.embedded import default_session

        AnalysisResult.__init__(self, **state, session=default_session)

    def __repr__(self) -> str:
        from arraywise.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from arraywise.display import as_html

        return as_html(self)

    @property
    def plot(self) -> Any:
        """`plot()` draws the main figure of this result, and `plot.NAME()` each of the others."""
        from arraywise.plots import Plots

        return Plots(self)

    @property
    def model(self) -> "FittedModel":
        """The fit, which works on new data and can be saved. It may hold rows of the input."""
        from arraywise.models import FittedModel

        if self.raw.model is None:
            raise InputError(f"this result of {self.method} holds no fitted model", "model")
        return FittedModel(self.raw.model, self.session)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, for `arraywise.load_model`."""
        self.model.save(path)

    def labelled(self, array: Array) -> Any:
        values, dims = array.values, array.dims
        is_named = any(
            dim in (self.input.labels or ()) if dim in ("row", "column") else dim in self.raw.names
            for dim in dims
        )
        # A centre stays a plain array, because frames align where arrays broadcast.
        if not is_named or len(dims) > 2 or "one" in dims or not isinstance(values, np.ndarray):
            return values
        import pandas as pd

        kind = pd.Series if len(dims) == 1 else pd.DataFrame
        return kind(values, *map(self._index, dims), copy=False)

    def _index(self, dim: str) -> Any:
        return (self.input.labels or {}).get(dim, self.raw.names.get(dim))

    def _table(self, name: str) -> Any:
        import pandas as pd

        columns = columns_by_table(self.raw)[name]
        return pd.DataFrame(
            {column: array.values for column, array in columns.items()},
            index=self._index(next(iter(columns.values())).dims[0]),
        )
