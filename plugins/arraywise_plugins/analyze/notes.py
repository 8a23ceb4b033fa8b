"""What the steps say of their own work, once each and in the page's words."""

import re

from arraywise_core.spelling import QUOTED
from arraywise_core.words import joined
from arraywise_plugins.analyze.options import STEP_NAMES
from arraywise_plugins.analyze.pipeline import Analysis

_FLAG = r"--[\w-]+(?: \w+)?"
_EXAMPLES = 3
_NOUNS = {"row": "feature", "column": "sample", "cell": "value"}


def notes_of(analysis: Analysis) -> dict[str, list[str]]:
    """Under the name of the first step that made each. The findings count the empty features."""
    notes: dict[str, list[str]] = {}
    said: set[str] = set()
    sources = [
        ("input", [*analysis.options.input_notes, *map(analysis.respelled, analysis.call.notes)])
    ]
    sources += [(STEP_NAMES[step], fit.result.notes) for step, fit in analysis.steps.items()]
    for source, made in sources:
        for note in made:
            if note not in said and not note.startswith(
                ("Nothing is observed in", "The fit is on")
            ):
                said.add(note)
                # A file's own rows and columns are just that.
                worded = _with_counts(note) if source == "input" else reworded(note)
                notes.setdefault(source, []).append(worded)
    return notes


def reworded(note: str) -> str:
    """With features and samples for rows and columns, except in quotes and in options."""

    def as_noun(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        noun = _NOUNS[match[1].lower()]
        return (noun if match[1].islower() else noun.capitalize()) + match[2]

    pattern = rf"{QUOTED}|{_FLAG}|(?<![\w=])([Rr]ow|[Cc]olumn|[Cc]ell)(s?)(?![\w=])"
    return re.sub(pattern, as_noun, _with_counts(note))


def _with_counts(note: str) -> str:
    """A list that was cut short becomes a count with examples."""
    item = rf"(?:{QUOTED}|\d+)"

    def as_count(match: re.Match[str]) -> str:
        names = re.findall(item, match[2])
        total = len(names) + int(match[3].replace(",", ""))
        return f"{total:,} {match[1] or 'in all'}, such as {joined(names[:_EXAMPLES])}"

    return re.sub(rf"(?:(rows|columns) )?((?:{item}, )*{item}) and ([\d,]+) more", as_count, note)
