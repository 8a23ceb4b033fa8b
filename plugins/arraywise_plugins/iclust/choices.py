"""What is read from the spectra: the number of clusters, and whether sign matters."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.iclust.arrays import Singles
from arraywise_plugins.iclust.spectrum import MOST_VECTORS, Spectrum

Opposite: TypeAlias = Literal["together", "apart"]

# Independent rows leave gaps of about 0.02 in the spectrum. Along a continuum, gaps reach 0.1, and
# a quarter of the distance to 1.
_CHANCE_GAP = 0.035
_CLEAR_CLARITY = 0.3
_CLEARER = 1.25
# Along a continuum k lines explain up to this much more than k points, and more yet if k is small.
_CONTINUUM_GAIN = 1.2
# Against any item fitting an opposite cluster so much better by chance.
_ODDS = 100
_FINER_KS = range(4, 25)


def choose_k(given: int | None, spectrum: Spectrum) -> tuple[int, list[str]]:
    if given:
        return given, []
    k = spectrum.best_k()
    has_finer_parts = spectrum.fall(3, 11) > max(spectrum.gap(2) / 2, 4 * _CHANCE_GAP)
    if k == 2 and len(spectrum.values) == MOST_VECTORS and has_finer_parts:
        # Most real data part best in two, up and down. Gaps shrink as 1 / k along a continuum.
        k = max(_FINER_KS, key=lambda size: size * spectrum.gap(size))
        return k, [f"k = {k} was chosen: the items part most clearly in two, but have finer parts."]
    if _stands_out(spectrum, k):
        return k, [f"k = {k} was chosen: the items part most clearly into that many clusters."]
    return k, [f"k = {k} was chosen, but no number of clusters stands out in these data."]


def clearer_side(
    apart: Spectrum,
    together: Spectrum,
    given_k: int | None,
    scores: Singles,
    rng: np.random.Generator,
) -> Opposite:
    """Information ignores sign, but sign tells clusters apart where samples are few or the data
    form a continuum. So opposite items are joined only if the data speak for it."""
    k = given_k or together.best_k()
    if not given_k and apart.gap(apart.best_k()) > _CLEARER * together.gap(k):
        return "apart"
    with_centroid = _within(_centroid_loadings, scores, apart.seed_labels(k, rng))
    with_trend = _within(_trend_loadings, scores, together.seed_labels(k, rng))
    if np.sum(with_trend**2) > np.sum(with_centroid**2) * _CONTINUUM_GAIN * (1 + 1 / k**2):
        return "together"
    if _clarity(together, k) < max(_CLEAR_CLARITY, _clarity(apart, k) / _CLEARER):
        return "apart"
    # Clusters are clear without sign. Sign still helps, unless it loses some of their members.
    ratio = (1.001 - with_centroid**2) / (1.001 - with_trend**2)
    evidence = np.count_nonzero(scores, axis=1) * np.log(ratio) / 2
    loses_members = np.any((with_trend < 0) & (evidence > np.log(_ODDS * k * len(scores))))
    return "together" if loses_members or not together.agrees(apart, k) else "apart"


def _within(function: Callable[[Singles], Singles], scores: Singles, labels: Ints) -> Floats:
    found = np.zeros(len(labels))
    for cluster in np.unique(labels):
        found[labels == cluster] = function(scores[labels == cluster])
    return found


def signs_within(scores: Singles, labels: Ints) -> Floats:
    """Each item's direction along its cluster's main trend; most members have +1."""
    return np.where(_within(_trend_loadings, scores, labels) < 0, -1.0, 1.0)


def _centroid_loadings(members: Singles) -> Singles:
    centroid = members.sum(axis=0)
    loadings: Singles = members @ centroid / max(np.linalg.norm(centroid), 1e-20)
    return loadings


def _trend_loadings(members: Singles) -> Singles:
    """Each row's correlation with the rows' first principal component, by power iteration."""
    trend = members[np.linalg.norm(members @ members[:50].T, axis=1).argmax()]
    for _ in range(10):
        trend = (members @ trend) @ members
        trend /= max(np.linalg.norm(trend), 1e-20)
    loadings: Singles = members @ trend
    return -loadings if (np.sign(loadings).sum() or loadings[0]) < 0 else loadings


def _clarity(spectrum: Spectrum, k: int) -> float:
    """Near 1 if k clusters cut far fewer links than one more would."""
    return spectrum.gap(k) / max(spectrum.fall(1, k + 1), 1e-6)


def _stands_out(spectrum: Spectrum, k: int) -> bool:
    """Either k clusters are well separated, or nothing but noise comes after them."""
    is_last = spectrum.gap(k) > 2 * spectrum.fall(k + 1, k + 4)
    return spectrum.gap(k) > _CHANCE_GAP and (is_last or _clarity(spectrum, k) > _CLEAR_CLARITY)
