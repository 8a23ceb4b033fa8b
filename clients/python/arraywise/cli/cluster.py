"""`arraywise cluster`."""

from pathlib import Path

import click

from arraywise.cli import flags
from arraywise.cli.commands import PluginCommand
from arraywise.cli.job import Job, with_job


@click.command(cls=PluginCommand, task="cluster")
@with_job
@flags.folder_flag(required=True)
@flags.fields_flag
@flags.method_flag("iclust-pairwise")
@flags.groups_flags
@flags.batches_flags
@flags.annotations_flags
@flags.save_model_flag
def cluster(
    job: Job, output: Path, table_format: str, method: str, save_model: Path | None
) -> None:
    """Cluster the rows or columns of the matrix in FILE.

    Labels count from 0; -1 marks an item in no cluster. Cytoscape opens the table `edges`.
    """
    job.outputs.check_folder(output)
    job.outputs.check(save_model)
    result = job.session.cluster(job.matrix, method=method, **job.arguments())
    job.finish(result, output, table_format, model_path=save_model)
