"""`arraywise impute`."""

from pathlib import Path

import click

from arraywise.cli import flags
from arraywise.cli.commands import PluginCommand
from arraywise.cli.job import Job, with_job


@click.command(cls=PluginCommand, task="impute")
@with_job
@click.option(
    "-o",
    "--output",
    type=flags.OUTPUT_FILE,
    required=True,
    help="The completed matrix: .tsv, .csv (also with .gz), .xlsx, .parquet, .npy or .h5ad.",
)
@flags.method_flag("bayes-spectral")
@click.option(
    "--draws",
    type=click.IntRange(min=1),
    metavar="N",
    help="Also write N posterior draws, for multiple imputation: OUT.draw1.tsv and so on.",
)
@click.option(
    "--details",
    type=flags.OUTPUT_FOLDER,
    metavar="DIR",
    help="A folder for every table of the result, such as each fill's sd.",
)
@flags.format_flag
@flags.fields_flag
@flags.save_model_flag
@flags.groups_flags
@flags.batches_flags
def impute(
    job: Job,
    output: Path,
    method: str,
    draws: int | None,
    details: Path | None,
    table_format: str,
    save_model: Path | None,
) -> None:
    """Fill the gaps of the matrix in FILE. Observed values are written back exactly."""
    from arraywise.files import cells_table

    draw_paths = [_draw_path(output, number + 1) for number in range(draws or 0)]
    job.outputs.check_table(output)
    job.outputs.check(output, save_model, *draw_paths)
    job.outputs.check_folder(details)
    job.needs("completed", *["missing", "model"] * bool(draws))
    result = job.session.impute(job.matrix, method, **job.arguments())
    matrices = [result.raw.arrays["completed"].values]
    if draws:
        matrices += result.draws(draws, **job.settings)
    tables = {
        path: cells_table(values, job.source)
        for path, values in zip([output, *draw_paths], matrices, strict=True)
    }
    job.finish(result, details, table_format, tables=tables, model_path=save_model)


def _draw_path(output: Path, number: int) -> Path:
    suffix = "".join(output.suffixes[-2:] if output.suffix.lower() == ".gz" else [output.suffix])
    return output.with_name(f"{output.name.removesuffix(suffix)}.draw{number}{suffix}")
