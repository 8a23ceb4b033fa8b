"""Decides which columns of a table are names, annotations and samples."""

import fnmatch
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from arraywise.files import arrow
from arraywise.files.grid import Grid
from arraywise.files.matrix_file import MatrixFile
from arraywise.files.numerals import (
    Numerals,
    Parsed,
    decimal_votes,
    has_fractions,
    is_number,
    is_word,
)
from arraywise.files.options import ReadOptions, flag, listed
from arraywise.files.vocabulary import (
    names_annotation,
    names_fractional_annotation,
    names_identifiers,
    plain,
)
from arraywise_core.errors import InputError
from arraywise_core.matrix import Floats, Matrix

# A number with something around it: 12 mg, 5%, <0.1, (3.2), 4.5-, $7.
_DRESSED_NUMBER = r"^\s*[<>~=($€£]?\s*[-+]?\d[\d.,]*\s*(?:[%)*€-]+| [\pL/]{1,6})?\s*$"
_FEWEST_DISTINCT_WORDS = 4  # among numbers, fewer words are marks such as "failed", not names
_SHORTEST_SERIES = 8  # fewer rows are too often in order, or whole, by chance
_ROWS_PER_COPY = 1024
_CELLS_LOOKED_AT = 100
_MOST_NAMES_LISTED = 6


def matrix_of(grid: Grid, options: ReadOptions) -> MatrixFile:
    chosen = _matching(grid, options.columns, "columns")
    carried = _matching(grid, options.annotation_columns, "annotation_columns")
    given_id = _given_id(grid, options.id_column)
    if given_id is None:
        given_id = grid.id_column
    is_declared = bool(chosen) or grid.sample_columns is not None
    unreserved = (i for i in range(len(grid.columns)) if not _is_reserved(grid, i))
    candidates = list(chosen or grid.sample_columns or unreserved)
    candidates = [i for i in candidates if i not in carried and i != given_id]
    if given_id is None and len(chosen) == len(grid.columns):
        is_declared = False  # a pattern for everything still leaves the names alone

    decimal = options.decimal or _decimal_mark(grid, candidates)
    numerals = Numerals(decimal, options.missing_words)
    parsed = dict(
        zip(candidates, numerals.parse([grid.columns[i] for i in candidates]), strict=True)
    )
    if given_id is None:
        given_id = _find_id(grid, parsed, is_declared)
    names = None if given_id < 0 else given_id
    parsed.pop(given_id, None)
    samples = [i for i in parsed if _is_sample(grid, i, parsed[i], is_declared, decimal)]
    if not any(not np.isnan(parsed[i].values).all() for i in samples):
        raise _no_numbers(grid)

    others = sorted(set(range(len(grid.columns))) - {given_id, *samples})
    others = [i for i in others if grid.name(i) or any(map(str.strip, grid.texts(i)))]
    notes = [*grid.notes, *_notes(grid, decimal, names, others, numerals.unusual_gaps())]
    values = _side_by_side([parsed[i].values for i in samples])
    row_names = None if names is None else tuple(map(str.strip, grid.texts(names)))
    column_names = tuple(grid.header[i] for i in samples) if grid.header else None
    return MatrixFile(
        Matrix(values, row_names, column_names),
        grid.format,
        id_name="" if names is None else grid.name(names),
        annotations=[(grid.name(i) or f"column_{i + 1}", grid.texts(i)) for i in others],
        notes=notes,
    )


def _matching(grid: Grid, patterns: str | Sequence[str], option: str) -> list[int]:
    found: set[int] = set()
    header = grid.header or [str(i + 1) for i in range(len(grid.columns))]
    for given in listed(patterns):
        for pattern in [given] if given in header else map(str.strip, given.split(",")):
            # Brackets are common in names, so only * and ? are special.
            matching = set(fnmatch.filter(header, pattern.replace("[", "[[]")))
            if not matching:
                raise InputError(
                    f"no column matches {pattern!r}; the columns are {_some(header, 30)}", option
                )
            found.update(i for i, name in enumerate(header) if name in matching)
    return sorted(found)


def _given_id(grid: Grid, given: str | int | None) -> int | None:
    """A position, -1 if the caller says that there is none, or None if they do not say."""
    if given is None:
        return None
    if grid.header and given in grid.header:
        return grid.header.index(str(given))
    if str(given).isdecimal() and int(given) <= len(grid.columns):
        return int(given) - 1
    raise InputError(
        f"there is no column {given!r}; the columns are {_some(grid.header or [], 30)}", "id_column"
    )


