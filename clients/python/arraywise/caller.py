"""How a Python call becomes a request, wherever the engine that answers it is."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from arraywise.arguments import as_annotations, as_matrix, as_options, as_seed, described
from arraywise.dialect import current_client
from arraywise.inputs import Input
from arraywise_core.calls import PluginInfo, Progress, Request, Result, Task
from arraywise_core.errors import ConvergenceWarning, InputError
from arraywise_core.model import Model

ResultT = TypeVar("ResultT")


class Caller(ABC):
    is_distributed = False

    @abstractmethod
    def send(self, request: Request, timeout: float | None, progress: Progress | None) -> Result:
        """Have the engine answer one request."""

    @abstractmethod
    def describe(self, timeout: float | None = None) -> list[PluginInfo]:
        """Every plugin, usable or not, and every tool."""

    def caller_for(self, x: Any, dask: Any) -> "Caller":
        """The caller that runs a call on `x` with the argument `dask`."""
        if dask is not None:
            raise InputError("dask is for embedded calls; start the server with --dask", "dask")
        return self

    def call(
        self,
        result_type: Callable[[Result, Input, "Caller"], ResultT],
        task: Task,
        method: str,
        x: Any,
        /,
        *,
        seed: int = 0,
        timeout: float | None = None,
        progress: Progress | None = None,
        at_random: Any = None,
        groups: Any = None,
        batches: Any = None,
        samples: Any = None,
        annotations: Any = None,
        model: Model | None = None,
        fields: str | Iterable[str] | None = None,
        dask: Any = None,
        **options: Any,
    ) -> ResultT:
        if not isinstance(method, str):
            raise InputError(f"method must be the name of a plugin, not {method!r}", "method")
        if samples is not None and task != "tool":
            raise InputError("only a tool takes a table of the samples", "samples")
        caller = self.caller_for(x, dask)
        given = as_matrix(x, lazy=caller.is_distributed)
        given = described(given, at_random, groups, batches, samples)
        request = Request(
            task,
            given.matrix,
            method,
            as_options(options),
            as_seed(seed),
            as_annotations(annotations),
            model,
            _as_fields(fields),
            current_client(),
            given.scale,
        )
        result = caller.send(request, timeout, progress)
        if request.fields:
            result = replace(result, is_partial=True)
        if not result.values["converged"]:
            message = f"{result.method} stopped before it converged; see the result's notes"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return result_type(result, given, caller)


def _as_fields(given: str | Iterable[str] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    fields = (
        tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    )
    if not all(isinstance(field, str) for field in fields):
        raise InputError(f"fields must be a list of names, not {given!r}", "fields")
    # To the engine, no entries mean everything; a single value names no array.
    return fields or ("converged",)
