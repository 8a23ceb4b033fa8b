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
from arraywise.cli.commands import SectionedCommand
from arraywise.cli.job import Job, with_job

if TYPE_CHECKING:
    from arraywise.report.analysis import Analysis

_OPTIONS_OF_STEP = {
    "svd": ("rank", "scale", "coverage", "transform"),
    "impute": ("effort",),
    "cluster": ("k", "similarity"),
}
# They change no number, and a server's address is not for a file that gets passed around.
_NOT_REPEATED = ("server", "timeout", "as_json", "quiet")


def _analysing(*names: str, **settings: Any) -> Callable[[flags.Command], flags.Command]:
    return click.option(*names, cls=flags.SectionOption, section="Analysis", **settings)


@click.command(cls=SectionedCommand)
@click.option(
    "-o",
    "--output",
    type=flags.OUTPUT_FOLDER,
    required=True,
    metavar="DIR",
    help="The folder for report.html, the tables and parameters.json.",
)
@flags.format_flag
@flags.groups_flags
@flags.annotations_flags
@_analysing("--rank", type=int, help="Components of the robust SVD. Chosen if not given.")
@_analysing("-k", "--k", type=int, help="Number of clusters. Chosen if not given.")
@_analysing(
    "--transform",
    type=click.Choice(["auto", "log2", "none"]),
    help="Scale to fit on. auto, the default, takes log2 of raw intensities.",
)
@_analysing(
    "--missing-values",
    type=float,
    multiple=True,
    metavar="NUMBER",
    help="A value that means missing, such as 0.",
)
@_analysing("--scale", is_flag=True, help="Give each row the same weight, as for mixed units.")
@_analysing(
    "--coverage",
    type=float,
    help="The share of rows and of columns that the SVD takes to be sound. 1 trims cells only.",
)
@_analysing(
    "--similarity",
    type=click.Choice(["information", "correlation"]),
    help="What relates two rows. By default information, or correlation with few samples.",
)
@_analysing("--effort", type=click.Choice(["default", "fast"]), help="Of the imputer.")
@with_job
def analyze(job: Job, output: Path, table_format: str, **options: Any) -> None:
    """Find the outliers in FILE, fill its gaps and cluster its rows.

    Writes tables, the parameters that repeat the run, and the self-contained page report.html.
    """
    from arraywise.cli.outputs import in_folder
    from arraywise.report.analysis import Plan, run_analyses
    from arraywise.report.figures import has_pairs
    from arraywise.report.findings import findings_in
    from arraywise.report.page import page_of
    from arraywise.report.tables import CONTENTS, tables_in

    page_path, parameters_path = output / "report.html", output / "parameters.json"
    paths = {name: output / f"{name}.{table_format}" for name in CONTENTS}
    job.outputs.check(page_path, parameters_path, *paths.values())

    given = {name: value for name, value in options.items() if value is not None}
    steps: dict[str, Any] = {
        step: {name: given[name] for name in names if given.get(name, False) is not False}
        for step, names in _OPTIONS_OF_STEP.items()
    }
    matrix = replace(job.source.matrix, groups=tuple(job.groups) if job.groups else None)
    plan = Plan(**steps, annotations=job.annotations, **job.settings)
    analysis = run_analyses(job.session, matrix, plan)

    findings = findings_in(analysis, has_pairs(analysis))
    tables, parameters = tables_in(analysis, job.source), _parameters(job, analysis)
    notes = analysis.notes
    if stale := [path.name for name, path in paths.items() if name not in tables and path.exists()]:
        notes.append(f"Not from this run, and left as found in the folder: {', '.join(stale)}.")
    contents = {paths[name].name: CONTENTS[name] for name in tables}
    contents[parameters_path.name] = "The command that repeats this run, and every option it used."
    page = page_of(
        analysis,
        findings,
        notes=[*job.source.notes, *notes],
        contents=contents,
        parameters=parameters,
        progress=job.progress,
    )
    job.outputs.tables(in_folder(output, tables, table_format))
    job.outputs.text(parameters_path, summary.to_json(parameters))
    job.outputs.text(page_path, page)

    job.progress.clear()
    if job.as_json:
        written = [str(path) for path in job.outputs.written]
        record = {**parameters, "findings": dict(findings), "notes": notes, "written": written}
        click.echo(summary.to_json(record), nl=False)
    elif not job.quiet:
        for topic, sentences in [*findings, ("Notes", notes)]:
            if sentences:
                summary.echo_paragraph(topic, sentences)
        summary.echo_written(job.outputs.written, job.outputs.notes)
        summary.echo_paragraph(f"Open {page_path} in a browser.", [])
    for step in analysis.steps.values():
        summary.warn_unless_converged(step)


def _parameters(job: Job, analysis: "Analysis") -> dict[str, Any]:
    with job.file.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    source = summary.input_record(job.file, job.source)
    return {
        "command": shlex.join(["arraywise", "analyze", *_words(click.get_current_context())]),
        "version": analysis.svd.version,
        "seed": job.seed,
        "input": {"name": job.file.name, "sha256": checksum, **source, "options": job.reading},
        "steps": {name: summary.result_record(step) for name, step in analysis.steps.items()},
    }


def _words(ctx: click.Context) -> Iterator[str]:
    """The command's arguments, with paths that hold from any folder.

    A rank or k that was chosen stays unsaid: the same seed chooses it again, by the same route.
    """
    yield str(ctx.params["file"].absolute())
    for param in ctx.command.params:
        name = param.name or ""
        is_given = name == "seed" or ctx.get_parameter_source(name) is not ParameterSource.DEFAULT
        if not isinstance(param, click.Option) or name in _NOT_REPEATED or not is_given:
            continue
        flag, value = max(param.opts, key=len), ctx.params[name]
        if param.is_flag:
            yield flag
        else:
            for one in value if param.multiple else [value]:
                yield f"{flag}={one.absolute() if isinstance(one, Path) else one}"
