"""Decides which columns of a table are names, annotations and samples."""

import re
from collections import Counter

import numpy as np

from arraywise.dialect import option
from arraywise.files import cells
from arraywise.files.grid import Grid
from arraywise.files.long_tables import refuse_long_table
from arraywise.files.matrix_file import MatrixFile
from arraywise.files.numerals import Numerals, Parsed, has_fractions, is_number, is_word
from arraywise.files.options import ReadOptions, listed
from arraywise_core.errors import InputError
from arraywise_core.matrix import Floats, Matrix
from arraywise_plugins.columns.measurements import evident_samples, without_empty_annotations
from arraywise_plugins.columns.quantities import is_whole
from arraywise_plugins.columns.vocabulary import (
    names_annotation,
    names_design,
    names_fractional_annotation,
    names_identifiers,
    names_samples,
    plain,
    some,
)

# A number with something around it: 12 mg, 5%, <0.1, (3.2), 4.5-, $7.
_DRESSED_NUMBER = r"^\s*[<>~=($€£]?\s*[-+]?\d[\d.,]*\s*(?:[%)*€-]+| [\pL/]{1,6})?\s*$"
_LIST_OF_NUMBERS = r"^\d+(;\d+)+$"  # positions or ids, one for each protein of a group
_FEWEST_DISTINCT_WORDS = 4  # among numbers, fewer words are marks such as "failed", not names
_SHORTEST_SERIES = 8  # fewer rows are too often in order, or whole, by chance
_ROWS_PER_COPY = 1024
_CELLS_LOOKED_AT = 100


def matrix_of(grid: Grid, options: ReadOptions) -> MatrixFile:
    chosen = grid.matching(listed(options.columns), "columns")
    carried = set(grid.matching(listed(options.annotation_columns), "annotation_columns"))
    given_id = None if grid.is_rearranged else _given_id(grid, options.id_column)
    if given_id is None:
        given_id = grid.id_column
    # A pattern for everything still leaves the columns of text alone.
    is_declared = len(chosen) < len(grid.columns) if chosen else grid.sample_columns is not None
    is_about_samples = options.transpose or names_samples(grid.name(0))
    unreserved = (
        i for i in range(len(grid.columns)) if not _is_reserved(grid, i, is_about_samples)
    )
    candidates = list(chosen or grid.sample_columns or unreserved)
    candidates = [i for i in candidates if i not in carried and i != given_id]

    numerals = Numerals(grid, candidates, options)
    parsed = dict(numerals.parsed)
    if given_id is None:
        given_id = _find_id(grid, parsed, is_declared)
    names = None if given_id < 0 else given_id
    parsed.pop(given_id, None)
    numbers = {i: parsed[i].values for i in parsed if _is_sample(grid, i, numerals, is_declared)}
    if all(np.isnan(values).all() for values in numbers.values()):
        raise _no_numbers(grid)
    samples, notes = list(numbers), list(grid.notes)
    if not (chosen or is_declared):
        samples, remarks = _samples_among(grid, numbers, names, options)
        notes += remarks

    others = sorted(set(range(len(grid.columns))) - {given_id, *samples})
    others = [i for i in others if grid.name(i) or any(map(str.strip, grid.texts(i)))]
    values = _side_by_side([numbers[i] for i in samples])
    row_names = None if names is None else tuple(map(str.strip, grid.texts(names)))
    column_names = tuple(grid.header[i] for i in samples) if grid.header else None
    return MatrixFile(
        Matrix(values, row_names, column_names),
        grid.format,
        id_name="" if names is None else grid.name(names),
        annotations=[(grid.name(i) or f"column_{i + 1}", grid.texts(i)) for i in others],
        notes=[*notes, *_notes(grid, names, others), *numerals.notes()],
        sample_annotations=[
            (heading, tuple(entries[i] for i in samples))
            for heading, entries in grid.described.items()
            if any(entries[i] for i in samples)
        ],
        scale=grid.scale,
    )


def _samples_among(
    grid: Grid, numbers: dict[int, Floats], names: int | None, options: ReadOptions
) -> tuple[list[int], list[str]]:
    """Where neither the caller nor the tool says which columns of numbers are samples."""
    if not options.transpose:
        refuse_long_table(grid, names, list(numbers))
    if grid.header is None:
        return list(numbers), []
    numbers = without_empty_annotations(grid.header, numbers, names)
    if options.transpose or (names is not None and _has_samples_in_rows(grid, names)):
        return list(numbers), []  # features may be in any units
    return evident_samples(grid.header, numbers, option)


def _has_samples_in_rows(grid: Grid, names: int) -> bool:
    return names_samples(grid.name(names)) and not grid.described


def _given_id(grid: Grid, given: str | int | None) -> int | None:
    """A position, -1 if the caller says that there is none, or None if they do not say."""
    if given is None:
        return None
    if grid.header and given in grid.header:
        return grid.header.index(str(given))
    if str(given).isdecimal() and int(given) <= len(grid.columns):
        return int(given) - 1
    raise InputError(
        f"there is no column {given!r}; the columns are {some(grid.header or [], 30)}", "id_column"
    )


def _is_reserved(grid: Grid, column: int, is_about_samples: bool) -> bool:
    """Whether the format or its name marks a column as something other than a sample."""
    name = grid.name(column)
    if column in grid.annotation_columns or names_fractional_annotation(name):
        return True
    if is_about_samples and plain(name) in ("total", "sum"):  # of each sample's features
        return True
    if not (names_annotation(name) or (is_about_samples and names_design(name))):
        return False
    # Measurements under "patient" are a sample, and under "IDS" a gene.
    top = cells.to_text(grid.columns[column][:_CELLS_LOOKED_AT]).to_list()
    is_measured = has_fractions(top) and sum(map(is_number, top)) > sum(map(is_word, top))
    return column == 0 or not is_measured


