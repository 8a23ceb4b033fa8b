"""From the markers of features and samples to a centre, orthonormal factors and the spectrum."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Bools, Floats, Ints
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.alternation import algebra
from arraywise_plugins.lts_rsvd.alternation.basis import Basis
from arraywise_plugins.lts_rsvd.alternation.blocks import AxisFit, residuals_of
from arraywise_plugins.lts_rsvd.spread import CONSISTENCY
from arraywise_plugins.lts_rsvd.tall import Tall, pick

_TERMS_PAST_THE_RANK = 7
_WIDEST_SCREE = 300


@dataclass(frozen=True)
class Factors:
    u: Floats
    d: Floats
    v: Floats
    row_center: Floats
    column_center: Floats
    """The centre is their sum. A grand one is in the rows'."""
    scale: Floats
    """What each row was divided by: `u / scale` is orthonormal."""
    unit: float
    """The size in d of one standardised unit."""

    @classmethod
    def of(
        cls, features: AxisFit, samples: AxisFit, sound: Bools, tall: Tall, options: LtsOptions
    ) -> "Factors":
        left, right, row_unit = features.markers, samples.markers, tall.features.unit
        unit = 1.0 if options.scale else float(row_unit[0])
        row_center = tall.features.shift + row_unit * features.level
        column_center = tall.samples.shift + unit * samples.level
        if options.center in ("row", "both"):
            # The centre is the mean of the sound columns, not of all.
            mean, level = right[sound].mean(axis=0), column_center[sound].mean()
            row_center, right = row_center + row_unit * (left @ mean) + level, right - mean
            column_center = column_center - level
        elif options.center != "column":
            row_center, column_center = row_center + column_center[0], 0 * column_center

        # Data of lower rank than was asked for get terms of size zero.
        if lacking := (options.rank or max(left.shape[1], 1)) - left.shape[1]:
            left, right = (np.pad(part, ((0, 0), (0, lacking))) for part in (left, right))
        (u, first), (v, second) = np.linalg.qr(left), np.linalg.qr(right)
        inner_u, d, inner_v = np.linalg.svd(first @ second.T)
        u, v = u @ inner_u, v @ inner_v.T
        sizes = np.abs(u)
        # The largest entry of each column of u is positive; the first, if some tie.
        largest = np.argmax(sizes >= sizes.max(axis=0) * (1 - 1e-6), axis=0)
        sign = np.sign(u[largest, np.arange(len(d))])
        scale = row_unit / unit
        return cls(
            u * sign * scale[:, None], d * unit, v * sign, row_center, column_center, scale, unit
        )


class Spectrum(NamedTuple):
    d: Floats
    share: Floats


def scree(basis: Basis, tall: Tall, factors: Factors, rows: Bools, columns: Bools) -> Spectrum:
    """The singular values of the sound rows and columns, scaled up to the whole matrix.

    Those past the rank come from the residuals of the cells that were kept.
    """
    rows, columns = (sound if sound.any() else ~sound for sound in (rows, columns))
    size, rank = len(rows) * len(columns), len(factors.d)
    left = np.linalg.qr((factors.u / factors.scale[:, None])[rows]).R
    right = np.linalg.qr(factors.v[columns]).R
    fitted = np.linalg.svdvals((left * factors.d) @ right.T) / factors.unit
    fitted = np.append(fitted, np.zeros(rank - len(fitted)))
    fitted *= np.sqrt(size / rows.sum() / columns.sum())

    tall_rows, tall_columns = (columns, rows) if tall.is_transposed else (rows, columns)
    cells = pick(tall_columns, _WIDEST_SCREE)
    tall.blocks.assign(sound=tall_rows)
    gram, count = tall.blocks.sum(_residual_gram, basis, cells)
    squares = np.maximum(np.linalg.eigvalsh(gram)[::-1], 0) * size / max(count, 1) / CONSISTENCY
    extra = min(_TERMS_PAST_THE_RANK, max(len(cells) - rank - basis.rows_have_level, 0))
    d = np.concatenate([fitted, np.minimum(np.sqrt(squares[:extra]), fitted[-1])])
    total = np.sum(fitted**2) + squares.sum()
    return Spectrum(d * factors.unit, d**2 / max(total, size * tall.floor**2))


def _residual_gram(block: Block, basis: Basis, cells: Ints) -> tuple[Floats, int]:
    sound = block.state["sound"]
    residuals, kept = residuals_of(block, basis, sound), block.state["kept"][sound]
    algebra.kept_values(residuals, kept)
    if len(cells) < residuals.shape[1]:
        residuals, kept = residuals.take(cells, axis=1), kept.take(cells, axis=1)
    return residuals.T @ residuals, int(np.count_nonzero(kept))