def _is_reserved(grid: Grid, column: int) -> bool:
    """Whether the format or its name marks a column as something other than a sample."""
    name = grid.name(column)
    if column in grid.annotation_columns or names_fractional_annotation(name):
        return True
    if not names_annotation(name):
        return False
    # Measurements under "patient" are a sample, and under "IDS" a gene.
    cells = arrow.to_text(grid.columns[column][:_CELLS_LOOKED_AT]).to_pylist()
    is_measured = has_fractions(cells) and sum(map(is_number, cells)) > sum(map(is_word, cells))
    return column == 0 or not is_measured


def _decimal_mark(grid: Grid, columns: list[int]) -> str:
    undecided = None
    # From the right, where annotations are least likely.
    for i in reversed(columns):
        votes = decimal_votes(grid.columns[i])
        if votes.point or votes.comma:
            return "," if votes.comma > votes.point else "."
        if votes.undecided is not None:
            undecided = votes.undecided, i
    if undecided is None:
        return "."
    cell = grid.cell(*undecided).strip()
    # Files have semicolons where the locale has decimal commas.
    usual = "," if grid.separator == ";" else "."
    if usual in cell:
        return usual
    raise InputError(
        f"{grid.describe_cell(*undecided)} holds {cell!r}, whose mark may set off decimals or "
        f"thousands; say which with {flag('decimal', '.')} or {flag('decimal', ',')}",
        "decimal",
    )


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
    if not filled:
        return -1
    first = filled[0]
    named = [i for i in filled if i not in parsed and names_identifiers(grid.name(i))]
    worded = [i for i in filled if i in parsed and not is_declared and _is_text(grid, i, parsed[i])]
    later = min([*named, *worded], default=-1)
    if first not in parsed:
        return first if first == 0 or later < 0 else later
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
        return bool(_is_whole(values) and not all(map(_is_whole, rest)))
    if not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    is_long = len(values) >= _SHORTEST_SERIES
    is_ordered = is_long and ((steps > 0).all() or (steps < 0).all())
    is_counting = is_ordered and np.allclose(steps, steps[0], rtol=0.05)
    is_code = _is_whole(values) and values.min() >= 0 and 10 * len(set(values)) > 9 * len(values)
    if is_counting or (is_long and is_code and not any(map(_is_whole, rest))):
        return True
    if is_ordered or (is_code and grid.header):
        raise InputError(
            f"{grid.describe(column)} holds numbers that may be row names or a sample; say which "
            f"with {flag('id_column', column + 1)} or {flag('id_column', 0)}",
            "id_column",
        )
    return False


def _is_whole(values: Floats) -> bool:
    return bool(np.all((values == np.round(values)) | np.isnan(values)))


def _is_text(grid: Grid, column: int, parsed: Parsed) -> bool:
    """Whether a column is one of words, rather than of numbers with some spoiled."""
    if parsed.words is None:
        return False
    words, numbers = np.count_nonzero(parsed.words), np.count_nonzero(~np.isnan(parsed.values))
    dressed = np.count_nonzero(parsed.words & arrow.matches(grid.columns[column], _DRESSED_NUMBER))
    if words < numbers or (2 * dressed > words and column > 0):
        return False
    distinct = grid.columns[column].take(arrow.from_numbers(np.flatnonzero(parsed.words))).unique()
    return not numbers or column == 0 or len(distinct) >= _FEWEST_DISTINCT_WORDS


def _is_sample(grid: Grid, column: int, parsed: Parsed, is_declared: bool, decimal: str) -> bool:
    if parsed.words is not None:
        if not is_declared and _is_text(grid, column, parsed):
            return False
        row = int(np.argmax(parsed.words))
        cell = grid.cell(row, column).strip()
        advice = (
            f"the file's other numbers have {decimal!r} as their decimal mark"
            if is_number(cell)
            else f"correct it, declare it missing with {flag('missing_text')}, or leave the "
            f"column out with {flag('annotation_columns')}"
        )
        place = grid.describe_cell(row, column)
        raise InputError(f"{place} holds {cell[:60]!r}, which is not a number; {advice}")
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
        f"See {flag('separator')}, {flag('header_line')} and {flag('columns')}"
    )


def _notes(
    grid: Grid, decimal: str, names: int | None, others: list[int], gaps: dict[str, int]
) -> list[str]:
    notes = []
    if decimal == ",":
        notes.append("Commas are read as decimal marks.")
    if names is None:
        notes.append("No column holds row names.")
    elif names > 0:
        notes.append(f"The row names come from {grid.describe(names)}.")
    if others:
        carried = [grid.name(i) or f"column {i + 1}" for i in others]
        notes.append(f"Kept as annotations, not analysed: {_some(carried, _MOST_NAMES_LISTED)}.")
    if gaps:
        counted = ", ".join(f"{word!r} ({count})" for word, count in sorted(gaps.items()))
        notes.append(f"Read as missing: {counted}.")
    return notes


def _some(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
