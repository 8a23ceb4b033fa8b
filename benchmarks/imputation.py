"""Imputation beside its peers: accuracy, speed, censoring, uncertainty and scale.

The sections `iterative` and `bpca` time the slow peers and take many minutes; `bpca_large` takes
hours.
"""

import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import arraywise as aw
from common import (
    geometric_mean,
    has_r_package,
    load,
    peak_memory,
    print_table,
    r_peer,
    run_sections,
    timed,
)

REAL = {
    "Gasch": "gasch2000_stress",
    "ESR": "gasch2000_esr",
    "Spellman": "spellman1998_cellcycle",
    "HeLa": "prot_hela_pimms",
    "UbiLength": "prot_ubilength_lfq",
    "Ramus": "prot_ramus_ups1_lfq",
    "octane": "nir_octane",
    "glass": "epxma_glass",
    "stars": "dposs_stars",
    "stocks": "sp500_logreturns",
}
PROTEOMES = ("HeLa", "UbiLength", "Ramus")
QUICK_FOR_BPCA = ("HeLa", "UbiLength", "Ramus", "octane")

Peer = Callable[[np.ndarray], tuple[np.ndarray, float]]

impute = partial(aw.impute, transform="none")


def rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


class Trial:
    """A matrix with some cells hidden. The score is their RMSE over that of row means."""

    def __init__(self, truth: np.ndarray, hidden: np.ndarray, fewest_left: int = 1) -> None:
        hidden = hidden & ~np.isnan(truth)
        kept = (~np.isnan(truth) & ~hidden).sum(axis=1) >= fewest_left
        self.truth, self.hidden = truth[kept], hidden[kept]
        self.given = np.where(self.hidden, np.nan, self.truth)

    def errors(self, completed: np.ndarray) -> np.ndarray:
        return (completed - self.truth)[self.hidden]

    def score(self, completed: np.ndarray) -> float:
        means = np.nanmean(self.given, axis=1, keepdims=True)
        return rms(self.errors(completed)) / rms(self.errors(means))

    def coverage(self, result) -> float:
        return float(np.mean(abs(self.errors(result.completed)) <= 1.96 * result.sd[self.hidden]))


def values_of(data: Path, name: str) -> np.ndarray:
    x = load(data, REAL[name]).to_numpy()
    if name == "Spellman":
        x = x[(~np.isnan(x)).sum(axis=1) >= 10]
    return np.log2(x) if name in PROTEOMES else x


def complete_rows(data: Path, name: str) -> np.ndarray:
    x = values_of(data, name)
    return x[~np.isnan(x).any(axis=1)]


def hide_at_random(x: np.ndarray, share: float = 0.1) -> Trial:
    return Trial(x, np.random.default_rng(1).random(x.shape) < share)


@cache
def real_trial(data: Path, name: str) -> Trial:
    return hide_at_random(values_of(data, name))


@cache
def ours(data: Path, name: str, effort: str = "default") -> tuple[float, float]:
    """The score and the seconds."""
    trial = real_trial(data, name)
    impute(trial.given[:50, :10])
    result, seconds = timed(lambda: impute(trial.given, at_random=trial.hidden, effort=effort))
    return trial.score(result.completed), seconds


def with_sklearn(name: str, x: np.ndarray) -> tuple[np.ndarray, float]:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer, KNNImputer

    if x.shape[1] > x.shape[0]:
        completed, seconds = with_sklearn(name, x.T)
        return completed.T, seconds
    imputer = KNNImputer(n_neighbors=10) if name == "knn" else IterativeImputer(random_state=0)
    with warnings.catch_warnings(action="ignore"):
        return timed(lambda: imputer.fit_transform(x))


def in_r(package: str, peer: str, *arguments: object) -> Peer | None:
    if not has_r_package(package):
        print(f"The R package {package} is not installed, so its imputers are left out.\n")
        return None
    return lambda x: r_peer("imputation", peer, x, *arguments)


