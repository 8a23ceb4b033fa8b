"""Iclust with r = 2."""

import numpy as np

from arraywise_core import Array, Clustering, Context, Matrix
from arraywise_plugins.iclust import PairwiseOptions
from arraywise_plugins.iclust.binning import Ranks


def cluster_by_pairs(matrix: Matrix, options: PairwiseOptions, context: Context) -> Clustering:
    signs = np.ones(matrix.shape[0])
    if options.input_kind == "profiles":
        scores = Ranks.of(matrix.values).normal_scores()
        correlation = scores @ scores.T
        s = -0.5 * np.log2(1 - np.minimum(correlation**2, 0.99))
    else:
        s = np.nan_to_num(matrix.values * (-1 if options.input_kind == "distance" else 1))
    k = options.k or min(len(s), 5)
    temperature = options.temperature or float(s.std() or 1) / 12
    q = np.eye(k)[s[:, context.rng().choice(len(s), k, replace=False)].argmax(axis=1)] + 1e-9
    for _ in range(50):
        sizes = q.sum(axis=0)
        to_cluster = s @ q / sizes
        within = (q * to_cluster).sum(axis=0) / sizes
        exponent = np.log(sizes) + (2 * to_cluster - within) / temperature
        q = np.exp(exponent - exponent.max(axis=1, keepdims=True)) + 1e-12
        q /= q.sum(axis=1, keepdims=True)
    if options.input_kind == "profiles":
        signs = correlation[np.arange(len(s)), to_cluster.argmax(axis=0)[q.argmax(axis=1)]]
    mean_similarity = float(within @ sizes / len(s))
    information = float((q * np.log(q / q.mean(axis=0))).sum() / len(s))
    return Clustering(
        q,
        values={
            "temperature": temperature,
            "mean_similarity": mean_similarity,
            "information": information / np.log(2),
            "objective": mean_similarity - temperature * information,
        },
        arrays={"sign": Array(np.where(signs < 0, -1.0, 1.0), ("row",))},
    )
