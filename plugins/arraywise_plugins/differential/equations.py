"""Kernels that solve Henderson's mixed-model equations for each row's observed cells.

`columns` has a row for each coefficient, and `prior` is the precision of each. With `blocks`, every
column is taken about its weighted mean in each block, which fits the blocks without columns.
"""

import math

import numpy as np

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.jit import kernel, summing_kernel


@summing_kernel
def _dot(first: Floats, i: int, second: Floats, j: int) -> float:
    total = 0.0
    for k in range(first.shape[1]):
        total += first[i, k] * second[j, k]
    return total


@kernel
def _whiten(vectors: Floats, roots: Floats, shares: Floats, blocks: Ints, means: Floats) -> None:
    """In place: about the blocks' means, and times the roots of the cells' weights."""
    for i in range(len(vectors)):
        if len(blocks):
            means[:] = 0
            for j in range(len(blocks)):
                means[blocks[j]] += shares[j] * vectors[i, j]
            for j in range(len(blocks)):
                vectors[i, j] -= means[blocks[j]]
        for j in range(len(roots)):
            vectors[i, j] *= roots[j]


@kernel
def _weigh(
    seen: Bools, precisions: Floats, blocks: Ints, roots: Floats, shares: Floats, totals: Floats
) -> None:
    """Fill in the root of each cell's weight, its share of its block's, and each block's."""
    totals[:] = 0
    for j in range(len(seen)):
        roots[j] = math.sqrt(precisions[j]) * seen[j]
    for j in range(len(blocks)):
        totals[blocks[j]] += roots[j] ** 2
    for j in range(len(blocks)):
        shares[j] = roots[j] ** 2 / totals[blocks[j]] if seen[j] else 0.0


@kernel
def _orthonormalise(axes: Floats, prior: Floats, root: Floats) -> None:
    """Gram and Schmidt's process on the first of `axes`, each with its prior as one more cell.
    `root.T @ root` is then the inverse of the equations."""
    root[:] = 0
    for i in range(len(prior)):
        root[i, i] = 1
        for k in range(i):
            along = _dot(axes, i, axes, k)
            for m in range(k + 1):
                along += prior[m] * root[i, m] * root[k, m]
            for j in range(axes.shape[1]):
                axes[i, j] -= along * axes[k, j]
            for m in range(k + 1):
                root[i, m] -= along * root[k, m]
        square = _dot(axes, i, axes, i)
        for m in range(i + 1):
            square += prior[m] * root[i, m] ** 2
        scale = 1 / math.sqrt(square)
        for j in range(axes.shape[1]):
            axes[i, j] *= scale
        for m in range(i + 1):
            root[i, m] *= scale


@kernel
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@kernel
def explain(
    seen: Bools,
    precisions: Floats,
    columns: Floats,
    prior: Floats,
    blocks: Ints,
    by_columns: Floats,
    by_blocks: Floats,
) -> None:
    """For each row, the square roots of what the columns and the blocks take off its precision."""
    roots, shares, totals = np.zeros(seen.shape[1]), np.zeros(len(blocks)), np.zeros(len(blocks))
    root = np.zeros((len(prior), len(prior)))
    for row in range(len(seen)):
        axes = by_columns[row]
        _weigh(seen[row], precisions, blocks, roots, shares, totals)
        _copy(columns, axes)
        _whiten(axes, roots, shares, blocks, totals)
        _orthonormalise(axes, prior, root)
        for i in range(len(axes)):
            for j in range(len(roots)):
                axes[i, j] *= roots[j]
        for j in range(len(blocks)):
            by_blocks[row, j] = roots[j] * math.sqrt(shares[j])


@kernel
def solve(
    values: Floats,
    order: Ints,
    precisions: Floats,
    columns: Floats,
    prior: Floats,
    blocks: Ints,
    asked: Floats,
    fits: tuple[Floats, Floats, Floats, Floats, Floats, Floats, Floats],
) -> None:
    """Fill in `fits`, the fields of `RowFits`. The probes follow the coefficients in `columns`,
    and `asked` has a row for each combination. A row with the gaps of the one before it in
    `order` reuses its equations."""
    coefficients, pulls, pull_variance, squares, df, covariance, probed = fits
    size, count, fixed, probes = values.shape[1], len(prior), asked.shape[1], probed.shape[1]
    seen, roots, cells = np.zeros(size, np.bool_), np.zeros(size), np.zeros((1, size))
    shares, totals = np.zeros(len(blocks)), np.zeros(len(blocks))
    axes, root, solution = np.zeros(columns.shape), np.zeros((count, count)), np.zeros(count)
    reach, across = np.zeros((len(asked), count)), np.zeros((probes, count))
    last = -1
    for row in order:
        is_new = last < 0
        for j in range(size):
            is_seen = not math.isnan(values[row, j])
            is_new |= is_seen != seen[j]
            seen[j], cells[0, j] = is_seen, values[row, j] if is_seen else 0.0
        if is_new:
            _weigh(seen, precisions, blocks, roots, shares, totals)
            spare = float(np.count_nonzero(seen) - np.count_nonzero(totals) - fixed)
            _copy(columns, axes)
            _whiten(axes, roots, shares, blocks, totals)
            _orthonormalise(axes, prior, root)
            for j in range(size):
                pull_variance[row, j] = 1 - shares[j] if len(blocks) else 1.0
            for i in range(count):
                for j in range(size):
                    pull_variance[row, j] -= axes[i, j] ** 2
                # A coefficient that the cells cannot tell keeps its prior, and costs no freedom.
                for m in range(fixed):
                    spare += prior[m] * root[i, m] ** 2
                for a in range(len(asked)):
                    reach[a, i] = _dot(asked, a, root, i)
                for a in range(probes):
                    across[a, i] = _dot(axes, count + a, axes, i)
            for j in range(size):
                pull_variance[row, j] *= roots[j] ** 2
            df[row] = round(spare)
            for a in range(len(asked)):
                for b in range(len(asked)):
                    covariance[row, a, b] = _dot(reach, a, reach, b)
            for a in range(probes):
                for b in range(a + 1):
                    whole = _dot(axes, count + a, axes, count + b)
                    probed[row, a, b] = probed[row, b, a] = whole - _dot(across, a, across, b)
        else:
            df[row] = df[last]
            for j in range(size):
                pull_variance[row, j] = pull_variance[last, j]
            _copy(covariance[last], covariance[row])
            _copy(probed[last], probed[row])
        last = row

        _whiten(cells, roots, shares, blocks, totals)
        solution[:] = 0
        # The second pass takes back what the vague prior shrank.
        for _ in range(2):
            for i in range(count):
                along = _dot(cells, 0, axes, i)
                for m in range(fixed, i + 1):
                    along -= root[i, m] * solution[m]
                for j in range(size):
                    cells[0, j] -= along * axes[i, j]
                for m in range(i + 1):
                    solution[m] += along * root[i, m]
        squares[row] = _dot(cells, 0, cells, 0)
        for m in range(count):
            if m < fixed:
                coefficients[row, m] = solution[m]
            else:
                squares[row] += solution[m] ** 2
        for j in range(size):
            pulls[row, j] = cells[0, j] * roots[j]
