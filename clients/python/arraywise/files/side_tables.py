"""The small tables that go with a matrix: of its samples, and of terms that annotate items."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from arraywise.dialect import current_client, option
from arraywise.files import workbook
from arraywise.files.delimited import DelimitedText
from arraywise.files.design import is_raw_file
from arraywise.files.formulas import unmark_formula
from arraywise.files.known_tools import sample_names_in
from arraywise.files.layout import Row
from arraywise.files.options import ReadOptions
from arraywise.files.reading import naming_errors
from arraywise.files.text import read_utf8, suffix_of
from arraywise_core.errors import InputError
from arraywise_plugins.columns.vocabulary import (
    BATCH_NAMES,
    GROUP_NAMES,
    names_annotation,
    names_identifiers,
    plain,
)

_LABELS = {"groups": (GROUP_NAMES, "group_column"), "batches": (BATCH_NAMES, "batch_column")}
_TERM_NAMES = ("term", "termid", "goid", "goterm", "go", "pathway", "set", "geneset", "annotation")
_TERM_DESCRIPTIONS = (
    "termname",
    "goname",
    "gotermname",
    "pathwayname",
    "setname",
    "name",
    "description",
    "term",
)
# Fewer than in a matrix: "none" and "-" are common names for a control group.
_NO_LABEL = ("", "NA", "NaN", "#N/A")


def read_groups(
    path: str | os.PathLike[str],
    samples: Sequence[str] | None = None,
    *,
    column: str | None = None,
    encoding: str | None = None,
    kind: str = "groups",
    short_names: Sequence[str] | None = None,
) -> dict[str, str]:
    """Each sample's group, or with `kind="batches"` its batch. The empty string means none.

    Given the matrix's `samples`, the answer has exactly those. The table may then name them
    by their `short_names`, or without a tool's quantity or a raw file's folder and suffix.
    """
    with naming_errors(path) as location:
        known = _spellings_of(samples or (), short_names)
        rows, key, has_header = _sample_rows(location, samples, known, encoding)
        has_header = has_header or column is not None
        value = _value_column(rows[0].cells, has_header, key, column, *_LABELS[kind])
        return _entries(rows[has_header:], key, value, samples, known)


def read_samples(
    path: str | os.PathLike[str],
    samples: Sequence[str] | None = None,
    *,
    encoding: str | None = None,
    short_names: Sequence[str] | None = None,
) -> dict[str, list[float] | list[str]]:
    """Under each heading of a table of samples, its entries: numbers if all are, otherwise text.

    Given the matrix's `samples`, the entries are in their order.
    """
    with naming_errors(path) as location:
        known = _spellings_of(samples or (), short_names)
        rows, key, has_header = _sample_rows(location, samples, known, encoding)
        if not has_header:
            raise InputError("a table of samples needs a header, and its first line is a sample")
        table: dict[str, list[float] | list[str]] = {}
        for value, heading in enumerate(rows[0].cells):
            if value != key and heading:
                entries = table[heading] = list(
                    _entries(rows[1:], key, value, samples, known).values()
                )
                with suppress(ValueError):
                    table[heading] = [float(entry or "nan") for entry in entries]
        return table


def _sample_rows(
    path: Path, samples: Sequence[str] | None, known: dict[str, str], encoding: str | None
) -> tuple[list[Row], int, bool]:
    """The rows, the column that names the samples, and whether the first row is a header."""
    rows = _rows_of(path, encoding)
    matched = Counter(i for row in rows for i, cell in enumerate(row.cells) if cell in known)
    if samples and not matched:
        raise InputError(f"no column names the matrix's samples, such as {samples[0]!r}")
    key, top = max(sorted(matched), key=matched.__getitem__, default=0), rows[0].cells
    if samples:
        return rows, key, top[key] not in known
    is_usual = any(plain(cell) in GROUP_NAMES + BATCH_NAMES for cell in top)
    return rows, key, is_usual or names_identifiers(top[key])


def _entries(
    rows: list[Row], key: int, value: int, samples: Sequence[str] | None, known: dict[str, str]
) -> dict[str, str]:
    entries: dict[str, str] = {}
    for line, cells in rows:
        sample = known.get(cells[key], cells[key])
        entry = "" if cells[value] in _NO_LABEL else cells[value]
        if entries.setdefault(sample, entry) != entry:
            raise InputError(f"line {line} puts {sample!r} in a second group, {entry!r}")
    if absent := [sample for sample in samples or () if sample not in entries]:
        raise InputError(f"{len(absent)} of the samples are not listed, such as {absent[0]!r}")
    return {sample: entries[sample] for sample in samples or entries}


def read_annotations(
    path: str | os.PathLike[str],
    *,
    column: str | None = None,
    encoding: str | None = None,
    names: bool = False,
) -> list[tuple[str, ...]]:
    """Pairs of item and term, from a GMT file or a table with the items in its first column.

    With `names`, each also has the term's name: a GMT's description, or a column that is headed
    as one and has one entry for each term.
    """
    with naming_errors(path) as location:
        if suffix_of(location) == ".gmt":
            pairs, named = _gmt_pairs(location, encoding)
        else:
            rows = _rows_of(location, encoding)
            top = rows[0].cells
            # R and pandas put a count of the rows in front.
            key = int(len(top) > 2 and not top[0] and rows[-1].cells[0].isdecimal())
            header = top if column or not top[0] or _is_header(rows[0]) else None
            value = key + 1
            if header:
                value = _value_column(top, True, key, column, _TERM_NAMES, "term_column")
            pairs = [(cells[key], cells[value]) for _, cells in rows[header is not None :]]
            named = _names_of_terms(rows, key, value) if header else {}
        pairs = [(item, term) for item, term in pairs if item and term not in _NO_LABEL]
        if not pairs:
            raise InputError("it holds no pair of an item and a term")
        return [
            (item, term, named.get(term, "")) if names else (item, term) for item, term in pairs
        ]


def _names_of_terms(rows: list[Row], key: int, value: int) -> dict[str, str]:
    for i, heading in enumerate(rows[0].cells):
        if i not in (key, value) and plain(heading) in _TERM_DESCRIPTIONS:
            named = {(cells[value], cells[i]) for _, cells in rows[1:] if cells[i] not in _NO_LABEL}
            if len(dict(named)) == len(named):
                return dict(named)
    return {}


def _gmt_pairs(path: Path, encoding: str | None) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """Each line has a term, a description and the term's items."""
    rows = DelimitedText(read_utf8(path, encoding), "\t").rows()
    lines = [[cell.strip() for cell in cells] for _, cells in rows if len(cells) > 2]
    # The format's own filler for no description is "na".
    named = {term: text for term, text, *_ in lines if text not in ("na", *_NO_LABEL)}
    return [(item, term) for term, _, *items in lines for item in items], named


