"""Formats whose table is one section of the file, or has several rows of headings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile

from arraywise.files import cells
from arraywise.files.grid import Grid
from arraywise.files.layout import Layout, Row, Rows, Split, find_layout, first_rows, no_data
from arraywise.files.options import ReadOptions
from arraywise_core.errors import InputError
from arraywise_plugins.columns.vocabulary import plain

_GEO_BEGIN, _GEO_END = "!series_matrix_table_begin", "!series_matrix_table_end"
# mzTab's tables, the most summarised first: the mark of the header, and that of the rows.
_MZTAB_TABLES = {"PRH": "PRT", "SMH": "SML", "PEH": "PEP"}
# The rows under Olink's samples, which describe the assays.
_OLINK_FOOTER = re.compile(
    r"(max|plate)?lod|missingdatafreq|normali[sz]ation|[lu]loq|assaywarning|lowestquantifiablelevel"
)


def grid_of(
    rows: Rows, options: ReadOptions, is_htseq: bool = False, split: Split | None = None
) -> Grid:
    head = first_rows(rows(), options.header_line or 0)
    if head and options.header_line is None:
        for reader in (_gct, _geo, _mztab, _adat, _olink, _ms_dial, _progenesis):
            if grid := reader(head, rows):
                return grid
    return find_layout(head, options, may_lack_header=is_htseq).grid(rows, split)


def _under(header: Row, rows: Rows, described: dict[str, list[str]], skipped: int = 0) -> Grid:
    width = len(header.cells)
    while width > 1 and not header.cells[width - 1].strip():
        width -= 1
    return Layout(header.cells[:width], header.line + 1 + skipped, width, [], described).grid(rows)


def _gct(head: list[Row], rows: Rows) -> Grid | None:
    if head[0].start not in ("#1.2", "#1.3"):
        return None
    sizes = " ".join(head[1].cells).split() if len(head) > 1 else []
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise InputError("line 2 of a GCT file must give its numbers of rows and columns")
    height, samples, annotations, annotation_rows = map(int, [*sizes, "1", "0"][:4])
    header = head[2] if len(head) > 3 else no_data()
    named = sum(bool(name.strip()) for name in header.cells[1 + annotations :])
    if named != samples:
        raise InputError(f"line 2 promises {samples} samples, but line {header.line} has {named}")
    above = takewhile(lambda row: row.line <= header.line + annotation_rows, rows())
    described = {r.start: r.padded(len(header.cells)) for r in above if r.line > header.line}
    grid = _under(header, rows, described, annotation_rows)
    if (found := int(cells.matches(grid.columns[0], r"\S").sum())) != height:
        raise InputError(f"line 2 promises {height} rows, but there are {found}")
    columns = tuple(range(1 + annotations, len(grid.columns)))
    return replace(grid, format="GCT", id_column=0, sample_columns=columns)


def _geo(head: list[Row], rows: Rows) -> Grid | None:
    if _GEO_BEGIN not in (starts := [row.start for row in head]):
        return None

    def table() -> Iterator[Row]:
        for row in rows():
            if row.start == _GEO_END:
                return
            yield row
        raise InputError(f"the table has no closing {_GEO_END}; is the file cut short?")

    header = next((r for r in head[starts.index(_GEO_BEGIN) :] if not r.is_comment), None)
    if header is None:
        no_data()
    titles = [row.padded(len(header.cells)) for row in head if row.start == "!Sample_title"]
    grid = _under(header, table, {"short name": titles[0]} if titles else {})
    return replace(grid, format="GEO series matrix", id_column=0)


def _mztab(head: list[Row], rows: Rows) -> Grid | None:
    if not any(row.start == "MTD" for row in head[:20]) or head[0].start not in ("MTD", "COM"):
        return None
    marked = [row for row in rows() if row.start in ("MTD", *_MZTAB_TABLES)]
    metadata = dict(row.padded(3)[1:] for row in marked if row.start == "MTD")
    headers = [row for mark in _MZTAB_TABLES for row in marked if row.start == mark]
    header = next((row for row in headers if any("abundance_" in c for c in row.cells)), None)
    if header is None:
        raise InputError("this mzTab file has no abundances of proteins, peptides or molecules")

    group_of = {
        assay: metadata.get(variable) or metadata.get(f"{variable}-description", variable)
        for key, assays in metadata.items()
        if (variable := key.removesuffix("-assay_refs")) != key
        for assay in re.findall(r"assay\[\d+\]", assays)
    }
    assays = [name.strip().partition("abundance_")[2] for name in header.cells[1:]]
    runs = [metadata.get(f"{assay}-ms_run_ref") for assay in assays]
    described = {
        "group": [group_of.get(assay, "") for assay in assays],
        "short name": [
            metadata.get(assay) or metadata.get(f"{run}-location", "")
            for assay, run in zip(assays, runs, strict=True)
        ],
    }

    def table() -> Iterator[Row]:
        mark = _MZTAB_TABLES[header.start]
        return (Row(row.line, row.cells[1:]) for row in rows() if row.start == mark)

    return replace(_under(Row(header.line, header.cells[1:]), table, described), format="mzTab")


def _adat(head: list[Row], rows: Rows) -> Grid | None:
    """SomaScan: rows that describe the analytes, then a header and a row for each sample."""
    if not any(row.start == "^HEADER" for row in head[:3]):
        return None
    table = dropwhile(lambda row: row.start != "^TABLE_BEGIN", rows())
    filled = [row for row in table if not row.is_blank][1:]
    top = list(takewhile(lambda row: not row.start, filled))
    if not top or len(filled) < len(top) + 2:
        no_data()
    header, *samples = filled[len(top) :]
    corner = next(i for i, cell in enumerate(top[0].cells) if cell.strip())
    analytes = [i for i, cell in enumerate(top[0].cells) if i > corner and cell.strip()]
    about = dict(enumerate(header.padded(corner)))
    name = next((i for i in about if plain(about[i]) == "sampleid"), 0)
    return _turned(top, corner, analytes, samples, name, about)


def _olink(head: list[Row], rows: Rows) -> Grid | None:
    """Olink's wide export: rows that describe the assays above and below those of the samples."""
    starts = [plain(row.start) for row in head[:10]]
    if not {"assay", "olinkid"} <= set(starts):
        return None
    filled = [row for row in rows() if not row.is_blank]
    first, last = min(map(starts.index, {"panel", "assay"} & {*starts})), starts.index("olinkid")
    last += starts[last + 1 : last + 2] == ["unit"]
    below = filled[last + 1 :]
    samples = list(takewhile(lambda row: not _OLINK_FOOTER.fullmatch(plain(row.start)), below))
    ids = filled[starts.index("olinkid")]
    assays = [i for i, cell in enumerate(ids.cells) if cell.strip().startswith("OID")]
    headings = filled[starts.index("assay")].cells
    about = {i: name for i, name in enumerate(headings) if i and i not in assays and name}
    grid = _turned(
        [*filled[first : last + 1], *below[len(samples) :]], 0, assays, samples, 0, about
    )
    return replace(grid, scale="log2" if any(s.startswith("npx") for s in starts[:first]) else None)


