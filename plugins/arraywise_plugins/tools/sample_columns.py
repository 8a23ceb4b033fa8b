"""The tool sample_columns, through which R's data frames follow the rules of files."""

from typing import Annotated

import numpy as np
from pydantic import Field

from arraywise_core import Array, Findings, Matrix, Options, Output, Tool, ToolCall

_MOST_COLUMNS = 10_000_000


class SampleColumnsOptions(Options):
    name_columns: list[Annotated[int, Field(ge=0, le=_MOST_COLUMNS)]] = Field(
        default=[],
        max_length=_MOST_COLUMNS,
        description="The columns that hold ids or other text, counted from 0. Their cells are "
        "not read.",
    )


class SampleColumns(Tool[SampleColumnsOptions]):
    """Which columns of a table are samples, by their headings and their values."""

    name = "sample_columns"
    options = SampleColumnsOptions
    outputs = (
        Output("is_sample", "column", "boolean", "Whether to analyse it."),
        Output("names_annotation", "column", "boolean", "Whether its heading is an annotation's."),
    )

    def run(self, matrix: Matrix, options: SampleColumnsOptions, call: ToolCall) -> Findings:
        from arraywise_plugins.columns.measurements import samples_of_frame
        from arraywise_plugins.columns.vocabulary import names_annotation

        headings = matrix.column_names or [str(i + 1) for i in range(matrix.shape[1])]
        names = set(options.name_columns)
        numbers = {i: column for i, column in enumerate(matrix.values.T) if i not in names}
        samples, notes = samples_of_frame(headings, numbers, min(names, default=None))
        found = {
            "is_sample": np.isin(np.arange(len(headings)), samples),
            "names_annotation": np.array(list(map(names_annotation, headings))),
        }
        return Findings(
            arrays={name: Array(values, ("column",)) for name, values in found.items()}, notes=notes
        )
