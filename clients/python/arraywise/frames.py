"""Data frames with a column of ids, which follow the rules of a file's table."""

import re
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise.provenance import ByName
from arraywise_core.errors import InputError
from arraywise_plugins.columns.measurements import samples_of_frame
from arraywise_plugins.columns.quantities import is_whole
from arraywise_plugins.columns.vocabulary import (
    labels_in,
    names_annotation,
    names_identifiers,
    names_labels,
    some,
)

# Also with a decimal comma or a unit: such a column is a spoiled sample, not one of names.
_NUMERAL = re.compile(r"\s*[<>]?\s*[-+]?\.?\d[\d.,]*([eE][-+]?\d+)?\s*(%| [^\W\d]{1,6})?\s*")


@dataclass(frozen=True)
class Layout:
    """What it takes to give a matrix back in the form of the frame that it came from."""

    headings: Any
    samples: list[int]
    others: Any
    """A pandas frame of the other columns, with the caller's index; or a list of polars series."""
    shape: tuple[int, int]

    def around(self, values: NDArray[Any]) -> Any:
        positions = sorted(set(range(self.shape[1])) - set(self.samples))
        if isinstance(self.others, list):
            polars = sys.modules["polars"]
            columns = dict(zip(positions, self.others, strict=True))
            for position, column in zip(self.samples, values.T, strict=True):
                columns[position] = polars.Series(self.headings[position], column, nan_to_null=True)
            return polars.DataFrame([columns[i] for i in sorted(columns)])
        import pandas as pd

        parts = [pd.DataFrame(values, self.others.index, copy=False), self.others]
        frame = pd.concat(parts, axis="columns").iloc[:, np.argsort([*self.samples, *positions])]
        return frame.set_axis(self.headings, axis="columns")


def is_polars(x: Any) -> bool:
    return "polars" in sys.modules and isinstance(x, sys.modules["polars"].DataFrame)


def split_frame(x: Any) -> tuple[Any, Layout | None, list[str]]:
    """A pandas frame of the samples, indexed by the ids; how to put it back; and notes."""
    frame = _as_pandas(x) if is_polars(x) else x
    headings = list(map(str, frame.columns))
    known = frame.attrs.get("arraywise", {})
    is_numeric = [dtype.kind in "fiub" for dtype in frame.dtypes]
    # What `read_matrix` took for a sample stays one.
    undecided = [i for i, name in enumerate(headings) if name not in known.get("short_names", ())]
    names = [i for i in undecided if _holds_names(frame, i, is_numeric[i])] if len(frame) else []
    if not names and frame is x:
        return frame, None, []
    if names and len(names) == len(headings):
        raise InputError(f"no column holds numbers: they are {some(headings)}", "matrix")

    samples, notes = sorted(set(range(len(headings))) - set(names)), list[str]()
    if names and all(is_numeric[i] for i in samples):
        samples, notes = _samples_among(frame, samples, set(undecided), names[0])
    others = sorted(set(range(len(headings))) - set(samples))
    numbers = frame.iloc[:, samples]
    if names and frame.index.dtype.kind in "iu" and frame.index.name is None:
        numbers.index = _as_index(frame.iloc[:, names[0]])
        notes.append(f"The row names come from column {headings[names[0]]!r}.")
    if carried := [headings[i] for i in others if headings[i] != str(numbers.index.name)]:
        notes.append(f"Kept as annotations, not analysed: {some(carried)}.")
    if (genes := next((i for i in names if names_labels(headings[i])), None)) is not None:
        rows = list(map(str, numbers.index))
        if labels := labels_in(list(map(str, frame.iloc[:, genes])), rows):
            numbers.attrs = {"arraywise": known | {"feature_labels": ByName.of(rows, labels)}}
    kept = frame.iloc[:, others].copy() if frame is x else [x.to_series(i) for i in others]
    return numbers, Layout(frame.columns, samples, kept, frame.shape), notes


def _as_pandas(x: Any) -> Any:
    """polars' own conversion needs pyarrow."""
    import pandas as pd

    def cells(column: Any) -> Any:
        is_number = column.dtype.is_numeric() or column.null_count() == len(column)
        if column.dtype.is_integer() and not column.has_nulls():
            return column.to_numpy()
        return column.cast(float).to_numpy() if is_number else column.to_list()

    return pd.DataFrame({column.name: cells(column) for column in x.get_columns()})


def _as_index(ids: Any) -> Any:
    import pandas as pd

    # One gap turns whole numbers into floats, and 7157 is not to be named "7157.0".
    return pd.Index(ids.astype("Int64") if ids.dtype.kind == "f" else ids)


def _holds_names(frame: Any, column: int, is_numeric: bool) -> bool:
    heading = str(frame.columns[column])
    if is_numeric:
        return names_identifiers(heading) and _is_code(_numbers(frame, column))
    cells = frame.iloc[:, column].dropna().tolist()
    words = sum(isinstance(cell, str) and not _NUMERAL.fullmatch(cell) for cell in cells)
    if names_annotation(heading):
        return True
    return words > 0 and (words == len(cells) or (column == 0 and 2 * words > len(cells)))


def _is_code(values: Any) -> bool:
    return is_whole(values) and not (np.isnan(values).all() or np.isinf(values).any())


def _numbers(frame: Any, column: int) -> Any:
    return frame.iloc[:, column].to_numpy(float, na_value=np.nan)


def _samples_among(
    frame: Any, numeric: list[int], undecided: set[int], ids: int
) -> tuple[list[int], list[str]]:
    if undecided.isdisjoint(numeric):
        return numeric, []
    headings = list(map(str, frame.columns))
    values = frame.iloc[:, numeric].to_numpy(float, na_value=np.nan)
    return samples_of_frame(headings, dict(zip(numeric, values.T, strict=True)), ids)
