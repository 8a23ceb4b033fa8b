"""Calls from Python with R objects, and calls from R code that runs under rpy2."""

import inspect
import logging
import os
import warnings
from functools import cache
from typing import Any

import numpy as np

from arraywise.arguments import as_annotations, as_groups, as_options, as_samples, as_seed
from arraywise.inputs import is_pandas, names_of
from arraywise.r.connection import Connection
from arraywise.r.convert import fields_of, texts_to_r, to_r
from arraywise.r.runtime import glue, holding_r, rinterface
from arraywise.session import Session
from arraywise_core import errors

# Whole numbers past this do not fit in R's doubles.
_LARGEST_EXACT = 2**53


@holding_r
def call(session: Session, verb: str, x: Any, *args: Any, **kwargs: Any) -> Any:
    """Answer `session.VERB(x, ...)` for an R object or an .rds file with R's `aw_VERB(x, ...)`."""
    positional = list(inspect.signature(getattr(session, verb)).parameters)[1:]
    if verb == "tool":
        positional = [".tool"]
        if not args:
            args = (kwargs.pop("name"),)
    kwargs.update(zip(positional[: len(args)], args, strict=True))
    caller = session.caller_for(x, kwargs.pop("dask", None))
    connection = Connection(caller, "python", kwargs.pop("progress", None))
    if isinstance(x, str | os.PathLike):
        x = _call_r(glue()["read_rds"], [os.fspath(x)], connection)
    arguments = {name: _argument(name, value) for name, value in kwargs.items()}
    arguments = {"x": x, **arguments, "con": connection.in_r, "progress": False}
    return _as_robject(_call_r(_client_function(f"aw_{verb}"), arguments, connection))


@holding_r
def function(name: str) -> Any:
    """One of the R client's functions, such as `aw_draws` or `aw_add`, as an rpy2 function."""
    return _as_robject(_client_function(name))


@holding_r
def attach(session: Session | None = None) -> None:
    """Let R code in this process call `aw_impute()` and the rest, embedded or through `session`."""
    glue()["attach_client"](_lasting_connection(session).in_r)


def _client_function(name: str) -> Any:
    glue()["set_default"](_lasting_connection(None).in_r)
    if name not in (choices := sorted(glue()["exported"])):
        raise errors.InputError(
            f"the bridge has no function {name!r}; the choices are: {', '.join(choices)}", "name"
        )
    return glue()["exported"][name]


@cache
def _lasting_connection(session: Session | None) -> Connection:
    from arraywise.embedded import default_session

    return Connection(session or default_session, "r")


def _call_r(function: Any, arguments: Any, connection: Connection) -> Any:
    reply = fields_of(glue()["guarded"](function, to_r(arguments)))
    if connection.failure is not None:
        raise connection.failure
    for (r_class,), (message,) in reply["remarks"]:
        if r_class == "arraywise_note":
            logging.getLogger("arraywise").warning(message)
        else:
            is_ours = r_class == "arraywise_convergence_warning"
            category = errors.ConvergenceWarning if is_ours else UserWarning
            warnings.warn(message, category, stacklevel=5)
    if "error" in reply:
        error = {name: text[0] for name, text in fields_of(reply["error"]).items()}
        kind = getattr(errors, error.get("kind", ""), errors.ArraywiseError)
        raise kind(error["message"], error.get("field", ""))
    return reply.get("answer", rinterface().NULL)


def _as_robject(value: Any) -> Any:
    from rpy2.robjects import default_converter

    # Not the caller's active converter, which might turn the answer into numpy or pandas.
    with default_converter.context():
        return default_converter.rpy2py(value)


def _table_for_r(table: Any) -> Any:
    """A list of columns, each named by sample if the table is."""
    names = names_of(table.index) if is_pandas(table, "DataFrame") else None
    set_names = rinterface().baseenv["names<-"]
    columns = as_samples(table, names).items()
    return {heading: set_names(to_r(entries), texts_to_r(names)) for heading, entries in columns}


def _argument(name: str, value: Any) -> Any:
    """A Python caller's argument, as an R caller would give it."""
    if value is None or isinstance(value, rinterface().Sexp):
        return value
    if name == "seed":
        return seed if (seed := as_seed(value)) <= _LARGEST_EXACT else str(seed)
    if name == "at_random":
        return np.asarray(value)
    if name in ("groups", "batches") and not isinstance(value, str):
        keys = tuple(value.keys()) if hasattr(value, "keys") else ()
        names = keys if keys and all(isinstance(key, str) for key in keys) else None
        groups = texts_to_r(as_groups(value, names, name))
        return rinterface().baseenv["names<-"](groups, texts_to_r(names))
    if name in ("samples", "covariates") and not isinstance(value, str | list):
        return _table_for_r(value)
    if name == "annotations":
        return np.array(as_annotations(value) or np.empty((0, 2)), dtype=object)
    return as_options({name: value})[name]
