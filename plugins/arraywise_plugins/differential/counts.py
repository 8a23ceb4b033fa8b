"""Counts, and anything else that was logged with an offset because it runs down to zero."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from arraywise_core import Floats

# Whole numbers that never come this low are intensities that were rounded.
_LOWEST_INTENSITY = 100
# Above this count, the offset and Poisson noise bend a level by little.
_PLENTY = 16
_FEWEST_ROWS = 50
_LOG_MEANS = np.linspace(-14, 7, 85)
_COUNTS = np.arange(256)


@dataclass(frozen=True)
class Counts:
    """The values are log2(x + offset), and x rises in steps of `unit`."""

    offset: float
    unit: float

    @classmethod
    def find(cls, raw: Floats, logged: Floats) -> "Counts | None":
        seen = ~np.isnan(logged)
        raw, logged = raw[seen], logged[seen]
        lowest = raw.argmin()
        is_whole = (
            raw.min(initial=np.inf, where=raw > 0) < _LOWEST_INTENSITY and not (raw % 1).any()
        )
        if raw[lowest] > 0:
            return cls(0.0, 1.0) if is_whole else None
        offset = float(2 ** logged[lowest])
        return cls(offset, 1.0 if is_whole else 2 * offset)

    def plentiful(self, values: Floats) -> Floats:
        """The logs, without the offset, of the rows with counts large enough to show a level."""
        if not self.offset:
            return values
        counts = self._counts(values)
        means = np.nanmean(counts, axis=1)
        plenty = (means >= _PLENTY) & (np.nanmin(counts, axis=1) > 0.25)
        if plenty.sum() >= min(_FEWEST_ROWS, (len(values) + 1) // 2):
            return np.asarray(np.log2(counts[plenty]))
        # Sparse counts show a level only when many rows are pooled.
        pools = np.array_split(np.nan_to_num(counts), min(len(counts), _FEWEST_ROWS))
        return np.log2([pool.sum(axis=0) + 0.5 for pool in pools])

    def without_levels(self, values: Floats, levels: Floats) -> Floats:
        """A deeper library does not lift a zero, and lifts a small count by less than its level.
        Taking the whole level off those would make them differ wherever the depths do."""
        counts = self._counts(values)
        depth = ~np.isnan(values) @ np.exp2(levels)
        rate = np.log2(np.nansum(counts, axis=1) / depth + 1e-300)[:, None]
        return values - (self._expected_log(rate + levels) - self._expected_log(rate))

    def _counts(self, values: Floats) -> Floats:
        return np.asarray(np.maximum(np.exp2(values) - self.offset, 0) / self.unit)

    def _expected_log(self, log_mean: Floats) -> Floats:
        """The mean of log2(count + offset), for a Poisson count with the mean 2 ** log_mean."""
        means, offset = np.exp2(_LOG_MEANS)[:, None], self.offset / self.unit
        chances = np.exp(_COUNTS * np.log(means) - means - gammaln(_COUNTS + 1))
        shortfall = chances @ np.log2(_COUNTS + offset) - np.log2(means[:, 0] + offset)
        plain: Floats = np.log2(np.exp2(log_mean) + offset)
        return np.asarray(plain + np.interp(log_mean, _LOG_MEANS, shortfall))
