"""Turns a Python caller's other arguments into the parts of a request."""

import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise.inputs import Input, as_input, is_out_of_core, is_pandas, names_of, whole_frame
from arraywise_core.errors import InputError
from arraywise_core.matrix import Bools, Names
from arraywise_core.options import Value


def as_matrix(x: Any, lazy: bool = False) -> Input:
    """Like `as_input`, which see for `lazy`; but `x` may also be the path of a file."""
    if not isinstance(x, str | os.PathLike):
        return as_input(x, lazy)
    from arraywise.files import read_matrix

    frame = read_matrix(x)
    return replace(whole_frame(frame), notes=tuple(frame.attrs["notes"]))


def described(given: Input, at_random: Any, groups: Any, batches: Any, samples: Any) -> Input:
    """With what the caller says of its gaps and its samples; None leaves a part as it is.

    False for `groups` or `batches` drops those that the matrix's file carried.
    """
    names, parts = given.matrix.column_names, dict[str, Any]()
    short = given.short_names
    if at_random is not None:
        parts["at_random"] = _as_mask(at_random, given)
    for field, labels in (("groups", groups), ("batches", batches)):
        if labels is not None:
            parts[field] = None if labels is False else as_groups(labels, names, field, short)
    if samples is not None:
        parts["samples"] = as_samples(samples, names, short)
    return replace(given, matrix=replace(given.matrix, **parts))


def as_options(options: Mapping[str, Any]) -> dict[str, Value]:
    return {name: _as_value(name, value) for name, value in options.items()}


def as_seed(seed: Any) -> int:
    if (
        isinstance(seed, bool)
        or not isinstance(seed, numbers.Integral)
        or not 0 <= int(seed) < 2**64
    ):
        raise InputError(f"seed must be a whole number from 0 to 2**64 - 1, not {seed!r}", "seed")
    return int(seed)


def as_groups(
    groups: Any, column_names: Names | None, field: str = "groups", short_names: Names | None = None
) -> Names:
    """One label for each column: in order, or by column name from a mapping, Series or file."""
    if isinstance(groups, str | os.PathLike):
        from arraywise.files import read_groups

        groups = read_groups(groups, column_names, kind=field, short_names=short_names)
    return _as_text(_by_column(groups, column_names, field, short_names))


def as_samples(
    table: Any, column_names: Names | None, short_names: Names | None = None
) -> dict[str, NDArray[Any]]:
    """Doubles or text under each heading, from a DataFrame, a mapping of headings, or a file."""
    if isinstance(table, str | os.PathLike):
        from arraywise.files import read_samples

        table = read_samples(table, column_names, short_names=short_names)
    if not (isinstance(table, Mapping) or is_pandas(table, "DataFrame")):
        raise InputError("the table of samples must be a DataFrame, a dict or a file", "samples")
    if not isinstance(table, Mapping) and column_names:
        table = _keyed_by_sample(table, column_names, short_names or ())
    found: dict[str, NDArray[Any]] = {}
    for heading, given in table.items():
        if str(heading) in found:
            raise InputError(f"the table of samples has {heading!r} twice", "samples")
        entries = _by_column(given, column_names, "samples", short_names)
        known = [entry for entry in entries if not _is_missing(entry)]
        is_numeric = all(isinstance(e, numbers.Real) and not isinstance(e, bool) for e in known)
        if is_numeric and getattr(getattr(given, "dtype", None), "name", "") != "category":
            found[str(heading)] = np.array(
                [np.nan if _is_missing(e) else e for e in entries], float
            )
        else:
            found[str(heading)] = np.array(_as_text(entries), dtype=object)
    return found


def _keyed_by_sample(frame: Any, column_names: Names, short_names: Names) -> Any:
    """Unless the index is of names, a column that names most samples is the key, as in a file."""
    if frame.index.dtype.kind not in "iu":
        return frame
    known = {*column_names, *short_names}
    matches = [len(known.intersection(entries.tolist())) for _, entries in frame.items()]
    if 2 * max(matches, default=0) <= len(set(column_names)):
        return frame
    heading = frame.columns[np.argmax(matches)]
    keyed = frame.set_index(heading)
    repeated = known.intersection(keyed.index[keyed.index.duplicated()])
    if repeated and tuple(keyed.index) != column_names:
        raise InputError(f"the table of samples lists {min(repeated)!r} twice", "samples")
    return keyed


