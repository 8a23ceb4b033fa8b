"""A feature that is missing from a whole group of samples may be switched off there.

Its other groups then say nothing of its level, which is taken to be at the foot of the data.
"""

from dataclasses import dataclass

import numpy as np

from arraywise_core import Block, Context, Floats, Ints, Matrix
from arraywise_plugins.bayes_spectral.detection import DetectionCurve
from arraywise_plugins.bayes_spectral.gaps import Gaps

# Even where no other feature is off, one has this prior chance.
_LEAST_PRIOR = 0.005
_MOST_PRIOR = 0.3


@dataclass(frozen=True)
class Absences:
    groups: Ints
    """Each sample's group. The last one stands for none."""
    chances: Floats
    """For each feature and group, that the feature is off."""
    level: float
    sd: float

    @classmethod
    def of(
        cls,
        matrix: Matrix,
        foot: Floats,
        curve: DetectionCurve | None,
        is_wide: bool,
        context: Context,
    ) -> "Absences | None":
        """`matrix` has features in rows. `foot` is the mean and sd of a value that is off."""
        if matrix.groups is None:
            return None
        names, groups, sizes = np.unique(matrix.groups, return_inverse=True, return_counts=True)
        # One missing sample is no evidence of anything.
        is_used = (names != "") & (sizes > 1)
        if not is_used.any():
            return None
        groups = np.where(is_used, np.cumsum(is_used) - 1, is_used.sum())[groups]
        members = np.eye(is_used.sum() + 1)[groups, :-1]
        blocks = context.row_blocks(matrix)
        missed = blocks.sum(_count_missed) / matrix.shape[0]
        parts = blocks.map(_find_absences, members, missed, curve, is_wide)
        is_absent, by_chance = map(np.concatenate, zip(*parts, strict=True))
        if not is_absent.any():
            return None
        prior = _LEAST_PRIOR
        for _ in range(30):
            chances = is_absent * prior / (prior + (1 - prior) * by_chance)
            # Absences that chance explains must not be taken for evidence of switching.
            prior = float(np.clip(chances.mean(), _LEAST_PRIOR, _MOST_PRIOR))
        return cls(groups, np.pad(chances, [(0, 0), (0, 1)]), *foot)

    def lower(
        self, block: Block, gaps: Gaps, is_wide: bool, fills: Floats, variance: Floats
    ) -> tuple[Floats, Floats]:
        """The mean and variance of a mixture of on and off."""
        rows = gaps.rows + block.start
        features, samples = (gaps.columns, rows) if is_wide else (rows, gaps.columns)
        chance = self.chances[features, self.groups[samples]] * ~gaps.at_random
        drop = np.minimum(self.level - fills, 0)
        off = np.maximum(variance, self.sd**2)
        mixed = (1 - chance) * variance + chance * off + chance * (1 - chance) * drop**2
        return fills + chance * drop, mixed


def _missed(block: Block) -> Floats:
    missing = np.isnan(block.values)
    return (missing if block.at_random is None else missing & ~block.at_random).astype(float)


def _count_missed(block: Block) -> Floats:
    counts: Floats = _missed(block).sum(axis=0)
    return counts


def _find_absences(
    block: Block, members: Floats, missed_share: Floats, curve: DetectionCurve | None, is_wide: bool
) -> tuple[Floats, Floats]:
    """Whether each feature is absent from each group, and the chance of that if it is on."""
    seen, missed = ~np.isnan(block.values), _missed(block)
    is_absent = (seen @ members == 0) & (missed @ members > 1)
    # Outside the group, a feature shows how prone it is to go missing.
    outside = len(members) - members.sum(axis=0)
    elsewhere = missed.sum(axis=1, keepdims=True) - missed @ members
    own_share = (elsewhere + 4 * missed_share.mean()) / (outside + 4)
    by_own = (missed @ members) * np.log(own_share + 1e-12)
    chance = np.broadcast_to(missed_share, missed.shape)
    if curve is not None:
        counts = np.maximum(seen.sum(axis=1, keepdims=True), 1)
        mean = np.sum(block.values, 1, where=seen, keepdims=True) / counts
        variance = np.sum((block.values - mean) ** 2, 1, where=seen, keepdims=True) / counts
        at = (
            np.arange(block.rows.start, block.rows.stop)[:, None]
            if is_wide
            else np.arange(len(members))
        )
        chance = curve.missing(at, mean, variance)
    by_samples = (missed * np.log(chance + 1e-12)) @ members
    return is_absent, np.exp(np.maximum(by_own, by_samples))