def against(
    data: Path, names, peers: dict[str, list[Peer | None]], effort: str, target: str
) -> None:
    """Each peer's best score among its settings, beside ours. Times are against the first peer."""
    present = {name: settings for name, settings in peers.items() if all(settings)}
    if not present:
        return
    ratios, speedups = [], []

    def rows():
        for name in names:
            trial, (score, seconds) = real_trial(data, name), ours(data, name, effort)
            runs = [[peer(trial.given) for peer in settings] for settings in present.values()]
            best = [min((trial.score(c), s) for c, s in settings) for settings in runs]
            ratios.append(score / min(best)[0])
            speedups.append(best[0][1] / seconds)
            cells = [f"{s:.3g}, {t:.3g} s" for s, t in [(score, seconds), *best]]
            yield name, *cells, ratios[-1], speedups[-1]
        blanks = [""] * (len(present) + 1)
        yield "geometric mean", *blanks, geometric_mean(ratios), geometric_mean(speedups)

    print(f"Target: {target}\n")
    header = [f"ours, {effort}", *present, "error / best", f"speed / {next(iter(present))}"]
    print_table(["matrix", *header], rows())


def accuracy(data: Path) -> None:
    print("Target: at most 0.50 on Gasch. The other sections run the peers on the same cells.\n")
    rows = ((n, *ours(data, n), *ours(data, n, "fast")) for n in REAL)
    print_table(["matrix", "score", "seconds", "score, fast", "seconds, fast"], rows)


def quick_peers(data: Path) -> None:
    peers = {
        "ppca": [in_r("pcaMethods", "ppca")],
        "impute.knn": [in_r("impute", "knn")],
        "softImpute": [soft := in_r("softImpute", "soft", 0.02)],
    }
    peers["softImpute"] += [in_r("softImpute", "soft", s) for s in (0.06, 0.15) if soft]
    against(data, REAL, peers, "fast", "a lower error than each, and 2x the speed of ppca.")


def iterative(data: Path) -> None:
    peers = {
        "IterativeImputer": [partial(with_sklearn, "iterative")],
        "KNNImputer": [partial(with_sklearn, "knn")],
    }
    target = "error never above 1, and 0.95 on average; 20x the speed on Gasch."
    against(data, [name for name in REAL if name != "stocks"], peers, "default", target)


def bpca(data: Path, names=QUICK_FOR_BPCA) -> None:
    target = "error never above 1, and 0.95 on average; 100x the speed over all matrices."
    against(data, names, {"bpca": [in_r("pcaMethods", "bpca")]}, "default", target)


def censored_trial(data: Path, name: str) -> Trial:
    x, rng = complete_rows(data, name)[:1500], np.random.default_rng(1)
    below = x + 0.3 * x.std() * rng.standard_normal(x.shape) < np.quantile(x, 0.15)
    return Trial(x, below | (rng.random(x.shape) < 0.05), fewest_left=2)


def min_det(x: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(x), np.nanquantile(x, 0.01, axis=0), x)


def censoring(data: Path) -> None:
    rows = []
    for name in PROTEOMES:
        trial, random = censored_trial(data, name), hide_at_random(complete_rows(data, name), 0.2)
        result = impute(trial.given)
        errors = trial.errors(result.completed)
        peer = rms(trial.errors(with_sklearn("iterative", trial.given)[0]))
        auto, none = (
            random.score(impute(random.given, censoring=c).completed) for c in ("auto", "none")
        )
        rows.append(
            (
                *(name, rms(errors), rms(trial.errors(min_det(trial.given))), peer),
                *(rms(errors) / peer, errors.mean() / rms(errors), trial.coverage(result)),
                *(result.expected_rmse / rms(errors), auto / none),
            )
        )
    header = ["matrix", "RMSE", "MinDet", "IterativeImputer", "ratio", "bias / RMSE (under 0.25)"]
    print_table([*header, "coverage", "expected / true", "random gaps: auto / none (1)"], rows)
    print(f"Geometric mean ratio: {geometric_mean(row[4] for row in rows):.3f} (target 0.75)\n")
    spike_in(data)


