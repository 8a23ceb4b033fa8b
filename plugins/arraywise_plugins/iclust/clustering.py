"""The two plugins, from a checked matrix to a result."""

from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, tril

from arraywise_core import Array, Clustering, Context, Floats, Ints, Matrix
from arraywise_plugins.iclust import IclustOptions
from arraywise_plugins.iclust.arrays import Singles, members_of
from arraywise_plugins.iclust.assignment import state_of
from arraywise_plugins.iclust.edges import edges
from arraywise_plugins.iclust.evidence.chance import SIGNIFICANCE
from arraywise_plugins.iclust.evidence.samples import set_apart
from arraywise_plugins.iclust.evidence.stability import stability
from arraywise_plugins.iclust.evidence.support import Support, support_of
from arraywise_plugins.iclust.evidence.verdict import verdict
from arraywise_plugins.iclust.levels import levels
from arraywise_plugins.iclust.limits import FEWEST_VALUES, check_size, usable_rows
from arraywise_plugins.iclust.nuisance import Nuisance
from arraywise_plugins.iclust.search.restarts import Fit, best_fit, joined_to, partitions, refined
from arraywise_plugins.iclust.search.sweeps import Similarity, State
from arraywise_plugins.iclust.similarity.interactions import Interactions
from arraywise_plugins.iclust.similarity.relations import Relations, kind_of

_SAME_CLUSTER_COSINE = 0.99


class _Solution(NamedTuple):
    kept: Ints
    """The items that were clustered."""
    totals: csr_array
    """The similarity between each two of their clusters."""
    interactions: Interactions | None
    fit: Fit
    q: csr_array
    """Their memberships, with the largest cluster first."""
    labels: Ints
    p_values: Floats


def cluster(matrix: Matrix, options: IclustOptions, context: Context) -> Clustering:
    check_size(matrix.shape, options.k, options, context)
    values, usable, nuisance, aberrant = _usable(matrix, options)
    relations = Relations.of(values, options.k, options, context)
    del values
    support = support_of(relations, options, context, nuisance)
    relations = relations.joining_opposites(support.ignoring_sign(options.k), context)
    solution = _solve(relations, support, options, context) if support.modules.max() >= 0 else None
    if relations.around is not None and options.axis == "columns" and not _is_real(solution):
        lone = _lone_samples(relations, support, options, context)
        solution = lone if _is_real(lone) else solution

    rows = usable[relations.order]
    names = matrix.row_names or tuple(str(i + 1) for i in range(len(matrix.values)))
    found = _described(relations, support, solution, options, context)
    if nuisance.state:
        found.notes += nuisance.notes
        found.state |= nuisance.state
        found.profiles = nuisance.removed(matrix.values)
    if len(aberrant):
        found.notes.append(
            f"The clusters do not rest on {matrix.describe('columns', aberrant)}: nearly all "
            "features are shifted or noisy there, in a way that no other sample shares."
        )
    if not relations.exhaustive:
        found.notes.append(
            "Each item was compared with a few hundred candidates, so small, weak clusters can be "
            f"missed. `exact_items={len(rows)}` compares all pairs, which takes far longer."
        )
    if few := len(matrix.values) - len(usable):
        found.notes.append(
            f"Items with fewer than {FEWEST_VALUES} values are unlabelled: {few} in all."
        )
    labels, shape = np.full(len(rows), -1), (len(names), len(found.arrays["p_value"].values))
    found.membership = csr_array(shape)
    if solution is not None:
        labels[solution.kept], shares = solution.labels, solution.q.tocoo()
        found.membership = csr_array(
            (shares.data, (rows[solution.kept][shares.row], shares.col)), shape
        )
    found.arrays |= edges(relations, labels, np.array(names, dtype=object)[rows])
    for name in ("sign", "level_labels"):
        array = found.arrays[name]
        found.arrays[name] = Array(_spread(array.values, rows, len(names)), array.dims)
    return found


def _usable(matrix: Matrix, options: IclustOptions) -> tuple[Floats, Ints, Nuisance, Ints]:
    """The rows that can be clustered, their places, what was taken out of them, and the samples
    that were made gaps."""
    are_profiles, aberrant = options.input_kind == "profiles", np.empty(0, np.int64)
    usable = np.flatnonzero(usable_rows(matrix.values, options.k, are_profiles))
    values, nuisance = matrix.values[usable], Nuisance()
    if are_profiles and options.normalize and options.axis == "rows":
        nuisance, aberrant = Nuisance.of(matrix, values, kind_of(options, values) == "information")
    if len(aberrant):
        values[:, aberrant] = np.nan
        still = usable_rows(values, options.k, are_profiles)
        values, usable = values[still], usable[still]
    return nuisance.removed(values), usable, nuisance, aberrant


