"""The test for differences: discoveries in real runs and in spike-ins beside peers, and speed."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import arraywise as aw
from arraywise_plugins.differential.levels import sample_levels
from common import has_r_package, load, peak_memory, print_table, r_peer, run_sections, timed

# Takes levelled log2 values and the size of the first group; gives differences and p-values.
Test = Callable[[np.ndarray, int], np.ndarray]

RATE = 0.05
PEERS = {
    "limma with trend": ("limma", "limma"),
    "limma with array weights": ("limma", "weighted"),
    "limpa": ("limpa", "limpa"),
    "proDA": ("proDA", "proda"),
}
RAMUS_DOSES = ((250, 2500), (500, 5000), (2500, 5000), (2500, 25000), (12500, 25000), (500, 50000))


def labels(x: np.ndarray, size: int) -> np.ndarray:
    return np.where(np.arange(x.shape[1]) < size, "first", "second")


def ours(x: np.ndarray, size: int) -> np.ndarray:
    result = aw.differential(x, labels(x, size))
    return np.column_stack([result.difference, result.p_value])


def in_r(peer: str, x: np.ndarray, size: int) -> np.ndarray:
    return r_peer("differential", peer, x, size)[0]


def on_completed(x: np.ndarray, size: int) -> np.ndarray:
    return in_r("limma", aw.impute(x, groups=labels(x, size)).completed, size)


def on_draws(x: np.ndarray, size: int, count: int = 10) -> np.ndarray:
    """Rubin's rules over each draw's moderated t, with Barnard and Rubin's degrees of freedom."""
    draws = np.array(aw.impute(x).draws(count))
    first, second, df = draws[..., :size], draws[..., size:], x.shape[1] - 2
    estimates = second.mean(axis=2) - first.mean(axis=2)
    squares = sum(part.var(axis=2) * part.shape[2] for part in (first, second))
    prior = np.median(squares / df) / stats.f.median(df, 4)
    within = (squares + 4 * prior) / (df + 4) * (1 / size + 1 / second.shape[2])
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    total = within.mean(axis=0) + between
    lost, df = between / total, df + 4
    df = 1 / (lost**2 / (count - 1) + (df + 3) / ((df + 1) * df * (1 - lost)))
    difference = estimates.mean(axis=0)
    return np.column_stack([difference, 2 * stats.t.sf(np.abs(difference) / np.sqrt(total), df)])


def tests() -> dict[str, Test]:
    found: dict[str, Test] = {"arraywise": ours}
    for name, (package, peer) in PEERS.items():
        if has_r_package(package):
            found[name] = partial(in_r, peer)
    if has_r_package("limma"):
        found["limma on `completed`"] = on_completed
    return found | {"pooled over 10 draws": on_draws}


def discoveries(p: np.ndarray) -> np.ndarray:
    found, tested = np.zeros(len(p), bool), ~np.isnan(p)
    found[tested] = stats.false_discovery_control(p[tested]) < RATE
    return found


def random_runs(data: Path, rng: np.random.Generator, count: int) -> np.ndarray:
    whole = np.log2(load(data, "prot_hela_pimms").to_numpy())
    x = rng.choice(whole, count, replace=False, axis=1)
    x = x[np.count_nonzero(~np.isnan(x), axis=1) >= 2]
    return x - sample_levels(x)


