"""The table of known tools, known_tools.toml, and how its entries are matched with headings."""

import fnmatch
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Literal

from arraywise_core.calls import Scale
from arraywise_plugins.columns.vocabulary import plain


@dataclass(frozen=True)
class Quantity:
    name: str
    columns: str = ""
    where: Sequence[str] = ()
    needs: Sequence[str] = ()
    names: Sequence[str] = ()
    is_count: bool = False
    scale: Scale | Literal["unknown"] | None = None

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return heading_pattern(self.columns or "(?P<sample>.*)")


@dataclass(frozen=True)
class Mark:
    what: str
    columns: Sequence[str] = ()
    cell: str = ""
    name: str = ""
    is_optional: bool = True


@dataclass(frozen=True)
class Tool:
    name: str
    signature: Sequence[str] = ()
    quantities: Sequence[Quantity] = ()
    annotations: Sequence[str] = ()
    ignore: str = "(?!)"
    names: Sequence[str] = ()
    labels: Sequence[str] = ()
    samples: Sequence[str] = ()
    groups: Sequence[str] = ()
    batches: Sequence[str] = ()
    zero: Literal["missing", "value"] = "value"
    scale: Scale | None = None
    set_aside: Sequence[Mark] = ()


@cache
def known_tools() -> list[Tool]:
    table = tomllib.loads((files(__package__) / "known_tools.toml").read_text("utf-8"))
    marks = {key: Mark(**mark) for key, mark in table["marks"].items()}
    return [
        Tool(
            **entry
            | {
                "quantities": [Quantity(**one) for one in entry.get("quantities", ())],
                "set_aside": [marks[key] for key in entry.get("set_aside", ())],
            }
        )
        for entry in table["tool"]
    ]


def heading_pattern(pattern: str) -> re.Pattern[str]:
    """A space stands for any punctuation, since R and people rewrite that."""
    return re.compile(pattern.replace(" ", r"[\W_]+"), re.IGNORECASE)


class Headings:
    """Finds headings whatever their case and punctuation."""

    def __init__(self, headings: Sequence[str]) -> None:
        self._first: dict[str, int] = {}
        for position, heading in enumerate(headings):
            self._first.setdefault(plain(heading), position)

    def all(self, *names: str) -> list[int]:
        """The positions of these names, in the names' order. A name may hold `*`."""
        found = []
        for name in names:
            spelled = "*".join(map(plain, name.split("*")))
            matching = fnmatch.filter(self._first, spelled) if "*" in name else [spelled]
            found += [self._first[one] for one in matching if one in self._first]
        return found

    def first(self, *names: str) -> int | None:
        return next(iter(self.all(*names)), None)

    def has(self, signature: Sequence[str]) -> bool:
        return all(self.all(*choices.split("|")) for choices in signature)


def sample_names_in(heading: str) -> set[str]:
    """What the heading would be short for, in the export of any known tool."""
    patterns = (one.pattern for tool in known_tools() for one in tool.quantities if one.columns)
    return {found["sample"] for pattern in patterns if (found := pattern.fullmatch(heading))}
