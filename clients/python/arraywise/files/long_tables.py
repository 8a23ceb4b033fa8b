"""Tables with a row for each feature and sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from arraywise.dialect import option
from arraywise.files import cells
from arraywise.files.grid import Grid
from arraywise.files.numerals import Numerals, is_word
from arraywise.files.options import ReadOptions, listed
from arraywise_core.errors import InputError
from arraywise_core.matrix import Bools, Floats, Ints
from arraywise_plugins.columns.vocabulary import names_runs, names_samples

_MOST_CELLS = 1 << 26
_MOST_CELLS_PER_ROW = 1000  # past both, the columns named are not those of features and samples
_CELLS_LOOKED_AT = 100
_NO_NAME = "_ "  # all that empty cells leave when they are joined
_MOST_VALUE_COLUMNS = 3  # with more, and no heading that says so, a table is not taken as long


def named_columns(grid: Grid, given: str | Sequence[str]) -> tuple[list[int], list[int], int]:
    """The columns of features, samples and values that the caller names."""
    names = given.split(",") if isinstance(given, str) else listed(given)
    found = [
        [
            column
            for part in ([name] if name in (grid.header or ()) else name.split("+"))
            for column in grid.matching([part.strip()], "pivot")
        ]
        for name in names
    ]
    every = [column for columns in found for column in columns]
    if len(found) != 3 or len(found[2]) != 1 or len(set(every)) < len(every):
        raise InputError(
            f"{option('pivot')} takes three different columns: of features, samples and values",
            "pivot",
        )
    return found[0], found[1], found[2][0]


def pivoted(
    grid: Grid,
    features: list[int],
    samples: list[int],
    value: int,
    options: ReadOptions,
    plate: int | None = None,
) -> Grid:
    """A column for each sample. Samples and features keep the order in which they first appear.

    A sample that was measured again on another `plate` gets a column for each.
    """
    feature_names, sample_names = grid.joined(features), grid.joined(samples)
    for keys in (features, samples):
        names = feature_names if keys is features else sample_names
        unnamed = (names.str.strip_chars(_NO_NAME) == "").to_numpy()
        if unnamed.all():
            raise InputError(f"{grid.describe(keys[0])} is empty")
        note = f"Set aside {unnamed.sum()} rows with nothing in {grid.describe(keys[0])}."
        grid = grid.without(unnamed, note)
        feature_names, sample_names = feature_names.filter(~unnamed), sample_names.filter(~unnamed)
    numerals = Numerals(grid, [value], options)
    numerals.refuse_words(value)
    numbers = numerals.parsed[value].values
    gaps = [0] * grid.zero_is_missing + np.ravel(options.missing_values or ()).tolist()
    if plate is not None:
        sample_names = _by_plate(feature_names, sample_names, cells.to_text(grid.columns[plate]))
    (row_of, row_firsts), (column_of, column_firsts) = map(_numbered, (feature_names, sample_names))
    height, width = len(row_firsts), len(column_firsts)
    if height * width > max(_MOST_CELLS, _MOST_CELLS_PER_ROW * grid.height):
        raise InputError(f"its {grid.height} rows would make {height} x {width} cells", "pivot")

    is_known = ~(np.isnan(numbers) | np.isin(numbers, gaps))
    values = np.full((width, height), np.nan)
    for rows in (~np.isnan(numbers), is_known):  # a value wins over a number that means a gap
        values[column_of[rows], row_of[rows]] = numbers[rows]
    if (differs := is_known & (values[column_of, row_of] != numbers)).any():
        raise _conflict(grid, feature_names, sample_names, numbers, is_known, differs)

    others = [i for i in range(len(grid.columns)) if i not in (*samples, value) and grid.name(i)]
    first_of_row, first_of_column = row_firsts[row_of], column_firsts[column_of]
    about_rows = [
        i
        for i in others
        if [i] != features
        and _holds_words(grid.columns[i])
        and _is_constant(grid.columns[i], first_of_row)
    ]
    about_columns = [
        i for i in others if i not in features and _is_constant(grid.columns[i], first_of_column)
    ]
    first = 1 + len(about_rows)
    note = (
        f"Pivoted {grid.height} rows: {grid.describe(value)} for each "
        f"{_heading(grid, features)!r} and {_heading(grid, samples)!r}."
    )
    return replace(
        grid,
        header=[
            _heading(grid, features),
            *map(grid.name, about_rows),
            *sample_names.gather(column_firsts),
        ],
        columns=[
            feature_names.gather(row_firsts),
            *(grid.columns[i].gather(row_firsts) for i in about_rows),
            *map(pl.Series, values),
        ],
        place=lambda row: grid.place(int(row_firsts[row])),
        notes=[*grid.notes, note, *numerals.notes()],
        described={
            grid.name(i): [""] * first + [*cells.to_text(grid.columns[i].gather(column_firsts))]
            for i in about_columns
        },
        is_rearranged=True,
        id_column=0,
        annotation_columns=frozenset(),
        sample_columns=tuple(range(first, first + width)),
    )


def _heading(grid: Grid, columns: list[int]) -> str:
    return "+".join(map(grid.name, columns))


def _numbered(names: pl.Series) -> tuple[Ints, Ints]:
    """A number for each row's name, and the first row of each name."""
    firsts = names.arg_unique().sort()
    numbers = names.replace_strict(names.gather(firsts), np.arange(len(firsts)))
    return numbers.to_numpy(), firsts.to_numpy().astype(np.int64)


