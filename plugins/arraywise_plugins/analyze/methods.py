"""A methods section that is true to one run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arraywise_core.version import __version__
from arraywise_core.words import counted, joined
from arraywise_plugins.analyze.options import STEP_NAMES
from arraywise_plugins.analyze.pipeline import GROSS_RESIDUAL, Analysis, similarity_of
from arraywise_plugins.figures.differences import FALSE_DISCOVERY_RATE

_SOURCES = {
    "Benjamini and Hochberg, 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false "
    "discovery rate: a practical and powerful approach to multiple testing. Journal of the Royal "
    "Statistical Society B 57, 289-300.",
    "Hawkins et al., 2001": "Hawkins DM, Liu L, Young SS (2001). Robust singular value "
    "decomposition. Technical Report 122, National Institute of Statistical Sciences.",
    "Slonim et al., 2005": "Slonim N, Atwal GS, Tkačik G, Bialek W (2005). Information-based "
    "clustering. Proceedings of the National Academy of Sciences 102, 18297-18302.",
    "Smyth, 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing "
    "differential expression in microarray experiments. Statistical Applications in Genetics and "
    "Molecular Biology 3, article 3.",
}
# How a paper names the built-in methods. Any other plugin is described by its own summary.
_METHODS = {
    "lts-rsvd": "a robust singular value decomposition by alternating least trimmed squares "
    "(after Hawkins et al., 2001)",
    "bayes-spectral": "Bayesian spectral imputation, which extends the probabilistic PCA of "
    "“Noise and nonlinearities in high-throughput data”",
    "differential": "a linear model of each feature's measured values and gaps, with moderated "
    "variances (after Smyth, 2004) and false discovery rates (Benjamini and Hochberg, 1995)",
    "iclust-pairwise": "information-based clustering (after Slonim et al., 2005)",
    "iclust-triplet": "information-based clustering of triplets (after Slonim et al., 2005)",
}


class Methods(NamedTuple):
    text: str
    references: list[str]

    def __str__(self) -> str:
        return "\n\n".join([self.text, "\n".join(self.references)]).strip()


def methods_of(analysis: Analysis) -> Methods:
    text = " ".join([*_preparation(analysis), *_steps(analysis)])
    return Methods(text, [source for cited, source in _SOURCES.items() if cited in text])


def _preparation(analysis: Analysis) -> Iterator[str]:
    rows, columns = analysis.given.shape
    yield (
        f"The data ({counted(rows, 'feature')}, {counted(columns, 'sample')}) were analysed with "
        f"arraywise {__version__} (seed {analysis.call.request.seed})."
    )
    kept = set(analysis.kept.tolist())
    if left_out := [name for i, name in enumerate(analysis.sample_labels) if i not in kept]:
        yield f"{joined(left_out)} {'was' if len(left_out) == 1 else 'were'} left out beforehand."
    if (markers := analysis.options.missing_values) is not None:
        listed = joined(f"{m:g}" for m in (markers if isinstance(markers, list) else [markers]))
        yield f"Values of {listed} were treated as missing."
    if (scale := analysis.call.transform) != "none":
        with np.errstate(divide="ignore"):
            zero = float(analysis.call.to_scale(np.zeros(1))[0])
        offset = f", after adding {2**zero:.4g}" if scale == "log2" and 2**zero > 0 else ""
        yield f"Values were {scale}-transformed{offset}."
    if analysis.is_loading_unknown:
        yield "Samples were not normalised, as the features did not agree on a shift for each."
    elif analysis.levels is None:
        yield "Samples were not normalised."
    else:
        yield "Each sample's overall level was estimated robustly and subtracted."


def _steps(analysis: Analysis) -> Iterator[str]:
    steps, given = analysis.steps, analysis.given
    svd = steps["svd"]
    how = "chosen from the data" if svd.result.options.get("rank") is None else "as specified"
    yield (
        f"The measured values were decomposed by {_method(analysis, 'svd')} into "
        f"{counted(len(svd.array('d')), 'component')} ({how})."
    )
    if analysis.check.has("outlying_columns"):
        by = _method(analysis, "check") if "check" in steps else "this fit"
        yield f"Outlying samples, features and values were flagged by {by}, and were not removed."
    if "impute" in steps:
        text = f"Missing values were imputed by {_method(analysis, 'impute')}"
        if steps["impute"].number("censored_share"):
            text += ", allowing for a limit of detection"
        if hidden := analysis.hidden_cells:
            text += (
                f"; {counted(hidden, 'value')} more than {GROSS_RESIDUAL} standard deviations "
                "from the robust fit did not inform the imputation"
            )
        yield f"{text}. These imputed values were used in no test and in no clustering."
    if "test" in steps:
        text = f"Groups were compared by {_method(analysis, 'test')}"
        terms = [*["batch"] * (len(set(given.batches or ())) > 1), *(given.samples or ())]
        if terms and steps["test"].result.method == "differential":
            text += f", adjusted for {joined(terms)}"
        yield f"{text}."
        if steps["test"].has("units") and steps["test"].array("units").min() < np.count_nonzero(
            ~np.isnan(steps["test"].array("sample_weights"))
        ):
            yield "Between subjects, the samples of each counted as one replicate, by their mean."
        if steps["test"].has("outlying_cells") and (
            aside := np.count_nonzero(steps["test"].array("outlying_cells"))
        ):
            yield f"The test set aside {counted(aside, 'outlying value')} by its own rule."
        if steps["test"].result.options.get("shared_noise"):
            yield "Samples were weighted by their noise, allowing for noise that they share."
        if steps["test"].has("inflation") and steps["test"].array("inflation").max() > 1:
            yield "Standard errors were widened for drift between the groups."
        yield f"Features with q < {FALSE_DISCOVERY_RATE} were called different."
    if "cluster" in steps:
        result = steps["cluster"].result
        bases = {"information": " on mutual information", "correlation": " on correlation"}
        basis = bases.get(similarity_of(steps["cluster"]), "")
        how = "chosen from the data" if result.options.get("k") is None else "as specified"
        k = result.values["k"]
        outcome = f"with k = {k} ({how})" if k else "which found no cluster beyond chance"
        yield (
            f"Features with at least {analysis.fewest_to_cluster} measured values were clustered "
            f"by {_method(analysis, 'cluster')}{basis}, "
            f"{outcome}."
        )
        if result.model is not None and "nuisance/batches" in result.model.arrays:
            yield "Differences between batches were removed from each feature before that."
        if steps["cluster"].has("enrichment"):
            yield (
                "Terms were tested for enrichment in each cluster by the hypergeometric test, with "
                "Bonferroni's correction."
            )
    changed = [
        f"{name} = {value} in the {STEP_NAMES[step]}"
        for step in steps
        if step != "check"
        for name, value in analysis.settings.get(step, {}).items()
        if name not in ("rank", "k") or step not in ("svd", "cluster")
    ]
    if changed:
        yield f"Options were the defaults, except {joined(changed)}."
    for step, fit in steps.items():
        if not fit.result.values["converged"]:
            yield f"The {STEP_NAMES[step]} stopped at its iteration limit."


def _method(analysis: Analysis, step: str) -> str:
    info = analysis.plugins[step]
    if info.name in _METHODS:
        return _METHODS[info.name]
    package = f"{info.package} {info.version}".strip()
    about = "; ".join(filter(None, (info.summary.rstrip("."), package)))
    return f"{info.name} ({about})" if about else info.name
