"""`arraywise compare`."""

from pathlib import Path

import click

from arraywise.cli import flags
from arraywise.cli.commands import PluginCommand
from arraywise.cli.job import Job, with_job


@click.command(cls=PluginCommand, task="tool", plugin="compare")
@with_job
@flags.folder_flag(required=False)
@flags.groups_flags
def compare(job: Job, output: Path | None, table_format: str) -> None:
    """Rank the installed imputers by their error on hidden cells of the matrix in FILE.

    An error is the RMSE over that of row means: lower is better, and 1 is no gain.
    """
    job.outputs.check_folder(output)
    job.finish(job.session.compare(job.matrix, **job.arguments()), output, table_format)
