"""Mutual information and Iclust beside their peers: quality, time and memory."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.metrics import adjusted_mutual_info_score as agreement
from sklearn.metrics import adjusted_rand_score as agreement_of_pairs

import arraywise as aw
from arraywise_core import Matrix
from arraywise_engine.enrichment import Annotations, enrichment
from arraywise_engine.threads import usable_cores
from common import has_r_package, load, peak_memory, print_table, r_peer, run_sections, timed

Method = Callable[[np.ndarray, int, int], np.ndarray]
KS, SEEDS = (5, 10, 15, 20), range(5)
GASCH = "gasch2000_stress"


def unit_rows(x: np.ndarray) -> np.ndarray:
    centred = np.nan_to_num(x - np.nanmean(x, axis=1, keepdims=True))
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)


def ours(x: np.ndarray, k: int, seed: int, **options: object) -> np.ndarray:
    return aw.cluster(x, k, seed=seed, assign_all=True, **options).labels


def peer(make: Callable[[int, int], object]) -> Method:
    def labels(x: np.ndarray, k: int, seed: int) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            return make(k, seed).fit_predict(unit_rows(x))

    return labels


PEERS = {
    "k-means": peer(lambda k, seed: KMeans(k, n_init=10, random_state=seed)),
    "Ward": peer(lambda k, _: AgglomerativeClustering(k)),
    "average linkage": peer(
        lambda k, _: AgglomerativeClustering(k, linkage="average", metric="cosine")
    ),
    "spectral": peer(
        lambda k, seed: SpectralClustering(k, affinity="nearest_neighbors", random_state=seed)
    ),
}


def annotations_of(x: pd.DataFrame, pairs: object) -> Annotations:
    return Annotations.match(pairs, Matrix(x.to_numpy(), tuple(x.index)), "rows")


def go_terms(data: Path, x: pd.DataFrame) -> Annotations:
    """Terms on more than one of the genes, and on under a tenth of them."""
    go = pd.read_csv(data / "yeast_go_propagated.tsv.gz", sep="\t")
    go = go[go.ORF.isin(x.index)]
    genes = go.go_id.map(go.go_id.value_counts())
    go = go[(genes > 1) & (genes < 0.1 * len(x))]
    return annotations_of(x, zip(go.ORF, go.go_id, strict=True))


def coherence(annotations: Annotations, found: list[np.ndarray]) -> float:
    each = (enrichment(annotations, c, c.max() + 1).arrays["coherence"].values for c in found)
    return float(100 * np.mean([np.nanmean(shares) for shares in each]))


@cache
def scorer(data: Path) -> Callable[..., list[float]]:
    esr, stocks = load(data, "gasch2000_esr"), load(data, "sp500_logreturns").iloc[:, :273]
    sectors = pd.read_csv(data / "sp500.stocks.tsv", sep="\t", index_col=0).gics_sector
    sectors = sectors[stocks.index]
    genes = pd.read_csv(data / "spellman1998_cellcycle.genes.tsv", sep="\t", index_col=0)
    cycle = load(data, "spellman1998_cellcycle").loc[genes.peak_phase.dropna().index]
    cycle = cycle[cycle.count(axis=1) >= 10]
    go, by_sector = go_terms(data, esr), annotations_of(stocks, sectors.items())

    def score(method: Method, seeds: range = SEEDS) -> list[float]:
        def runs(x: pd.DataFrame, ks: tuple[int, ...] = KS) -> list[np.ndarray]:
            return [method(x.to_numpy(), k, seed) for k in ks for seed in seeds]

        of_stocks, phases = runs(stocks), genes.peak_phase[cycle.index]
        return [
            coherence(go, runs(esr)),
            coherence(by_sector, of_stocks),
            float(np.mean([agreement(sectors, labels) for labels in of_stocks])),
            float(np.mean([agreement(phases, labels) for labels in runs(cycle, (5,))])),
        ]

    return score


QUALITY = ["method", "ESR coherence", "stocks coherence", "stocks AMI", "Spellman phases AMI"]


def quality(data: Path) -> None:
    """Means over k = 5, 10, 15 and 20 (5 for the phases) and five seeds."""
    peers = {name: scorer(data)(method) for name, method in PEERS.items()}
    rows = [[name, *scores] for name, scores in peers.items()]
    rows.append(["target: the best peer", *map(max, zip(*peers.values(), strict=True))])
    rows.append(["iclust-pairwise", *scorer(data)(ours)])
    print_table(QUALITY, rows)


def variants(data: Path) -> None:
    """What each default is worth, on one seed."""
    options = {
        "iclust-pairwise, normalize=False": {"normalize": False},
        "iclust-pairwise, opposite=together": {"opposite": "together"},
        "iclust-pairwise, similarity=correlation": {"similarity": "correlation"},
        "iclust-triplet": {"method": "iclust-triplet"},
    }
    score = partial(scorer(data), seeds=range(1))
    print_table(QUALITY, ([name, *score(partial(ours, **o))] for name, o in options.items()))


def modules(
    sizes: list[int], samples: int, noise: float, seed: int, shapes: tuple = (np.positive,)
) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    factors = rng.normal(size=(len(sizes), samples))
    x = np.array([shapes[i % len(shapes)](factors[m]) for i, m in enumerate(truth)])
    return x / x.std(axis=1, keepdims=True) + rng.normal(0, noise, x.shape), truth


def pairwise_independent(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Twelve groups of the four rows (a u + b v) mod 3, with noise added."""
    rng = np.random.default_rng(seed)
    x = np.array([(0, 1), (1, 0), (1, 1), (1, 2)]) @ rng.integers(3, size=(12, 2, 173)) % 3
    return np.concatenate(x + rng.normal(0, 0.2, x.shape)), np.repeat(np.arange(12), 4)


