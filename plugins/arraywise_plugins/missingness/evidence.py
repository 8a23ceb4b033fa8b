"""Whether gaps depend on the values at all, and if so on whose limit.

The tests ask whether cells go missing more often where other cells predict a low value. Unlike the
curve's own likelihood, that assumes nothing of the shape of the unseen tail.
"""

from dataclasses import replace
from operator import itemgetter
from typing import Literal

import numpy as np

from arraywise_core import Bools, Floats
from arraywise_plugins.missingness.curve import Cells, Curve

# One-sided. A limit that is fitted in vain costs time, and one that is missed costs accuracy.
_LEAST_Z = 3.0
# Large matrices make any trifle significant, so the gaps must also lie this many sds lower, or
# their features be this skewed. Cutting off the lowest 2% of a normal makes it so.
_LEAST_EFFECT = 0.2
# A sample or feature that lacks this share of its values is also tested alone.
_POOR_SHARE = 0.3
# Features that merely differ in detectability also favour limits of their own. Where low features
# lack more, those need a width, in sds, under the samples' and under either this or half of that.
_SHARP = 0.75
_CELLS_FOR_CHOICE, _FEWEST_FEATURES = 16_000, 40


def whose_limit(
    values: Floats,
    predicted: Floats,
    variance: Floats,
    weight: Floats,
    features_share_units: bool,
    samples_share_units: bool,
) -> Literal["sample", "feature"] | None:
    """None if the gaps are random. Features are in rows.

    `predicted` is each cell's prediction from other cells, and `variance` that of each gap.
    `weight` is 0 where a gap is lost with its block, -1 where it is known to be random, else 1.
    """
    missed, counted = np.isnan(values) & (weight > 0.5), np.abs(weight) > 0.5
    if not missed.any() or not (counted & ~missed).any():
        return None
    across = _gaps_lie_lower(predicted, missed, counted) if features_share_units else None
    # Scaling the samples after detection parts their levels from their gaps, so try without those.
    is_within = samples_share_units and any(
        _gaps_lie_lower((predicted - levels).T, missed.T, counted.T)
        for levels in (0.0, predicted.mean(axis=0))
    )
    if not (is_within or (samples_share_units and _are_cut_below(values, missed))):
        return "sample" if across else None
    if not features_share_units:
        return "feature"

    step = max(1, min(values.size // _CELLS_FOR_CHOICE, len(values) // _FEWEST_FEATURES))
    some = np.ascontiguousarray(values[::step])
    cells = Cells.of(np.where(np.isnan(some), predicted[::step], some), missed[::step], True, False)
    at = (cells.feature * step, cells.sample)
    cells = cells._replace(variance=variance[at], weight=np.abs(weight[at]))
    of_samples = Curve.start(some, per_feature=False)
    # Many samples must not pay for a limit each where they share one.
    alike = np.full_like(of_samples.position, of_samples.common)
    starts = (of_samples, replace(of_samples, position=alike, scale=0.01))
    by_sample, sample_evidence = max(
        (s.improved(cells, steps=10) for s in starts), key=itemgetter(1)
    )
    by_feature, feature_evidence = Curve.start(some, per_feature=True).improved(cells, steps=10)
    widest = np.clip(_SHARP, by_sample.width / 2, by_sample.width)
    is_sharp = by_feature.width < widest or across != "in all"
    return "feature" if feature_evidence > sample_evidence and is_sharp else "sample"


def _centred(array: Floats | Bools, counted: Bools) -> Floats:
    means = (array * counted).sum(axis=0) / np.maximum(counted.sum(axis=0), 1)
    centred: Floats = (array - means) * counted
    return centred


def _scores(array: Floats, counted: Bools) -> Floats:
    centred = _centred(array, counted)
    spread = np.sqrt((centred**2).sum(axis=0) / np.maximum(counted.sum(axis=0), 1))
    scores: Floats = np.clip(centred / (spread + 1e-300), -3, 3)
    return scores


def _gaps_lie_lower(
    predicted: Floats, missed: Bools, counted: Bools
) -> Literal["in all", "in one"] | None:
    """Than the other cells of their columns. Gaps come in clumps, so the covariance is judged by
    its variance over all permutations of whole rows (Hoeffding 1951)."""
    excess, scores = _centred(missed, counted), _scores(predicted, counted)
    covariance, spread = -(scores * excess).sum(axis=0), (excess**2).sum(axis=0)
    if covariance.sum() > _LEAST_EFFECT * spread.sum():
        if len(scores) > len(spread):
            squares = np.sum((scores.T @ scores) * (excess.T @ excess))
        else:
            squares = np.sum((scores @ excess.T) ** 2)
        if covariance.sum() > _LEAST_Z * np.sqrt(squares / len(scores)):
            return "in all"
    # One column may have a limit where the others have none, as a failed run does.
    least_z = np.sqrt(_LEAST_Z**2 + 2 * np.log(len(spread)))
    is_low = covariance > np.maximum(_LEAST_EFFECT * spread, least_z * np.sqrt(spread))
    return "in one" if np.any(is_low & (missed.mean(axis=0) > _POOR_SHARE)) else None


def _are_cut_below(values: Floats, missed: Bools) -> bool:
    """Where cells predict little of each other, a cut still shows: the features that have gaps are
    skewed, and the more so the more they have."""
    seen = ~np.isnan(values.T)
    scores, gaps = _scores(np.where(seen, values.T, 0.0), seen), missed.sum(axis=1)
    skew = (scores * scores * scores).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    by_chance = skew.std() * gaps.std() * np.sqrt(len(gaps))
    is_related = skew @ (gaps - gaps.mean()) > _LEAST_Z * by_chance
    return bool(is_related and skew @ gaps > _LEAST_EFFECT * gaps.sum())
