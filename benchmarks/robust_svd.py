"""The robust SVD: error against an oracle, breakdown beside peers, speed, memory and flags."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import arraywise as aw
from common import has_r_package, load, peak_memory, print_table, r_peer, run_sections, timed

RANK = 3
LARGE = (15154, 162)
SHARES = (0.0, 0.1, 0.2, 0.3, 0.4)
PEERS = {
    "PcaHubert": ("rrcov", "hubert"),
    "pcaMethods::robustSvd": ("pcaMethods", "pcamethods"),
    "MacroPCA": ("cellWise", "macropca"),
}


@dataclass(frozen=True)
class Planted:
    x: np.ndarray
    signal: np.ndarray
    bad_cells: np.ndarray
    good: tuple[np.ndarray, np.ndarray]
    """An index of the good rows and columns, which alone are scored."""

    def error(self, fitted: np.ndarray) -> float:
        return float(
            np.linalg.norm((fitted - self.signal)[self.good])
            / np.linalg.norm(self.signal[self.good])
        )

    def oracle(self, centred: bool = True) -> float:
        """The error of least squares on the clean cells, started from the truth."""
        y = np.where(self.bad_cells, np.nan, self.x)[self.good]
        right = np.linalg.svd(self.signal[self.good], full_matrices=False)[2][:RANK].T
        for _ in range(5):
            solved = least_squares(y, np.c_[right, np.ones(len(right))] if centred else right)
            left, center = solved[:, :RANK], solved[:, RANK:].sum(axis=1, keepdims=True)
            right = least_squares((y - center).T, left)
        fitted = np.zeros_like(self.x)
        fitted[self.good] = center + left @ right.T
        return self.error(fitted)


def least_squares(y: np.ndarray, design: np.ndarray) -> np.ndarray:
    grams = np.einsum("ij,jk,jl->ikl", 1.0 * ~np.isnan(y), design, design, optimize=True)
    # A row of a thin matrix can have fewer clean cells than terms.
    grams += 0.02 * np.eye(design.shape[1])
    return np.linalg.solve(grams, (np.nan_to_num(y) @ design)[..., None])[..., 0]


def plant(
    shape: tuple[int, int] = (2000, 90),
    cells: float = 0.0,
    samples: float = 0.0,
    features: float = 0.0,
    kind: str = "shifted",
    noise_spread: float = 0.0,
    gaps: float = 0.15,
    seed: int = 0,
) -> Planted:
    """Rank 3 with scales from 3 to 1.5, in unit noise. Bad cells are raised by 10 to 20.

    Bad samples or features have noise of size 6 added: each its own, or all the same (shifted).
    """
    rng, (n, p) = np.random.default_rng(seed), shape
    signal = (rng.normal(size=(n, RANK)) * np.linspace(3, 1.5, RANK)) @ rng.normal(size=(RANK, p))
    x = signal + rng.normal(size=shape) * np.exp(noise_spread * rng.normal(size=(n, 1)))
    bad_cells = rng.random(shape) < cells
    x[bad_cells] += rng.uniform(10, 20, bad_cells.sum())
    rows, columns = rng.permutation(n) < features * n, rng.permutation(p) < samples * p
    x[:, columns] += 6 * rng.normal(size=(n, 1 if kind == "shifted" else columns.sum()))
    x[rows] += 6 * rng.normal(size=(1 if kind == "shifted" else rows.sum(), p))
    x[rng.random(shape) < gaps] = np.nan
    return Planted(x, signal, bad_cells, np.ix_(~rows, ~columns))


def ours(x: np.ndarray, **options: object) -> np.ndarray:
    return aw.robust_svd(x, rank=RANK, **options).fitted


def plain_svd(x: np.ndarray) -> np.ndarray:
    center = np.nanmean(x, axis=1, keepdims=True)
    u, d, vt = np.linalg.svd(np.nan_to_num(x - center), full_matrices=False)
    return center + (u[:, :RANK] * d[:RANK]) @ vt[:RANK]


def accuracy(_: Path) -> None:
    cases = {
        "clean": {},
        "10% bad cells": {"cells": 0.1},
        "20% bad cells": {"cells": 0.2},
        **{
            f"{name}, {kind}": {**case, "kind": kind}
            for name, case in {
                "15% bad samples": {"samples": 0.15},
                "15% bad features": {"features": 0.15},
                "10% bad cells and 10% bad samples": {"cells": 0.1, "samples": 0.1},
            }.items()
            for kind in ("noisy", "shifted")
        },
    }

    def rows() -> Iterator[list[object]]:
        for name, case in cases.items():
            draws = [plant(seed=seed, **case) for seed in range(5)]
            worst = [
                max(d.error(ours(d.x, center=center)) / d.oracle(center == "row") for d in draws)
                for center in ("row", "none")
            ]
            chosen = [aw.robust_svd(d.x) for d in draws]
            worst.append(
                max(d.error(fit.fitted) / d.oracle() for d, fit in zip(draws, chosen, strict=True))
            )
            # A shifted minority is a component of its own.
            expected = RANK + (case.get("kind") == "shifted")
            ranks = sum(fit.rank == expected for fit in chosen)
            yield [name, *(f"{ratio:.3f}" for ratio in worst), "1.05", f"{ranks} of {len(draws)}"]

    print("Error over the oracle's, 2000 x 90 with 15% gaps, worst of 5 draws.\n")
    header = ["data", "row centre", "no centre", "rank chosen", "target", "rank recovered"]
    print_table(header, rows())
    thin = [plant((2000, 12), cells=0.1, gaps=0.1, seed=seed) for seed in range(10)]
    table = []
    for center in ("row", "none"):
        ratios = [d.error(ours(d.x, center=center)) / d.oracle(center == "row") for d in thin]
        table.append([center, f"{np.median(ratios):.3f}", f"{max(ratios):.3f}", "1.15"])
    print("The same for 2000 x 12 with 10% bad cells and 10% gaps, in 10 draws.\n")
    print_table(["centre", "median", "worst", "target"], table)


def experiments(_: Path) -> None:
    def treated(features: int, samples: int, seed: int) -> tuple[float, float]:
        rng, group = np.random.default_rng(seed), np.arange(20) < samples
        x = plant((2000, 20), noise_spread=0.3, gaps=0, seed=seed).x
        change = np.outer(rng.choice([-8, 8], features) * rng.uniform(0.6, 1.4, features), group)
        x[:features] += change
        fit = aw.robust_svd(x)
        unexplained = np.linalg.lstsq(np.c_[fit.column_markers, np.ones(20)], group)[1].sum()
        removed = np.vdot((x - fit.cleaned)[:features], change) / np.vdot(change, change)
        return 1 - unexplained / (20 * group.var()), 1 - removed

    print("A change of eight times the noise in 2000 x 20, worst of 5 draws.\n")
    print_table(
        ["features", "samples", "r2 of the group on the markers", "change left in cleaned"],
        (
            [*design, *np.min([treated(*design, seed) for seed in range(5)], axis=0)]
            for design in ((40, 10), (100, 3), (10, 3), (30, 2))
        ),
    )

    def flagged(fitted: int, seed: int) -> float:
        rng, x = np.random.default_rng(seed), plant((1000, fitted + 200), seed=seed).x
        x += 2 * rng.normal(size=(1000, 30)) / np.arange(1, 31) @ rng.normal(size=(30, x.shape[1]))
        return float(aw.robust_svd(x[:, :fitted]).project(x[:, fitted:]).outlying_columns.mean())

    print("New sound samples that are flagged, where components fade into the noise.\n")
    print_table(
        ["fitted samples", "flagged (stated 0.5%)"],
        ([n, f"{np.mean([flagged(n, seed) for seed in range(5)]):.1%}"] for n in (8, 16, 60)),
    )


def backgrounds(data: Path) -> None:
    hela = np.log2(load(data, "prot_hela_pimms").to_numpy())
    real = {"HeLa": hela}
    real |= {name: load(data, name).to_numpy() for name in ("gasch2000_stress", "ecoli_precise")}

    def some(x: np.ndarray, samples: int, rng: np.random.Generator) -> np.ndarray:
        x = x[:, rng.choice(x.shape[1], samples, replace=False)]
        return rng.permutation(x[~np.isnan(x).any(axis=1)])[:2000]

    def left(x: np.ndarray, samples: int, treated: int, features: int, seed: int) -> float:
        rng = np.random.default_rng(seed)
        x, change = some(x, samples, rng), np.zeros((features, samples))
        change[:, :treated] = rng.choice([-3, 3], (features, 1)) * rng.uniform(
            0.5, 1.5, (features, 1)
        )
        x[:features] += change
        removed = (x - aw.robust_svd(x).cleaned)[:features]
        return 1 - np.vdot(removed, change) / np.vdot(change, change)

    designs = ((8, 2, 50), (12, 3, 30), (20, 2, 30), (40, 2, 15))
    print("What cleaned keeps of an eightfold change, without groups: median and worst of 5.\n")
    table = []
    for name, x in real.items():
        kept = [[left(x, *design, seed) for seed in range(5)] for design in designs]
        table.append([name, *(f"{np.median(k):.0%}, {min(k):.0%}" for k in kept)])
    print_table(["", *(f"{m} features in {k} of {n}" for n, k, m in designs)], table)

    def accused(groups: int, size: int, seed: int) -> tuple[bool, bool]:
        rng, labels = np.random.default_rng(seed), np.repeat(list("abcd"[:groups]), size)
        x = some(hela, groups * size, rng)
        changes = rng.normal(0, 2, (len(x), groups)) * (rng.random((len(x), groups)) < 0.05)
        y = x + np.repeat(changes, size, axis=1)
        y[:, [0, size]] = y[:, [size, 0]]
        false, true = (aw.robust_svd(z, groups=labels).column_reason for z in (x, y))
        return "unlike its group" in false, "unlike its group" in true[[0, size]]

    print("Fits to HeLa runs that flag a swap, of 25.\n")
    print_table(
        ["design", "labels that mean nothing", "planted groups and a swap"],
        (
            [f"{groups} x {size}", *np.sum([accused(groups, size, s) for s in range(25)], axis=0)]
            for groups, size in ((2, 3), (2, 6), (4, 3))
        ),
    )


def breakdown_tables(shape: tuple[int, int], methods: dict[str, Callable[..., np.ndarray]]) -> None:
    print(f"Relative error on the good rows and columns, {shape[0]} x {shape[1]} with 15% gaps.\n")
    for name, field, kind in (
        ("bad cells", "cells", ""),
        ("noisy samples", "samples", "noisy"),
        ("shifted samples", "samples", "shifted"),
        ("shifted features", "features", "shifted"),
    ):
        draws = [plant(shape, kind=kind, **{field: share}) for share in SHARES]
        table = [["oracle", *(d.oracle() for d in draws)]]
        table += [[label, *(d.error(fit(d.x)) for d in draws)] for label, fit in methods.items()]
        print_table([name, *(f"{share:.0%}" for share in SHARES)], table)


def installed_peers(*labels: str) -> dict[str, Callable[[np.ndarray], tuple[np.ndarray, float]]]:
    found = {}
    for label in labels:
        package, function = PEERS[label]
        if has_r_package(package):
            found[label] = lambda x, function=function: r_peer("robust_svd", function, x, RANK)
        else:
            print(f"{label} is left out: the R package {package} is not installed.\n")
    return found


def breakdown(shape: tuple[int, int], labels: list[str], _: Path) -> None:
    methods = {
        "lts-rsvd": ours,
        "lts-rsvd, coverage=0.5": partial(ours, coverage=0.5),
        "plain SVD": plain_svd,
    }
    for label, peer in installed_peers(*labels).items():
        methods[label] = lambda x, peer=peer: peer(x)[0]
    breakdown_tables(shape, methods)


def speed(_: Path) -> None:
    small = plant(LARGE, cells=0.1, samples=0.05)
    ours(small.x[:500])
    large = plant((10 * LARGE[0], LARGE[1]), cells=0.1, samples=0.05).x
    _, memory = peak_memory(lambda: ours(small.x))
    complete = np.nan_to_num(small.x)
    _, plain = timed(lambda: np.linalg.svd(complete, full_matrices=False), 5)
    fitted, seconds = timed(lambda: ours(small.x), 5)
    _, choosing = timed(lambda: aw.robust_svd(small.x), 3)
    (_, large_memory), large_seconds = timed(lambda: peak_memory(lambda: ours(large)))
    table = [
        ["numpy's thin SVD", plain, "", ""],
        ["lts-rsvd, rank 3", seconds, f"{seconds / plain:.1f}x the SVD", "2x"],
        ["lts-rsvd, rank chosen", choosing, f"{choosing / plain:.1f}x the SVD", ""],
        ["ten times the rows", large_seconds, f"{large_seconds / seconds:.1f}x the time", "10x"],
        ["added memory", "", f"{memory / small.x.nbytes:.1f}x the matrix", "5x"],
        ["at ten times the rows", "", f"{large_memory / large.nbytes:.1f}x the matrix", "5x"],
        ["error", "", f"{small.error(fitted) / small.oracle():.3f}x the oracle's", "1.10x"],
    ]
    for label, peer in installed_peers("PcaHubert", "MacroPCA").items():
        theirs, time = peer(small.x)
        ratio = small.error(theirs) / small.oracle()
        table.append(
            [label, time, f"{time / seconds:.1f}x our time, {ratio:.1f}x the oracle's error", ""]
        )
    print(f"{LARGE[0]} x {LARGE[1]} with 10% bad cells, 5% shifted samples and 15% gaps.\n")
    print_table(["", "seconds", "ratio", "target"], table)


def shapes(_: Path) -> None:
    def row(shape: tuple[int, int], rank: int | None, **damage: float) -> list[object]:
        x, repeats = plant(shape, **damage).x, 20 if shape[0] < 1000 else 3
        plain = timed(partial(np.linalg.svd, np.nan_to_num(x), full_matrices=False), repeats)[1]
        seconds = timed(partial(aw.robust_svd, x, rank=rank), repeats)[1]
        described = ", ".join(f"{share:.0%} {name}" for name, share in damage.items())
        return [f"{shape[0]} x {shape[1]}", described, rank or "chosen", seconds, seconds / plain]

    table = [row(shape, None, gaps=0.1) for shape in ((60, 12), (80, 14), (100, 10))]
    table += [
        row((12000, 150), RANK, gaps=0),
        row((12000, 150), RANK, gaps=0.1, cells=0.02),
        row((12000, 150), RANK, gaps=0.15, cells=0.1, samples=0.05),
        row((12000, 150), None, gaps=0.7),
        row((400_000, 24), None, gaps=0.1),
        row((1700, 1700), None, gaps=0.3),
    ]
    print_table(["shape", "gaps, and what is bad", "rank", "seconds", "over numpy's SVD"], table)


def flags(_: Path) -> None:
    def rows() -> Iterator[list[object]]:
        for shape in ((2000, 90), (2000, 20), (200, 200), (50, 2000)):
            fits = [aw.robust_svd(plant(shape, noise_spread=0.7, seed=s).x) for s in range(5)]
            shares = (
                np.mean([fit.outlying_columns.mean() for fit in fits]),
                np.mean(
                    [fit.outlying_cells.sum() / np.isfinite(fit.residuals).sum() for fit in fits]
                ),
                np.mean([fit.outlying_rows.mean() for fit in fits]),
            )
            ranks = f"{sum(fit.rank == RANK for fit in fits)} of {len(fits)}"
            yield [f"{shape[0]} x {shape[1]}", *(f"{share:.2%}" for share in shares), ranks]

    print("Clean data with 15% gaps; the log of the features' noise has a deviation of 0.7.\n")
    header = ["shape", "samples (target 3%)", "cells (target 1.5%)", "features", "rank recovered"]
    print_table(header, rows())


def real(data: Path) -> None:
    returns = load(data, "sp500_logreturns")
    runs = {
        "octane, rank 2": (load(data, "nir_octane"), {"rank": 2}),
        "glass": (load(data, "epxma_glass"), {}),
        "DPOSS, transposed and scaled": (load(data, "dposs_stars").T, {"scale": True}),
        "S&P returns": (returns, {}),
        "Gasch": (load(data, "gasch2000_stress"), {}),
        "HeLa": (load(data, "prot_hela_pimms"), {}),
    }
    aw.robust_svd(runs["octane, rank 2"][0])
    fits, table = {}, []
    for name, (x, options) in runs.items():
        fit, seconds = timed(partial(aw.robust_svd, x, **options))
        flagged = (fit.outlying_cells, fit.outlying_rows, fit.outlying_columns)
        shares = (f"{np.mean(np.asarray(flags)):.1%}" for flags in flagged)
        table.append([name, fit.rank, fit.converged, seconds, *shares])
        fits[name] = fit
    print_table(["data", "rank", "converged", "seconds", "cells", "rows", "columns"], table)

    flagged = set(np.flatnonzero(fits["octane, rank 2"].outlying_columns) + 1)
    alcohol = {25, 26, 36, 37, 38, 39}
    # A split of 3 for 2 or more takes at least 0.4 off the log price.
    splits = returns.to_numpy() < -0.35
    caught = fits["S&P returns"].outlying_cells.to_numpy()[splits]
    table = [
        ["octane: samples with alcohol flagged", len(flagged & alcohol), "6"],
        ["octane: other samples flagged", len(flagged - alcohol), "at most 1"],
        ["S&P: falls the size of a split flagged", int(caught.sum()), f"{splits.sum()}"],
    ]
    print_table(["check", "found", "target"], table)


if __name__ == "__main__":
    run_sections(
        __doc__,
        {
            "accuracy": accuracy,
            "experiments": experiments,
            "backgrounds": backgrounds,
            "speed": speed,
            "shapes": shapes,
            "flags": flags,
            "real": real,
            "breakdown": partial(breakdown, (2000, 90), ["PcaHubert", "MacroPCA"]),
            # pcaMethods::robustSvd computes every component, which is too slow at the larger size.
            "breakdown-all-peers": partial(breakdown, (150, 30), list(PEERS)),
        },
    )