def planted(_: Path) -> None:
    """Adjusted mutual information with the planted groups, over three draws."""
    curves = (np.square, np.abs, lambda t: np.sin(3 * t), lambda t: np.cos(2 * t))
    cases = {
        "non-monotone (target 0.9)": partial(modules, [40] * 5, 173, 0.3, shapes=curves),
        "pairwise independent (target 0.9, by triplets)": pairwise_independent,
        "mixed signs": partial(modules, [40] * 5, 60, 1, shapes=(np.positive, np.negative)),
        "12 samples": partial(modules, [50] * 5, 12, 0.6),
        "sizes 200 to 6": partial(modules, [200, 100, 50, 25, 12, 6], 24, 0.6),
        "weak signal": partial(modules, [50] * 6, 100, 3),
    }
    methods = {**PEERS, "iclust-pairwise": ours}
    methods["iclust-triplet"] = partial(ours, method="iclust-triplet")

    def row(name: str) -> Iterator[object]:
        draws = [cases[name](seed=seed) for seed in range(3)]
        yield name
        for method in methods.values():
            yield round(np.mean([agreement(y, method(x, y.max() + 1, 0)) for x, y in draws]), 2)

    print_table(["data", *methods], (list(row(name)) for name in cases))


def regulon_score(labels: pd.Series, known: pd.DataFrame) -> float:
    """The harmonic mean of the best Jaccard overlaps both ways, in sets of five or more genes."""
    sets = pd.crosstab(known.index, known.iloc[:, 0].to_numpy()).reindex(labels.index, fill_value=0)
    truth = np.unique((sets.loc[:, (sets > 0).sum() >= 5] > 0).to_numpy(), axis=1)
    found = pd.get_dummies(labels).drop(columns=-1, errors="ignore").to_numpy()[truth.any(axis=1)]
    truth, found = truth[truth.any(axis=1)] * 1.0, found[:, found.sum(axis=0) >= 5] * 1.0
    both = found.T @ truth
    jaccard = both / (found.sum(axis=0)[:, None] + truth.sum(axis=0) - both)
    return float(2 / (1 / jaccard.max(axis=0).mean() + 1 / jaccard.max(axis=1).mean()))


def defaults(data: Path) -> None:
    """What is found with k left to the data: on E. coli, on Gasch, and on Gasch shuffled."""
    ecoli, gasch = load(data, "ecoli_precise"), load(data, GASCH)
    known = pd.read_csv(data / "ecoli_precise.regulons.tsv", sep="\t", index_col=0)
    shuffled = np.random.default_rng(0).permuted(gasch.to_numpy(), axis=1)
    cases = {"E. coli": (ecoli, None), "E. coli, k = 100": (ecoli, 100), "Gasch": (gasch, None)}
    rows = []
    for name, (x, k) in (cases | {"Gasch, shuffled": (shuffled, None)}).items():
        c, seconds = timed(partial(aw.cluster, x, k))
        score = regulon_score(c.labels, known) if x is ecoli else ""
        stability = np.nanmedian(c.stability) if c.k else ""
        rows.append([name, c.k, int((c.labels < 0).sum()), stability, score, seconds])
    print_table(["data", "k", "in no cluster", "median stability", "regulon F", "s"], rows)