def _turned(
    descriptions: list[Row],
    corner: int,
    features: list[int],
    samples: list[Row],
    name: int,
    about: dict[int, str],
) -> Grid:
    """Rows become columns. `features`, `name` and `about` are positions in a sample's row."""
    if not samples or not features:
        no_data()
    width = max(features[-1], *about, 0) + 1
    if short := next((row for row in samples if len(row.cells) <= features[-1]), None):
        raise InputError(f"line {short.line} has too few cells; is the file cut short?")
    top, body = ([row.padded(width) for row in part] for part in (descriptions, samples))
    return Grid(
        [*(row[corner] for row in top), *(row[name] for row in body)],
        [cells.from_texts(row[i] for i in features) for row in [*top, *body]],
        lambda row: f"cell {features[row] + 1} of its line",
        described={
            heading: [""] * len(top) + [row[i] for row in body]
            for i, heading in reversed(about.items())  # the first of a repeated heading stays
            if i != name
        },
        is_rearranged=True,
        sample_columns=tuple(range(len(top), len(top) + len(body))),
    )


def _ms_dial(head: list[Row], rows: Rows) -> Grid | None:
    """Rows above the header describe the samples, and mark the means and deviations of classes."""
    position = next((i for i, row in enumerate(head[:12]) if row.start == "Alignment ID"), 0)
    if not position:
        return None
    line, names = head[position]
    described = {}
    for row in head[:position]:
        entries = row.padded(len(names))
        if corner := next((i + 1 for i, cell in enumerate(entries) if cell), 0):
            described[entries[corner - 1]] = [""] * corner + entries[corner:]
    summaries = described.get("Batch ID", [""] * len(names))
    names = [
        f"{summary} {name}" if summary in ("Average", "Stdev") else name
        for summary, name in zip(summaries, names, strict=True)
    ]
    return _under(Row(line, names), rows, described)


def _progenesis(head: list[Row], rows: Rows) -> Grid | None:
    """Two rows above the header name each quantity and each group at its first column."""
    pattern = re.compile("(normali[sz]ed|raw)abundance")
    if len(head) < 4 or not any(pattern.fullmatch(plain(cell)) for cell in head[0].cells[1:]):
        return None
    if head[1].start or not head[2].start:
        return None
    quantities, groups = (_spread(row.padded(len(head[2].cells))) for row in head[:2])
    return _under(head[2], rows, {"Progenesis quantity": quantities, "group": groups})


def _spread(entries: Sequence[str]) -> list[str]:
    spread = [""]
    for entry in entries:
        is_empty = re.fullmatch(r"(X\.\d+)?", entry)  # R names an empty heading X.1, X.2 and so on
        spread.append(spread[-1] if is_empty else entry)
    return spread[1:]
