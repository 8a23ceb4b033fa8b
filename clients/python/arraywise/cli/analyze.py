"""`arraywise analyze`."""

import hashlib
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from arraywise.cli import flags, summary
from arraywise.cli.commands import PluginCommand, open_session
from arraywise.cli.job import Job, with_job
from arraywise.cli.schema_flags import GIVEN_OPTIONS, flags_of

if TYPE_CHECKING:
    from arraywise.files import Table
    from arraywise.results import Report

_TABLES = (
    *("samples", "features", "differences", "clusters", "enrichment", "associations"),
    *("completed", "sd", "log2_sd", "cleaned", "outlying_cells", "membership"),
    *("absent", "level_labels", "nonlinear_pairs"),
)
# They change no number, and a server's address is not for a file that gets passed around.
_NOT_REPEATED = ("server", "timeout", "as_json", "quiet")


def _analysing(*names: str, **settings: Any) -> Callable[[flags.Command], flags.Command]:
    return click.option(*names, cls=flags.SectionOption, section="Analysis", **settings)


def _method(step: str, does: str) -> Callable[[flags.Command], flags.Command]:
    return _analysing(f"--{step}-method", metavar="NAME", help=f"The plugin that {does}.")


class _StepsCommand(PluginCommand):
    """Every option of a step is a flag, so that what a step's note advises works here too."""

    def flags_for(self, ctx: click.Context, seen: click.Context) -> list[click.Option]:
        from arraywise_plugins.analyze.options import NOT_FOR_STEPS, TASKS, AnalyzeOptions

        described = open_session(ctx, seen.params.get("server")).describe(seen.params["timeout"])
        usable = {(info.task, info.name): info for info in described if not info.problem}
        named = {param.name for param in self.params} | set(NOT_FOR_STEPS)
        found: list[click.Option] = []
        for step, task in TASKS.items():
            field = f"{step}_method"
            name = seen.params.get(field) or AnalyzeOptions.model_fields[field].default
            if info := usable.get((task, name)):
                offered = info.schema.get("properties", {})
                schema = {
                    **info.schema,
                    "properties": {n: offered[n] for n in offered if n not in named},
                }
                found += flags_of(schema, f"Options of {name}", self.taken_flags(ctx))
                named |= set(offered)
        return found


