"""Ordinary experiments with a planted answer: the defaults beside the tool that a lab would use.

Each figure is a mean over five draws. The designs for imputation are in imputation.py.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

import arraywise as aw
from common import has_r_package, print_table, r_peer, run_sections

DRAWS = 5
Generator = np.random.Generator
Scores = tuple[float, float]
"""Ours, and the usual tool's."""


def log_intensities(rng: Generator, features: int, samples: int) -> np.ndarray:
    """Features that differ in level and in noise, with two weak patterns that all share."""
    patterns = rng.normal(0, 0.25, (features, 2)) @ rng.normal(size=(2, samples))
    noise = rng.lognormal(-1.1, 0.3, (features, 1))
    return rng.normal(23, 2.2, (features, 1)) + noise * (patterns + rng.normal(size=patterns.shape))


def changes(rng: Generator, features: int, changed: int, size: float) -> np.ndarray:
    """Up or down, in the first `changed` features."""
    sizes = size * rng.uniform(0.6, 1.4, features) * rng.choice([-1, 1], features)
    return np.where(np.arange(features) < changed, sizes, 0)


def plain_pca(x: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The samples' scores, and the fit."""
    center = np.nanmean(x, axis=1, keepdims=True)
    u, d, vt = np.linalg.svd(np.nan_to_num(x - center), full_matrices=False)
    return vt[:rank].T * d[:rank], center + u[:, :rank] * d[:rank] @ vt[:rank]


def share_explained(scores: np.ndarray, y: np.ndarray) -> float:
    return max(np.corrcoef(column, y)[0, 1] ** 2 for column in scores.T)


def few_treated_samples(rng: Generator, wild_share: float) -> Scores:
    treated = np.arange(24) < 3
    x = log_intensities(rng, 2500, 24) + np.outer(changes(rng, 2500, 80, 2), treated)
    x += 8 * (rng.random(x.shape) < wild_share)
    markers = aw.robust_svd(x).column_markers
    return share_explained(markers, treated), share_explained(plain_pca(x, 3)[0], treated)


def a_failed_run(rng: Generator) -> Scores:
    """For PCA, a sample stands out if it is 3.5 robust sd from the median on a leading score."""
    x = log_intensities(rng, 2500, 14)
    x[x[:, 6] < np.quantile(x[:, 6], 0.9), 6] = np.nan
    scores = plain_pca(x, 2)[0]
    spread = stats.median_abs_deviation(scores, scale="normal")
    far = (abs(scores - np.median(scores, axis=0)) > 3.5 * spread).any(axis=1)
    ours = aw.robust_svd(x).outlying_columns
    return tuple(np.flatnonzero(flags).tolist() == [6] for flags in (ours, far))


def k_means(x: np.ndarray, k: int | None = None) -> np.ndarray:
    """With each gap at its column's mean. Without `k`, the best silhouette up to 10."""
    x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    found = [
        KMeans(n, n_init=5, random_state=0).fit_predict(x) for n in ([k] if k else range(2, 11))
    ]
    return max(found, key=partial(silhouette_score, x))


def both_on_features(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return aw.cluster(x).labels, k_means(stats.zscore(x, axis=1))


def noise(rng: Generator) -> Scores:
    x = rng.normal(size=(1500, 18)) * rng.lognormal(0, 0.5, (1500, 1))
    return tuple(labels.max() + 1 for labels in both_on_features(x))


def modules_among_unrelated(rng: Generator) -> Scores:
    """The unrelated features count as one class, and so do those left in no cluster."""
    truth = np.concatenate([np.repeat(np.arange(6), [15, 25, 40, 60, 80, 120]), np.full(900, -1)])
    x = rng.normal(size=(len(truth), 36))
    x[truth >= 0] += 1.4 * rng.normal(size=(6, 36))[truth[truth >= 0]]
    return tuple(adjusted_rand_score(truth, labels) for labels in both_on_features(x))


def a_short_time_course(rng: Generator) -> Scores:
    shapes = np.array([[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [0, 3, 4, 3, 0], [0, 4, 1, 0, 0]])
    truth = rng.integers(len(shapes), size=600)
    x = rng.uniform(0.7, 1.5, (600, 1)) * shapes[truth] + rng.normal(0, 0.35, (600, 5))
    return tuple(adjusted_rand_score(truth, labels) for labels in both_on_features(x))


def classes_across_plexes(rng: Generator) -> Scores:
    kind, plex = np.arange(30) % 2, np.arange(30) // 6
    x = log_intensities(rng, 2000, 30) + np.outer(changes(rng, 2000, 150, 0.8), kind)
    x[(rng.random((2000, 5)) < 0.2)[:, plex]] = np.nan
    x = x[~np.isnan(x).all(axis=1)]
    found = aw.cluster(x, axis="columns", k=2).labels, k_means(x.T, 2)
    return tuple(adjusted_rand_score(kind, labels) for labels in found)


def discoveries(x: np.ndarray, **options: object) -> Iterator[np.ndarray]:
    """At a false discovery rate of 5%, between the halves. limma gets equal medians."""
    half = x.shape[1] // 2
    ours = aw.differential(x, ["a"] * half + ["b"] * half, **options).p_value
    limma = r_peer("differential", "limma", x - np.nanmedian(x, axis=0), half)[0][:, 1]
    for p in (ours, limma):
        found, tested = np.zeros(len(p), bool), ~np.isnan(p)
        found[tested] = stats.false_discovery_control(p[tested]) < 0.05
        yield found


def switched_off(rng: Generator) -> Scores:
    x = log_intensities(rng, 3000, 8)
    x[:200, :4] -= 6
    x[x + rng.normal(0, 0.5, x.shape) < np.quantile(x, 0.2)] = np.nan
    is_off = (np.arange(3000) < 200) & np.isnan(x[:, :4]).all(axis=1)
    kept = (~np.isnan(x)).sum(axis=1) >= 3
    return tuple(found[is_off[kept]].mean() for found in discoveries(x[kept]))


def one_poor_run(rng: Generator) -> Scores:
    x = log_intensities(rng, 3000, 8) + np.outer(changes(rng, 3000, 300, 1.3), np.arange(8) >= 4)
    x[:, 2] += rng.normal(0, 1.2, 3000)
    return tuple(found[:300].mean() for found in discoveries(x))


def technical_replicates(rng: Generator) -> Scores:
    """Three runs of each subject, and no change. limma is not told the subjects."""
    subject = np.arange(18) // 3
    x = log_intensities(rng, 3000, 6)[:, subject] + rng.normal(0, 0.15, (3000, 18))
    table = pd.DataFrame({"subject": [f"subject {number}" for number in subject]})
    return tuple(found.sum() for found in discoveries(x, covariates=table))


Design = tuple[str, str, Callable[[Generator], Scores]]
DESIGNS: dict[str, tuple[str, list[Design]]] = {
    "svd": (
        "PCA",
        [
            (
                "3 of 24 samples respond in 80 features",
                "r² with the best component",
                partial(few_treated_samples, wild_share=0),
            ),
            (
                "the same with 2% wild cells",
                "r² with the best component",
                partial(few_treated_samples, wild_share=0.02),
            ),
            ("a failed run", "share of draws in which it alone stands out", a_failed_run),
        ],
    ),
    "cluster": (
        "k-means",
        [
            ("noise", "clusters", noise),
            ("six modules among 900 unrelated features", "ARI", modules_among_unrelated),
            ("a time course of five points", "ARI", a_short_time_course),
            ("two classes of samples across five plexes", "ARI", classes_across_plexes),
        ],
    ),
    "differential": (
        "limma",
        [
            ("features switched off in one group", "power", switched_off),
            ("one poor run in eight", "power", one_poor_run),
            ("technical replicates, no change", "false discoveries", technical_replicates),
        ],
    ),
}


def section(name: str, _: Path) -> None:
    peer, designs = DESIGNS[name]
    if peer == "limma" and not has_r_package(peer):
        print("The R package limma is not installed, so these are left out.\n")
        return
    rows = (
        [design, measure, *np.mean([run(np.random.default_rng(s)) for s in range(DRAWS)], axis=0)]
        for design, measure, run in designs
    )
    print_table(["design", "measure", "arraywise", peer], rows)


if __name__ == "__main__":
    run_sections(__doc__, {name: partial(section, name) for name in DESIGNS})
