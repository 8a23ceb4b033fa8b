"""Mutual information against correlation, and the pairs that correlation would miss."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from scipy.special import ndtri

from arraywise.inputs import Input
from arraywise.plots import canvas
from arraywise.plots.clustering import profiles_of, sample_of_items
from arraywise.plots.data import names_along, standardised
from arraywise.results import AnalysisResult
from arraywise_core.errors import InputError
from arraywise_core.matrix import Floats, Matrix

MOST_ITEMS = 1500  # about a million pairs
_PAIRS_DRAWN = 4
# Of a typical pair's shared samples. Pairs with fewer are noisier, and would win every search.
_ENOUGH_SHARED = 0.85
# The largest excess in a linear copy is as often below that of linear data as above it.
_MARGIN_OVER_CHANCE = 1.3


@dataclass(frozen=True)
class Pairs:
    """Every pair of a sample of the items. Square arrays are NaN but above the diagonal."""

    items: Matrix
    information: Floats
    correlation: Floats
    excess: Floats
    """The bits beyond what a Gaussian pair with the same correlation shares."""
    chance: float
    """An excess that linear relations alone hardly reach."""

    @property
    def measured(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.excess)))

    @property
    def nonlinear(self) -> int:
        return int(np.count_nonzero(self.excess > self.chance))

    def strongest(self) -> list[tuple[int, int]]:
        """The pairs with the largest excess, no item twice."""
        left = self.excess.copy()
        found: list[tuple[int, int]] = []
        while len(found) < _PAIRS_DRAWN and not np.isnan(left).all():
            i, j = divmod(int(np.nanargmax(left)), len(left))
            found.append((i, j))
            left[[i, j]] = left[:, [i, j]] = np.nan
        return found


_MEASURED: WeakKeyDictionary[AnalysisResult, Pairs] = WeakKeyDictionary()


def pairs_of(result: AnalysisResult) -> Pairs:
    """Measured once for each clustering, through its session."""
    if result not in _MEASURED:
        _MEASURED[result] = _measure(result)
    return _MEASURED[result]


def information(result: AnalysisResult, ax: Axes) -> None:
    """Information against correlation for the pairs of up to 1,500 items."""
    pairs = pairs_of(result)
    measured = ~np.isnan(pairs.excess)
    r, bits = pairs.correlation[measured], pairs.information[measured]
    span = (min(bits.min(), 0), 1.25 * max(bits.max(), 0.1))
    counts = np.histogram2d(bits, r, (70, 100), (span, (-1, 1)))[0]
    ax.imshow(
        np.where(counts > 0, counts, np.nan),
        cmap="Blues",
        norm=LogNorm(0.1, max(counts.max(), 2)),  # a lone pair is still visible
        extent=(-1, 1, *span),
        origin="lower",
        aspect="auto",
        interpolation="none",
    )
    grid = np.linspace(-1, 1, 401)
    ax.plot(
        grid, _gaussian_bits(grid), "--", color=canvas.INK, linewidth=1, label="linear, Gaussian"
    )
    rows, columns = np.transpose(pairs.strongest())
    x, y = pairs.correlation[rows, columns], pairs.information[rows, columns]
    ax.scatter(x, y, facecolors="none", edgecolors=canvas.RED, label="least linear pairs")
    ax.set_ylim(span)
    ax.legend(frameon=False, fontsize=canvas.SMALL_TEXT, loc="upper center")
    canvas.finish(ax, "Information against correlation", "correlation", "information (bits)")


def nonlinear_pairs(result: AnalysisResult, ax: Axes) -> None:
    """The pairs whose information most exceeds what their correlation implies."""
    pairs = pairs_of(result)
    strongest, names = pairs.strongest(), names_along(pairs.items, "row")
    grid = canvas.panels(ax, len(strongest), _PAIRS_DRAWN)
    for panel, (i, j) in zip(grid, strongest, strict=True):
        is_clear = pairs.excess[i, j] > pairs.chance
        x, y = pairs.items.values[[i, j]]
        colour = canvas.BLUE if is_clear else canvas.GREY
        panel.scatter(x, y, 12, colour, alpha=0.75, linewidths=0, rasterized=len(x) > 500)
        canvas.finish(panel, x=canvas.as_label(names[i]), y=canvas.as_label(names[j]))
        title = f"{pairs.information[i, j]:.2f} bits, r = {pairs.correlation[i, j]:.2f}"
        panel.set_title(title if is_clear else f"{title}\n(may be chance)", loc="left", fontsize=9)


def _measure(result: AnalysisResult) -> Pairs:
    everything, chosen = profiles_of(result), sample_of_items(result, MOST_ITEMS)
    names = names_along(everything, "row")
    values = everything.values[chosen]
    bits, correlation, excess = _against_linear(result, values)
    if np.isnan(excess).all():
        raise InputError("no pair has enough shared samples to measure its information", "matrix")
    by_chance = _against_linear(result, _linear_copy(values, result.seed))[2]
    chance = _MARGIN_OVER_CHANCE * float(np.nanmax(by_chance, initial=0))
    return Pairs(Matrix(values, tuple(names[i] for i in chosen)), bits, correlation, excess, chance)


def _against_linear(result: AnalysisResult, values: Floats) -> tuple[Floats, Floats, Floats]:
    bits = np.array(result.session.mutual_information(Input(Matrix(values)), seed=result.seed))
    seen = (~np.isnan(values)).astype(float)
    shared = seen @ seen.T
    bits[np.tri(len(bits), dtype=bool) | (shared < _ENOUGH_SHARED * np.median(shared))] = np.nan
    correlation = _correlation(values)
    # One wild cell can hide a straight line from Pearson's r, but not from that of the ranks.
    linear = np.fmax(np.abs(correlation), np.abs(_correlation(_normal_scores(values))))
    excess = np.where(np.isnan(correlation), np.nan, bits - _gaussian_bits(linear))
    return bits, correlation, excess


def _gaussian_bits(r: Floats) -> Floats:
    return -0.5 * np.log2(np.maximum(1 - r**2, 1e-12))


def _correlation(values: Floats) -> Floats:
    """Pearson's r over the samples that each pair shares. pandas takes many times as long."""
    seen = (~np.isnan(values)).astype(float)
    z = np.nan_to_num(standardised(values))
    counts, sums = seen @ seen.T, z @ seen.T
    spread = counts * ((z * z) @ seen.T) - sums**2
    scale = spread * spread.T
    r = (counts * (z @ z.T) - sums * sums.T) / np.sqrt(np.where(scale > 1e-9, scale, np.nan))
    return np.asarray(np.clip(r, -1, 1))


def _normal_scores(values: Floats) -> Floats:
    """Ties share their mean rank. pandas and scipy.stats take longer to import than this to run."""
    ranks = np.empty(values.shape)
    for rank, row, ordered in zip(ranks, values, np.sort(values), strict=True):
        rank[:] = (ordered.searchsorted(row, "left") + ordered.searchsorted(row, "right") + 1) / 2
    ranks[np.isnan(values)] = np.nan
    scores: Floats = ndtri(ranks / (np.count_nonzero(~np.isnan(values), axis=1)[:, None] + 1))
    return scores


def _linear_copy(values: Floats, seed: int) -> Floats:
    """Rows with the same correlations and gaps, and no other dependence: the samples rotated."""
    scores = np.nan_to_num(_normal_scores(values))
    u, d, _ = np.linalg.svd(scores, full_matrices=False)
    directions = np.linalg.qr(np.random.default_rng(seed).normal(size=(scores.shape[1], len(d))))[0]
    return np.where(np.isnan(values), np.nan, (u * d) @ directions.T)
