"""What a caller can say about a file, where the file does not say it itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from arraywise_core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    columns: str | Sequence[str] = ()
    """The columns to analyse: names, or patterns such as "LFQ *". The rest are annotations."""
    annotation_columns: str | Sequence[str] = ()
    """Columns to carry along and not analyse: names or patterns."""
    quantity: str | None = None
    """Which of a known tool's quantities to read, such as "iBAQ"."""
    pivot: str | Sequence[str] = ()
    """For a long table: its columns of features, samples and values. "A+B" joins two columns."""
    id_column: str | int | None = None
    """The column of row names: its name, its position from 1, or 0 if there is none."""
    header_line: int | None = None
    """The line of column names, from 1, or 0 if there is none."""
    transpose: bool = False
    """The file has samples in rows."""
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    """For text without a byte-order mark. UTF-8 if not given."""
    missing_text: str | Sequence[str] = ()
    """More words that mean missing."""
    missing_values: float | Sequence[float] | None = None
    """Numbers that mean missing."""
    sheet: str | None = None
    layer: str | None = None
    """A layer of an h5ad file, in place of X."""
    keep_contaminants: bool = False
    """Keep the rows that a tool marks as decoys or contaminants."""
    ignore_design: bool = False
    """Do not use the groups and batches that the file carries."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}", "decimal")
        if self.separator is not None and (
            len(self.separator.encode()) != 1 or self.separator in '"\r\n'
        ):
            raise InputError(
                f"separator must be one ASCII character, not {self.separator!r}", "separator"
            )

    @property
    def missing_words(self) -> list[str]:
        return [str(word).strip().lower() for word in listed(self.missing_text)]


def listed(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
