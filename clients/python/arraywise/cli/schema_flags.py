"""Makes flags, and their help, from the JSON Schema of a plugin's options."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import click

from arraywise.cli.flags import SectionOption

Schema = Mapping[str, Any]

GIVEN_OPTIONS = "arraywise.options"
"""The key in `click.Context.meta` of the plugin options that the user gave."""

_METAVARS = {"integer": "INTEGER", "number": "NUMBER", "string": "TEXT", "boolean": "true|false"}
_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
_BOOLEANS = {"true": True, "false": False}


def flags_of(schema: Schema, section: str, taken: Collection[str] = ()) -> list[click.Option]:
    """An option whose flag is `taken` by the command becomes --option-NAME."""
    flags: list[click.Option] = []
    for position, (name, declared) in enumerate(schema.get("properties", {}).items()):
        spelled = name.replace("_", "-")
        if {f"--{spelled}", f"--no-{spelled}"} & set(taken):
            spelled = f"option-{spelled}"
        kinds = _Kinds(declared, schema)
        spellings = [f"--{spelled}/--no-{spelled}" if kinds.is_switch else f"--{spelled}"]
        if len(spelled) == 1 and not kinds.is_switch and f"-{spelled}" not in taken:
            spellings.insert(0, f"-{spelled}")
        flags.append(
            SectionOption(
                [*spellings, f"plugin_option_{position}_{re.sub(r'[^a-zA-Z0-9]', '_', name)}"],
                section=section,
                type=None if kinds.is_switch else kinds,
                default=None,
                multiple=kinds.takes_list,
                expose_value=False,
                callback=_Recorder(name, kinds),
                help=_help_of(declared, kinds, name in schema.get("required", ())),
            )
        )
    return flags


class _Kinds(click.ParamType):  # type: ignore[type-arg]  # generic only in newer clicks
    """The alternatives that a schema allows. Their bounds are left to the engine."""

    name = "value"

    def __init__(self, declared: Schema, root: Schema) -> None:
        alternatives = _alternatives(declared, root)
        lists = [kind for kind in alternatives if kind.get("type") == "array"]
        self.single = [kind for kind in alternatives if kind.get("type") not in ("array", "null")]
        items = [
            item for kind in lists for item in kind.get("prefixItems") or [kind.get("items", {})]
        ]
        self.scalars = self.single + [k for item in items for k in _alternatives(item, root)]
        self.takes_list = bool(lists)
        self.takes_null = any(kind.get("type") == "null" for kind in alternatives)
        self.is_switch = not lists and [kind.get("type") for kind in self.single] == ["boolean"]

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        words: list[str] = []
        for kind in self.scalars:
            choices = _choices(kind)
            words += (
                map(_spelled, choices)
                if choices
                else [_METAVARS.get(kind.get("type", ""), "VALUE")]
            )
        words = list(dict.fromkeys(words))
        spelled = words[0] if len(words) == 1 else f"[{'|'.join(words)}]"
        return spelled + ",..." * self.takes_list

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Always a list, so that the value None differs from a flag that was not given."""
        texts = map(str.strip, value.split(",")) if self.takes_list else [value]
        return [self._scalar(text) for text in texts]

    def _scalar(self, text: str) -> Any:
        """Text that fits no alternative stays text, and the engine says what would be valid."""
        for choice in (choice for kind in self.scalars for choice in _choices(kind)):
            if text == _spelled(choice):
                return choice
        types = {kind.get("type") for kind in self.scalars if not _choices(kind)}
        if self.takes_null and text.lower() in ("none", "null") and "string" not in types:
            return None
        if types & {"boolean", None} and text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        if types & {"integer", "number", None}:
            for number in (int, float):
                with suppress(ValueError):
                    return number(text)
        return text


class _Recorder:
    """Keeps only what was given, so that the defaults stay the engine's."""

    def __init__(self, name: str, kinds: _Kinds) -> None:
        self.name, self.kinds = name, kinds

    def __call__(self, ctx: click.Context, param: click.Parameter, value: Any) -> None:
        if value is None or value == ():
            return
        if self.kinds.takes_list:
            value = [item for given in value for item in given]
            if len(value) == 1 and (self.kinds.single or value == [None]):
                value = value[0]
        elif not self.kinds.is_switch:
            [value] = value
        ctx.meta.setdefault(GIVEN_OPTIONS, {})[self.name] = value


def _alternatives(declared: Schema, root: Schema) -> list[Schema]:
    if "$ref" in declared:
        return _alternatives(root.get("$defs", {}).get(declared["$ref"].split("/")[-1], {}), root)
    if parts := declared.get("anyOf") or declared.get("oneOf") or declared.get("allOf"):
        return [kind for part in parts for kind in _alternatives(part, root)]
    return [declared]


def _choices(kind: Schema) -> list[Any]:
    return [kind["const"]] if "const" in kind else list(kind.get("enum", ()))


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_spelled, value))
    return value if isinstance(value, str) else json.dumps(value)


def _help_of(declared: Schema, kinds: _Kinds, is_required: bool) -> str:
    facts = ["required"] if is_required else []
    if declared.get("default") not in (None, [], ""):
        facts.append(f"default: {_spelled(declared['default'])}")
    bounds = [f"{sign}{k[key]}" for k in kinds.scalars for key, sign in _BOUNDS.items() if key in k]
    if bounds:
        facts.append(", ".join(dict.fromkeys(bounds)))
    description: str = declared.get("description", "")
    return f"{description}  [{'; '.join(facts)}]" if facts else description