def _rows_of(path: Path, encoding: str | None) -> list[Row]:
    """The table's rows, without titles, all of one width."""
    if workbook.is_workbook(path):
        found = workbook.open_sheet(path, None, numeric=False)[1].rows()
    else:
        found = DelimitedText.open(path, ReadOptions(encoding=encoding)).rows()
    rows = [
        Row(row.line, [unmark_formula(cell.strip()) for cell in row.cells])
        for row in found
        if not row.is_blank and not row.cells[0].startswith(("# ", "!"))
    ]
    widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1)
    if not widths:
        raise InputError("a table of at least two columns is needed")
    width = widths.most_common(1)[0][0]
    while len(rows) > 1 and not any(rows[0].cells[1:]) and _is_header(rows[1]):
        del rows[0]
    if len(rows[0].cells) == width - 1:
        rows[0].cells.insert(0, "")  # as R writes a header
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(f"line {line} has {len(cells)} cells where the table has {width}")
        cells[:] = cells[:width] + [""] * (width - len(cells))
    used = [i for i in range(width) if any(row.cells[i] for row in rows)]
    if len(used) < 2:
        raise InputError("a table of at least two columns is needed")
    return rows if len(used) == width else [Row(row.line, row.at(used)) for row in rows]


def _is_header(row: Row) -> bool:
    return any(names_identifiers(c) or plain(c) in GROUP_NAMES + _TERM_NAMES for c in row.cells)


def _spellings_of(samples: Sequence[str], short_names: Sequence[str] | None) -> dict[str, str]:
    """The sample that each name can only mean."""
    short = {sample: {sample, *sample_names_in(sample)} for sample in samples}
    for names in short.values():
        files = [PureWindowsPath(name) for name in names if is_raw_file(name)]
        names.update(part for file in files for part in (file.name, file.stem))
    for sample, name in zip(samples, short_names or (), strict=False):
        short[sample].add(name)
    uses = Counter(name for names in short.values() for name in names)
    unique = {name: sample for sample, names in short.items() for name in names if uses[name] == 1}
    return unique | {sample: sample for sample in samples}


def _value_column(
    top: list[str], is_header: bool, key: int, given: str | None, usual: Sequence[str], field: str
) -> int:
    """The column asked for, else one with a usual name, else the only one that is no identifier."""
    others = [i for i in range(len(top)) if i != key]
    if given is not None:
        found = [i for i in others if top[i] == given][:1]
    elif is_header and len(others) > 1:
        named = [i for name in usual for i in others if plain(top[i]) == name]
        found = named[:1] or [i for i in others if top[i] and not names_annotation(top[i])]
    else:
        found = others
    if len(found) != 1:
        listed = ", ".join(repr(top[i]) for i in others)
        problem = "several columns could be meant" if given is None else f"no column is {given!r}"
        reader = "read_annotations" if field == "term_column" else "read_groups"
        is_shell = current_client() == "shell"
        choice = option(field) if is_shell else f"arraywise.files.{reader}(path, column=...)"
        raise InputError(f"{problem}; choose one with {choice}: {listed}", field)
    return found[0]
