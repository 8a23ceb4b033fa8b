"""The posterior mean under one Gaussian component, by EM."""

import numpy as np

from arraywise_core import Array, Imputation
from arraywise_plugins.bayes_spectral.rank import rank_posterior


def _condition(x, mean, covariance):
    precision, gaps = np.linalg.inv(covariance), np.isnan(x)
    z = np.where(gaps, 0, x - mean)
    pull, variance, spread = z @ precision, np.zeros_like(z), np.zeros_like(covariance)
    counts = gaps.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)[:, None]
        at = np.nonzero(gaps[rows[:, 0]])[1].reshape(-1, count)
        inverse = np.linalg.inv(precision[at[:, :, None], at[:, None, :]])
        z[rows, at] = -np.einsum("rab,rb->ra", inverse, pull[rows, at])
        variance[rows, at] = np.einsum("raa->ra", inverse)
        np.add.at(spread, (at[:, :, None], at[:, None, :]), inverse)
    return z + mean, variance, spread


def _fit(x):
    mean, scale = np.nanmean(x, axis=0), np.nanvar(x) or 1.0
    covariance = scale * np.eye(x.shape[1])
    for _ in range(12):
        filled, _, spread = _condition(x, mean, covariance)
        mean = filled.mean(axis=0)
        values, vectors = np.linalg.eigh(((filled - mean).T @ (filled - mean) + spread) / len(x))
        values, vectors = values[::-1] + 1e-6 * scale, vectors[:, ::-1]
        posterior = rank_posterior(values, len(x), 1 - np.isnan(x).mean())
        values[posterior.argmax() :] = values[posterior.argmax() :].mean()
        covariance = (vectors * values) @ vectors.T
    return mean, covariance, posterior


def _fill(state, x):
    wide = bool(state["wide"])
    filled, variance, _ = _condition(x.T if wide else x, state["mean"], state["covariance"])
    return (filled.T, np.sqrt(variance.T)) if wide else (filled, np.sqrt(variance))


def impute(matrix, options, context):
    x = np.asarray(matrix.values)
    wide = x.shape[1] > x.shape[0]
    mean, covariance, posterior = _fit(x.T if wide else x)
    state = {"wide": np.array(wide), "mean": mean, "covariance": covariance}
    filled, sd = _fill(state, x)
    state["filled"] = filled
    values = {
        "rank": int(posterior.argmax()),
        "iterations": 12,
        "censored_share": 0.0,
        "expected_rmse": float(np.sqrt((sd**2).sum() / max(1, np.isnan(x).sum()))),
        "baseline_rmse": float(np.sqrt(np.nanvar(x, axis=1).mean())),
    }
    arrays = {
        "rank_posterior.rank": Array(np.arange(len(posterior)), ("rank",)),
        "rank_posterior.probability": Array(posterior, ("rank",)),
        "detection.value": Array(np.linspace(np.nanmin(x), np.nanmax(x), 50), ("level",)),
        "detection.probability": Array(np.full(50, np.isnan(x).mean()), ("level",)),
    }
    return Imputation(filled, sd=sd, values=values, arrays=arrays, state=state)


def impute_new(model, matrix, axis, context):
    if (axis == "columns") == bool(model.arrays["wide"]):
        filled, sd = _fill(model.arrays, matrix.values)
        return Imputation(filled, sd=sd)
    along = int(axis == "columns")
    both = np.concatenate([model.arrays["filled"], matrix.values], axis=along)
    fit = impute(type(matrix)(both), None, context)
    new = np.arange(model.arrays["filled"].shape[along], both.shape[along])
    return Imputation(fit.completed.take(new, along), sd=fit.sd.take(new, along))


def draw(model, matrix, count, context):
    filled, sd = _fill(model.arrays, matrix.values)
    return filled + sd * context.rng().standard_normal((count, *matrix.shape))
