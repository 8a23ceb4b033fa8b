"""How numbers and missing values are spelled in cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from arraywise.dialect import option
from arraywise.files import cells
from arraywise.files.grid import Grid
from arraywise.files.options import ReadOptions
from arraywise_core.errors import InputError
from arraywise_core.matrix import Bools, Floats

_USUAL_MISSING = ("", "NA", "NaN", "nan", "null")
_MISSING = frozenset(
    [
        *(word.lower() for word in _USUAL_MISSING),
        *("n/a", "n.a.", "<na>", "none", "missing", "-", "--", ".", "?", "\u2013", "\u2014"),
        # Excel in English, German, French and Spanish. #REF! and #NAME? are broken formulas.
        *("#n/a", "#na", "#n/a n/a", "#num!", "#div/0!", "#value!", "#null!"),
        *("#nv", "#zahl!", "#wert!", "#nombre!", "#valeur!", "#n/d", "#¡num!", "#¡div/0!"),
        # C and .NET runtimes
        *("-nan", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan", "n. def."),
        # Mass spectrometry
        *("filtered", "nd", "n.d.", "n/d", "nf", "n/f", "bdl", "<lod", "< lod", "<loq", "< loq"),
    ]
)

_CELLS_LOOKED_AT = 1000
_MINUS = "\u2212"
_SPACERS = " '\u2019\u00a0\u202f"
_GROUPERS = {".": f"[,{_SPACERS}]", ",": f"[.{_SPACERS}]"}


def _numeral(decimal: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_GROUPERS[decimal]}[0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return rf"(?i:^[-+{_MINUS}]?(?:{digits}(?:e[-+]?[0-9]+)?|inf|infinity)$)"


_NUMERAL = {decimal: _numeral(decimal) for decimal in ".,"}
_ANY_NUMERAL = re.compile("|".join(_NUMERAL.values()))


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(_ANY_NUMERAL.match(cell.strip()))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_word(cell: str) -> bool:
    return not is_number(cell) and not is_missing(cell)


def has_fractions(texts: Iterable[str]) -> bool:
    return any(is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in texts)


@dataclass(frozen=True)
class Parsed:
    values: Floats
    """NaN where the cell is missing or a word."""
    words: Bools | None = None
    """True where it is neither a number nor missing; None if there is no such cell."""


class Numerals:
    """The numbers of some columns of a table, which share one decimal mark."""

    def __init__(self, grid: Grid, columns: Sequence[int], options: ReadOptions) -> None:
        self._grid = grid
        self._missing = [*_MISSING, *options.missing_words]
        self._missing_numerals = list(filter(is_number, options.missing_words))
        self._gaps: list[dict[str, int]] = []
        texts = [i for i in columns if grid.columns[i].dtype == pl.String]
        self.decimal = options.decimal or _decimal_mark(grid, texts)
        batches = cells.in_batches([grid.columns[i] for i in texts])
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            found = pool.map(lambda batch: self._parse(*batch), batches)
            parsed = dict(zip(texts, chain.from_iterable(found), strict=True))
        self.parsed = {
            i: parsed.get(i) or Parsed(grid.columns[i].cast(pl.Float64).to_numpy()) for i in columns
        }

    def notes(self) -> list[str]:
        notes = ["Commas are read as decimal marks."] * (self.decimal == ",")
        gaps = sum(map(Counter, self._gaps), Counter[str]())
        if unusual := sorted(set(gaps) - set(_USUAL_MISSING)):
            counted = ", ".join(f"{word!r} ({gaps[word]})" for word in unusual)
            notes.append(f"Read as missing: {counted}.")
        return notes

    def refuse_words(self, column: int) -> None:
        if (words := self.parsed[column].words) is None:
            return
        row = int(np.argmax(words))
        cell = self._grid.cell(row, column).strip()
        advice = (
            f"the file's other numbers have {self.decimal!r} as their decimal mark"
            if is_number(cell)
            else f"correct it, declare it missing with {option('missing_text')}, or leave the "
            f"column out with {option('annotation_columns')}"
        )
        place = self._grid.describe_cell(row, column)
        raise InputError(f"{place} holds {cell[:60]!r}, which is not a number; {advice}")

    def _parse(self, count: int, text: pl.Series) -> list[Parsed]:
        values, words = self._numbers(text), np.zeros(len(text), bool)
        if self._missing_numerals:
            values[text.is_in(self._missing_numerals).to_numpy()] = np.nan
        # What is left is a gap, a word, or a number with spaces or marks of thousands.
        left = np.flatnonzero(np.isnan(values))
        text = text.gather(left)
        if not ((text == "NA") | (text == "") | (text == "NaN")).all():
            text = text.str.strip_chars()
            is_gap = text.str.to_lowercase().is_in(self._missing)
            self._gaps.append(dict(text.filter(is_gap).value_counts().rows()))
            left, text = left[~is_gap.to_numpy()], text.filter(~is_gap)
            words[left] = ~cells.matches(text, _NUMERAL[self.decimal])
            text = text.str.replace_all(_GROUPERS[self.decimal], "").str.replace(_MINUS, "-")
            values[left] = np.where(words[left], np.nan, self._numbers(text))
        columns = zip(values.reshape(count, -1), words.reshape(count, -1), strict=True)
        return [Parsed(numbers, odd if odd.any() else None) for numbers, odd in columns]

    def _numbers(self, text: pl.Series) -> Floats:
        if self.decimal == ",":
            text = text.str.replace_many([",", "."], [".", ","])
        return text.cast(pl.Float64, strict=False).to_numpy(writable=True)


def _has_plain_points(text: pl.Series) -> bool:
    """The usual case, which a column's first cells settle."""
    point, comma = (cells.matches(text, _NUMERAL[mark]) for mark in ".,")
    return bool(2 * point.sum() > len(text) and (point > comma).any() and not (comma > point).any())


def _decimal_mark(grid: Grid, columns: list[int]) -> str:
    """Told by the last column that has numbers which can be read with only one of the marks."""
    if columns and _has_plain_points(grid.columns[columns[-1]].head(_CELLS_LOOKED_AT)):
        return "."
    undecided, backwards = None, iter(reversed(columns))
    for count, text in cells.in_batches([grid.columns[i] for i in reversed(columns)]):
        batch = [next(backwards) for _ in range(count)]
        if not text.str.contains_any([".", ","]).any():
            continue
        text = text.str.strip_chars()
        patterns = (_NUMERAL["."], _NUMERAL[","], "[0-9]", "[.,]")
        found = (cells.matches(text, pattern).reshape(count, -1) for pattern in patterns)
        for column, point, comma, has_digit, has_mark in zip(batch, *found, strict=True):
            if 2 * (point | comma).sum() < has_digit.sum():
                continue
            if (point != comma).any():
                return "," if comma.sum() > point.sum() else "."
            if (point & has_mark).any():
                undecided = int(np.argmax(point & has_mark)), column
    if undecided is None:
        return "."
    cell = grid.cell(*undecided).strip()
    # Files have semicolons where the locale has decimal commas.
    usual = "," if grid.separator == ";" else "."
    if usual in cell:
        return usual
    raise InputError(
        f"{grid.describe_cell(*undecided)} holds {cell!r}, whose mark may set off decimals or "
        f"thousands; say which with {option('decimal', '.')} or {option('decimal', ',')}",
        "decimal",
    )
