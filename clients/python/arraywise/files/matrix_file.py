"""A matrix with everything else that its file held."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from arraywise.inputs import Input
from arraywise.provenance import ByName
from arraywise_core.calls import Scale
from arraywise_core.matrix import Matrix, Names

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class MatrixFile:
    matrix: Matrix
    format: str
    id_name: str = ""
    """The heading of the file's row names."""
    annotations: Sequence[tuple[str, Names]] = ()
    """The name and cells of each column that is not analysed. They run over the file's rows."""
    notes: list[str] = field(default_factory=list)
    transposed: bool = False
    """Whether the file's rows are the matrix's columns."""
    sample_annotations: Sequence[tuple[str, Names]] = ()
    """What the file says of each of its columns of numbers, such as the order of injection."""
    scale: Scale | None = None
    feature_labels: Names | None = None
    short_names: Names | None = None
    """These three are as in `Input`. Groups and batches that the file carries are in `matrix`."""

    def as_input(self) -> Input:
        """What the analyses take in place of a frame, where pandas is not needed."""
        return Input(
            self.matrix,
            scale=self.scale,
            feature_labels=self.feature_labels,
            short_names=self.short_names,
        )

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        matrix = self.matrix
        rows, columns = (
            None if names is None else pd.Index(list(names))
            for names in (matrix.row_names, matrix.column_names)
        )
        frame = pd.DataFrame(matrix.values, rows, columns, copy=False)
        (frame.columns if self.transposed else frame.index).name = self.id_name or None
        frame.attrs["notes"] = list(self.notes)
        if known := self._known():
            frame.attrs["arraywise"] = known
        return frame

    def _known(self) -> dict[str, Any]:
        """What `as_input` takes from a frame again. It is plain data, which Parquet can store."""
        matrix = self.matrix
        labelled = {
            "groups": (matrix.column_names, matrix.groups),
            "batches": (matrix.column_names, matrix.batches),
            "short_names": (matrix.column_names, self.short_names or matrix.column_names),
            "feature_labels": (matrix.row_names, self.feature_labels),
        }
        known: dict[str, Any] = {
            key: ByName.of(names, labels)
            for key, (names, labels) in labelled.items()
            if names and labels
        }
        if self.scale:
            known |= {"scale": self.scale, "highest": float(np.nanmax(matrix.values))}
        return known

    def annotation_frame(self) -> "pd.DataFrame":
        import pandas as pd

        frame = self.frame()
        index = frame.columns if self.transposed else frame.index
        columns = pd.DataFrame(dict(enumerate(cells for _, cells in self.annotations)), index)
        return columns.set_axis([name for name, _ in self.annotations], axis="columns")
