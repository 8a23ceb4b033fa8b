"""A session in the form of a connection of the R client, with calls in place of gRPC."""

import math
import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, cast

import numpy as np

from arraywise.caller import Caller
from arraywise.r.convert import (
    array_of,
    doubles_of,
    fields_of,
    items_of,
    option_of,
    texts_of,
    texts_to_r,
    to_r,
)
from arraywise.r.runtime import glue, rinterface
from arraywise_core.calls import Client, Progress, Request, Result, Scale, Task
from arraywise_core.matrix import Matrix
from arraywise_core.model import Model


class Connection:
    """R holds only a bare pointer to each callback, so this must outlive R's use of `in_r`."""

    def __init__(self, caller: Caller, client: Client, progress: Progress | None = None) -> None:
        self._client = client
        self._caller = caller
        self._progress = progress
        self.failure: BaseException | None = None
        """What the latest callback raised."""
        self._callbacks = [self._for_r(self._run), self._for_r(self._describe)]
        self.in_r = glue()["connection"]("Python, through rpy2", *self._callbacks)

    def _for_r(self, function: Callable[..., Any]) -> Any:
        def callback(*arguments: Any) -> Any:
            try:
                return to_r({"answer": function(*arguments)})
            except BaseException as error:
                self.failure = error
                kind = type(error).__name__ if hasattr(error, "field") else "ArraywiseError"
                if isinstance(error, KeyboardInterrupt):
                    kind = "CancelledError"
                message, field = str(error) or repr(error), getattr(error, "field", "")
                return to_r({"error": {"kind": kind, "message": message, "field": field}})

        return rinterface().rternalize(callback)

    def _run(self, request: Any, timeout: Any, progress: Any) -> dict[str, Any]:
        report = self._progress or _on_this_thread(progress)
        request = _request(fields_of(request), self._client)
        return _answer(self._caller.send(request, _seconds(timeout), report))

    def _describe(self, timeout: Any) -> list[dict[str, Any]]:
        return [asdict(info) for info in self._caller.describe(_seconds(timeout))]


def _on_this_thread(progress: Any) -> Progress:
    """A plugin may report from its threads, but only the one that R waits for may enter R."""
    owner = threading.get_ident()

    def report(stage: str, share: float) -> None:
        if threading.get_ident() == owner:
            progress(stage, float(share))

    return report


def _seconds(timeout: Any) -> float | None:
    return float(timeout[0]) if math.isfinite(timeout[0]) else None


def _request(fields: dict[str, Any], client: Client) -> Request:
    x, base = fields["matrix"], rinterface().baseenv
    matrix = Matrix(
        doubles_of(x),
        texts_of(base["rownames"](x)),
        texts_of(base["colnames"](x)),
        array_of(fields["at_random"]) if "at_random" in fields else None,
        texts_of(fields.get("groups")),
        texts_of(fields.get("batches")),
        {name: array_of(entries) for name, entries in items_of(fields.get("samples", ()))} or None,
    )
    annotations = [texts_of(part) or () for part in fields.get("annotations", ())]
    return Request(
        cast(Task, fields["task"][0]),
        matrix,
        fields["method"][0],
        {name: option_of(value) for name, value in items_of(fields.get("options", ()))},
        int(fields["seed"][0]),
        tuple(zip(*annotations, strict=True)),
        _model(fields_of(fields["model"])) if "model" in fields else None,
        texts_of(fields.get("fields")) or (),
        client,
        cast(Scale, fields["scale"][0]) if "scale" in fields else None,
    )


def _model(fields: dict[str, Any]) -> Model:
    arrays = {name: array_of(array) for name, array in items_of(fields["arrays"])}
    return Model(fields["method"][0], int(fields["format_version"][0]), arrays)


def _answer(result: Result) -> dict[str, Any]:
    model = result.model
    return {
        "method": result.method,
        "options": result.options,
        "version": result.version,
        "plugin_version": result.plugin_version,
        "notes": texts_to_r(result.notes),
        "values": result.values,
        "names": {dim: texts_to_r(names) for dim, names in result.names.items()},
        "dims": {name: texts_to_r(array.dims) for name, array in result.arrays.items()},
        "arrays": {name: array.values for name, array in result.arrays.items()},
        "model": model and _model_for_r(model),
    }


def _model_for_r(model: Model) -> dict[str, Any]:
    version = np.int32(model.format_version)
    return {"method": model.method, "format_version": version, "arrays": model.arrays}