def _by_plate(features: pl.Series, samples: pl.Series, plates: pl.Series) -> pl.Series:
    table = pl.DataFrame({"feature": features, "sample": samples, "plate": plates})
    is_repeated = (pl.col("plate").n_unique().over("feature", "sample") > 1).alias("repeated")
    with_plate = pl.concat_str("sample", "plate", separator="_")
    named = pl.when(pl.col("repeated").any().over("sample")).then(with_plate).otherwise("sample")
    return table.with_columns(is_repeated).select(named).to_series()


def _holds_words(column: pl.Series) -> bool:
    text = cells.to_text(column)
    if (text.head(_CELLS_LOOKED_AT) != "").all():
        text = text.head(_CELLS_LOOKED_AT)
    return any(map(is_word, text.filter(text != "")[:_CELLS_LOOKED_AT]))


def _is_constant(column: pl.Series, firsts: Ints) -> bool:
    # Most columns show at once that they are not.
    parts = (slice(None, None, max(len(firsts) // _CELLS_LOOKED_AT, 1)), slice(None))
    return all(column[part].equals(column.gather(firsts[part])) for part in parts)


def _conflict(
    grid: Grid, features: pl.Series, samples: pl.Series, numbers: Floats, known: Bools, odd: Bools
) -> InputError:
    row = int(np.argmax(odd))
    same = ((features == features[row]) & (samples == samples[row])).to_numpy() & known
    other = int(np.argmax(same & (numbers != numbers[row])))
    first, second = sorted((row, other))
    return InputError(
        f"{grid.place(first)} and {grid.place(second)} give {features[row]!r} two values in the "
        f"sample {samples[row]!r}: {numbers[first]:.15g} and {numbers[second]:.15g}. Sum up such "
        "rows first, or name columns that tell them apart, as in "
        + option("pivot", "A+B,RUN,VALUE"),
        "pivot",
    )


def refuse_long_table(grid: Grid, names: int | None, numeric: list[int]) -> None:
    """Where no tool is known, which columns to pivot by is the caller's to say."""
    if grid.header is None:
        return
    height = grid.height
    repeating = [
        i
        for i, heading in enumerate(grid.header)
        if (names_runs(heading) or names_samples(heading) or len(numeric) <= _MOST_VALUE_COLUMNS)
        and 1 < grid.columns[i].n_unique() <= height / 2
    ]
    features = 0 if names is None else grid.columns[names].n_unique()
    runs = [i for i in repeating if names_runs(grid.name(i)) or names_samples(grid.name(i))]
    # With a name of its own on each row, a column of runs describes samples that are in rows.
    runs = [i for i in runs if features < height or "file" in grid.name(i).lower()]
    others = [i for i in repeating if i not in (names, *numeric)]
    crossed = others if len(numeric) == 1 and 0 < features < height else []
    if names is not None and names in repeating:
        crossed = crossed or [i for i in others if grid.joined([names, i]).n_unique() == height]
    if not (runs or crossed):
        return
    sample = (runs or crossed)[0]
    texts = [i for i in range(len(grid.columns)) if i not in (sample, *numeric)]
    feature = max(texts, key=lambda i: grid.columns[i].n_unique(), default=None)
    values = [i for i in numeric if i not in (sample, feature)]
    guess = [
        "FEATURES" if feature is None else grid.name(feature),
        grid.name(sample),
        grid.name(values[0]) if len(values) == 1 else "VALUES",
    ]
    raise InputError(
        f"{grid.describe(sample)} repeats its entries, like a table with a row for each feature "
        f"and sample; pivot it with {option('pivot', ','.join(guess))}. If it does have a column "
        f"for each sample, name those with {option('columns')}",
        "pivot",
    )
