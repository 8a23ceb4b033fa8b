"""How numbers and missing values are spelled in cells."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arraywise.files import arrow
from arraywise.files.arrow import Column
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
_CELLS_ASKED_FIRST = 1000
_CELLS_PER_BATCH = 1 << 15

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


def has_fractions(cells: Iterable[str]) -> bool:
    return any(is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in cells)


@dataclass(frozen=True)
class DecimalVotes:
    """How many cells are numbers only with a decimal point, and only with a decimal comma."""

    point: int = 0
    comma: int = 0
    undecided: int | None = None
    """A row whose cell, like 1,234, is a different number with each mark."""


def decimal_votes(column: Column) -> DecimalVotes:
    if column.type != pa.string() or not any(arrow.contains(column, mark) for mark in ".,"):
        return DecimalVotes()
    head = _votes(column[:_CELLS_ASKED_FIRST])
    return head if head.point or head.comma else _votes(column)


def _votes(column: Column) -> DecimalVotes:
    text = pc.utf8_trim_whitespace(column)
    point, comma = (arrow.matches(text, _NUMERAL[mark]) for mark in ".,")
    if 2 * np.count_nonzero(point | comma) < np.count_nonzero(arrow.matches(text, "[0-9]")):
        return DecimalVotes()
    either = np.flatnonzero(point & comma & arrow.matches(text, "[.,]"))
    return DecimalVotes(
        int(np.count_nonzero(point & ~comma)),
        int(np.count_nonzero(comma & ~point)),
        int(either[0]) if len(either) else None,
    )


@dataclass(frozen=True)
class Parsed:
    values: Floats
    """NaN where the cell is missing or a word."""
    words: Bools | None = None
    """True where it is neither a number nor missing; None if there is no such cell."""


class Numerals:
    """Parses the columns of one file."""

    def __init__(self, decimal: str, more_missing: list[str]) -> None:
        self._decimal = decimal
        words = [*_MISSING, *more_missing]
        casings = (cased for word in words for cased in (word, word.upper(), word.title()))
        self._missing = pc.SetLookupOptions(arrow.from_texts({*casings, *_USUAL_MISSING}))
        self._gaps: list[Column] = []
        self._may_hurry = not any(map(is_number, more_missing))

    def parse(self, columns: list[Column]) -> list[Parsed]:
        """Columns are taken in batches, so that a wide table is as quick as a tall one."""
        size = max(_CELLS_PER_BATCH // len(columns[0]), 1) if columns else 1
        batches = [columns[start : start + size] for start in range(0, len(columns), size)]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return [parsed for batch in pool.map(self._parse_batch, batches) for parsed in batch]

    def unusual_gaps(self) -> dict[str, int]:
        """How often each less usual word was taken as missing."""
        counts = pa.chunked_array(self._gaps, pa.string()).value_counts().to_pylist()
        return {c["values"]: c["counts"] for c in counts if c["values"] not in _USUAL_MISSING}

    def _parse_batch(self, columns: list[Column]) -> list[Parsed]:
        if any(column.type != pa.string() for column in columns):
            if len(columns) == 1:
                return [Parsed(arrow.to_floats(columns[0]))]
            return [self._parse_batch([column])[0] for column in columns]
        text = pa.concat_arrays(columns)
        whole = self._parse_plain(text) or self._parse_carefully(text)
        parsed = []
        for i, values in enumerate(whole.values.reshape(len(columns), -1)):
            words = None if whole.words is None else whole.words.reshape(len(columns), -1)[i]
            words = words if words is not None and words.any() else None
            parsed.append(Parsed(values, words))
        return parsed

    def _parse_plain(self, text: Column) -> Parsed | None:
        if not self._may_hurry or (self._decimal == "," and arrow.contains(text, ".")):
            return None
        missing = pc.is_in(text, options=self._missing)
        try:
            values = self._cast(text, missing)
        except pa.ArrowInvalid:
            return None
        self._gaps.append(text.filter(missing))
        return Parsed(values)

    def _parse_carefully(self, column: Column) -> Parsed:
        text = pc.utf8_trim_whitespace(column)
        missing = pc.is_in(pc.utf8_lower(text), options=self._missing)
        numbers = pc.and_not(pc.match_substring_regex(text, _NUMERAL[self._decimal]), missing)
        words = ~arrow.to_bools(pc.or_(numbers, missing))
        self._gaps.append(text.filter(missing))
        text = pc.replace_substring_regex(text, _GROUPERS[self._decimal], "")
        return Parsed(
            self._cast(pc.replace_substring(text, _MINUS, "-"), pc.invert(numbers)), words
        )

    def _cast(self, text: Column, skipped: Column) -> Floats:
        if self._decimal == ",":
            text = arrow.with_byte_replaced(text, ",", ".")
        return arrow.to_floats(arrow.with_nulls(text, skipped))
