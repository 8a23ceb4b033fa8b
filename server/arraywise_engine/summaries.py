"""What can be said of any clustering: each cluster's profile, its hubs and its tie to the groups.

The profile is the eigengene of Langfelder and Horvath (2007): the first principal component of
the standardised members. Every function takes the items in rows.
"""

import numpy as np

from arraywise_core import Array, Floats, Ints
from arraywise_core.matrix import Names
from arraywise_core.multiple_testing import false_discovery_rates
from arraywise_engine.enrichment import upper_tail

_HUBS_OF_CLUSTER = 5
_MOST_ROUNDS, _TOLERANCE = 50, 1e-12


def eigengenes(values: Floats, labels: Ints, k: int) -> tuple[Floats, Floats, Floats]:
    """The profiles, the share of variance in each, and each member's correlation with its own."""
    profiles, explained = np.full((k, values.shape[1]), np.nan), np.full(k, np.nan)
    correlations = np.full(len(values), np.nan)
    order = np.argsort(labels, kind="stable")
    ends = np.searchsorted(labels[order], np.arange(k + 1))
    for cluster in np.flatnonzero(np.diff(ends)):
        members = order[ends[cluster] : ends[cluster + 1]]
        scores = _standardised(values[members])
        profile = _standardised(_first_component(scores)[None])[0]
        paired = np.where(np.isnan(scores), np.nan, profile)
        r = np.nanmean(scores * _standardised(paired), axis=1)
        # Most members rise with their profile.
        direction = -1 if (np.sign(r).sum() or r.sum()) < 0 else 1
        profiles[cluster], correlations[members] = direction * profile, direction * r
        explained[cluster] = np.mean(r**2)
    return profiles, explained, correlations


def means_of_columns(values: Floats) -> Floats:
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.maximum(counts, 1))


def _standardised(rows: Floats) -> Floats:
    seen = ~np.isnan(rows)
    counts = seen.sum(axis=1, keepdims=True)
    centred = rows - rows.sum(axis=1, keepdims=True, where=seen) / counts
    sd = np.sqrt((centred**2).sum(axis=1, keepdims=True, where=seen) / counts)
    return np.asarray(centred / np.where(sd > 0, sd, 1))


def _first_component(scores: Floats) -> Floats:
    """By alternating least squares on the observed cells, so that a gap is not taken for a mean."""
    seen, filled = (~np.isnan(scores)).astype(float), np.nan_to_num(scores)
    profile = filled[np.abs(filled @ filled.sum(axis=0)).argmax()]
    for _ in range(_MOST_ROUNDS):
        loadings = filled @ profile / np.maximum(seen @ profile**2, 1e-12)
        # A sample that only a weak member has would otherwise get an enormous value.
        weights = np.maximum(loadings**2 @ seen, loadings @ loadings / len(scores) + 1e-12)
        earlier, profile = profile, loadings @ filled / weights
        profile /= np.sqrt(profile @ profile) or 1
        if (profile - earlier) @ (profile - earlier) < _TOLERANCE:
            break
    return np.where(seen.any(axis=0), profile, np.nan)


def mean_within(square: Floats, labels: Ints) -> Floats:
    """Each item's mean entry with the other members of its cluster."""
    means = np.full(len(labels), np.nan)
    for item in np.flatnonzero(labels >= 0):
        others = (labels == labels[item]) & ~np.isnan(square[item])
        others[item] = False
        if others.any():
            means[item] = square[item, others].mean()
    return means


def hubs(names: Names, labels: Ints, centrality: Floats, merit: Floats) -> dict[str, Array]:
    order = np.lexsort((-merit, labels))
    order = order[labels[order] >= 0]
    place = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    best = order[place < _HUBS_OF_CLUSTER]
    columns = {"cluster": labels, "item": np.array(names, dtype=object), "centrality": centrality}
    return {f"hubs.{name}": Array(column[best], ("hub",)) for name, column in columns.items()}


def group_names(groups: Names) -> Names:
    return tuple(group for group in dict.fromkeys(groups) if group)


def profiles_by_group(profiles: Floats, groups: Names) -> dict[str, Array]:
    """A one-way analysis of variance of each profile."""
    from scipy.special import betainc

    indicators = _indicators(groups)
    seen = ~np.isnan(profiles) & indicators.any(axis=1)
    filled, counts = np.where(seen, profiles, 0), seen @ indicators
    total, present = counts.sum(axis=1), (counts > 0).sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        means, level = filled @ indicators / counts, filled.sum(axis=1) ** 2 / total
        between = np.nansum(counts * means**2, axis=1) - level
        r_squared = np.clip(between / ((filled**2).sum(axis=1) - level), 0, 1)
    p_value = betainc((total - present) / 2, (present - 1) / 2, 1 - r_squared)
    p_value[(present < 2) | (total == present)] = np.nan
    return _association(groups, means, np.nan_to_num(means, nan=-np.inf), r_squared, p_value)


def samples_by_group(labels: Ints, k: int, groups: Names) -> dict[str, Array]:
    """For clusters of samples: Fisher's exact test of the most enriched group, times the groups."""
    indicators = _indicators(groups)
    counts = ((labels == np.arange(k)[:, None]) @ indicators).astype(np.int64)
    in_group, total = indicators.sum(axis=0).astype(np.int64), int(indicators.sum())
    marked, drawn = np.broadcast_arrays(in_group, counts.sum(axis=1, keepdims=True))
    tails = upper_tail(counts.ravel(), marked.ravel(), drawn.ravel(), total).reshape(counts.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares, size = counts / drawn, counts.sum(axis=1) / total
        r_squared = ((counts**2 / marked).sum(axis=1) / total - size**2) / (size * (1 - size))
    p_value = np.where(size > 0, np.minimum(tails.min(axis=1) * len(in_group), 1), np.nan)
    return _association(groups, shares, -tails, r_squared, p_value)


def _indicators(groups: Names) -> Floats:
    return np.asarray(np.array(groups)[:, None] == np.array(group_names(groups)), float)


def _association(
    groups: Names, means: Floats, merit: Floats, r_squared: Floats, p_value: Floats
) -> dict[str, Array]:
    leading = np.array(group_names(groups), dtype=object)[merit.argmax(axis=1)]
    leading[np.isnan(means).all(axis=1)] = ""
    columns = {
        "cluster": np.arange(len(means)),
        "group": leading,
        "r_squared": r_squared,
        "p_value": p_value,
        "q_value": false_discovery_rates(p_value),
    }
    table = {f"association.{name}": Array(v, ("association",)) for name, v in columns.items()}
    return {"group_means": Array(means, ("cluster", "group")), **table}