def plant(x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Lower a tenth of the rows 2- to 16-fold in one group. A lowered value is then lost as often
    as the matrix's own rows of that level lose theirs."""
    from sklearn.isotonic import IsotonicRegression

    seen, half = ~np.isnan(x), np.arange(x.shape[1]) < x.shape[1] // 2
    curve = IsotonicRegression(out_of_bounds="clip").fit(np.nanmean(x, axis=1), seen.mean(axis=1))
    changed = rng.random(len(x)) < 0.1
    is_lowered = changed[:, None] & (half == (rng.random((len(x), 1)) < 0.5))
    lowered = x - is_lowered * rng.uniform(1, 4, (len(x), 1))
    stays = rng.random(seen.sum()) * curve.predict(x[seen]) <= curve.predict(lowered[seen])
    lowered[seen] = np.where(stays, lowered[seen], np.nan)
    kept = np.count_nonzero(~np.isnan(lowered), axis=1) >= 2
    return lowered[kept], changed[kept]


def planted(data: Path) -> None:
    rng = np.random.default_rng(0)
    cases = [
        plant(rng.permutation(random_runs(data, rng, 2 * size))[:2000], rng) for size in (3, 6) * 8
    ]

    def rows() -> Iterator[list[object]]:
        for name, test in tests().items():
            found = [discoveries(test(x, x.shape[1] // 2)[:, 1]) for x, _ in cases]
            hits = [changed[f] for f, (_, changed) in zip(found, cases, strict=True)]
            true, false = np.array([[h.sum(), (~h).sum()] for h in hits]).T
            shares = (
                false.sum() / (true + false).sum(),
                np.median(false / np.maximum(true + false, 1)),
            )
            yield [name, true.sum(), *(f"{share:.1%}" for share in shares)]

    print_table(["test", "true discoveries", "false share", "in the median matrix"], rows())


def splits(data: Path) -> None:
    rng = np.random.default_rng(0)
    cases = [random_runs(data, rng, 2 * size) for size in (3, 4, 6) * 6]

    def rows() -> Iterator[list[object]]:
        for name, test in tests().items():
            each = [test(x, x.shape[1] // 2)[:, 1] for x in cases]
            counts, p = [discoveries(p).sum() for p in each], np.concatenate(each)
            shares = [f"{np.mean(p[~np.isnan(p)] < level):.2%}" for level in (0.05, 0.001)]
            yield [name, sum(counts), max(counts), *shares]

    print_table(["test", "discoveries", "in the worst split", "p < 5%", "p < 0.1%"], rows())


def mixtures(data: Path, name: str, pairs: list[tuple[str, str]], test: Test) -> str:
    """The mean power over false-positive rates up to 5%, and the false share of the discoveries."""
    whole, truth = (load(data / "spike_ins", name + part) for part in ("", ".truth"))
    group = pd.read_csv(data / "spike_ins" / f"{name}.samples.tsv", sep="\t", index_col=0)["group"]
    areas, unchanged_found = [], []
    for pair in pairs:
        first, second = (whole.loc[:, group == label] for label in pair)
        x = first.join(second).dropna(thresh=2)
        change = (truth[f"log2_level_{pair[1]}"] - truth[f"log2_level_{pair[0]}"])[x.index]
        x, change = x.to_numpy(), change.to_numpy()
        difference, p = test(x - sample_levels(x[change == 0]), first.shape[1]).T
        order = np.argsort(p, kind="stable")
        power = np.cumsum((difference * np.sign(change) > 0)[order]) / np.count_nonzero(change)
        areas.append(power[change[order] == 0][: round(RATE * np.sum(change == 0))].mean())
        unchanged_found += list(change[discoveries(p)] == 0)
    return f"{np.mean(areas):.2f}, {np.mean(unchanged_found):.0%}"


def spike_ins(data: Path) -> None:
    astral = pd.read_csv(data / "spike_ins" / "astral.samples.tsv", sep="\t")["group"].unique()
    sets = {
        "maxlfq": [("L", "H")],
        "ramus": [(f"g{low}", f"g{high}") for low, high in RAMUS_DOSES],
        "astral": [tuple(astral)],
    }
    print_table(
        ["test", *sets],
        (
            [title, *(mixtures(data, name, pairs, test) for name, pairs in sets.items())]
            for title, test in tests().items()
        ),
    )


def speed(data: Path) -> None:
    rng = np.random.default_rng(0)
    x = random_runs(data, rng, 12)[:2000]
    table = [["arraywise", timed(lambda: ours(x, 6), 3)[1]]]
    for name, (package, peer) in PEERS.items():
        if has_r_package(package):
            table.append([name, r_peer("differential", peer, x, 6)[1]])
    print_table(["2,000 x 12", "seconds"], table)

    def rows() -> Iterator[list[object]]:
        for height, width, is_paired in (
            (10_000, 200, False),
            (10_000, 200, True),
            (40_000, 200, False),
            (500_000, 24, False),
        ):
            x = rng.normal(22, 2, (height, 1)) + rng.normal(0, 0.4, (height, width))
            x += rng.normal(size=(height, 8)) @ rng.normal(0, 0.15, (8, width))
            x[x + rng.normal(size=x.shape) < 20] = np.nan
            subjects = {"subject": [f"s{i % 100}" for i in range(200)]} if is_paired else None
            run = partial(aw.differential, x, labels(x, width // 2), covariates=subjects)
            (_, seconds), peak = peak_memory(partial(timed, run))
            yield [f"{height:,} x {width}{', 100 pairs' * is_paired}", seconds, peak / 1e6]

    print_table(["matrix", "seconds", "MB"], rows())


if __name__ == "__main__":
    run_sections(
        __doc__, {"planted": planted, "splits": splits, "spike-ins": spike_ins, "speed": speed}
    )