def information(data: Path) -> None:
    x, rng = load(data, GASCH).to_numpy(), np.random.default_rng(0)
    complete = np.nan_to_num(x)
    seconds = timed(lambda: aw.mutual_information(x), 4)[1]
    reference = timed(lambda: np.corrcoef(complete), 4)[1]
    shuffled = aw.mutual_information(rng.permuted(x[:2000], axis=1))
    rows = [
        ["all pairs of Gasch, s", seconds, ""],
        ["numpy.corrcoef, s", reference, ""],
        ["ratio", seconds / reference, "at most 3"],
        ["million pairs a second", comb(len(x), 2) / seconds / 1e6, ""],
        ["shuffled mean, bits", np.nanmean(shuffled[np.triu_indices(2000, 1)]), "within 0.01 of 0"],
    ]
    print_table(["figure", "measured", "target"], rows)

    long = rng.normal(size=(200, 9000))
    reference = timed(lambda: np.corrcoef(long), 9)[1]
    cases = {"complete": long, "5% gaps": with_gaps(long.copy())}
    times_of_long = {
        name: timed(partial(aw.mutual_information, one), 9)[1] for name, one in cases.items()
    }
    print_table(
        ["200 x 9,000", "s", "times numpy.corrcoef", "target"],
        ([name, t, t / reference, "at most 6"] for name, t in times_of_long.items()),
    )

    def seconds_at(samples: int) -> float:
        x = rng.normal(size=(3000, samples))
        x[rng.random(x.shape) < 0.03] = np.nan
        return timed(lambda: aw.mutual_information(x), 3)[1]

    times = {samples: seconds_at(samples) for samples in (125, 250, 500, 1000, 2000)}
    print_table(
        ["samples, in 3000 rows", "s", "times that for 125", "target: at most"],
        ([n, t, t / times[125], n // 125] for n, t in times.items()),
    )


def scale(data: Path) -> None:
    gasch, esr = load(data, GASCH).to_numpy(), load(data, "gasch2000_esr").to_numpy()
    by_triplets = partial(aw.cluster, k=20, method="iclust-triplet")
    by_triplets(esr[:100])
    large, truth = modules([1000] * 20, 200, 2, seed=0)
    (result, large_seconds), peak = peak_memory(lambda: timed(lambda: aw.cluster(large, 20)))
    on_esr, esr_seconds = timed(lambda: by_triplets(esr))
    on_gasch, gasch_seconds = timed(lambda: by_triplets(gasch))
    rows = [
        ["Gasch to 20 clusters, s", timed(lambda: aw.cluster(gasch, 20), 2)[1], "see wgcna"],
        ["20,000 x 200, s", large_seconds, ""],
        ["20,000 x 200, GB", peak / 1e9, "under 4"],
        ["20,000 x 200, AMI", agreement(truth, result.labels), ""],
        [f"triplets on ESR (exact: {on_esr.exact}), s", esr_seconds, "at most 20"],
        [f"triplets on Gasch (exact: {on_gasch.exact}), s", gasch_seconds, "runs"],
        ["its sampling error over <s>", on_gasch.sampling_error / on_gasch.mean_similarity, ""],
    ]
    print_table(["figure", "measured", "target"], rows)


CURVES = (np.square, np.abs, lambda t: np.cos(2 * t))
# For each kind of module: its size, its noise, and the functions of its factor that members follow.
KINDS = {
    "300 items": (300, 0.8, (np.positive,)),
    "300 items, weak": (300, 1.6, (np.positive,)),
    "30 items": (30, 0.8, (np.positive,)),
    "30 items, weak": (30, 1.2, (np.positive,)),
    "10 items": (10, 0.8, (np.positive,)),
    "5 items, tight": (5, 0.4, (np.positive,)),
    "30 items of either sign": (30, 0.6, (np.positive, np.negative)),
    "30 items, 3 of them U-shaped": (30, 0.25, (np.square, *[np.positive] * 9)),
    "30 items on three curves": (30, 0.3, CURVES),
}


def with_gaps(x: np.ndarray) -> np.ndarray:
    x[np.random.default_rng(0).random(x.shape) < 0.05] = np.nan
    return x


def approximation(_: Path, items: int = 16_000, samples: int = 60) -> None:
    """Modules of each kind among unrelated items: the mean best Jaccard overlap with a cluster."""
    parts, truth = [], []
    for seed, (size, noise, shapes) in enumerate(KINDS.values()):
        x, y = modules([size] * (items // 16 // size), samples, noise, seed, shapes)
        truth.append(np.arange(len(y)).reshape(-1, size) + sum(map(len, parts)))
        parts.append(x)
    members = sum(map(len, parts))
    x = with_gaps(
        np.vstack([*parts, np.random.default_rng(99).normal(size=(items - members, samples))])
    )

    def column(exact_items: int) -> list[float]:
        c, seconds = timed(lambda: aw.cluster(x, exact_items=exact_items))

        def overlap(rows: np.ndarray) -> float:
            both = np.bincount(c.labels[rows] + 1, minlength=c.k + 1)[1:]
            return float(np.max(both / (c.sizes + len(rows) - both)))

        overlaps = [float(np.mean([*map(overlap, kind)])) for kind in truth]
        return [*overlaps, np.mean(c.labels[members:] >= 0), np.median(c.stability), seconds]

    names = [*KINDS, "share of the unrelated in a cluster", "median stability", "s"]
    rows = zip(names, column(items), column(1), strict=True)
    print_table([f"{items:,} x {samples}", "all pairs", "candidates"], rows)


def large_table(items: int, module_size: int) -> tuple[np.ndarray, np.ndarray]:
    """60 samples with gaps. A fifth of the items are unrelated, or with a size of 0 all."""
    rng, count = np.random.default_rng(0), module_size and items * 4 // 5 // module_size
    truth, x = np.repeat(np.arange(count), module_size), rng.normal(0, 0.8, (items, 60))
    x[: len(truth)] += rng.normal(size=(count, 60))[truth]
    return with_gaps(x), truth


def timed_tables(sizes: tuple[int, ...]) -> None:
    aw.cluster(large_table(600, 50)[0], 6, exact_items=1)

    def rows() -> Iterator[list[object]]:
        for name, k in (
            ("8 modules", None),
            ("8 modules", 8),
            ("modules of 50", None),
            ("noise", None),
        ):
            for items in sizes:
                x, truth = large_table(items, {"8 modules": items // 10, "noise": 0}.get(name, 50))
                (c, seconds), peak = peak_memory(partial(timed, partial(aw.cluster, x, k)))
                placed = np.flatnonzero(c.labels[: len(truth)] >= 0)
                scores = ["", ""]
                if len(placed):
                    share = len(placed) / len(truth)
                    scores = [share, agreement_of_pairs(truth[placed], c.labels[placed])]
                yield [name, k or "chosen", items, c.k, *scores, seconds, (peak + x.nbytes) / 1e9]
                del c

    print_table(
        ["data", "k", "items", "clusters", "members placed", "their ARI", "s", "GB"], rows()
    )


def growth(_: Path) -> None:
    """Target: four times the items take at most six times the time."""
    timed_tables((15_000, 60_000))


def half_a_million(_: Path) -> None:
    """Target: 3 minutes and 4 GB on two cores."""
    timed_tables((500_000,))


def information_peers(data: Path) -> None:
    x = load(data, GASCH).dropna().to_numpy()
    seconds = timed(lambda: aw.mutual_information(x), 3)[1]
    rows = [["arraywise", seconds, "", ""]]
    for package, call, target in (
        ("parmigene", ("parmigene", x), ""),
        ("fastGeneMI", ("fast_gene_mi", x, usable_cores()), "over 10"),
    ):
        theirs = r_peer("clustering", *call)[1] if has_r_package(package) else None
        rows.append(
            [package, theirs or "not installed", theirs / seconds if theirs else "", target]
        )
    print_table([f"the {len(x)} complete rows of Gasch", "s", "times ours", "target"], rows)


def wgcna(data: Path) -> None:
    if not has_r_package("WGCNA"):
        print("WGCNA is not installed.")
        return
    x = load(data, GASCH)
    go = go_terms(data, x)
    modules_found, theirs = r_peer("clustering", "wgcna", x, usable_cores())
    labels = modules_found.ravel().astype(int)
    result, seconds = timed(lambda: aw.cluster(x.to_numpy(), 20), 2)
    print_table(
        ["Gasch", "s", "times ours", "target", "clusters", "GO coherence"],
        [
            ["iclust-pairwise", seconds, "", "", 20, coherence(go, [result.labels])],
            [
                "blockwiseModules",
                theirs,
                theirs / seconds,
                "at least 5",
                len(set(labels)),
                coherence(go, [labels]),
            ],
        ],
    )


if __name__ == "__main__":
    sections = (quality, planted, defaults, information, scale, approximation, growth)
    sections += (half_a_million, variants, information_peers, wgcna)
    run_sections(__doc__, {section.__name__: section for section in sections})
