"""`arraywise inspect`."""

from pathlib import Path
from typing import Any

import click

from arraywise.cli import flags, summary
from arraywise.cli.commands import SectionedCommand
from arraywise.cli.job import take_reading_options

_CORNER = 5
_LONGEST_NAME = 24


@click.command(cls=SectionedCommand)
@click.argument("file", type=flags.INPUT_PATH)
@flags.reading_flags
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every sample's name.")
@click.option(
    "--missing-values", type=float, multiple=True, metavar="NUMBER", help="One that means missing."
)
@click.option("--dump", "dump_folder", type=flags.OUTPUT_FOLDER, hidden=True)
def inspect(file: Path, as_json: bool, dump_folder: Path | None, **given: Any) -> None:
    """Show how FILE is read, and the corner of its matrix."""
    from arraywise.cli.dump import dump
    from arraywise.dialect import speaking_for
    from arraywise.files import read_file

    with speaking_for("r" if dump_folder else "shell"):
        source = read_file(file, **take_reading_options(given))
    if dump_folder:
        dump(source, dump_folder)
        return
    matrix = source.matrix
    if as_json:
        record = {
            **summary.input_record(file, source),
            "samples": matrix.column_names,
            "short_names": source.short_names,
            "groups": matrix.groups,
            "batches": matrix.batches,
            "scale": source.scale,
        }
        click.echo(summary.to_json(record), nl=False)
        return
    summary.echo_input(file, source)
    corner = matrix.values[:_CORNER, :_CORNER].tolist()
    rows, columns = (
        [_shortened(names[i]) if names else str(i + 1) for i in range(count)]
        for names, count in ((matrix.row_names, len(corner)), (matrix.column_names, len(corner[0])))
    )
    summary.echo_table(["", *columns], [[n, *row] for n, row in zip(rows, corner, strict=True)])


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2 - 1
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}..{name[-half:]}"
