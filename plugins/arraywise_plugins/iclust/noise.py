"""How much of each sample is noise of its own, which shuffling would spread over all samples."""

from typing import NamedTuple

import numpy as np

from arraywise_core import Bools, Floats
from arraywise_plugins.iclust.information.ranks import Ranks
from arraywise_plugins.iclust.similarity.correlation import UnitRows

# With fewer, the other samples cannot say what one of them should be.
_FEWEST_SAMPLES = 6
# A sample is aberrant if what the others cannot predict of it is this many times the whole
# departure of a usual sample, and holds this share of the variance.
_ABERRANT, _NOTABLE_SHARE = 1.6, 0.03
# Sizes are taken at this quantile of the features, so that a module which responds in one sample
# alone does not count. The log of that quantile has this standard error for one feature.
_BULK, _BULK_ERROR = 0.25, 1.8
# The lower quartile of the size of Gaussian noise is 0.28 of the upper. Past this, and with this
# share of the features on each side, they have gone up and down in two groups.
_HOLLOW, _LEAST_ON_SIDE = 0.4, 0.05


class ExcessNoise(NamedTuple):
    """What the others cannot predict of each sample, over the whole departure of a usual one. It
    is 0 where that cannot be told."""

    least: Floats
    """Two standard errors below the estimate."""
    ratios: Floats

    @classmethod
    def of(cls, values: Floats, by_information: bool) -> "ExcessNoise":
        rows = UnitRows.of(Ranks.of(values).normal_scores() if by_information else values)
        scores, samples = rows.standardised().astype(float), rows.scores.shape[1]
        counts, least, ratios = (~rows.gaps).sum(axis=0), np.zeros(samples), np.zeros(samples)
        if len(used := np.flatnonzero(counts > samples)) < _FEWEST_SAMPLES:
            return cls(least, ratios)
        scores, gaps = scores[:, used], rows.gaps[:, used]
        scores -= ~gaps * (scores.sum(axis=1) / np.maximum((~gaps).sum(axis=1), 1))[:, None]
        # Each sample is regressed on the others, with no intercept, so a shift stays unexplained.
        # The rows sum to 0, which `centring` keeps from explaining everything.
        centring = np.eye(len(used)) - 1 / len(used)
        precision = centring @ np.linalg.solve(scores.T @ scores + np.eye(len(used)), centring)
        residuals = scores @ (precision * centring.diagonal() / precision.diagonal())
        unexplained, whole = (
            np.nanquantile(np.where(gaps, np.nan, np.abs(part)), _BULK, axis=0)
            for part in (residuals, scores)
        )
        ratios[used] = unexplained / max(np.median(whole), 1e-12)
        least[used] = ratios[used] * np.exp(-2 * _BULK_ERROR / np.sqrt(counts[used]))
        # In ranks, noise looks just like two groups.
        for sample in np.flatnonzero((least > 1) & (not by_information)).tolist():
            least[sample] *= not _has_two_groups(values[~rows.gaps[:, sample]], sample)
        return cls(least, ratios)

    @property
    def is_aberrant(self) -> Bools:
        """Shifted or noisy in nearly all features, in a way that no others share."""
        is_notable = self.ratios**2 > _NOTABLE_SHARE * np.count_nonzero(self.ratios)
        return np.asarray((self.least > _ABERRANT) & is_notable)


def _has_two_groups(values: Floats, sample: int) -> bool:
    """As when features were chosen for their response at one point of a time course."""
    departures = values[:, sample] - np.nanmean(values, axis=1)
    lower, upper = np.quantile(np.abs(departures), [0.25, 0.75])
    rising = np.mean(departures > 0)
    return bool(lower > _HOLLOW * upper and min(rising, 1 - rising) > _LEAST_ON_SIDE)
