"""`arraywise apply`."""

from pathlib import Path

import click

from arraywise.cli import flags
from arraywise.cli.commands import SectionedCommand
from arraywise.cli.job import Job, with_job


@click.command(cls=SectionedCommand)
@click.argument("model", type=flags.INPUT_PATH)
@with_job
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False, path_type=Path),
    required=True,
    help="A file for the completed matrix, or a folder for the tables of any other answer.",
)
@flags.format_flag
@flags.fields_flag
@click.option(
    "--axis",
    type=click.Choice(["auto", "rows", "columns"]),
    default="auto",
    show_default=True,
    help="For an imputer's model: whether FILE holds new rows or new columns.",
)
def apply(job: Job, model: Path, output: Path, table_format: str, axis: str) -> None:
    """Use MODEL, from --save-model, on the new data in FILE, without fitting again.

    A model from `impute` fills the gaps. One from `svd` places the new samples and flags outliers.
    One from `cluster` assigns the new items.
    """
    from arraywise.files import cells_table
    from arraywise_engine.fitted_input import task_of

    fitted = job.session.load_model(model)
    if task_of(fitted.raw) == "impute":
        job.outputs.check_table(output)
        result = fitted.impute(job.matrix, axis=axis, **job.settings)
        completed = cells_table(result.raw.arrays["completed"].values, job.source)
        job.finish(result, tables={output: completed})
    else:
        job.outputs.check_folder(output)
        place = fitted.assign if task_of(fitted.raw) == "cluster" else fitted.project
        job.finish(place(job.matrix, fields=job.fields, **job.settings), output, table_format)
