"""The mark that keeps a spreadsheet from taking a name for a formula."""

import re

# A spreadsheet evaluates a cell that starts with one of these, unless it is a number or a bare
# sign. Apostrophes already in front are included, so that the mark can be taken off again.
_FORMULA = r"'*(?:[=@].|[-+](?!(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$).)"
_UNMARKED = re.compile(rf"\s*{_FORMULA}", re.DOTALL)
_MARKED = re.compile(rf"'\s*{_FORMULA}", re.DOTALL)

MAY_BE_FORMULA = "^[^0-9A-Za-z]"
"""A quick pattern that matches all that `mark_formula` changes."""


def mark_formula(text: str) -> str:
    return "'" + text if _UNMARKED.match(text) else text


def unmark_formula(text: str) -> str:
    return text[1:] if text[:1] == "'" and _MARKED.match(text) else text
