"""A graph's leading eigenvectors: they seed the search, and their gaps count the clusters."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from arraywise_core import Floats, Ints
from arraywise_plugins.iclust.arrays import Singles

MOST_VECTORS = 64
_SPARE_VECTORS = 6
_KRYLOV_STEPS = 8
_LLOYD_ROUNDS = 10


class Spectrum(NamedTuple):
    values: Floats
    """Descending."""
    vectors: Singles

    @classmethod
    def of(cls, graph: csr_array, count: int, rng: np.random.Generator) -> "Spectrum":
        """By block Krylov steps, which unlike Lanczos find every copy of a repeated eigenvalue."""
        items, count = graph.shape[0], min(count, MOST_VECTORS)
        width = count + _SPARE_VECTORS
        if items <= width * _KRYLOV_STEPS:
            values, vectors = np.linalg.eigh(graph.toarray())
            return cls(values[::-1][:count].astype(float), vectors[:, ::-1][:, :count])
        basis, image = np.empty((2, items, width * _KRYLOV_STEPS), np.float32)
        block = rng.standard_normal((items, width), np.float32)
        for done in range(0, basis.shape[1], width):
            # A little noise keeps the block of full rank when the graph has few eigenvalues.
            block = block + np.float32(1e-4 / items**0.5) * (rng.random(block.shape, np.float32))
            for _ in range(2):
                block = _orthonormal(block - basis[:, :done] @ (basis[:, :done].T @ block))
            basis[:, done : done + width] = block
            image[:, done : done + width] = block = graph @ block
        values, rotation = np.linalg.eigh(basis.T @ image)
        return cls(values[::-1][:count].astype(float), basis @ rotation[:, ::-1][:, :count].copy())

    def fall(self, first: int, last: int) -> float:
        """From one eigenvalue to a later one, counting from 1, as far as they are known."""
        known = self.values[first - 1 : last]
        return float(known[0] - known[-1]) if len(known) else 0.0

    def gap(self, k: int) -> float:
        """How much better the graph parts into k clusters than into one more."""
        return self.fall(k, k + 1)

    def best_k(self) -> int:
        """At the widest gap. A division whose eigenvalue is negative cuts more than it keeps."""
        sizes = (k for k in range(2, len(self.values)) if self.values[k - 1] > 0)
        return max(sizes, key=self.gap, default=min(2, len(self.vectors)))

    def agrees(self, other: "Spectrum", k: int) -> bool:
        """Whether each of this graph's k leading divisions is mostly one of the other's too."""
        overlap = self.vectors[:, :k].T @ other.vectors[:, :k]
        return bool(np.linalg.svd(overlap, compute_uv=False).min() ** 2 > 0.5)

    def seed_labels(self, k: int, rng: np.random.Generator) -> Ints:
        """k-means on the directions of the items' leading coordinates. No cluster is empty."""
        points = self.vectors[:, :k]
        points = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-20)
        centres = points[_spread_out(points, k, rng)]
        for _ in range(_LLOYD_ROUNDS):
            labels = (points @ centres.T - 0.5 * (centres**2).sum(axis=1)).argmax(axis=1)
            sizes = np.bincount(labels, minlength=k)
            members = (np.ones(len(labels), np.float32), labels, np.arange(len(labels) + 1))
            sums = csr_array(members, (len(labels), k)).T @ points
            centres = (sums / np.maximum(sizes, 1)[:, None]).astype(np.float32)
        for empty in np.flatnonzero(sizes == 0):
            labels[rng.choice(np.flatnonzero(labels == np.bincount(labels).argmax()))] = empty
        return np.asarray(labels, np.int64)


def _orthonormal(block: Singles) -> Singles:
    doubles = block.astype(np.float64)
    values, vectors = np.linalg.eigh(doubles.T @ doubles)
    return np.asarray(doubles @ (vectors / np.sqrt(np.maximum(values, 1e-30))), np.float32)


def _spread_out(points: Singles, k: int, rng: np.random.Generator) -> list[int]:
    """Greedy k-means++ on unit vectors."""
    chosen, distances = [], np.full(len(points), 2.0)
    for _ in range(k):
        cumulative = np.cumsum(distances + 1e-12)
        candidates = np.searchsorted(cumulative, rng.random(4) * cumulative[-1])
        options = np.clip(1 - points[candidates] @ points.T, 0, distances)
        best = options.sum(axis=1).argmin()
        chosen.append(int(candidates[best]))
        distances = options[best]
    return chosen
