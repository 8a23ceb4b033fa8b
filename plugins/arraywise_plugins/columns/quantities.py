"""Refuses a table from no known tool that holds several quantities for each sample."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from arraywise_core.errors import InputError
from arraywise_core.matrix import Floats
from arraywise_plugins.columns.headings import (
    ABOUT_FEATURES,
    QUANTITY,
    SAMPLE,
    has_digit,
    stem_of,
    words_of,
)
from arraywise_plugins.columns.vocabulary import shared_ends

Option: TypeAlias = Callable[..., str]
"""Spells a reader's option, alone or with a value. A frame has no reader."""

FRAME_ADVICE = (
    "Give only the ids and the samples, or have arraywise read a tool's export from its file. "
    "A frame of only numbers, whose rows are named by the ids, is analysed whole."
)

FEWEST_ROWS = 8  # fewer say nothing of correlation, or of whether values are whole by nature


def is_whole(values: Floats) -> bool:
    return bool(np.all((values == np.round(values)) | np.isnan(values)))


def refuse_parallel_quantities(
    headings: list[str], columns: Floats, kept: list[int], option: Option | None
) -> None:
    """Such as the area and the height of each sample, among the columns that were `kept`."""
    samples = [headings[i] for i in kept]
    kinds = _by_known_words(samples) or _by_sample_names(samples, _named_apart(headings, kept))
    if not kinds:
        counts = np.count_nonzero(~np.isnan(columns), axis=1)
        are_whole = np.count_nonzero(columns == np.round(columns), axis=1) == counts
        telling = [i for i in kept if counts[i] >= FEWEST_ROWS]
        whole = [words_of(headings[i]).split() for i in telling if are_whole[i]]
        # Whole numbers and fractions, once for each sample, are not one kind of measurement.
        if len(whole) > 1 and len(telling) >= 2 * len(whole) and all(whole):
            kinds = _by_sample_names(samples, _without_shared_word(whole))
    if kinds:
        raise several_quantities(kinds[:4], samples, option)


def crossed_kinds(headings: Mapping[int, str]) -> Iterator[list[list[int]]]:
    """The columns by their first or last word, if each sample has one of each of two such words."""
    words = {i: heading.split() for i, heading in headings.items() if " " in heading}
    for end, rest in ((-1, slice(-1)), (0, slice(1, None))):
        kinds: dict[str, dict[tuple[str, ...], int]] = defaultdict(dict)
        for i, parts in words.items():
            kinds[parts[end]][tuple(parts[rest])] = i
        if len(kinds) == 2 and not any(has_digit(kind) or SAMPLE.search(kind) for kind in kinds):
            first, second = kinds.values()
            # "liver_1" and "brain_1" share only a number, which names no sample.
            are_named = all(any(map(str.isalpha, "".join(sample))) for sample in first)
            if len(first) > 2 and first.keys() == second.keys() and are_named:
                yield [list(first.values()), [second[sample] for sample in first]]


def _by_known_words(headings: list[str]) -> list[list[str]]:
    kinds: dict[str, set[str]] = defaultdict(set)
    columns: dict[str, list[str]] = defaultdict(list)
    for heading in headings:
        words = words_of(heading)
        kind = " ".join(found[0] for found in QUANTITY.finditer(words))
        kinds[" ".join(QUANTITY.sub("", words).split())].add(kind)
        columns[kind].append(heading)
    repeated = [found for sample, found in kinds.items() if sample and len(found) > 1]
    # "raw_1" and "norm_1" may be two treatments, unless the values or a noun say otherwise.
    found = sorted(set().union(*repeated), key=list(columns).index)
    if len(repeated) < 2 or set(found) <= {"", "raw", "norm", "beta"}:
        return []
    return [columns[kind] for kind in found]


def _named_apart(headings: list[str], kept: list[int]) -> set[str]:
    """The samples that columns such as "a_PSMs" and "b_PSMs" speak of."""
    left = (words_of(headings[i]) for i in set(range(len(headings))) - set(kept))
    return {" ".join(ABOUT_FEATURES.sub("", w).split()) for w in left if ABOUT_FEATURES.search(w)}


def _without_shared_word(headings: list[list[str]]) -> set[str]:
    for end, rest in ((-1, slice(-1)), (0, slice(1, None))):
        if len({words[end] for words in headings}) == 1:
            return {" ".join(words[rest]) for words in headings}
    return set()


def _by_sample_names(headings: list[str], names: Iterable[str]) -> list[list[str]]:
    """What is left of a heading without its sample's name is a quantity, or else a replicate."""
    names = sorted((f" {name} " for name in names if any(map(str.isalpha, name))), key=len)
    columns: dict[str, list[str]] = defaultdict(list)
    for heading in headings:
        words = f" {words_of(heading)} "
        if name := next((name for name in reversed(names) if name in words), None):
            columns[words.replace(name, " * ", 1).strip()].append(heading)
    kinds = [kind for kind, found in columns.items() if len(found) > 1]
    are_distinct = len(set(map(stem_of, kinds))) == len(kinds) > 1
    return [columns[kind] for kind in kinds] if are_distinct else []


def several_quantities(
    kinds: list[list[str]], headings: list[str], option: Option | None
) -> InputError:
    advice = FRAME_ADVICE
    if option:
        choices = (option("columns", _pattern_for(kind, headings)) for kind in kinds)
        advice = f"Choose {' or '.join(choices)}; {option('columns', '*')} takes all"
    return InputError(f"it seems to hold several quantities for each sample. {advice}", "columns")


def _pattern_for(chosen: list[str], headings: list[str]) -> str:
    start, end = shared_ends(chosen)
    matching = [name for name in headings if name.startswith(start) and name.endswith(end)]
    return f"{start}*{end}" if matching == chosen and "," not in start + end else ",".join(chosen)
