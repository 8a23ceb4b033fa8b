"""Low-rank matrices with known damage, for the tests of the robust SVD."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Contaminated:
    x: np.ndarray
    signal: np.ndarray
    cells: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    rank: int

    @property
    def good(self):
        return np.ix_(~self.rows, ~self.columns)

    def error(self, fitted):
        return np.linalg.norm((fitted - self.signal)[self.good])

    def oracle_error(self):
        """Of least squares on the clean cells, by filling and truncating from the truth."""
        y = np.where(self.cells, np.nan, self.x)[self.good]
        fitted = truth = self.signal[self.good]
        for _ in range(12):
            u, d, vt = np.linalg.svd(np.where(np.isnan(y), fitted, y), full_matrices=False)
            fitted = (u * d)[:, : self.rank] @ vt[: self.rank]
        return np.linalg.norm(fitted - truth)


def contaminated(
    shape=(400, 50), rank=3, cells=0, rows=0, columns=0, shifted=True, gaps=0.15, noise=1, seed=0
):
    rng, (n, p) = np.random.default_rng(seed), shape
    signal = rng.normal(size=(n, rank)) * np.linspace(3, 1.5, rank) @ rng.normal(size=(rank, p))
    x = signal + noise * rng.normal(size=shape)
    bad_cells = rng.random(shape) < cells
    x[bad_cells] += rng.uniform(10, 20, bad_cells.sum())
    bad_rows, bad_columns = rng.permutation(n) < rows * n, rng.permutation(p) < columns * p
    x[:, bad_columns] += 8 * rng.normal(size=(n, 1 if shifted else bad_columns.sum()))
    x[bad_rows] += 8 * rng.normal(size=(1 if shifted else bad_rows.sum(), p))
    x[rng.random(shape) < gaps] = np.nan
    return Contaminated(x, signal, bad_cells, bad_rows, bad_columns, rank)