def spike_in(data: Path) -> None:
    """Log2 fold changes of the spiked proteins, between each amount and the highest."""
    stem, x = REAL["Ramus"], values_of(data, "Ramus")
    amounts = pd.read_csv(data / f"{stem}.samples.tsv", sep="\t").ups1_amol.to_numpy()
    is_spike = pd.read_csv(data / f"{stem}.features.tsv", sep="\t").is_ups1_spike.to_numpy() == 1
    levels = np.unique(amounts)
    fills = {
        "ours": impute(x).completed,
        "ours, with groups": impute(x, groups=amounts.astype(str)).completed,
        "MinDet": min_det(x),
    }
    if knn := in_r("impute", "knn"):
        fills["impute.knn"] = knn(x)[0]
    rows = []
    for name, completed in fills.items():
        means = np.column_stack([completed[:, amounts == a].mean(axis=1) for a in levels])
        changes = means[:, :-1] - means[:, -1:]
        errors = changes[is_spike] - np.log2(levels[:-1] / levels[-1])
        rows.append((name, rms(errors), errors.mean(), rms(changes[~is_spike])))
    print_table(["Ramus fold changes", "RMSE, spikes", "bias, spikes", "RMSE, background"], rows)


def designs(data: Path) -> None:
    """Gaps as labs get them, on the fullest rows of HeLa or on planted factors."""
    rng, hela = np.random.default_rng(5), values_of(data, "HeLa")
    x = hela[np.argsort(np.isnan(hela).sum(axis=1), kind="stable")[:1200], :40]
    level = np.nanmean(x, axis=1, keepdims=True)

    def blurred(values: np.ndarray, share: float) -> np.ndarray:
        return values + rng.normal(0, 0.5, values.shape) < np.nanquantile(values, share)

    plexes = (level + rng.normal(0, 1.5, (len(x), 5)) < np.quantile(level, 0.2)).repeat(8, axis=1)
    study = np.arange(40) // 20
    merged = (rng.integers(7, size=(len(x), 1)) == study) | blurred(x, 0.1)
    failed = (np.arange(12) == 5) & (x[:, :12] < np.nanquantile(x[:, 5], 0.9))
    own_limits = x < level - np.nanstd(x, axis=1, keepdims=True) * rng.uniform(0, 3, (len(x), 1))
    cells = simulate_large(400, 1000, 5, 0) + rng.normal(0, 1.5, (400, 1))
    astral = load(data / "spike_ins", "astral").dropna().to_numpy()[:2000]
    cases = {
        "five plexes, not named": (Trial(x, plexes), {}),
        "two studies, named": (Trial(x, merged), {"batches": study.astype(str)}),
        "a failed run": (Trial(x[:, :12], failed), {}),
        "a limit for each feature": (Trial(x, own_limits), {}),
        "single cells, 70% censored": (Trial(cells, blurred(cells, 0.7), 10), {}),
        "six samples (Astral)": (Trial(astral, blurred(astral, 0.15), 2), {}),
    }

    def rows():
        for name, (trial, options) in cases.items():
            result, given = impute(trial.given, **options), trial.given
            half_minimum = np.nanmin(given, axis=1, keepdims=True) - 1
            fills = (result.completed, with_sklearn("knn", given)[0], min_det(given), half_minimum)
            yield name, *(rms(trial.errors(one)) for one in fills), trial.coverage(result)

    print_table(["design", "RMSE", "KNNImputer", "MinDet", "half-minimum", "coverage"], rows())


def small(data: Path, repeats: int = 8) -> None:
    """Tiny matrices and panels. Each feature's errors are divided by its sd."""
    hela, rng = complete_rows(data, "HeLa"), np.random.default_rng(7)

    def some_of_hela(rows: int, columns: int) -> np.ndarray:
        return rng.permutation(rng.permutation(hela)[:rows], axis=1)[:, :columns]

    def panel(rows: int, columns: int) -> np.ndarray:
        x = rng.normal(size=(rows, 2)) @ rng.normal(size=(2, columns))
        return (x + rng.normal(3, 0.4, x.shape)) * 10 ** rng.uniform(-2, 3, (rows, 1))

    def errors(x: np.ndarray) -> list[float]:
        trial = Trial(x, rng.random(x.shape) < 0.15, fewest_left=2)
        given, sd = trial.given, trial.truth.std(axis=1, keepdims=True)
        mean = np.nanmean(given, axis=1, keepdims=True)
        scaled = with_sklearn("iterative", (given - mean) / sd)[0] * sd + mean
        fills = (aw.impute(given).completed, mean, scaled)
        return [np.mean(((one - trial.truth) / sd)[trial.hidden] ** 2) for one in fills]

    cases = [("HeLa", some_of_hela, shape) for shape in ((8, 6), (12, 12), (30, 6))]
    cases += [("panel", panel, shape) for shape in ((12, 12), (12, 100), (60, 20))]
    rows = (
        (name, shape, *np.sqrt(np.mean([errors(make(*shape)) for _ in range(repeats)], axis=0)))
        for name, make, shape in cases
    )
    print_table(["matrix", "shape", "RMSE", "row means", "IterativeImputer, scaled"], rows)