def _side_by_side(columns: list[Floats]) -> Floats:
    """A few rows at a time, which keeps the strided writes in the cache."""
    values = np.empty((len(columns[0]), len(columns)))
    for start in range(0, len(values), _ROWS_PER_COPY):
        rows = slice(start, start + _ROWS_PER_COPY)
        values[rows] = np.array([column[rows] for column in columns]).T
    return values


def _find_id(grid: Grid, parsed: dict[int, Parsed], is_declared: bool) -> int:
    """The position of the row names, or -1."""
    filled = [i for i in range(len(grid.columns)) if i not in parsed or not _is_void(grid, i)]
    filled = [i for i in filled if i not in grid.annotation_columns]
    if not filled:
        return -1
    first = filled[0]
    named = [i for i in filled if i not in parsed and names_identifiers(grid.name(i))]
    worded = [i for i in filled if i in parsed and not is_declared and _is_text(grid, i, parsed[i])]
    later = min([*named, *worded], default=-1)
    if later < 0 and "Type" in grid.described:  # Perseus marks its columns of text
        later = next((i for i in filled if grid.described["Type"][i] == "T"), -1)
    if first not in parsed:
        return first if later < 0 or set(range(first)) <= grid.annotation_columns else later
    if is_declared or first == later:
        return later
    if grid.header and not grid.name(first):
        # R and pandas put a count of the rows in front of the real names.
        counts = parsed[first].values - np.arange(grid.height)
        if later == first + 1 and (counts == counts[0]).all():
            del parsed[first]
            return later
        return first
    rest = [found.values for i, found in parsed.items() if i > first and found.words is None]
    return first if _holds_names(grid, first, parsed[first], rest) else later


def _is_void(grid: Grid, column: int) -> bool:
    """An unnamed column with nothing in it, as a margin or a trailing separator leaves."""
    is_unnamed = grid.header is not None and not grid.name(column)
    is_margin = is_unnamed or (grid.header is None and column == len(grid.columns) - 1)
    return is_margin and not any(map(str.strip, grid.texts(column)))


def _holds_names(grid: Grid, column: int, parsed: Parsed, rest: list[Floats]) -> bool:
    """Whether a first column of numbers holds names, like Entrez numbers or wavelengths."""
    values = parsed.values
    stems = Counter(re.sub(r"\d+", "", plain(name)) for name in grid.header or ())
    is_named_like_a_sample = stems[re.sub(r"\d+", "", plain(grid.name(column)))] > 1
    if is_named_like_a_sample or not rest:
        return False
    if parsed.words is not None:
        return bool(is_whole(values) and not all(map(is_whole, rest)))
    if not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    is_long = len(values) >= _SHORTEST_SERIES
    is_ordered = is_long and ((steps > 0).all() or (steps < 0).all())
    is_counting = is_ordered and np.allclose(steps, steps[0], rtol=0.05)
    is_code = is_whole(values) and values.min() >= 0 and 10 * len(set(values)) > 9 * len(values)
    if is_counting or (is_long and is_code and not any(map(is_whole, rest))):
        return True
    if is_ordered or (is_code and grid.header):
        raise InputError(
            f"{grid.describe(column)} holds numbers that may be row names or a sample; say which "
            f"with {option('id_column', column + 1)} or {option('id_column', 0)}",
            "id_column",
        )
    return False


def _is_text(grid: Grid, column: int, parsed: Parsed) -> bool:
    """Whether a column is one of words, rather than of numbers with some spoiled."""
    if parsed.words is None:
        return False
    if cells.matches(grid.columns[column], _LIST_OF_NUMBERS)[parsed.words].all():
        return True
    words, numbers = np.count_nonzero(parsed.words), np.count_nonzero(~np.isnan(parsed.values))
    dressed = np.count_nonzero(parsed.words & cells.matches(grid.columns[column], _DRESSED_NUMBER))
    if words < numbers or (2 * dressed > words and column > 0):
        return False
    distinct = grid.columns[column].filter(parsed.words).unique()
    return not numbers or column == 0 or len(distinct) >= _FEWEST_DISTINCT_WORDS


def _is_sample(grid: Grid, column: int, numerals: Numerals, is_declared: bool) -> bool:
    if not is_declared and _is_text(grid, column, numerals.parsed[column]):
        return False
    numerals.refuse_words(column)
    if _is_void(grid, column):
        return False
    if grid.header and not grid.name(column):
        raise InputError(f"column {column + 1} holds numbers but has no name in the header")
    return True


def _no_numbers(grid: Grid) -> InputError:
    last = len(grid.columns) - 1
    return InputError(
        f"no column of samples holds numbers when it is read as {grid.format}; "
        f"{grid.describe_cell(0, last)} holds {grid.cell(0, last)[:60]!r}. "
        f"See {option('separator')}, {option('header_line')} and {option('columns')}"
    )


def _notes(grid: Grid, names: int | None, others: list[int]) -> list[str]:
    notes = []
    if names is None:
        notes.append("No column holds row names.")
    elif names > 0:
        notes.append(f"The row names come from {grid.describe(names)}.")
    if others:
        carried = [grid.name(i) or f"column {i + 1}" for i in others]
        notes.append(f"Kept as annotations, not analysed: {some(carried)}.")
    return notes
