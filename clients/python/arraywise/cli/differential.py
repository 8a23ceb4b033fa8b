"""`arraywise differential`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from arraywise.cli import flags
from arraywise.cli.commands import PluginCommand
from arraywise.cli.job import Job, with_job

if TYPE_CHECKING:
    from arraywise.files import Table
    from arraywise.results import DifferentialResult


@click.command(cls=PluginCommand, task="tool", plugin="differential")
@with_job
@flags.folder_flag(required=True)
@flags.fields_flag
@flags.groups_flags
@flags.batches_flags
@flags.samples_flag
@flags.covariates_flag
def differential(job: Job, output: Path, table_format: str, covariates: tuple[str, ...]) -> None:
    """Test which features of the matrix in FILE differ between groups of samples.

    Give it the matrix with its gaps, not an imputed one. The main output is the table `ranked`,
    which --fields leaves out.
    """
    from arraywise.results import DifferentialResult

    job.outputs.check_folder(output)
    arguments = job.arguments()
    if covariates or "design" in arguments:
        arguments["samples"] = job.covariates(covariates, arguments.get("design", ()))
    result = job.session.call(DifferentialResult, "tool", "differential", job.matrix, **arguments)
    ranked = {} if job.fields else {output / f"ranked.{table_format}": _ranked(job, result)}
    job.finish(result, output, table_format, tables=ranked)


def _ranked(job: Job, result: "DifferentialResult") -> "Table":
    from dataclasses import replace

    from arraywise.files import Table, tables_of
    from arraywise_core.findings import Array

    order, columns = result.ranked()
    arrays = {f"ranked.{name}": Array(column, ("row",)) for name, column in columns.items()}
    table = tables_of(replace(result.raw, arrays=arrays), job.source)["ranked"]
    labels = [[cells[i] for i in order] for cells in table.labels]
    return Table(table.header, labels, [block[order] for block in table.blocks])
