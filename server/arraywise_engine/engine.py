"""The one path of every call: look the plugin up, check the input, run, check the result."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from arraywise_core.calls import TRANSFORMS, PluginInfo, Progress, Request, Result
from arraywise_core.context import Context
from arraywise_core.errors import ArraywiseError, DeadlineError, InputError, LimitError, PluginError
from arraywise_core.options import Options, Value
from arraywise_core.plugin import Clusterer, Decomposer, Imputer, Plugin, Tool
from arraywise_core.spelling import respelled
from arraywise_core.version import __version__
from arraywise_engine import memory
from arraywise_engine.checks import portable, portable_array
from arraywise_engine.fields import check_fields, only_fields
from arraywise_engine.fitted_input import task_of
from arraywise_engine.model_check import check_model
from arraywise_engine.registry import Registry, outputs_of
from arraywise_engine.slabs import in_memory
from arraywise_engine.survey import check_layout
from arraywise_engine.tasks import Outcome, cluster, decompose, impute, tool
from arraywise_engine.threads import ThreadExecutor

OptionsT = TypeVar("OptionsT", bound=Options)

_FITS: dict[str, tuple[Any, Callable[..., Outcome]]] = {
    "impute": (Imputer, impute.fit),
    "robust_svd": (Decomposer, decompose.fit),
    "cluster": (Clusterer, cluster.fit),
}
_MODEL_OPERATIONS: dict[str, tuple[Any, type[Options], Callable[..., Outcome]]] = {
    "impute": (Imputer, impute.NewDataOptions, impute.impute_new),
    "draw": (Imputer, impute.DrawOptions, impute.draw),
    "project": (Decomposer, Options, decompose.project),
    "assign": (Clusterer, Options, cluster.assign),
}


class Executor(Protocol):
    def context(
        self, seed: int, progress: Progress, check: Callable[[], None]
    ) -> AbstractContextManager[Context]: ...


@dataclass(frozen=True)
class _Job:
    plugin: Plugin
    options: Options
    run: Callable[[Request, Context], Outcome]


@dataclass(frozen=True)
class Engine:
    registry: Registry = field(default_factory=Registry.installed)
    executor: Executor = field(default_factory=ThreadExecutor)

    def describe(self) -> list[PluginInfo]:
        """Every plugin, usable or not, and then every tool."""
        return self.registry.describe()

    def validate(self, request: Request) -> None:
        """Check names and options without reading any value of the matrix."""
        self._plan(request, lambda: None)

    def need(self, request: Request, threads: int, model_bytes: int = 0) -> memory.Need:
        """Check names and options, and estimate the memory. No value of any array is read."""
        check_layout(request.matrix)
        shape = request.matrix.shape
        if request.task == "apply":
            draws = 0
            if request.method == "draw":
                draws = _options(impute.DrawOptions, request, "draw").count
            return memory.of_model_operation(shape, model_bytes, draws)
        job = self._plan(request, lambda: None)
        return memory.of_fit(job.plugin, shape, job.options, threads)

    def run(
        self,
        request: Request,
        progress: Progress = lambda stage, share: None,
        check: Callable[[], None] = lambda: None,
    ) -> Result:
        """`check` is called between pieces of work, and raises to stop the job."""
        job = self._plan(request, check)

        def report(stage: str, share: float) -> None:
            check()
            progress(stage, share)

        try:
            with (
                _respelling_errors(request, type(job.options)),
                self.executor.context(request.seed, report, check) as context,
            ):
                if job.plugin.blockwise:
                    matrix = context.hold(request.matrix)
                else:
                    matrix = in_memory(request.matrix, context.memory_limit)
                # A tool may pass its request on, and needs all of that answer.
                given = _given_options(request, type(job.options))
                whole = replace(request, matrix=matrix, fields=(), options=given, scale=None)
                outcome = job.run(whole, context)
                result = _result(whole, job, outcome, self.registry.version_of(job.plugin))
                if request.fields:
                    return only_fields(result, request.fields, outputs_of(job.plugin))
                return result
        except PluginError as error:
            raise PluginError(f"{job.plugin.name} failed: {error}") from error.__cause__
        except ArraywiseError:
            raise
        except MemoryError as error:
            raise LimitError(f"{job.plugin.name} ran out of memory", "matrix") from error
        except Exception as error:
            raise PluginError(
                f"{job.plugin.name} failed: {type(error).__name__}: {error}"
            ) from error

    def _plan(self, request: Request, check: Callable[[], None]) -> _Job:
        check_layout(request.matrix)
        if request.task == "apply":
            return self._plan_model_operation(request)
        job = self._plan_tool(request, check) if request.task == "tool" else self._plan_fit(request)
        # The fields of a plugin that declares none are known only after the work.
        if request.fields and job.plugin.outputs:
            declared = (output.name for output in outputs_of(job.plugin))
            check_fields(request.fields, declared, job.plugin.name)
        return job

    def _plan_fit(self, request: Request) -> _Job:
        kind, fit = _FITS[request.task]
        plugin = self.registry.find(request.method, kind)
        options = _options(plugin.options, request, plugin.name)

        def run(request: Request, context: Context) -> Outcome:
            return fit(plugin, request, options, context)

        return _Job(plugin, options, run)

    def _plan_tool(self, request: Request, check: Callable[[], None]) -> _Job:
        plugin: Tool[Any] = self.registry.find(request.method, Tool)
        options = _options(plugin.options, request, plugin.name)

        def ask(step: Request, timeout: float = math.inf, /) -> Result:
            step = replace(step, client=request.client)
            return self.run(step, check=with_deadline(check, timeout))

        def run(request: Request, context: Context) -> Outcome:
            return tool.run(plugin, request, options, context, ask, self.describe)

        return _Job(plugin, options, run)

    def _plan_model_operation(self, request: Request) -> _Job:
        model, operation = request.model, request.method
        if model is None:
            raise InputError("a fitted model is needed", "model")
        task = task_of(model)
        choices = [name for name, (kind, *_) in _MODEL_OPERATIONS.items() if kind.task == task]
        if not choices:
            raise InputError("the model is damaged: its array 'input/task' names no task", "model")
        if operation not in choices:
            raise InputError(
                f"a model of {model.method} has no operation {operation!r}; "
                f"the choices are: {', '.join(choices)}",
                "operation",
            )
        kind, declared, apply = _MODEL_OPERATIONS[operation]
        plugin = self.registry.find(model.method, kind)
        options = _options(declared, request, operation)

        def run(request: Request, context: Context) -> Outcome:
            model.derived(check_model, plugin)
            return apply(plugin, model, request.matrix, options, context)

        return _Job(plugin, options, run)


def _options(declared: type[OptionsT], request: Request, owner: str) -> OptionsT:
    with _respelling_errors(request, declared):
        return declared.parse(_given_options(request, declared), owner)


def _given_options(request: Request, declared: type[Options]) -> Mapping[str, Value]:
    """A model keeps the scale of its fit, so its operations have no `transform`."""
    if request.scale is None or "transform" not in declared.model_fields:
        return request.options
    return {"transform": TRANSFORMS[request.scale], **request.options}


@contextmanager
def _respelling_errors(request: Request, declared: type[Options]) -> Iterator[None]:
    try:
        yield
    except ArraywiseError as error:
        error.args = (respelled(str(error), request, declared.model_fields) or str(error),)
        raise


def with_deadline(check: Callable[[], None], timeout: float) -> Callable[[], None]:
    """A check that also stops the job after so many seconds from now."""
    deadline = time.monotonic() + timeout

    def check_too() -> None:
        check()
        if time.monotonic() > deadline:
            raise DeadlineError(f"the call did not finish within {timeout:g} s")

    return check_too


def _result(request: Request, job: _Job, outcome: Outcome, plugin_version: str) -> Result:
    findings, model, matrix = outcome.findings, outcome.model, request.matrix
    if model is not None:
        arrays = {n: np.asarray(portable(n, a), order="C") for n, a in model.arrays.items()}
        model = replace(model, arrays=arrays)
    names = {"row": matrix.row_names, "column": matrix.column_names, **findings.names}
    values = {**findings.values, "converged": bool(findings.converged)}
    declared = type(job.options).model_fields
    notes = (respelled(str(note), request, declared) for note in findings.notes)
    # Sorted, because the maps of a served result have no order of their own.
    return Result(
        method=job.plugin.name,
        options=dict(sorted(job.options.model_dump(mode="json").items())),
        seed=request.seed,
        version=__version__,
        notes=[note for note in notes if note],
        values={name: _plain(name, values[name]) for name in sorted(values)},
        arrays={name: portable_array(name, array) for name, array in findings.arrays.items()},
        names={dim: tuple(listed) for dim in sorted(names) if (listed := names[dim])},
        model=model,
        plugin_version=plugin_version,
    )


def _plain(name: str, value: object) -> Value:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple):
        return [_plain(name, item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise PluginError(f"the value {name} is of type {type(value).__name__}; use an Array")
