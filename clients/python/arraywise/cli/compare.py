"""`arraywise compare`."""

from pathlib import Path

import click

from arraywise.cli import flags
from arraywise.cli.commands import PluginCommand
from arraywise.cli.job import Job, with_job


@click.command(cls=PluginCommand, task="tool", plugin="compare")
@with_job
@flags.folder_flag(required=False)
@flags.fields_flag
@flags.groups_flags
@flags.batches_flags
@flags.annotations_flags
@click.option("--plot", type=flags.OUTPUT_FILE, help="Draw the ranking: a .png, .svg or .pdf file.")
def compare(job: Job, output: Path | None, table_format: str, plot: Path | None) -> None:
    """Rank the installed imputers, decomposers or clusterers on the matrix in FILE.

    An error is the RMSE at hidden cells over that of row means: lower is better, and 1 is no gain.
    """
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.BadParameter("its name must end in .png, .svg or .pdf", param_hint="--plot")
    if plot and job.fields:
        raise click.UsageError("--plot needs the whole result; leave out --fields")
    job.outputs.check_folder(output)
    job.outputs.check(plot)
    result = job.session.compare(job.matrix, **job.arguments())
    if plot and result.best:
        job.outputs.file(plot, lambda path: result.plot().savefig(path, format=plot.suffix[1:]))
    job.finish(result, output, table_format)