def _solve(
    relations: Relations, support: Support, options: IclustOptions, context: Context
) -> _Solution | None:
    kept = np.flatnonzero(support.modules >= 0)
    modules, (s, interactions) = support.modules[kept], relations.similarity(kept, context)
    # With k real modules, a fresh start could only give a cluster to items that belong nowhere.
    if options.k is None or (options.assign_all and options.k == modules.max() + 1):
        starts = [refined(s, modules, options.max_sweeps)]
    else:
        graph, k = relations.graph(kept), min(options.k, len(kept))
        starts = partitions(s, graph, k, options, context)
        if modules.max() + 1 >= k:
            starts.append(
                refined(s, joined_to(k, modules, graph, s.exhaustive), options.max_sweeps)
            )
    fit = best_fit(s, starts, options.temperature, options.max_sweeps, context)
    return _tested(relations, support, kept, (s, interactions), fit, options, context)


def _is_real(solution: _Solution | None) -> bool:
    return solution is not None and solution.p_values.min() < SIGNIFICANCE


def _lone_samples(
    relations: Relations, support: Support, options: IclustOptions, context: Context
) -> _Solution | None:
    """Links cannot set one sample apart, since each has the same weight of them. So where k was
    given and the search found nothing real, the furthest samples are tried, each on its own."""
    everyone = np.arange(len(relations.values))
    if not 1 < (options.k or 0) < len(everyone):
        return None
    similarity = relations.similarity(everyone, context)
    state = State.hard(similarity[0], set_apart(relations.values, (options.k or 0) - 1))
    return _tested(
        relations, support, everyone, similarity, Fit(state, 0.0, True), options, context
    )


def _tested(
    relations: Relations,
    support: Support,
    kept: Ints,
    similarity: tuple[Similarity, Interactions | None],
    fit: Fit,
    options: IclustOptions,
    context: Context,
) -> _Solution | None:
    labels, (s, interactions) = np.full(len(support.modules), -1), similarity
    used, labels[kept] = np.unique(fit.state.labels, return_inverse=True)
    labels, p_values = verdict(relations, support, labels, options, context)
    if labels.max() < 0:
        return None
    sizes = np.bincount(labels[labels >= 0])
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    # At a given temperature, a cluster can have shares of the items and yet no member.
    columns = np.append(used[order], np.setdiff1d(np.arange(len(fit.state.sizes)), used))
    passed = np.flatnonzero(labels[kept] >= 0)
    q = fit.state.shares[passed][:, columns]
    q.data /= np.repeat(q.sum(axis=1), np.diff(q.indptr))
    place = np.full(len(used) + 1, -1)
    place[order] = np.arange(len(order))
    labels = place[labels[kept]]
    return _Solution(
        kept[passed], s.totals(labels), interactions, fit, q, labels[passed], p_values[order]
    )


def _described(
    relations: Relations,
    support: Support,
    solution: _Solution | None,
    options: IclustOptions,
    context: Context,
) -> Clustering:
    """With the items in the order of `relations`."""
    items, k = len(support.modules), options.k or (solution.q.shape[1] if solution else 0)
    is_together = relations.around is not None and relations.around.together.any()
    found = Clustering(csr_array((items, k)), values={"similarity": relations.kind})
    if relations.around is not None:
        found.values["opposite"] = "together" if is_together else "apart"
    labels, p_value, stable = np.full(items, -1), np.full(k, np.nan), np.full(k, np.nan)
    if solution is None:
        found.notes.append(
            "No clusters were found: the items are no more grouped than chance makes them. "
            "`assign_all=True` with `k` cuts them up regardless."
        )
        found.arrays["level_labels"] = Array(np.empty((items, 0), int), ("row", "level"))
        for name, kind in (("k", int), ("mean_similarity", float), ("information", float)):
            found.arrays[f"levels.{name}"] = Array(np.empty(0, kind), ("level",))
    else:
        kept = solution.kept
        labels[kept] = solution.labels
        used = labels.max() + 1
        p_value[:used] = solution.p_values
        stable[:used] = stability(relations, kept, labels[kept], support.synergy[kept] > 0, context)
        coarser = levels(
            relations, solution.totals, kept, labels[kept], support.signs, context.rng(9)
        )
        nested = coarser.arrays["level_labels"]
        found.arrays |= coarser.arrays
        found.arrays["level_labels"] = Array(_spread(nested.values, kept, items), nested.dims)
        found.names = coarser.names
        _add_fit(found, solution, options)
    sign = _signs(relations, labels)
    found.arrays["sign"] = Array(sign, ("row",))
    found.arrays["p_value"] = Array(p_value, ("cluster",))
    found.arrays["stability"] = Array(stable, ("cluster",))
    if solution is not None:
        found.notes += _notes_on_choices(relations, labels, p_value, options)
    if is_together and (against := int((sign < 0).sum())):
        found.notes.append(
            f"Items that move in opposite directions share clusters: {against} run against the "
            "rest of theirs, and have a sign of -1. `opposite='apart'` separates them."
        )
    found.state = state_of(relations, support, labels, k, options)
    return found


