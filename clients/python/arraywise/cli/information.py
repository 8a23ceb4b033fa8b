"""`arraywise information`."""

from pathlib import Path

import click

from arraywise.cli import flags
from arraywise.cli.commands import PluginCommand
from arraywise.cli.job import Job, with_job


@click.command(cls=PluginCommand, task="tool", plugin="mutual_information")
@with_job
@click.option(
    "-o", "--output", type=flags.OUTPUT_FILE, required=True, help="The square matrix, in bits."
)
def information(job: Job, output: Path) -> None:
    """Measure the mutual information between each pair of rows of the matrix in FILE.

    `arraywise cluster --similarity precomputed` takes the output.
    """
    from arraywise.files import tables_of

    job.outputs.check_table(output)
    result = job.session.tool(job.matrix, "mutual_information", **job.arguments())
    job.finish(result, tables={output: tables_of(result.raw, job.source)["information"]})
