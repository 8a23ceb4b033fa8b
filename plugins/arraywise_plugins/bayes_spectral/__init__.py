"""Declares the plugin bayes-spectral. The algorithm is imported only when it is run.

Each row x of the matrix, or of its transpose, is a draw from one Student t,

    x | s ~ N(mean, s * covariance),    1 / s ~ Gamma(tail / 2, tail / 2),

and its cells go missing as `arraywise_plugins.missingness` describes. docs/imputation.md has the
objective, the two forms of the covariance, the references and a map of these files.
"""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from arraywise_core import (
    Axis,
    Context,
    Floats,
    Imputation,
    ImputeOptions,
    Imputer,
    Matrix,
    Model,
    Options,
    Plugin,
    Stored,
    hookimpl,
)
from arraywise_core.outputs import IMPUTATION_SD, Output
from arraywise_plugins.bayes_spectral.formats import arrays_of


class BayesSpectralOptions(ImputeOptions):
    effort: Literal["default", "fast"] = Field(
        default="default", description="fast leaves out the refinements, such as mixtures."
    )
    estimate: Literal["posterior", "truncated"] = Field(
        default="posterior",
        description="posterior is the posterior mean. truncated is the original paper's loop of "
        "truncated SVDs, which is far less accurate on real data.",
    )
    censoring: Literal["auto", "none"] = Field(
        default="auto",
        description="auto fits a detection curve where gaps depend on the value. none treats "
        "every gap as random.",
    )
    rank: int | None = Field(
        default=None,
        ge=1,
        description="Fit exactly this many components. By default the data decide.",
    )
    max_iterations: int = Field(
        default=500, ge=1, le=100_000, description="Most rounds of the fit."
    )
    consistency: bool = Field(
        default=False,
        description="Also return each observed cell's leave-one-out residual, in standard "
        "deviations.",
    )


class BayesSpectral(Imputer[BayesSpectralOptions]):
    """Bayesian spectral imputation, with detection limits and an error for each fill."""

    name = "bayes-spectral"
    options = BayesSpectralOptions
    blockwise = True
    model_version = 3
    outputs = (
        *IMPUTATION_SD,
        Output(
            "form", "", "text", "What made the fills: full covariance, factors or truncated SVD."
        ),
        Output("refinements", "", "text", "Those that held-out cells supported, with commas."),
        Output("rank", "", "integer", "The most probable number of components."),
        Output("rank_posterior.rank", "rank", "integer", "A number of components."),
        Output("rank_posterior.probability", "rank", "double", "Its posterior probability."),
        Output("iterations", "", "integer", "The rounds of the fit."),
        Output(
            "expected_rmse", "", "double", "The error expected over the gaps, on the fit's scale."
        ),
        Output("baseline_rmse", "", "double", "That of row means, measured on the observed cells."),
        Output("tail_degrees_of_freedom", "", "double", "Of the Student t; not when truncated."),
        Output("limit_of", "", "text", "Who has a detection limit: sample, feature or none."),
        Output(
            "detection_limit", "column", "double", "Each sample's limit, or NaN if it has none."
        ),
        Output("detection.value", "level", "double", "A true value, on the scale of the fit."),
        Output("detection.probability", "level", "double", "The chance that it goes missing."),
        Output("censored_share", "", "double", "The share of the gaps that are below a limit."),
        Output("lost_share", "", "double", "The share that were lost with a whole block."),
        Output("block", "column", "text", "Each sample's batch, given or found; empty for none."),
        Output("failed_runs", "column", "boolean", "Samples with far fewer values than the rest."),
        Output("absent.feature", "absence", "text", "If any: a feature with no value in a block."),
        Output("absent.block", "absence", "text", "That group, batch or found block."),
        Output("absent.cause", "absence", "text", "off, lost, off or lost, or chance."),
        Output(
            "consistency", "row column", "double", "On request: leave-one-out residuals in sds."
        ),
    )

    def working_memory(self, shape: tuple[int, int], options: Options, threads: int) -> int:
        cells = shape[0] * shape[1]
        # A sample of the rows is copied many times over, and each thread works on a block of them.
        sample = min(cells, max(1 << 20, min(16_384 * min(shape), 1 << 24)))
        return 8 * (2 * cells + 8 * sample + 12 * threads * min(cells // 8, 1 << 19)) + (8 << 20)

    def model_arrays(self, model: Model) -> Iterable[Stored]:
        return arrays_of(model)

    def impute(self, matrix: Matrix, options: BayesSpectralOptions, context: Context) -> Imputation:
        from arraywise_plugins.bayes_spectral.imputing import impute

        return impute(matrix, options, context)

    def impute_new(self, model: Model, matrix: Matrix, axis: Axis, context: Context) -> Imputation:
        from arraywise_plugins.bayes_spectral.imputing import impute_new

        return impute_new(model, matrix, axis, context)

    def draw(self, model: Model, matrix: Matrix, count: int, context: Context) -> Floats:
        from arraywise_plugins.bayes_spectral.imputing import draw

        return draw(model, matrix, count, context)


@hookimpl
def arraywise_plugins() -> list[Plugin]:
    return [BayesSpectral()]