def new_samples(data: Path) -> None:
    """Every fifth sample is filled by a model of the others, and by a fit of all."""

    def rows():
        for name in ("ESR", "Spellman", *PROTEOMES, "octane", "glass"):
            x = complete_rows(data, name)[:2000] if name != "Spellman" else values_of(data, name)
            is_new = np.arange(x.shape[1]) % 5 == 2
            trial = Trial(x, (np.random.default_rng(1).random(x.shape) < 0.1) & is_new)
            completed = impute(trial.given, at_random=trial.hidden).completed
            refitted = trial.score(completed)
            model, new = impute(trial.given[:, ~is_new]), trial.given[:, is_new]
            filled = model.impute(new, axis="columns", at_random=trial.hidden[:, is_new])
            completed = completed.copy()
            completed[:, is_new] = filled.completed
            yield name, trial.score(completed), refitted

    print_table(["matrix", "score by the model", "score by a new fit"], rows())


def pooled_p_values(draws: list[np.ndarray], half: int) -> np.ndarray:
    """Two-sample t tests pooled by Rubin's rules, with Barnard and Rubin's degrees of freedom."""
    left, right = np.split(np.array(draws), [half], axis=2)
    changes = left.mean(axis=2) - right.mean(axis=2)
    within = ((left.var(axis=2, ddof=1) + right.var(axis=2, ddof=1)) / half).mean(axis=0)
    between = (1 + 1 / len(draws)) * changes.var(axis=0, ddof=1)
    share, complete = between / (within + between), 2 * half - 2
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    freedom = 1 / (share**2 / (len(draws) - 1) + 1 / observed)
    return 2 * stats.t.sf(np.abs(changes.mean(axis=0)) / np.sqrt(within + between), freedom)


def uncertainty(data: Path) -> None:
    def calibration():
        for name in REAL:
            trial = hide_at_random(complete_rows(data, name))
            if len(trial.truth) >= 100:
                result = impute(trial.given)
                true = rms(trial.errors(result.completed))
                yield name, trial.coverage(result), result.expected_rmse / true

    def false_positives():
        rng = np.random.default_rng(2)
        for name, noise in (("equal noise", 0.0), ("noise differs by row", 0.5)):
            sd = 0.4 * np.exp(noise * rng.standard_normal((5000, 1)))
            x = rng.normal(25, 2, (5000, 1)) + sd * rng.standard_normal((5000, 12))
            result = impute(hide_at_random(x, 0.3).given)
            single = stats.ttest_ind(*np.split(result.completed, 2, axis=1), axis=1).pvalue
            yield name, np.mean(pooled_p_values(result.draws(20), 6) < 0.05), np.mean(single < 0.05)

    print_table(
        ["complete rows of", "coverage (0.92-0.98)", "expected / true (0.85-1.15)"], calibration()
    )
    print_table(["null, 6 against 6", "pooled (at most 0.06)", "single fill"], false_positives())


