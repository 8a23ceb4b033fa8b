"""The groups, batches and readable names that a file gives its samples and features."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from arraywise.dialect import option
from arraywise.files.matrix_file import MatrixFile
from arraywise.files.numerals import is_word
from arraywise.files.options import ReadOptions
from arraywise_core.matrix import Names
from arraywise_plugins.columns.vocabulary import (
    BATCH_NAMES,
    GROUP_NAMES,
    labels_in,
    names_design,
    names_labels,
    names_samples,
    plain,
    shared_ends,
    some,
)

_NO_LABEL = ("", "na", "nan", "null", "notdefined", "undefined")
_RAW_FILE = re.compile(
    r"(.*[\\/])?(.+?)(\.(raw|d|mzml|mzxml|mzdb|wiff2?|dia|htrms|cdf|[bs]am|cel)(\..*)?)", re.I
)
_GENE = re.compile(r"\bGN=(\S+)")
_LONG_NAME = 20
_CONTROL_TYPES = re.compile(r"blank|buffer|calibrator|qc|standard|.*control")


def with_design(found: MatrixFile, label_name: str, options: ReadOptions) -> MatrixFile:
    """`label_name` is the heading of the features' labels, if their tool is known."""
    about_samples = found.annotations if found.transposed else found.sample_annotations
    about_features = found.sample_annotations if found.transposed else found.annotations
    matrix, notes = found.matrix, list(found.notes)
    if not options.ignore_design:
        groups = _labels(about_samples, GROUP_NAMES) or _second_column(found)
        matrix = replace(matrix, groups=groups, batches=_labels(about_samples, BATCH_NAMES))
    for kind, labels in (("groups", matrix.groups), ("batches", matrix.batches)):
        if labels:
            notes.append(f"The file gives the {kind} {some([*filter(None, Counter(labels))])}.")
    notes += _notes_on_controls(about_samples, matrix.column_names)
    if not (found.transposed or about_samples) and names_samples(found.id_name):
        notes.append(f"The rows seem to be samples. If they are, use {option('transpose', True)}.")

    labels = dict(about_features).get(label_name) if label_name else None
    labels = labels or next((cells for name, cells in about_features if names_labels(name)), None)
    labels = labels or _genes_in_descriptions(about_features)
    return replace(
        found,
        matrix=matrix,
        notes=notes,
        feature_labels=labels_in(labels, matrix.row_names),
        short_names=_short_names(dict(about_samples).get("short name"), matrix.column_names),
    )


def _genes_in_descriptions(about: Sequence[tuple[str, Names]]) -> Names | None:
    """UniProt's FASTA headers hold them, as in "GN=ALB"."""
    cells = next((c for name, c in about if plain(name).endswith(("description", "headers"))), ())
    return tuple(found[1] if (found := _GENE.search(cell)) else "" for cell in cells)


def _labels(about: Sequence[tuple[str, Names]], kinds: Sequence[str]) -> Names | None:
    """Under the first of these headings whose entries sort the samples into several sets."""
    headed = (cells for kind in kinds for name, cells in about if names_design(name, [kind]))
    return next(filter(None, map(_as_labels, headed)), None)


def _as_labels(cells: Names) -> Names | None:
    labels = tuple("" if _is_absent(cell) else cell.strip() for cell in cells)
    sizes = Counter(filter(None, labels))
    return labels if len(sizes) > 1 and max(sizes.values()) > 1 else None


def _is_absent(cell: str) -> bool:
    return plain(cell) in _NO_LABEL and cell.strip() not in ("+", "-")


def _second_column(found: MatrixFile) -> Names | None:
    """With samples in rows, MetaboAnalyst has their groups beside them under any heading."""
    if not found.transposed or len(found.annotations) != 1:
        return None
    heading, cells = found.annotations[0]
    is_grouping = any(map(is_word, cells)) and not names_design(heading, BATCH_NAMES)
    return _as_labels(cells) if is_grouping else None


def _notes_on_controls(about: Sequence[tuple[str, Names]], names: Names | None) -> list[str]:
    types = next((cells for name, cells in about if plain(name) in ("sampletype", "filetype")), ())
    pairs = zip(names or (), types, strict=False)
    if not (controls := [name for name, kind in pairs if _CONTROL_TYPES.fullmatch(plain(kind))]):
        return []
    return [
        f"The file marks {some(controls)} as blanks, standards or controls; "
        f"{option('annotation_columns')} leaves them out."
    ]


def is_raw_file(name: str) -> bool:
    return bool(_RAW_FILE.fullmatch(name))


def _short_names(given: Names | None, names: Names | None) -> Names | None:
    """Without folders and suffixes and, if still long, without the words that all share."""
    for full in filter(None, (given, names)):
        short = [found[2] if (found := _RAW_FILE.fullmatch(name)) else name for name in full]
        if len(short) > 1 and max(map(len, short)) > _LONG_NAME:
            short = _without_shared_words(short)
        if all(short) and len(set(short)) == len(short):
            return None if tuple(short) == names else tuple(short)
    return None


def _without_shared_words(names: list[str]) -> list[str]:
    start, end = shared_ends(names)
    start, end = re.sub(r"[^\W_]*$", "", start), re.sub(r"^[^\W_]*", "", end)
    if all(name.removeprefix(start).removesuffix(end).isdecimal() for name in names):
        start = re.sub(r"[^\W_]*[\W_]*$", "", start)  # "run_7" says more than "7"
        end = end.removeprefix("]")
    return [name.removeprefix(start).removesuffix(end) for name in names]