def _by_column(
    entries: Any, column_names: Names | None, field: str, short_names: Names | None
) -> list[Any]:
    is_keyed = isinstance(entries, Mapping) or (
        is_pandas(entries, "Series") and column_names and names_of(entries.index)
    )
    if is_keyed and tuple(map(str, entries.keys())) != column_names:
        by_name = {str(name): entry for name, entry in entries.items()}
        for name, short in zip(column_names or (), short_names or (), strict=False):
            if short in by_name:
                by_name.setdefault(name, by_name[short])
        if unknown := [name for name in column_names or ["(unnamed)"] if name not in by_name]:
            raise InputError(f"{field} has no entry for the column {unknown[0]!r}", field)
        return [by_name[name] for name in column_names or ()]
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise InputError(f"{field} must hold one label for each column", field)
    return list(entries.values() if isinstance(entries, Mapping) else entries)


def _as_text(entries: list[Any]) -> Names:
    return tuple("" if _is_missing(entry) else str(entry) for entry in entries)


def as_annotations(annotations: Any) -> tuple[tuple[str, ...], ...]:
    """Item, term and perhaps the term's name, from a table, tuples or each term's items."""
    if annotations is None:
        return ()
    if isinstance(annotations, str | os.PathLike):
        from arraywise.files import read_annotations

        annotations = read_annotations(annotations, names=True)
    if is_pandas(annotations, "Series"):
        annotations = annotations.items()
    elif is_pandas(annotations, "DataFrame"):
        annotations = annotations.itertuples(index=annotations.shape[1] == 1)
    elif isinstance(annotations, Mapping):
        if any(isinstance(items, str) for items in annotations.values()):
            raise InputError("a mapping of annotations holds each term's items", "annotations")
        annotations = ((item, term) for term, items in annotations.items() for item in items)
    try:
        rows = [(*row, "") if len(row) == 2 else row for row in map(tuple, annotations)]
        named = [
            (str(item), str(term), "" if _is_missing(name) else str(name))
            for item, term, name in rows
            if not _is_missing(term)
        ]
    except (TypeError, ValueError):
        raise InputError(
            "annotations must be pairs of item and term, or triples that add the term's name",
            "annotations",
        ) from None
    width = 3 if any(name for _, _, name in named) else 2
    return tuple(row[:width] for row in named)


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return False  # The usual case need not wait for pandas to load.
    import pandas as pd

    return pd.isna(value) is True or value is np.ma.masked


def _as_mask(mask: Any, given: Input) -> Bools:
    if given.layout and np.shape(mask) == given.layout.shape:
        return _as_mask(np.asarray(mask)[:, given.layout.samples], replace(given, layout=None))
    if is_pandas(mask, "DataFrame") and given.labels is not None:
        for dim, index in (("row", mask.index), ("column", mask.columns)):
            if names_of(index) is not None and not index.equals(given.labels[dim]):
                raise InputError(f"at_random and the matrix differ in {dim} names", "at_random")
    if is_out_of_core(mask) and is_out_of_core(given):
        from arraywise_engine.dask.lazy import as_lazy_matrix

        lazy: Bools = as_lazy_matrix(mask) == 1
        return lazy
    array = np.asarray(mask)
    if array.dtype != np.bool_ and not np.isin(array, (0, 1)).all():
        raise InputError("at_random must hold only True and False", "at_random")
    return array.astype(np.bool_, copy=False)


def _as_value(name: str, value: Any) -> Value:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_as_value(name, item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InputError(f"option {name!r} is too large: {value}", name)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise InputError(
        f"option {name!r} must be a number, string, boolean or list, not {type(value).__name__}",
        name,
    )
