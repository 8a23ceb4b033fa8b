"""Simulated matrices with known answers, for tests that span the plugins."""

import numpy as np
import pandas as pd


def planted(rows=90, columns=40, groups=3, noise=0.2, missing=0.1, seed=0):
    """Groups of rows that each follow a profile: the data, the signal, and each row's group."""
    rng = np.random.default_rng(seed)
    group = np.arange(rows) % groups
    signal = rng.uniform(1, 2, (rows, 1)) * rng.normal(size=(groups, columns))[group]
    x = signal + rng.normal(0, noise, signal.shape)
    x[rng.random(x.shape) < missing] = np.nan
    return x, signal, group


def named(x):
    rows, columns = x.shape
    return pd.DataFrame(x, [f"g{i}" for i in range(rows)], [f"s{j}" for j in range(columns)])


def rmse(a, b):
    return float(np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2)))