def paper(data: Path, repeats: int = 2) -> None:
    """Figures 1 and 2: 100 x 30, factors of +-1. Errors are over the sd of the hidden cells."""
    cases = {
        "linear": (np.positive, 0.01),
        "tanh": (np.tanh, 0.01),
        "noisy linear": (np.positive, 0.1),
        "noisy tanh": (np.tanh, 0.1),
    }
    shares = np.arange(1, 10) / 10

    def simulate(case: str, rank: int, seed: int) -> np.ndarray:
        (match, noise), rng = cases[case], np.random.default_rng(seed)
        product = rng.choice([-1, 1], (100, rank)) @ rng.choice([-1, 1], (rank, 30))
        return match(product / rank) + noise * rng.standard_normal(product.shape)

    def figure_1():
        for case in cases:
            table = aw.error_curves(simulate(case, 10, 0)).by_iteration
            for (estimate, _), rows in table[table.iteration.isin([1, 2, 5])].groupby(
                ["estimate", "iteration"]
            ):
                yield case, estimate, rows.iteration.iloc[0], *rows.error

    def error(x: np.ndarray, share: float, **options) -> float:
        trial = hide_at_random(x, share)
        with warnings.catch_warnings(action="ignore", category=aw.ConvergenceWarning):
            completed = impute(trial.given, **options).completed
        return rms(trial.errors(completed)) / trial.truth[trial.hidden].std()

    def figure_2():
        estimates = {"posterior": {}, "truncated": {"estimate": "truncated", "max_iterations": 50}}
        for rank in (5, 10):
            for case in cases:
                matrices = [simulate(case, rank, seed) for seed in range(repeats)]
                for name, options in estimates.items():
                    errors = [[error(x, s, **options) for s in shares] for x in matrices]
                    yield rank, case, name, *np.mean(errors, axis=0)

    percents = [f"{share:.0%}" for share in shares]
    print("Figure 1, at rank 10, with errors over that of row means:\n")
    print_table(["case", "estimate", "round", *percents], figure_1())
    print("Figure 2. Target: the posterior is at least as good up to 60% missing.\n")
    print_table(["rank", "case", "estimate", *percents], figure_2())


def simulate_large(rows: int, columns: int, rank: int, share: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, columns)) / np.sqrt(rank)
    x += 0.5 * rng.standard_normal(x.shape)
    x[rng.random(x.shape) < share] = np.nan
    return x


def scale(data: Path) -> None:
    def measure(x: np.ndarray) -> tuple[float, float, float]:
        started = time.perf_counter()
        result, peak = peak_memory(lambda: impute(x))
        return time.perf_counter() - started, peak / x.nbytes, result.expected_rmse

    def by_rows():
        for rows in (50_000, 200_000):
            seconds, memory, error = measure(simulate_large(rows, 200, 20, 0.1))
            yield f"{rows} x 200", seconds, 1e6 * seconds / rows, memory, error

    impute(simulate_large(100, 30, 3, 0.1))
    print("Noise has an sd of 0.5. Targets: time linear in rows; peak at most 6x the matrix.\n")
    print_table(["10% missing", "seconds", "µs a row", "peak / matrix", "expected RMSE"], by_rows())
    x = simulate_large(5000, 3000, 30, 0.5)
    seconds, memory, error = measure(x)
    _, plain = timed(lambda: np.linalg.svd(np.nan_to_num(x), full_matrices=False))
    print_table(
        ["50% missing", "seconds", "plain SVDs (under 10)", "peak / matrix", "expected RMSE"],
        [("5000 x 3000", seconds, seconds / plain, memory, error)],
    )


def corners(data: Path) -> None:
    """A tiny matrix, and a large censored one."""
    tiny, large = simulate_large(80, 14, 3, 0.1), simulate_large(3000, 400, 8, 0.03)
    large += np.random.default_rng(0).normal(0, 2, (3000, 1))
    large[large < np.nanquantile(large, 0.05)] = np.nan
    knn = min(with_sklearn("knn", tiny)[1] for _ in range(5))
    seconds = timed(lambda: impute(tiny), 5)[1]
    print_table(["matrix", "seconds", "KNNImputers (10)"], [("80 x 14", seconds, seconds / knn)])
    efforts = [timed(partial(impute, large, effort=e), 2)[1] for e in ("default", "fast")]
    print_table(["matrix", "seconds", "seconds, fast"], [("3000 x 400, censored", *efforts)])


def bpca_large(data: Path) -> None:
    bpca(data, [name for name in REAL if name not in QUICK_FOR_BPCA])


if __name__ == "__main__":
    sections = [
        accuracy,
        censoring,
        designs,
        small,
        new_samples,
        uncertainty,
        paper,
        scale,
        corners,
        quick_peers,
        iterative,
        bpca,
        bpca_large,
    ]
    run_sections(__doc__, {section.__name__: section for section in sections})
