"""One run of a command on a file: reading, the session, progress, outputs and the summary."""

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from arraywise.cli import flags, summary
from arraywise.cli.commands import open_session
from arraywise.cli.progress import ProgressLine
from arraywise.cli.schema_flags import GIVEN_OPTIONS

if TYPE_CHECKING:
    from arraywise.files import MatrixFile, Table
    from arraywise.inputs import Input
    from arraywise.results import AnalysisResult
    from arraywise.session import Session

_MOST_ROWS_SHOWN = 30


def with_job(command: Callable[..., None]) -> Callable[..., None]:
    """Add FILE and the flags for reading and running, and pass them on as one `Job`.

    The job also takes the values of the flags for groups, batches, samples and annotations.
    """

    @click.argument("file", type=flags.INPUT_PATH)
    @flags.reading_flags
    @flags.running_flags
    @functools.wraps(command)
    def run(**given: Any) -> None:
        from arraywise.dialect import speaking_for
        from arraywise_core.errors import ConvergenceWarning

        job = Job(click.get_current_context(), given)
        unwarned = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
        with speaking_for("shell"), job.progress, job.outputs, unwarned:
            command(job, **given)

    return run


def take_reading_options(given: dict[str, Any]) -> dict[str, Any]:
    """Remove the values of `flags.reading_flags`, and return those that were set."""
    from arraywise.files import ReadOptions

    taken = {field.name: given.pop(field.name, None) for field in fields(ReadOptions)}
    return {n: v for n, v in taken.items() if v is not None and v is not False and v != ()}


