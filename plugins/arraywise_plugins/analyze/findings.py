"""The findings that open the report, in a biologist's words, with what to act on first."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from arraywise_core.words import agreeing, counted, joined, percent
from arraywise_plugins.analyze.actions import MOST_SAMPLES_TOLD, TO_ACT_ON, Finding, to_act_on
from arraywise_plugins.analyze.pipeline import Analysis
from arraywise_plugins.analyze.samples import (
    BATCH,
    COUNT,
    GROUP,
    LEVEL,
    SIGNIFICANCE,
    Association,
    Flag,
    main_factor,
    minorities_of,
)
from arraywise_plugins.analyze.tables import Table, term_names
from arraywise_plugins.figures.differences import FALSE_DISCOVERY_RATE, comparisons_of
from arraywise_plugins.figures.fit import Fit, row_means

_MOST_COMPARISONS_TOLD = 6
_MOST_GROUPS_TOLD = 12
_EXAMPLES = 3
_NOTABLE_SHARE = 0.05
_NOTABLE_LOADING = 1.0  # log2 units from the typical sample
_STABLE = 0.75  # Hennig's (2007) mean Jaccard for a valid, stable cluster
_SUBJECTS = {GROUP: "the groups", BATCH: "the batches", COUNT: "how many values were measured"}
_FOLDS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six", 8: "eight", 10: "ten"}


def findings_of(
    analysis: Analysis, flags: list[Flag], associations: list[Association], tables: dict[str, Table]
) -> list[Finding]:
    strays = list(_strays(analysis, flags))
    topics = {
        "Data": _data(analysis),
        "Samples": _samples(analysis, flags, bool(strays)),
        "Patterns": _patterns(analysis, associations),
        "Differences": _differences(analysis),
        "Gaps": _gaps(analysis, tables["features"]),
        "Clusters": _clusters(analysis, tables),
        "Non-linearity": _nonlinearity(analysis.pairs, tables.get("nonlinear_pairs")),
    }
    return [
        *strays,
        *to_act_on(analysis, flags, associations),
        *(Finding(topic, text) for topic, texts in topics.items() for text in texts),
    ]


def fold(log2: float) -> str:
    """A difference in log2 units, as people say it."""
    ratio = 2.0 ** min(abs(log2), 60)
    if ratio < 1.5:
        return percent(ratio - 1)
    whole = round(ratio)
    if whole in _FOLDS and abs(ratio / whole - 1) < 0.1:
        return f"{_FOLDS[whole]}fold"
    return f"{float(f'{ratio:.2g}'):,g}-fold"


def _about(share: float) -> str:
    if _NOTABLE_SHARE <= share <= 1 - _NOTABLE_SHARE:
        return f"About {percent(share)}"
    return "Few" if share < _NOTABLE_SHARE else "Nearly all"


def _named(samples: list[str]) -> str:
    if len(samples) <= MOST_SAMPLES_TOLD:
        return joined(samples)
    return f"{len(samples):,} samples (see their table)"


def _size(analysis: Analysis, difference: float) -> str:
    return fold(difference) if analysis.scale == "log2" else f"{abs(difference):.2g}"


def _data(analysis: Analysis) -> Iterator[str]:
    given = analysis.given
    text = f"{counted(given.shape[0], 'feature')} in {counted(given.shape[1], 'sample')}"
    if groups := [group for group in dict.fromkeys(given.groups or ()) if group]:
        text += f", in {counted(len(groups), 'group')}"
        if len(groups) <= _MOST_GROUPS_TOLD:
            text += ": " + joined(f"{g} ({(given.groups or ()).count(g)})" for g in groups)
    if batches := set(given.batches or ()) - {""}:
        text += f", measured in {len(batches):,} batch{'es' * (len(batches) > 1)}"
    scale = analysis.call.transform
    yield f"{text}." if scale == "none" else f"{text}. The values were analysed as {scale}."
    left_out = np.setdiff1d(np.arange(analysis.whole.shape[1]), analysis.kept)
    is_empty = np.isnan(analysis.whole.values[:, left_out]).all(axis=0)
    for why, samples in (("as asked", ~is_empty), ("for having no value", is_empty)):
        if samples.any():
            yield f"Left out {why}: {joined(analysis.sample_labels[i] for i in left_out[samples])}."
    if empty := np.count_nonzero(~analysis.seen.any(axis=1)):
        yield f"{counted(empty, 'feature')} had no value in any sample."


def _strays(analysis: Analysis, flags: list[Flag]) -> Iterator[Finding]:
    """Samples that are like another group, in a design too small to blame their labels."""
    check, groups = analysis.check, analysis.given.groups or ()
    if (likeness := check.array("like_group")) is None:
        return
    told = {flag.sample for flag in flags if flag.is_doubtful}
    if samples := tuple(i for i, like in enumerate(likeness) if like and i not in told):
        each = "; ".join(
            f"{check.names('column')[i]} is labelled {groups[i]!r}, but is like {likeness[i]!r}"
            for i in samples
        )
        text = (
            f"Check the labels: {each}. That is a swap or a wrong label, or else a batch that cuts "
            "across the groups: so few samples cannot say which. Either hides real differences."
        )
        yield Finding(TO_ACT_ON, text, samples)


def _samples(analysis: Analysis, flags: list[Flag], has_strays: bool) -> Iterator[str]:
    check, names = analysis.check, analysis.check.names("column")
    if doubtful := sum(flag.is_doubtful for flag in flags):
        needs = agreeing(doubtful, "needs", "need")
        yield f"{doubtful:,} of the {counted(len(names), 'sample')} {needs} a look."
    elif has_strays:
        yield "The samples' likeness does not follow their labels."
    elif check.has("outlying_columns"):
        yield f"No sample is doubtful{' by itself' if minorities_of(analysis) else ''}."
    else:
        yield f"The samples were not checked: {check.result.method} flags none."
    if extreme := [names[flag.sample] for flag in flags if not flag.is_doubtful]:
        yield f"Unusual in ways that others share, as biology can be: {_named(extreme)}."
    if analysis.is_loading_unknown:
        yield (
            "The samples' overall levels were left as they are. Loading moves all features alike, "
            "but here most follow patterns of their own, so the data cannot tell it from biology. "
            "If you know that loading was unequal, use `level=True`."
        )
    elif (levels := analysis.levels) is None:
        yield "The samples' overall levels were left as they are."
    else:
        low, high = np.argmin(levels), np.argmax(levels)
        yield (
            f"Overall levels, such as the amount loaded, differ by up to "
            f"{_size(analysis, levels[high] - levels[low])} ({names[low]} is lowest, "
            f"{names[high]} highest). That was removed before the samples were compared."
        )
        far = np.flatnonzero(np.abs(levels - np.median(levels)) >= _NOTABLE_LOADING)
        if len(far) and analysis.scale == "log2":
            yield (
                f"At least twofold from the typical level: {_named([names[i] for i in far])}. If "
                "most features really change there, use `level=False`."
            )
    if check.has("outlying_cells") and (cells := np.count_nonzero(check.array("outlying_cells"))):
        share = percent(cells / np.count_nonzero(analysis.seen))
        stands = agreeing(cells, "stands", "stand")
        yield f"{counted(cells, 'single value')} ({share}) {stands} far from the rest."


def _patterns(analysis: Analysis, associations: list[Association]) -> Iterator[str]:
    svd = analysis.steps["svd"]
    rank, shares = len(svd.array("d")), svd.array("variance_share")
    text = f"The samples are described by {counted(rank, 'pattern')} (component{'s' * (rank > 1)})"
    yield (
        f"{text}." if shares is None else f"{text}, with {percent(shares.sum())} of the variation."
    )
    for factor in dict.fromkeys(a.factor for a in associations if a.factor != LEVEL):
        own = [a for a in associations if a.factor == factor and a.p_value < SIGNIFICANCE]
        if factor == COUNT:
            # It often differs between groups or batches, which then say more.
            own = [a for a in own if a.share > 0.5 and not main_factor(associations, a.component)]
        subject = _SUBJECTS.get(factor, factor)
        if own:
            parts = joined(str(a.component) for a in own)
            much = joined(percent(a.share) for a in own) + agreeing(len(own), " of it", " of them")
            noun, verb = ("Component", "follows") if len(own) == 1 else ("Components", "follow")
            yield f"{noun} {parts} {verb} {subject}: that accounts for {much}."
        elif factor != COUNT:
            yield f"No single component follows {subject} more than chance would."
    if svd.has("components.is_loading"):
        for i in np.flatnonzero(svd.array("components.is_loading")).tolist():
            yield f"Component {i + 1} is only the samples' overall level, such as their loading."
    for component, samples in minorities_of(analysis).items():
        members = _named([svd.names("column")[i] for i in samples])
        yield f"Component {component} rests on a minority: {members}."


def _differences(analysis: Analysis) -> Iterator[str]:
    if (test := analysis.steps.get("test")) is None:
        if not any(analysis.given.groups or ()):
            yield "No groups were given, so none were compared."
        return
    comparisons, rate = comparisons_of(test), f"{FALSE_DISCOVERY_RATE:.0%}"
    q_value = test.array("q_value")
    found, tested = np.sum(q_value < FALSE_DISCOVERY_RATE), np.sum(~np.isnan(q_value))
    yield (
        f"{found:,} of the {counted(tested, 'feature')} that could be tested "
        f"{agreeing(found, 'differs', 'differ')} between the groups, at a false discovery rate "
        f"of {rate}."
    )
    counts = {n: np.sum(c["q_value"] < FALSE_DISCOVERY_RATE) for n, c in comparisons.items()}
    if max(counts.values(), default=0) > found:
        yield "Each comparison is also tested by itself, which can find more than that count."
    told = sorted(counts, key=lambda name: -counts[name])[:_MOST_COMPARISONS_TOLD]
    if len(told) < len(counts):
        yield f"Of {len(counts):,} comparisons, these {len(told)} have the most changes."
    for name in told:
        yield _comparison(analysis, name, comparisons[name], _EXAMPLES if len(told) <= 3 else 1)


def _comparison(analysis: Analysis, name: str, columns: dict[str, Any], most: int) -> str:
    groups = set(analysis.given.groups or ())
    name = next((f"{a} against {b}" for a in groups for b in groups if name == f"{a} - {b}"), name)
    found, difference = columns["q_value"] < FALSE_DISCOVERY_RATE, columns["difference"]
    if not found.any():
        return f"{name}: no clear change."
    higher = np.count_nonzero(difference[found] > 0)
    text = f"{name}: {higher:,} higher and {np.count_nonzero(found) - higher:,} lower"
    on_off = columns.get("on_off", np.zeros(len(found), bool))
    if switched := np.count_nonzero(on_off & found):
        text += f"; {switched:,} of these {agreeing(switched, 'is', 'are')} on or off"
    best = np.flatnonzero(found)[np.argsort(columns["p_value"][found], kind="stable")[:most]]
    examples = (
        f"{analysis.feature_labels[i]} ({'at least ' * bool(on_off[i])}"
        f"{_size(analysis, difference[i])} {'higher' if difference[i] > 0 else 'lower'})"
        for i in best
    )
    return f"{text}. Clearest: {joined(examples)}."


def _gaps(analysis: Analysis, features: Table) -> Iterator[str]:
    seen, fit = analysis.seen, analysis.steps.get("impute")
    if seen.all():
        yield "No value is missing."
        return
    gaps = seen.size - np.count_nonzero(seen)
    verb = agreeing(gaps, "is", "are")
    text = f"{counted(gaps, 'value')} ({percent(gaps / seen.size)}) {verb} missing."
    if fit and (censored := fit.number("censored_share")):
        text += f" {_about(censored)} of those seem to have been too low to detect."
    if fit and (lost := fit.number("lost_share") or 0) >= _NOTABLE_SHARE:
        how = "are missing from a whole block of samples, either switched off there or lost"
        if analysis.given.batches:
            how = "were lost from a whole batch, whatever their level"
        text += f" {_about(lost)} {how}."
    yield text
    if absent := np.count_nonzero(features.columns.get("absent_from", np.array([""])) != ""):
        verb = agreeing(absent, "was", "were")
        yield (
            f"{counted(absent, 'feature')} {verb} measured in some groups and never in another. "
            "That alone is no evidence of a change: faint features are often missed by chance."
        )
    if fit is None:
        return
    left = np.count_nonzero(np.isnan(fit.array("completed")))
    text = f"{gaps - left:,} of the gaps were filled" if left else "The gaps were filled"
    if error := fit.number("expected_rmse"):
        text += f", and a fill is typically off by about {_size(analysis, error)}"
        if analysis.scale != "log2":
            centred = analysis.values - row_means(analysis.values)[:, None]
            text += f", where a feature varies by about {np.sqrt(np.nanmean(centred**2)):.2g}"
    yield f"{text}. Fills are estimates: no test and no cluster here uses them."


def _clusters(analysis: Analysis, tables: dict[str, Table]) -> Iterator[str]:
    if (fit := analysis.steps.get("cluster")) is None:
        return
    columns, labels, first = tables["clusters"].columns, fit.array("labels"), analysis.first_cluster
    counts = analysis.seen.sum(axis=1)
    sparse, placed = np.count_nonzero(counts < analysis.fewest_to_cluster), np.sum(labels >= 0)
    if placed:
        text = f"{counted(placed, 'feature')} move together in "
        text += counted(np.count_nonzero(columns["size"]), "cluster")
        if "stability" in columns:
            stable = np.count_nonzero(columns["stability"] >= _STABLE)
            text += f", of which {stable:,} {agreeing(stable, 'is', 'are')} stable"
        alone = len(labels) - sparse - placed
        yield f"{text}; {alone:,} {agreeing(alone, 'is', 'are')} in none." if alone else f"{text}."
    else:
        yield (
            f"No cluster is beyond chance among the {counted(len(labels) - sparse, 'feature')}"
            " with enough values."
        )
    if sparse:
        yield (
            f"{counted(sparse, 'feature')} with fewer than {analysis.fewest_to_cluster} measured "
            f"values {agreeing(sparse, 'was', 'were')} not clustered."
        )
    related = np.flatnonzero(columns.get("highest_in", np.array([""])) != "")
    if len(related):
        i = related[np.argmin(columns["q_value"][related])]
        hubs = f", such as {joined(columns['hubs'][i].split('; ')[:_EXAMPLES])}"
        yield (
            f"{counted(len(related), 'cluster')} differ{'s' * (len(related) == 1)} between the "
            f"groups. The clearest is cluster {i + first} ({counted(columns['size'][i], 'feature')}"
            f"{hubs}), which is highest in {columns['highest_in'][i]}."
        )
    if "enrichment" in tables and len(tables["enrichment"]):
        terms = tables["enrichment"].columns
        best = np.argmin(terms["p_value"])
        cluster = terms["cluster"][best]
        yield (
            f"Terms are enriched in {counted(len(set(terms['cluster'])), 'cluster')}. The clearest "
            f"is {term_names(fit)[best]}, on {terms['members'][best]:,} of the "
            f"{columns['size'][cluster]:,} features of cluster {cluster + first}."
        )
    elif "enrichment" in tables and placed:
        yield "No term is enriched in any cluster."


def _nonlinearity(pairs: Fit | None, table: Table | None) -> Iterator[str]:
    if pairs and table and (found := int(pairs.number("nonlinear") or 0)):
        yield (
            f"Of {counted(int(pairs.number('measured') or 0), 'pair')} of features, {found:,} "
            f"{agreeing(found, 'is', 'are')} clearly related in a way that correlation misses. "
            f"The clearest is {table.columns['first'][0]} with {table.columns['second'][0]}."
        )
