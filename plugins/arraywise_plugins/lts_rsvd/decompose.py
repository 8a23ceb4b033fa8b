"""A first, plain version: trimmed regressions in turn, on the whole matrix."""

import numpy as np

from arraywise_core import Array, Decomposition


def regress(y, design):
    seen = ~np.isnan(y)
    kept, filled = seen, np.nan_to_num(y)
    for _ in range(4):
        gram = np.einsum("ij,jk,jl->ikl", kept, design, design, optimize=True)
        beta = (np.linalg.pinv(gram, hermitian=True) @ ((kept * filled) @ design)[..., None])[
            ..., 0
        ]
        size = np.abs(y - beta @ design.T)
        kept = size <= 4.5 * np.ma.median(np.ma.masked_invalid(size), axis=1).filled(0)[:, None]
    return beta


def distances(side, markers, z, spread, cutoffs=None):
    score = np.linalg.norm(markers / spread, axis=1)
    orthogonal = np.sqrt(np.nanmean(z**2, axis=1))
    if cutoffs is None:
        cutoffs = np.array([2.5 * np.median(score), 1.5 * np.median(orthogonal)])
    arrays = {
        f"{side}_score_distance": Array(score, (side,)),
        f"{side}_orthogonal_distance": Array(orthogonal, (side,)),
        f"outlying_{side}s": Array((score > cutoffs[0]) | (orthogonal > cutoffs[1]), (side,)),
    }
    return arrays, cutoffs


def decompose(matrix, options, context):
    x = np.asarray(matrix.values)
    axis = {"row": 1, "column": 0}.get(options.center)
    center = np.nanmedian(x, axis=axis, keepdims=True) * (options.center != "none")
    y = x - center
    _, d, vt = np.linalg.svd(np.nan_to_num(y), full_matrices=False)
    k = options.rank or int(np.clip(np.sum(d > 2 * np.median(d)), 1, options.max_rank))
    b = vt[:k].T
    for _ in range(3):
        a = regress(y, b)
        b = regress(y.T, a)
    u, d, vt = np.linalg.svd(a @ b.T, full_matrices=False)
    u, d, v = u[:, :k], d[:k], vt[:k].T
    residual = y - a @ b.T
    noise = 1.4826 * np.nanmedian(np.abs(residual), axis=1, keepdims=True)
    noise = (noise + noise.mean()) / 2 + 1e-300
    z = residual / noise
    share = d**2 / (np.nansum(y**2) + 1e-300)
    spread = (v * d).std(axis=0) + 1e-300
    rows, row_cutoffs = distances("row", u, residual, u.std(axis=0) + 1e-300)
    columns, cutoffs = distances("column", v * d, z.T, spread)
    values = {"cell_cutoff": 2.81}
    for side, pair in (("row", row_cutoffs), ("column", cutoffs)):
        values |= {f"{side}_score_cutoff": pair[0], f"{side}_orthogonal_cutoff": pair[1]}
    arrays = {
        **rows,
        **columns,
        "row_markers": Array(u * d, ("row", "component")),
        "residuals": Array(z, ("row", "column")),
        "variance_share": Array(share, ("component",)),
        "scree.component": Array(np.arange(1, k + 1), ("term",)),
        "scree.d": Array(d, ("term",)),
        "scree.share": Array(share, ("term",)),
    }
    level = center if center.shape[1] == 1 else np.zeros((1, 1))
    state = {"u": u, "center": level, "noise": noise, "spread": spread, "cutoffs": cutoffs}
    return Decomposition(
        u, d, v, center, np.abs(z) > 2.81, values=values, arrays=arrays, state=state
    )
