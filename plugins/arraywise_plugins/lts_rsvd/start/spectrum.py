"""Directions in which the standardised residuals vary more than white noise would."""

from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Floats, Ints
from arraywise_plugins.lts_rsvd.alternation.basis import Basis
from arraywise_plugins.lts_rsvd.alternation.blocks import residuals_of
from arraywise_plugins.lts_rsvd.alternation.passes import Alternation
from arraywise_plugins.lts_rsvd.spread import median
from arraywise_plugins.lts_rsvd.tall import pick

_MOST_COLUMNS = 300
# Residuals count up to the first of these, and not at all past the second.
_CLIPPED, _IGNORED = 2.5, 6.0
# The median eigenvalue is nearly 0 for data with little noise; this share of the mean stands in.
_LEAST_NOISE_SHARE = 0.4
# The 99.9% point of the Tracy-Widom law.
_TRACY_WIDOM = 3.27
# With gaps and estimated scales, white noise has eigenvalues up to this much past that point.
_ALLOWANCE = 1.05


def hard_threshold(shape: tuple[int, ...]) -> float:
    """Gavish and Donoho's singular value, for unit noise, above which a term is worth its noise."""
    ratio = min(shape) / max(shape)
    square = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + np.sqrt(ratio**2 + 14 * ratio + 1))
    return float(np.sqrt(square * max(shape)))


def largest_eigenvalue(shape: tuple[int, ...]) -> float:
    """A bound on that of unit noise, by Johnstone (2001)."""
    roots = np.sqrt(shape)
    spread = roots.sum() * np.sum(1 / roots) ** (1 / 3)
    return float(_ALLOWANCE * (roots.sum() ** 2 + _TRACY_WIDOM * spread))


class Leftover(NamedTuple):
    """What the residuals still hold."""

    columns: Ints
    gram: Floats
    """Of the standardised residuals in those columns."""
    strong: int
    """How many are past the hard threshold."""
    significant: int
    """How many are more than white noise would give."""

    def directions(self, fit: Alternation, count: int) -> Floats:
        """The first few over all the columns, with some to spare."""
        basis = fit.basis
        vectors: Floats = np.linalg.eigh(self.gram)[1][:, ::-1][:, : count + basis.terms.shape[1]]
        if len(self.columns) < len(basis.scale):
            vectors = fit.total(_power_step, basis, self.columns, vectors)
        return vectors * basis.scale[:, None]


def leftover(fit: Alternation) -> Leftover:
    basis = fit.basis
    columns = pick(basis.margin.usable, max(_MOST_COLUMNS, 2 * basis.rank))
    gram, rows = fit.total(_gram, basis, columns)
    norms = np.sqrt(np.diag(gram))
    norms = np.maximum(norms, median(norms) / 2 + 1e-12)
    # Each column gets the variance that white noise keeps after a regression on the terms. One
    # noisy column then makes no direction.
    span = np.linalg.qr(basis.terms[columns] / basis.scale[columns, None])[0]
    factors = np.sqrt(np.maximum(1 - np.vecdot(span, span), 0)) / norms
    gram *= np.outer(factors, factors)
    gram -= span @ (span.T @ gram)
    gram -= (gram @ span) @ span.T
    shape = (
        max(rows - basis.rank - (fit.level == "column"), 1),
        max(len(columns) - span.shape[1], 1),
    )
    values = np.maximum(np.linalg.eigvalsh(gram)[::-1][: min(shape)], 0)
    # The median of the Marchenko-Pastur law is close to 1 - ratio / 3.
    noise = median(values) / (1 - min(shape) / max(shape) / 3)
    noise = max(noise, _LEAST_NOISE_SHARE * values.mean()) / max(shape)
    if basis.noise.typical <= 2 * basis.floor:
        noise = np.inf
    threshold = hard_threshold(shape) ** 2
    strong = np.count_nonzero(values > noise * threshold)
    significant = np.count_nonzero(values > noise * min(largest_eigenvalue(shape), threshold))
    return Leftover(columns, gram, int(strong), int(significant))


def _clipped(block: Block, basis: Basis) -> Floats:
    z = residuals_of(block, basis, block.state["margin"].usable)
    z /= block.state["scale"][block.state["margin"].usable, None] * basis.scale
    return np.where(np.abs(z) < _IGNORED, np.clip(z, -_CLIPPED, _CLIPPED), 0)


def _gram(block: Block, basis: Basis, columns: Ints) -> tuple[Floats, int]:
    z = _clipped(block, basis).take(columns, axis=1)
    return z.T @ z, len(z)


def _power_step(block: Block, basis: Basis, columns: Ints, vectors: Floats) -> Floats:
    z = _clipped(block, basis)
    return z.T @ (z.take(columns, axis=1) @ vectors)