@click.command(cls=_StepsCommand, task="tool")
@click.option(
    "-o",
    "--output",
    type=flags.OUTPUT_FOLDER,
    required=True,
    metavar="DIR",
    help="The folder for report.html, the tables and parameters.json.",
)
@flags.format_flag
@flags.fields_flag
@flags.groups_flags
@flags.batches_flags
@flags.samples_flag
@flags.covariates_flag
@flags.annotations_flags
@_analysing("--exclude", multiple=True, metavar="SAMPLE", help="Leave it out. May be repeated.")
@_analysing(
    "--level/--no-level",
    default=None,
    help="Remove each sample's overall level, such as its loading. Usually done.",
)
@_analysing("--pair", metavar="A,B", help="Compare only these two groups: A less B.")
@_analysing("--rank", type=int, help="Components of the robust SVD. Chosen if not given.")
@_analysing("-k", "--k", type=int, help="Number of clusters. Chosen if not given.")
@_analysing(
    "--transform",
    type=click.Choice(["auto", "log2", "logit", "none"]),
    help="Scale to fit on. auto, the default, takes log2 of raw intensities and counts.",
)
@_analysing(
    "--missing-values",
    type=float,
    multiple=True,
    metavar="NUMBER",
    help="A value that means missing, such as 0.",
)
@_analysing(
    "--scale", is_flag=True, default=None, help="Give each feature the same weight: mixed units."
)
@_analysing(
    "--coverage",
    type=float,
    help="The share of features and of samples that the SVD takes to be sound.",
)
@_analysing(
    "--similarity",
    type=click.Choice(["information", "correlation"]),
    help="What relates two features. Chosen if not given.",
)
@_analysing("--effort", type=click.Choice(["default", "fast"]), help="Of the imputer.")
@_method("svd", "decomposes")
@_method("impute", "fills the gaps, or none")
@_method("test", "compares the groups, or none")
@_method("cluster", "clusters the features, or none")
@_analysing(
    "--set",
    "settings",
    multiple=True,
    metavar="[STEP.]NAME=VALUE",
    help="An option for one step only (svd, impute, test, cluster), as in svd.max_iterations=900.",
)
@with_job
def analyze(
    job: Job, output: Path, table_format: str, covariates: tuple[str, ...], **options: Any
) -> None:
    """Check the samples in FILE, fill its gaps, compare its groups and cluster its features.

    Writes the page report.html, which needs no network, the tables, and the parameters of the run.
    """
    page_path, parameters_path = output / "report.html", output / "parameters.json"
    wanted, job.fields = job.fields or _TABLES, None  # the summary needs the whole result
    if unknown := [name for name in wanted if name not in _TABLES]:
        problem = f"there is no table {unknown[0]!r}; the choices are: {', '.join(_TABLES)}"
        raise click.BadParameter(problem, param_hint="--fields")
    paths = {name: output / f"{name}.{table_format}" for name in _TABLES}
    job.outputs.check(page_path, parameters_path, *paths.values())

    given = {name: value for name, value in options.items() if value not in (None, ())}
    if "pair" in given:
        given["pair"] = [group.strip() for group in given["pair"].split(",")]
    given |= job.arguments()
    given["covariates"] = job.covariates(covariates) if covariates else given.get("samples")
    given.pop("samples", None)
    command = shlex.join(["arraywise", "analyze", *_words(click.get_current_context())])
    matrix = replace(job.matrix, notes=tuple(job.source.notes))
    report = job.session.analyze(matrix, title=job.file.name, command=command, **given)

    tables, parameters = _tables(job, report), _parameters(job, report, command)
    tables = {name: table for name, table in tables.items() if name in wanted}
    notes = list(report.raw.notes)
    if stale := [path.name for name, path in paths.items() if name not in tables and path.exists()]:
        notes.append(f"Not from this run, and left as found in the folder: {', '.join(stale)}.")
    job.outputs.tables({path: tables[name] for name, path in paths.items() if name in tables})
    job.outputs.text(parameters_path, summary.to_json(parameters))
    job.outputs.text(page_path, report.page)
    job.outputs.commit()

    job.progress.clear()
    if job.as_json:
        written = [str(path) for path in job.outputs.written]
        record = {**parameters, "findings": report.topics, "notes": notes, "written": written}
        click.echo(summary.to_json(record), nl=False)
    elif not job.quiet:
        for topic, sentences in report.topics.items():
            summary.echo_paragraph(topic, sentences)
        summary.echo_written(
            job.outputs.written, [*job.outputs.notes, *notes[len(report.raw.notes) :]]
        )
        summary.echo_paragraph(f"Open {page_path} in a browser.", [])
    for step in report.steps.values():
        if not step["values"]["converged"]:
            click.echo(f"Warning: {step['method']} stopped before it converged.", err=True)


def _tables(job: Job, report: "Report") -> dict[str, "Table"]:
    """The scores on the components join the tables of the features and of the samples."""
    from arraywise.files import tables_of
    from arraywise_core.findings import Array

    arrays = dict(report.raw.arrays)
    for table, dim, labels in (
        ("features", "row", report.input.feature_labels),
        ("samples", "column", report.input.short_names),
    ):
        if not labels:
            del arrays[f"{table}.label"]
        for i, scores in enumerate(arrays.pop(f"{dim}_markers").values.T):
            arrays[f"{table}.component_{i + 1}"] = Array(scores, (dim,))
    tables = tables_of(replace(report.raw, arrays=arrays), job.source)
    return {name: table for name, table in tables.items() if table.blocks[0].shape[1]}


def _parameters(job: Job, report: "Report", command: str) -> dict[str, Any]:
    with job.file.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    source = summary.input_record(job.file, job.source)
    return {
        "command": command,
        "version": report.version,
        "seed": job.seed,
        "input": {"name": job.file.name, "sha256": checksum, **source, "options": job.reading},
        "options": dict(report.options),
        "steps": report.steps,
        "methods": report.methods,
    }


def _words(ctx: click.Context) -> Iterator[str]:
    """The command's arguments, with paths that hold from any folder.

    A rank or k that was chosen stays unsaid: the same seed chooses it again, by the same route.
    """
    from arraywise.dialect import option

    yield str(ctx.params["file"].absolute())
    for param in ctx.command.params:
        name = param.name or ""
        is_given = name == "seed" or ctx.get_parameter_source(name) is not ParameterSource.DEFAULT
        if not isinstance(param, click.Option) or name in _NOT_REPEATED or not is_given:
            continue
        flag, value = max(param.opts, key=len), ctx.params[name]
        if name == "fields":
            yield f"{flag}={','.join(value)}"
        elif param.is_flag:
            yield flag if value else param.secondary_opts[0]
        else:
            for one in value if param.multiple else [value]:
                yield f"{flag}={one.absolute() if isinstance(one, Path) else one}"
    for name, value in ctx.meta.get(GIVEN_OPTIONS, {}).items():
        yield from shlex.split(option(name, value))