def _add_fit(found: Clustering, solution: _Solution, options: IclustOptions) -> None:
    (state, temperature, found.converged), q = solution.fit, solution.q
    found.values |= {
        "temperature": temperature,
        "mean_similarity": state.mean_similarity,
        "information": state.information / np.log(2),
        "objective": state.objective(temperature),
    }
    if options.temperature is not None:
        unit = q / np.maximum(np.sqrt((q * q).sum(axis=0)), 1e-300)
        is_copy = tril(unit.T @ unit > _SAME_CLUSTER_COSINE, -1).sum(axis=1) > 0
        is_used = np.bincount(solution.labels, minlength=q.shape[1]) > 0
        if (distinct := int((is_used & ~is_copy).sum())) < q.shape[1]:
            found.notes.append(
                f"Clusters collapsed at this temperature: only {max(distinct, 1)} of the "
                f"{q.shape[1]} are distinct. Lower the temperature, or leave it to be set from "
                "the data."
            )
    if (interactions := solution.interactions) is not None:
        error = interactions.sampling_error(state)
        found.values |= {"exact": interactions.exact, "sampling_error": error}
        found.values["triplets"] = float(interactions.examined)
        if not interactions.exact:
            found.notes.append(
                f"Three-way interactions were sampled: {interactions.examined:,} of "
                f"{comb(len(interactions.strongest), 3):,} triplets were examined and "
                f"{len(interactions.triplets.weights):,} kept. "
                f"mean_similarity has a standard error of {error:.2g}."
            )
    if not found.converged:
        found.notes.append(f"Memberships still moved after `max_sweeps={options.max_sweeps}`.")


def _notes_on_choices(
    relations: Relations, labels: Ints, p_value: Floats, options: IclustOptions
) -> list[str]:
    notes, k = [], len(p_value)
    if options.k is None:
        notes.append(f"k = {k} was chosen: the data support no finer clusters.")
        notes[-1] += " level_labels has coarser ones." if k > 2 else ""
    if left := int((labels < 0).sum()):
        notes.append(
            f"{left} items belong to no cluster beyond chance. `assign_all=True` labels them too."
        )
    if weak := int((p_value >= SIGNIFICANCE).sum()):
        notes.append(f"{weak} of the {k} clusters are no tighter than chance allows: see p_value.")
    if relations.around is None:
        notes.append("A square matrix has no samples, so p_value and stability are unknown.")
    elif (patterns := _patterns(relations.around.profiles.rows.scores, k)) < k:
        notes.append(
            f"The items show only {patterns} distinct patterns, so some of the {k} clusters are "
            "copies of each other."
        )
    return notes


def _patterns(scores: Singles, most: int) -> int:
    """How many different rows there are, as far as `most`."""
    seen: set[bytes] = set()
    for row in scores:
        seen.add(row.tobytes())
        if len(seen) == most:
            break
    return len(seen)


def _signs(relations: Relations, labels: Ints) -> Floats:
    """Each member's direction along its cluster's first principal component; most have +1."""
    signs = np.where(labels >= 0, 1.0, np.nan)
    if relations.around is None:
        return signs
    lists = members_of(labels, labels.max() + 1)
    for cluster in np.unique(labels[relations.around.together & (labels >= 0)]):
        members = relations.around.profiles.rows.scores[lists[cluster]]
        trend = members[np.linalg.norm(members @ members[:50].T, axis=1).argmax()]
        for _ in range(10):
            trend = (members @ trend) @ members
            trend /= max(np.linalg.norm(trend), 1e-20)
        found = np.where(members @ trend < 0, -1, 1)
        signs[lists[cluster]] = found * np.sign(found.sum() or found[0])
    return signs


def _spread(values: NDArray[Any], rows: Ints, count: int) -> NDArray[Any]:
    spread = np.full((count, *values.shape[1:]), np.nan if values.dtype.kind == "f" else -1)
    spread[rows] = values
    return spread
