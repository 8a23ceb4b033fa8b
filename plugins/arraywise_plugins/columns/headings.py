"""What the words of a heading suggest about a column of numbers."""

import re
from collections import Counter
from functools import lru_cache

MAJORITY = 0.6


def _any_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{words})(?![a-z])")


# Matched against headings in lower case, with spaces for punctuation.
IDENTIFICATION = _any_word(
    r"n?peptides|npeps?|psms?|spectral|spectra|prob|probability|pep|[pq] ?val(ue)?s?|padj|fdr|anova"
    r"|m ?z(med|min|max)?|rt(med|min|max)?|ret(ention)? ?(time|index)|mw|kda|ppm|charges?|coverage"
    r"|npeaks|eff(ective)? ?length|log ?2? ?fc|fold ?change|lod"
)
DESCRIPTION = _any_word(
    r"scores?|counts?|number|num|length|mass|weight|ratio|fold|time|size|rank|quality|gc|pi|ccs"
    r"|mobility|percent|pct|fraction|position|sequences|error|confidence|stat|tstat|width"
)
ABOUT_FEATURES = re.compile(f"{IDENTIFICATION.pattern}|{DESCRIPTION.pattern}")
LOWEST = _any_word("min|minimum")
SUMMARY = _any_word(r"mean|avg|average|median|sd|std|stdev|sem|cv|rsd|variance")
_EXTREME = _any_word(r"total|sum|max|min|maximum|minimum")  # or a sample: "Max", "total RNA"
QUANTITY = _any_word(
    r"intensity|abundances?|area|height|lfq|maxlfq|ibaq|quantity|signal|tpm|[fr]pkm|cpm|counts?"
    r"|reads|raw|norm|normali[sz]ed|scaled|log2|ratio|detection|beta"
)
SAMPLE = _any_word(r"blank|buffer|qc|pool|control|ctrl|sample|input|igg|mock|ntc|neg|wt|ko|water")


@lru_cache(1 << 16)
def words_of(heading: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", heading).replace("#", "number ")
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def has_digit(words: str) -> bool:
    return any(map(str.isdigit, words))


def names_extreme(words: str) -> bool:
    return bool(_EXTREME.search(words)) and not has_digit(words)  # not "total 1" or "10 min"


@lru_cache(1 << 16)
def stem_of(words: str) -> str:
    return re.sub(r"\d+|(?<= )[a-z]$", "", words).strip()


def are_replicates(words: list[str]) -> bool:
    """Whether most headings are another's but for a number or a last letter."""
    stems = Counter(map(stem_of, words))
    return sum(count for count in stems.values() if count > 1) >= MAJORITY * len(words)