class Job:
    def __init__(self, ctx: click.Context, given: dict[str, Any]) -> None:
        """Takes what it knows out of `given`."""
        from arraywise.cli.outputs import Outputs

        self._ctx = ctx
        self.file: Path = given.pop("file")
        self.reading = take_reading_options(given)
        self.server: str | None = given.pop("server")
        self.seed: int = given.pop("seed")
        self.timeout: float | None = given.pop("timeout")
        self.as_json: bool = given.pop("as_json")
        self.quiet: bool = given.pop("quiet")
        self.options: dict[str, Any] = ctx.meta.get(GIVEN_OPTIONS, {})
        self.progress = ProgressLine(self.quiet)
        self._labels = {
            "groups": (given.pop("groups", None), given.pop("group_column", None)),
            "batches": (given.pop("batches", None), given.pop("batch_column", None)),
        }
        self.fields: list[str] | None = given.pop("fields", None)
        self._only_needed: list[str] = []
        if given.get("save_model"):
            self.needs("model")
        self._samples = given.pop("samples", None)
        self._annotations = given.pop("annotations", None), given.pop("term_column", None)
        inputs = [
            ctx.params[param.name]
            for param in ctx.command.params
            if param.type is flags.INPUT_PATH and param.name and ctx.params[param.name]
        ]
        self.outputs = Outputs(inputs, given.pop("verbatim"), lambda step: self.progress(step, 1))

    def needs(self, *fields: str) -> None:
        """Ask for these whatever --fields says, but do not add them to the folder."""
        if self.fields is not None:
            self._only_needed += [name for name in fields if name not in self.fields]
            self.fields += fields

    @property
    def session(self) -> "Session":
        return open_session(self._ctx, self.server)

    @functools.cached_property
    def source(self) -> "MatrixFile":
        """Read on first use. How it was read is shown at once, before a long fit starts."""
        from arraywise.files import read_file

        self.progress(f"reading {self.file.name}", 0)
        source = read_file(self.file, **self.reading)
        if self.is_talking:
            self.progress.clear()
            summary.echo_input(self.file, source)
        return source

    @property
    def matrix(self) -> "Input":
        return self.source.as_input()

    @property
    def is_talking(self) -> bool:
        return not (self.quiet or self.as_json)

    @property
    def settings(self) -> dict[str, Any]:
        """What every call to the session takes."""
        return {"seed": self.seed, "timeout": self.timeout, "progress": self.progress}

    @functools.cached_property
    def groups(self) -> list[str] | None:
        return self._label_of_each_column("groups")

    @functools.cached_property
    def batches(self) -> list[str] | None:
        return self._label_of_each_column("batches")

    @functools.cached_property
    def samples(self) -> dict[str, Any] | None:
        from arraywise.files import read_samples

        if self._samples is None:
            return None
        return read_samples(self._samples, self._names, **self.beside)

    def covariates(self, lists: Sequence[str], others: Sequence[str] = ()) -> dict[str, Any]:
        """Columns of --samples, or else of --groups: those in `lists` with commas, and `others`."""
        from arraywise.files import read_samples
        from arraywise_core.errors import InputError

        names = [*(name.strip() for given in lists for name in given.split(",")), *others]
        table, groups = self.samples, self._labels["groups"][0]
        if table is None and groups is not None:
            table = read_samples(groups, self._names, **self.beside)
        if table is None:
            raise InputError("give the table of samples with --samples", "samples")
        if unknown := [name for name in names if name not in table]:
            known = ", ".join(map(repr, table))
            raise InputError(
                f"the table of samples has no {unknown[0]!r}; it has: {known}", "samples"
            )
        return {name: table[name] for name in names}

    def _label_of_each_column(self, kind: str) -> list[str] | None:
        from arraywise.files import read_groups

        path, column = self._labels[kind]
        if path is None:
            carried = getattr(self.source.matrix, kind)
            return list(carried) if carried else None
        labels = read_groups(path, self._names, column=column, kind=kind, **self.beside)
        return [labels[name] for name in self._names]

    @property
    def beside(self) -> dict[str, Any]:
        """What it takes to read a table of the samples."""
        return {"encoding": self.reading.get("encoding"), "short_names": self.source.short_names}

    @property
    def _names(self) -> Sequence[str]:
        matrix = self.source.matrix
        return matrix.column_names or [str(i + 1) for i in range(matrix.shape[1])]

    @functools.cached_property
    def annotations(self) -> list[tuple[str, ...]] | None:
        from arraywise.files import read_annotations

        path, column = self._annotations
        if path is None:
            return None
        return read_annotations(
            path, column=column, encoding=self.reading.get("encoding"), names=True
        )

    def arguments(self) -> dict[str, Any]:
        """The settings, the plugin options given as flags, and the tables beside the matrix."""
        names = ("groups", "batches", "samples", "annotations", "fields")
        tables = {name: getattr(self, name) for name in names}
        given = {name: table for name, table in tables.items() if table is not None}
        return {**self.options, **self.settings, **given}

    def finish(
        self,
        result: "AnalysisResult",
        folder: Path | None = None,
        suffix: str = "tsv",
        *,
        tables: dict[Path, "Table"] | None = None,
        model_path: Path | None = None,
    ) -> None:
        """Write `tables`, the model, and every field of the result into `folder`; then sum up."""
        from arraywise.cli.outputs import in_folder
        from arraywise.display import short_tables
        from arraywise.files import tables_of

        short = short_tables(result, _MOST_ROWS_SHOWN)
        own = tables_of(result.raw, self.source) if folder or short else {}
        wanted = {name: own[name] for name in own if name not in self._only_needed}
        for_folder = in_folder(folder, wanted, suffix) if folder else {}
        record_path = folder / "result.json" if folder else None
        self.outputs.check(*(tables or {}), *for_folder, model_path, record_path)
        self.outputs.tables({**(tables or {}), **for_folder})
        if model_path:
            self.outputs.file(model_path, result.save)
        shown = {name: own[name] for name in short}
        record = {
            "input": {**summary.input_record(self.file, self.source), "options": self.reading},
            **summary.result_record(result),
            "tables": {
                name: [dict(zip(table.header, row, strict=True)) for row in summary.rows_of(table)]
                for name, table in shown.items()
            },
            "written": [str(path) for path in [*self.outputs.written, record_path] if path],
        }
        if record_path:
            self.outputs.text(record_path, summary.to_json(record))
        self.outputs.commit()
        self.progress.clear()
        if self.as_json:
            click.echo(summary.to_json(record), nl=False)
        elif not self.quiet:
            summary.echo_result(result)
            for table in shown.values():
                summary.echo_table(table.header, summary.rows_of(table))
            summary.echo_written(self.outputs.written, self.outputs.notes)
        summary.warn_unless_converged(result)
