"""The flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

INPUT_PATH = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
OUTPUT_FOLDER = click.Path(file_okay=False, readable=False, path_type=Path)

_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


class SectionOption(click.Option):
    """An option that the help lists under a heading."""

    def __init__(self, *args: Any, section: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _reading(*names: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(*names, cls=SectionOption, section="Reading the file", **settings)


def _running(*names: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(*names, cls=SectionOption, section="Running", **settings)


# Each is named as the field of `arraywise.files.ReadOptions` that it sets.
reading_flags = together(
    _reading(
        "--columns",
        multiple=True,
        metavar="NAMES",
        help="Analyse only these columns: names or patterns, as in 'ctrl_*,ko_*'.",
    ),
    _reading(
        "--annotation-columns",
        multiple=True,
        metavar="NAMES",
        help="Carry these columns to the output, and do not analyse them.",
    ),
    _reading(
        "--quantity",
        metavar="NAME",
        help="Another of a known tool's quantities, such as iBAQ. `inspect` lists them.",
    ),
    _reading(
        "--pivot",
        metavar="FEATURES,SAMPLES,VALUES",
        help="The three columns of a table with a row for each feature and sample.",
    ),
    _reading(
        "--id-column", metavar="NAME", help="The column of row names, or its number. 0: none."
    ),
    _reading(
        "--header-line",
        type=click.IntRange(min=0),
        metavar="N",
        help="The line of column names. 0: none.",
    ),
    _reading("--transpose", is_flag=True, help="The file has samples in rows."),
    _reading(
        "--separator",
        metavar="CHAR",
        callback=lambda ctx, param, given: _SEPARATOR_NAMES.get(given, given),
        help="A character, or tab, comma, semicolon or space.",
    ),
    _reading("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    _reading("--encoding", metavar="NAME", help="Of text that is not UTF-8, such as cp1252."),
    _reading(
        "--missing-text", multiple=True, metavar="WORD", help="One more word that means missing."
    ),
    _reading("--sheet", metavar="NAME", help="The sheet of a workbook."),
    _reading("--layer", metavar="NAME", help="The layer of an h5ad file, in place of X."),
    _reading("--keep-contaminants", is_flag=True, help="Keep decoys and contaminants."),
    _reading("--ignore-design", is_flag=True, help="Do not use the file's own groups and batches."),
)

server_flag = _running(
    "--server",
    metavar="HOST:PORT",
    envvar="ARRAYWISE_SERVER",
    show_envvar=True,
    help="Have this server do the work. Its token comes from ARRAYWISE_TOKEN.",
)
json_flag = _running("--json", "as_json", is_flag=True, help="Print the summary as JSON.")

running_flags = together(
    server_flag,
    _running("--seed", type=int, default=0, show_default=True, help="The random seed."),
    _running(
        "--timeout",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SECONDS",
        help="Give up on an analysis after this long.",
    ),
    json_flag,
    _running("-q", "--quiet", is_flag=True, help="Print only errors and warnings."),
    _running(
        "--verbatim",
        is_flag=True,
        help="Put no apostrophe before names that look like spreadsheet formulas.",
    ),
)

groups_flags = together(
    click.option("--groups", type=INPUT_PATH, help="A table of sample and group."),
    click.option("--group-column", metavar="NAME", help="Its column of groups, if it has several."),
)
batches_flags = together(
    click.option("--batches", type=INPUT_PATH, help="A table of sample and plex, plate or study."),
    click.option(
        "--batch-column", metavar="NAME", help="Its column of batches, if it has several."
    ),
)
samples_flag = click.option(
    "--samples", type=INPUT_PATH, help="A table with a header, and a line for each sample."
)
covariates_flag = click.option(
    "--covariates",
    multiple=True,
    metavar="NAMES",
    help="Columns of --samples, or else of --groups, to allow for, as in 'subject,age'. "
    "By default, every column of --samples.",
)
annotations_flags = together(
    click.option("--annotations", type=INPUT_PATH, help="A table of item and term, or a GMT file."),
    click.option("--term-column", metavar="NAME", help="Its column of terms, if it has several."),
)
save_model_flag = click.option(
    "--save-model", type=OUTPUT_FILE, help="Save the fit, for `arraywise apply`."
)
format_flag = click.option(
    "--format",
    "table_format",
    type=click.Choice(["tsv", "csv", "tsv.gz", "xlsx", "parquet"]),
    default="tsv",
    show_default=True,
    help="Of the tables in a folder.",
)


def folder_flag(required: bool) -> Callable[[Command], Command]:
    return together(
        click.option(
            "-o",
            "--output",
            type=OUTPUT_FOLDER,
            required=required,
            metavar="DIR",
            help="The folder for the result's tables and result.json.",
        ),
        format_flag,
    )


fields_flag = click.option(
    "--fields",
    metavar="NAME,...",
    callback=lambda ctx, param, given: given and given.split(","),
    help="Put only these arrays and tables in the folder.",
)


def method_flag(default: str) -> Callable[[Command], Command]:
    return click.option(
        "--method",
        default=default,
        show_default=True,
        metavar="NAME",
        help="A plugin. With --help, shows that plugin's options.",
    )
