"""How numbers and missing values are spelled in cells."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arraywise.files import arrow
from arraywise.files.arrow import Column
from arraywise_core.matrix import Bools, Floats

_PLAIN_MISSING = ("", "NA", "NaN", "nan", "null")
_MISSING = frozenset(
    [
        *(word.lower() for word in _PLAIN_MISSING),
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
_QUICK_MISSING = pc.SetLookupOptions(arrow.from_texts(_PLAIN_MISSING))
_NULL = pa.nulls(1, pa.string())[0]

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
    spellings: Counter[str] = field(default_factory=Counter)
    """The less usual words that were taken as missing."""


class Numerals:
    """Parses the columns of one file."""

    def __init__(self, decimal: str, more_missing: Iterable[str]) -> None:
        self._decimal = decimal
        more = [word.strip().lower() for word in more_missing]
        self._missing = arrow.from_texts([*_MISSING, *more])
        self._may_hurry = not any(map(is_number, more))

    def parse(self, column: Column) -> Parsed:
        if column.type != pa.string():
            return Parsed(arrow.to_floats(column))
        if self._may_hurry and not (self._decimal == "," and arrow.contains(column, ".")):
            try:
                return Parsed(self._cast(column, pc.is_in(column, options=_QUICK_MISSING)))
            except pa.ArrowInvalid:
                pass
        return self._parse_carefully(column)

    def _cast(self, text: Column, skipped: Column) -> Floats:
        if self._decimal == ",":
            text = pc.replace_substring(text, ",", ".")
        if skipped.true_count:
            text = pc.if_else(skipped, _NULL, text)
        return arrow.to_floats(text)

    def _parse_carefully(self, column: Column) -> Parsed:
        text = pc.utf8_trim_whitespace(column)
        missing = pc.is_in(pc.utf8_lower(text), self._missing)
        skipped = pc.or_(
            missing, pc.invert(pc.match_substring_regex(text, _NUMERAL[self._decimal]))
        )
        words = arrow.to_bools(pc.and_not(skipped, missing))
        unusual = pc.and_not(missing, pc.is_in(text, options=_QUICK_MISSING))
        spellings = Counter(text.filter(unusual).to_pylist())
        text = pc.replace_substring_regex(text, _GROUPERS[self._decimal], "")
        values = self._cast(pc.replace_substring(text, _MINUS, "-"), skipped)
        return Parsed(values, words if words.any() else None, spellings)
