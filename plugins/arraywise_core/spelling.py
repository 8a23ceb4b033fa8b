"""Names options as the caller's client spells them.

A note or an error writes Python in backticks: `assign_all=True`, `k` or `differential()`.
"""

import ast
import json
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from arraywise_core.calls import Client, Request

QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
"""A pattern for a user's name, as `repr` puts it in a sentence."""

_ARGUMENTS = (
    *("groups", "batches", "samples", "covariates", "annotations", "at_random"),
    *("method", "seed", "fields", "timeout", "dask"),
)
_ABSENT: dict[Client, Collection[str]] = {
    "python": (),
    "r": ("dask",),
    "shell": ("at_random", "dask"),
}
_COMMANDS = {
    **{name: name for name in ("analyze", "impute", "cluster", "differential", "compare")},
    "robust_svd": "svd",
    "mutual_information": "information",
}
_FUNCTIONS: dict[str, dict[Client, str]] = {
    name: {"python": f"aw.{name}()", "r": f"aw_{name}()", "shell": f"arraywise {command}"}
    for name, command in _COMMANDS.items()
}
_FUNCTIONS["draws"] = {"python": "draws()", "r": "aw_draws()", "shell": "--draws"}

_MARKED = r"`(?P<name>[A-Za-z_]\w*)(?:(?P<call>\(\))|=(?P<value>(?:" + QUOTED + r"|[^`'\"])+))?`"
_SENTENCE_END = r"(?P<end>(?<=[.?!]) +)"


def spelled_option(client: Client, name: str, value: Any = ...) -> str:
    """The option alone, or set to a value."""
    if client == "shell":
        return _as_flag(name.replace("_", "-"), value)
    if value is ...:
        return name
    return f"{name} = {_in_r(value)}" if client == "r" else f"{name}={value!r}"


def respelled(text: str, request: Request, options: Collection[str]) -> str:
    """For the request's client, without the sentences that name something which it lacks.

    A name alone counts only if it is one of `options` or an argument of every call. Text in
    quotes, and the request's own names and labels, stay as they are.
    """
    if "`" not in text:
        return text
    own = sorted({name for name in _texts_of(request) if "`" in name}, key=len, reverse=True)
    kept = [re.escape(name) for name in own if name in text]
    sentences, is_absent, position = [""], [False], 0
    for found in re.finditer("|".join([*kept, QUOTED, _MARKED, _SENTENCE_END]), text):
        part = _part(found, request, options) if found["name"] else found[0]
        sentences[-1] += text[position : found.start()] + (part or "")
        is_absent[-1] |= part is None
        position = found.end()
        if found["end"]:
            sentences.append("")
            is_absent.append(False)
    sentences[-1] += text[position:]
    return "".join(s for s, absent in zip(sentences, is_absent, strict=True) if not absent).rstrip()


def _part(marked: re.Match[str], request: Request, options: Collection[str]) -> str | None:
    """None if the client lacks it."""
    name, client = marked["name"], request.client
    if marked["call"]:
        return _FUNCTIONS.get(name, {}).get(client, marked[0])
    if name in _ABSENT[client] and name not in options:
        return None
    if marked["value"] and request.task == "apply" and name not in options:
        return None  # a model keeps the options of its fit
    if marked["value"]:
        with suppress(ValueError, SyntaxError):
            return spelled_option(client, name, ast.literal_eval(marked["value"]))
    elif name in options or name in _ARGUMENTS:
        return spelled_option(client, name)
    return marked[0]


def _texts_of(request: Request) -> Iterator[str]:
    matrix, table = request.matrix, request.matrix.samples or {}
    settings = (one if isinstance(one, list) else [one] for one in request.options.values())
    lists = chain(
        (matrix.row_names, matrix.column_names, matrix.groups, matrix.batches, table),
        (entries.tolist() for entries in table.values()),
        request.annotations,
        settings,
    )
    return (entry for entries in lists for entry in entries or () if isinstance(entry, str))


def _as_flag(name: str, value: Any) -> str:
    if value is ... or value is True:
        return f"--{name}"
    if value is False:
        return "--ignore-design" if name in ("groups", "batches") else f"--no-{name}"
    items = value if isinstance(value, list | tuple) else [value]
    return f"--{name} {shlex.quote(','.join('none' if i is None else str(i) for i in items))}"


def _in_r(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"c({', '.join(map(_in_r, value))})"
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    return json.dumps(value, ensure_ascii=False)
