"""From the two sides' markers to a centre, orthonormal factors and the spectrum."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Bools, Floats, Ints
from arraywise_plugins.lts_rsvd import LtsOptions, kernels
from arraywise_plugins.lts_rsvd.alternation import Alternation
from arraywise_plugins.lts_rsvd.frame import Frame, pick
from arraywise_plugins.lts_rsvd.passes import Lines, Step
from arraywise_plugins.lts_rsvd.regression import CONSISTENCY

_TERMS_PAST_THE_RANK = 7
_WIDEST_SCREE = 300


@dataclass(frozen=True)
class Factors:
    u: Floats
    d: Floats
    v: Floats
    center: Floats
    scale: Floats
    """What each row was divided by: `u / scale` is orthonormal."""
    unit: float
    """The size in d of one standardised unit."""

    @classmethod
    def of(
        cls, rows: Lines, columns: Lines, sound: Bools, frame: Frame, options: LtsOptions
    ) -> "Factors":
        left, right, row_unit = rows.markers, columns.markers, frame.rows.unit
        unit = 1.0 if options.scale else float(row_unit[0])
        if options.center == "row":
            # The centre is the mean of the sound columns, not of all.
            mean = right[sound].mean(axis=0)
            center = (frame.rows.shift + row_unit * (rows.level + left @ mean))[:, None]
            right = right - mean
        elif options.center == "column":
            center = (frame.columns.shift + unit * columns.level)[None]
        else:
            level = rows.level[0] + columns.level[0]
            center = np.array([[frame.columns.shift[0] + unit * level]])

        # Data of lower rank than was asked for get terms of size zero.
        padding = ((0, 0), (0, (options.rank or max(left.shape[1], 1)) - left.shape[1]))
        (u, first), (v, second) = (np.linalg.qr(np.pad(part, padding)) for part in (left, right))
        inner_u, d, inner_v = np.linalg.svd(first @ second.T)
        u, v = u @ inner_u, v @ inner_v.T
        sizes = np.abs(u)
        # The largest entry of each column of u is positive; the first, if some tie.
        largest = np.argmax(sizes >= sizes.max(axis=0) * (1 - 1e-6), axis=0)
        sign = np.sign(u[largest, np.arange(len(d))])
        scale = row_unit / unit
        return cls(u * sign * scale[:, None], d * unit, v * sign, center, scale, unit)


class Spectrum(NamedTuple):
    d: Floats
    share: Floats


def scree(
    fit: Alternation, frame: Frame, factors: Factors, rows: Bools, columns: Bools
) -> Spectrum:
    """The singular values of the sound rows and columns, scaled up to the whole matrix.

    Those past the rank come from the residuals of the cells that were kept.
    """
    rows, columns = (sound if sound.any() else ~sound for sound in (rows, columns))
    size, rank = len(rows) * len(columns), len(factors.d)
    left = np.linalg.qr((factors.u / factors.scale[:, None])[rows]).R
    right = np.linalg.qr(factors.v[columns]).R
    fitted = np.linalg.svdvals((left * factors.d) @ right.T) / factors.unit
    fitted = np.pad(fitted, (0, rank - len(fitted))) * np.sqrt(size / rows.sum() / columns.sum())

    long, short = (columns, rows) if frame.is_transposed else (rows, columns)
    cells = pick(short, _WIDEST_SCREE)
    frame.blocks.assign(sound=long)
    gram, count = frame.blocks.sum(_residual_gram, fit.step, cells)
    squares = np.maximum(np.linalg.eigvalsh(gram)[::-1], 0) * size / max(count, 1) / CONSISTENCY
    extra = min(_TERMS_PAST_THE_RANK, max(len(cells) - rank - fit.basis.lines_have_level, 0))
    d = np.concatenate([fitted, np.minimum(np.sqrt(squares[:extra]), fitted[-1])])
    total = np.sum(fitted**2) + squares.sum()
    return Spectrum(d * factors.unit, d**2 / max(total, size * frame.floor**2))


def _residual_gram(block: Block, step: Step, cells: Ints) -> tuple[Floats, float]:
    y = step.values(block)
    y -= block.state["coefficients"] @ step.basis.design.T
    weights, residuals = kernels.weighted(y, np.sqrt(block.state["kept"]))
    weights, residuals = (part[block.state["sound"]][:, cells] for part in (weights, residuals))
    return residuals.T @ residuals, float(np.vdot(weights, weights))
