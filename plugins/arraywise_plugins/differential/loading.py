"""The samples' levels for a given experiment: among replicates first, then between the sides."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from arraywise_core import Floats
from arraywise_plugins.differential.centring import find_centre
from arraywise_plugins.differential.counts import Counts
from arraywise_plugins.differential.design import Model
from arraywise_plugins.differential.experiment import Experiment
from arraywise_plugins.differential.levels import (
    FEWEST_ROWS,
    at_floor,
    sample_levels,
    without_levels,
)
from arraywise_plugins.differential.moderation import fit_prior
from arraywise_plugins.differential.regression import UNKNOWN, Noise, Regression
from arraywise_plugins.differential.strata import Stratum

# With fewer rows, the few that do not change cannot be told from the rest.
_FEWEST_IN_PANEL = 6
# The mode of fewer rows follows their noise, which then seems smaller than it is.
_FEWEST_FOR_MODE = 100
_MOST_ROWS = 2000
_SHOWN = 0.001


@dataclass(frozen=True)
class Loading:
    """Of `values`, which are on a log scale."""

    values: Floats
    counts: Counts | None
    is_closed: bool
    """Each sample was scaled to one total, so its level says nothing of its loading."""

    def without(self, levels: Floats) -> Floats:
        if self.counts and self.counts.offset:
            return self.counts.without_levels(self.values, levels)
        return without_levels(self.values, levels)

    def among_replicates(self, experiment: Experiment) -> Floats | None:
        """Levels that make the replicates agree, whatever changes between the groups. None for a
        panel too small to show any."""
        if len(self.values) < _FEWEST_IN_PANEL:
            return None
        values = self.counts.plentiful(self.values) if self.counts else self.values
        cells, levels = _fullest(values), sample_levels(values)
        model = Model.of(np.hstack([experiment.members, experiment.sides]))
        regression = Regression(model, Noise.independent(len(levels)))
        before = regression.fit(cells - levels)
        residuals = np.where(np.isnan(cells), np.nan, before.pulls)
        if len(cells) >= _FEWEST_FOR_MODE:
            return levels + sample_levels(residuals)
        present = ~np.isnan(cells).all(axis=0)
        levels[present] += np.nanmedian(residuals[:, present], axis=0)
        weights = ~np.isnan(cells) / (regression.fit(cells - levels).squares[:, None] + 1e-300)
        weights = np.minimum(weights, 2 * np.median(weights.max(axis=1)))
        levels += (regression.fit(cells - levels).pulls * weights).sum(axis=0) / (
            weights.sum(axis=0) + 1e-300
        )
        if len(self.values) >= FEWEST_ROWS or self.is_closed:
            return np.asarray(levels - levels.mean())
        # Most features of a panel must vary with the levels: they may not even share a unit.
        left, df = regression.fit(cells - levels).squares + 1e-300, model.residual_df
        gain = np.median(before.squares / left)
        f = (gain - 1) * (len(cells) - 1)
        is_shown = gain > 1.2 and fdtrc(df, df * len(cells), f) < _SHOWN
        return levels - levels.mean() if is_shown else None

    def between_sides(self, levels: Floats, stratum: Stratum) -> tuple[Floats, Floats, Floats]:
        """By comparison: the difference in loading that `levels` have left, its variance, and the
        whole difference in units of what the replicates would give by chance."""
        values = self.counts.plentiful(self.values) if self.counts else self.values
        design, model = stratum.design, stratum.design.model
        contrasts = model.basis.T @ design.contrasts
        regression = Regression(model, Noise.independent(len(model.basis)))
        cells = stratum.means(_fullest(values) - levels)
        fits, loads = regression.fit(cells), regression.fit(levels[None] @ stratum.shares)
        prior = fit_prior(fits.squares, fits.df, np.ones((len(cells), 1)))
        sd = float(np.sqrt(np.median(prior.posterior(fits.squares, fits.df))))
        offsets, variances, surprises = np.zeros((3, contrasts.shape[1]))
        for c in np.flatnonzero(design.is_relative & (sd > 1e-9 * np.nanstd(cells))):
            contrast, size = contrasts[:, c], float(np.linalg.norm(contrasts[:, c]))
            found = Regression(model, regression.noise, contrast[:, None] / size).fit(cells)
            differences = (found.coefficients @ contrast)[found.covariance[:, 0, 0] < UNKNOWN]
            if len(differences) < _FEWEST_IN_PANEL:
                continue
            as_given = -float(loads.coefficients[0] @ contrast)
            by_chance = size * np.sqrt(loads.squares[0] / model.residual_df)
            by_chance += 10 * sd * self.is_closed
            offsets[c], variances[c] = find_centre(
                differences, sd * size, sd, as_given, by_chance, model.residual_df
            )
            surprises[c] = (offsets[c] - as_given) / np.hypot(by_chance, sd * size / 2)
        return offsets, variances, surprises


def _fullest(values: Floats) -> Floats:
    """The rows with the fewest gaps and cells at a floor, which follow a level in full."""
    cells = np.where(at_floor(values), np.nan, values)
    counts = np.count_nonzero(~np.isnan(cells), axis=1)
    least = np.sort(counts)[::-1][min(len(counts) - 1, max(len(counts) // 2, _FEWEST_FOR_MODE))]
    rows = np.flatnonzero(counts >= max(least, min(2, counts.max())))
    return cells[rows[:: -(-len(rows) // _MOST_ROWS)]]
