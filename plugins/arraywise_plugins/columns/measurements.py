"""Which columns of numbers are samples, in a table from no known tool.

Samples are one kind of measurement: their values are alike, and so are their headings or their
ups and downs. A column beside them is left out only if its values differ and its heading does not
speak for it. A table with no such block of samples is a matrix in mixed units, and is read whole.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from arraywise_core.errors import InputError
from arraywise_core.matrix import Floats
from arraywise_plugins.columns.headings import (
    ABOUT_FEATURES,
    IDENTIFICATION,
    LOWEST,
    MAJORITY,
    QUANTITY,
    SAMPLE,
    SUMMARY,
    are_replicates,
    has_digit,
    names_extreme,
    stem_of,
    words_of,
)
from arraywise_plugins.columns.quantities import (
    FEWEST_ROWS,
    FRAME_ADVICE,
    Option,
    crossed_kinds,
    is_whole,
    refuse_parallel_quantities,
    several_quantities,
)
from arraywise_plugins.columns.vocabulary import names_annotation, names_fractional_annotation, some

_ROWS_LOOKED_AT = 2000
_CELLS_LOOKED_AT = 500_000
_COLUMNS_COMPARED = 20
_HUGE = 1e150  # past which sums overflow
_SAME_LEVEL = 1.0  # in powers of ten, between the typical values of two samples
_OTHER_LEVEL = 2.0
_LEVEL_OF_INTENSITIES = 3.0
_BLOCKS_TRIED = 8
_CORRELATED = 0.6  # profiles of one tissue pass 0.9, and of two tissues mostly 0.7
_ROUNDING = 1e-3
_STRAY_ROWS = 0.02


def without_empty_annotations(
    headings: Sequence[str], numbers: Mapping[int, Floats], names: int | None
) -> dict[int, Floats]:
    """An empty column is a sample if it is among the samples, or beside them and named alike."""
    empty = {i for i, values in numbers.items() if np.isnan(values[0]) and np.isnan(values).all()}
    are_numbered = all(has_digit(headings[i]) for i in numbers if i not in empty)

    def is_sample(column: int) -> bool:
        left, right = column, column
        while left in empty:
            left -= 1
        while right in empty:
            right += 1
        sides = [side for side in (left, right) if side not in numbers]
        if len(sides) != 1:
            return not sides
        if are_numbered:
            return has_digit(headings[column])
        return sides[0] in (-1, names, len(headings))

    return {i: values for i, values in numbers.items() if i not in empty or is_sample(i)}


def samples_of_frame(
    headings: Sequence[str], numbers: Mapping[int, Floats], ids: int | None
) -> tuple[list[int], list[str]]:
    """Like `evident_samples`, for all the numbers of a data frame. `ids` is its column of names."""
    unnamed = {
        i: column
        for i, column in numbers.items()
        if not names_fractional_annotation(headings[i])
        and not (names_annotation(headings[i]) and is_whole(column))
    }
    return evident_samples(headings, without_empty_annotations(headings, unnamed, ids), None)


def evident_samples(
    headings: Sequence[str], numbers: Mapping[int, Floats], option: Option | None
) -> tuple[list[int], list[str]]:
    """The positions of the samples, and notes."""
    positions = list(numbers)
    if len(positions) < 2:
        return positions, []
    columns = _Columns([headings[i] for i in positions], list(numbers.values()))
    block, notes = columns.block(), []
    if block:
        kept = columns.beside(block)
        columns.refuse_second_block(block, kept, option)
    else:
        sums = {i for i, words in enumerate(columns.words) if words in ("total", "sum")}
        kept = [i for i in range(len(positions)) if not (i in sums and columns.is_summary[i])]
        notes = columns.without_block(option)
    refuse_parallel_quantities(columns.headings, columns.values, kept, option)
    columns.refuse_unrelated_kinds(kept, option)
    if left := [columns.headings[i] for i in sorted(set(range(len(positions))) - set(kept))]:
        notes.append(
            f"Left out, as numbers of another kind than the samples': {some(left, 30)}. "
            + (f"To analyse other columns, use {option('columns')}." if option else FRAME_ADVICE)
        )
    return [positions[i] for i in kept], notes


@dataclass(frozen=True)
class _Profile:
    """What the values of the samples have in common."""

    level: float
    low: float
    high: float
    spread: float
    is_whole: bool
    typical: Floats
    """A value for each row; NaN if the samples do not rise and fall together."""


class _Columns:
    def __init__(self, headings: list[str], columns: list[Floats]) -> None:
        self.headings = headings
        self.words = list(map(words_of, headings))
        rows = min(_ROWS_LOOKED_AT, max(_CELLS_LOOKED_AT // len(columns), 2 * FEWEST_ROWS))
        step = max(len(columns[0]) // rows, 1)
        values = np.array([column[::step] for column in columns])
        # Zeros may be gaps, and say nothing of a column's units.
        self.values = np.where((values != 0) & (np.abs(values) < _HUGE), values, np.nan)
        self.levels = np.log10(_medians(np.abs(self.values)))
        self.is_summary = [self._sums_up(i) for i in range(len(headings))]
        self.is_marked = [
            is_summary or bool(ABOUT_FEATURES.search(words) or names_extreme(words))
            for words, is_summary in zip(self.words, self.is_summary, strict=True)
        ]

    def block(self) -> list[int]:
        """The largest set of columns on one level, if they are evidently samples."""
        known = np.flatnonzero(~np.isnan(self.levels)).tolist()
        unmarked = [i for i in known if not self.is_marked[i]]
        tallies = {i for i in unmarked if is_whole(self.values[i])}
        if 2 * len(tallies) < len(unmarked):  # whole numbers beside fractions
            unmarked = [i for i in unmarked if i not in tallies or has_digit(self.words[i])]
        # Samples may all bear a word such as "count".
        unnamed = [i for i in known if not IDENTIFICATION.search(self.words[i])]
        for pool in (unmarked, [i for i in unnamed if not self.is_summary[i]]):
            levels = np.sort(self.levels[pool])
            near = np.searchsorted(levels, levels + _SAME_LEVEL, "right") - np.arange(len(pool))
            # Counts of peptides may outnumber the samples, but intensities are far higher.
            weights = np.where((near > 2) & (levels > _LEVEL_OF_INTENSITIES), 3 * near, near)
            for start in np.lexsort((-levels, -weights))[:_BLOCKS_TRIED]:
                low = levels[start]
                block = [i for i in pool if low <= self.levels[i] <= low + _SAME_LEVEL]
                if len(block) > 1 and self._is_evident(block, pool):
                    return block
        return []

    def beside(self, block: list[int]) -> list[int]:
        """The block, and the columns that cannot be told from it."""
        inside, stems = set(block), Counter(stem_of(self.words[i]) for i in block)
        repeated = {stem for stem, count in stems.items() if count > 1}
        profile = self._profile(block)
        sure = {
            i
            for i, words in enumerate(self.words)
            if (i in inside and not self.is_marked[i])
            or (stem_of(words) in stems and has_digit(words))
        }
        if sum(stem_of(self.words[i]) in repeated for i in block) >= MAJORITY * len(block):
            sure -= {i for i in block if stem_of(self.words[i]) not in repeated}
        kept = [i for i in range(len(self.words)) if not self._is_total(i)]
        kept = [i for i in kept if i in sure or not self._differs(i, profile, is_suspect=False)]
        # Where some columns describe the features, so may others whose headings say nothing.
        if len(kept) < len(self.words):
            kept = [i for i in kept if i in sure or not self._differs(i, profile, is_suspect=True)]
        # One replicate speaks for the others, however they turned out.
        stems = Counter(stem_of(self.words[i]) for i in kept if not self.is_marked[i])
        numbered = (i for i, words in enumerate(self.words) if has_digit(words))
        return sorted({*kept, *(i for i in numbered if stem_of(self.words[i]) in stems)})

    def refuse_second_block(self, block: list[int], kept: list[int], option: Option | None) -> None:
        """As many columns again, named like samples but far from them, are another quantity."""
        level, stems = np.median(self.levels[block]), {stem_of(self.words[i]) for i in block}
        far = [
            i
            for i in kept
            if abs(self.levels[i] - level) > _OTHER_LEVEL and stem_of(self.words[i]) not in stems
        ]
        if len(far) >= len(block):
            kinds = [[self.headings[i] for i in part] for part in (block, far)]
            raise several_quantities(kinds, self.headings, option)

    def refuse_unrelated_kinds(self, kept: list[int], option: Option | None) -> None:
        """Headings such as "a_x, a_y, b_x, b_y" may be a design, or two quantities of each sample.

        Conditions share the features' ups and downs; each of two quantities has its own.
        """
        for kinds in crossed_kinds({i: self.words[i] for i in kept}):
            pairs = zip(_some_of(kinds[0]), _some_of(kinds[1]), strict=True)
            across = [_correlation(self.values[i], self.values[j]) for i, j in pairs]
            apart = abs(np.median(self.levels[kinds[0]] - self.levels[kinds[1]]))
            is_unrelated = np.median(across) < _CORRELATED / 2 or apart > _SAME_LEVEL
            if is_unrelated and any(map(self._are_correlated, kinds)):
                named = [[self.headings[i] for i in kind] for kind in kinds]
                raise several_quantities(named, self.headings, option)

    def without_block(self, option: Option | None) -> list[str]:
        """Refuse what is plainly a list of identifications, and remark on mixed units."""
        odd = [
            h for h, w in zip(self.headings, self.words, strict=True) if IDENTIFICATION.search(w)
        ]
        levels = self.levels[~np.isnan(self.levels)]
        span = np.ptp(levels) if len(levels) else 0
        rest = [heading for heading in self.headings if heading not in odd]
        is_plain = span > _SAME_LEVEL or (rest and not all(map(has_digit, odd)))
        if odd and is_plain and not are_replicates(self.words):
            highest = self.headings[int(np.nanargmax(self.levels))]
            advice = option and (
                f"Name the samples, as in {option('columns', highest)}, "
                f"or take all with {option('columns', '*')}"
            )
            raise InputError(
                f"its columns of numbers are not one kind of measurement: {some(odd)} stand "
                f"beside {some(rest) or 'each other'}. {advice or FRAME_ADVICE}",
                "columns",
            )
        if span < _OTHER_LEVEL:
            return []
        low, high = (self.headings[int(pick(self.levels))] for pick in (np.nanargmin, np.nanargmax))
        return [
            f"The columns seem to be in mixed units ({high!r} is about 1e{span:.0f} times "
            f"{low!r}), and all are analysed."
            + (f" To analyse only some, use {option('columns')}." if option else "")
        ]

    def _is_evident(self, block: list[int], pool: list[int]) -> bool:
        if not are_replicates([self.words[i] for i in block]):
            is_most = len(block) >= min(max(MAJORITY * len(pool), 3), len(pool))
            return is_most and (self._are_correlated(block) or self._are_alike(block))
        # Variables are numbered too, but then each has a range of its own.
        stems = {stem_of(self.words[i]) for i in block}
        namesakes = [i for i in pool if stem_of(self.words[i]) in stems]
        rows = [row[~np.isnan(row)] for row in self.values[_some_of(namesakes)]]
        apart = _spread(np.array([np.median(row) for row in rows]))
        overlap = bool(apart <= 2 * np.median([*map(_spread, rows)]))
        return overlap or self._are_correlated(namesakes)

    def _sums_up(self, column: int) -> bool:
        """A total or an extreme is one only if it bounds some of the other columns in every row."""
        words, values = self.words[column], self.values[column]
        if found := SUMMARY.search(words):
            return len(found[0]) > 3 or not has_digit(words)  # "SD 1" is a rat, "Std 1" a standard
        if not names_extreme(words):
            return False
        if QUANTITY.search(words) or ABOUT_FEATURES.search(words) or np.isnan(values).all():
            return True
        others = self.values[
            [not (names_extreme(w) or ABOUT_FEATURES.search(w)) for w in self.words]
        ]
        excess = (others - values) * (-1 if LOWEST.search(words) else 1)
        beyond = (excess > _ROUNDING * np.abs(values)).sum(axis=1)
        bounded = beyond < _STRAY_ROWS * (~np.isnan(excess)).sum(axis=1)
        # Values of both signs are not bounded by their sum.
        errors = np.abs(np.nansum(others, axis=0) - values) / np.abs(values)
        return bool(bounded.sum() >= min(2, len(others)) or np.nanmedian(errors) < 0.05)

    def _is_total(self, column: int) -> bool:
        """As "Intensity" is beside "Intensity a" and "Intensity b"."""
        words = self.words[column]
        is_bare = bool(QUANTITY.fullmatch(words))
        return is_bare and sum(words in other != words for other in self.words) > 1

    def _differs(self, column: int, samples: _Profile, is_suspect: bool) -> bool:
        words, values = self.words[column], self.values[column]
        known = values[~np.isnan(values)]
        if self.is_summary[column]:
            return True
        if not len(known):
            return (is_suspect or self.is_marked[column]) and not has_digit(words)
        distance = abs(self.levels[column] - samples.level)
        is_outside = not samples.low <= np.median(known) <= samples.high
        is_apart = distance > _OTHER_LEVEL or (is_outside and distance > _SAME_LEVEL / 2)
        is_count = len(known) >= FEWEST_ROWS and is_whole(known) and not samples.is_whole
        is_share = known.min() > 0 and known.max() <= 1 and not 0 < samples.low < samples.high <= 1
        is_signless = samples.low < 0 < known.min() and -samples.low > samples.high / 4
        is_signless &= len(known) >= FEWEST_ROWS
        is_like_a_sample = SAMPLE.search(words) or (has_digit(words) and distance <= _OTHER_LEVEL)
        if self.is_marked[column] or (is_suspect and not is_like_a_sample):
            correlation = _correlation(values, samples.typical)
            is_unrelated = correlation < _CORRELATED / 2
            if IDENTIFICATION.search(words) and not has_digit(words):
                is_unrelated = not correlation > _CORRELATED  # also where that is unknown
            spreads = sorted((_spread(known), samples.spread))
            # Log ratios of a strong and of a weak treatment differ as much.
            is_telling = len(known) >= FEWEST_ROWS and not known.min() < 0 < known.max()
            is_wider = is_telling and spreads[1] > 3 * spreads[0]
            is_unlike = is_count or is_signless or is_unrelated or is_wider
            return bool(is_apart or distance > _SAME_LEVEL or is_unlike)
        if SAMPLE.search(words):
            return False
        if has_digit(words):  # like a sample's name, and a failed run is still a sample
            is_tally = is_whole(known) and (is_count or distance > 2 * _OTHER_LEVEL)
            return bool(is_apart and (is_tally or is_share))
        return bool(
            is_apart or (is_count and samples.level < _OTHER_LEVEL) or (is_share and is_signless)
        )

    def _profile(self, block: list[int]) -> _Profile:
        values = self.values[block]
        known = values[~np.isnan(values)]
        low, high = np.quantile(known, [0.005, 0.995])
        typical = _medians(values.T) * (1 if self._are_correlated(block) else np.nan)
        level = float(np.median(self.levels[block]))
        return _Profile(level, low, high, _spread(known), is_whole(known), typical)

    def _are_correlated(self, block: list[int]) -> bool:
        """Whether nearly all rise and fall with the others. Mixed units do so only in part."""
        chosen = _some_of(block)
        pairs = [_correlation(self.values[i], self.values[j]) for i, j in pairwise(chosen)]
        return bool(np.quantile(np.nan_to_num(pairs), 0.1) > _CORRELATED)

    def _are_alike(self, block: list[int]) -> bool:
        """Log ratios need not be correlated, but have much the same spread about zero."""
        first = [row[~np.isnan(row)] for row in self.values[_some_of(block)]]
        return all(row.min() < 0 < row.max() for row in first)


def _some_of(block: list[int]) -> list[int]:
    return block[:: max(len(block) // _COLUMNS_COMPARED, 1)]


def _medians(values: Floats) -> Floats:
    """Of each row's known values; NaN for a row with none."""
    middle = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.sort(values, axis=1), middle, axis=1)[:, 0]


def _spread(known: Floats) -> float:
    return float(np.ptp(np.quantile(known, [0.1, 0.9])))


def _correlation(these: Floats, those: Floats) -> float:
    """Spearman's, over the rows that both have; NaN if those are too few."""
    both = ~np.isnan(these + those)
    if both.sum() < FEWEST_ROWS:
        return np.nan
    ranks = [np.searchsorted(np.sort(values[both]), values[both]) for values in (these, those)]
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1]) if np.ptp(ranks, axis=1).all() else 0.0
