"""The arrays of model formats 2 and 3: parameters and settings, and no row or sample.

Format 3 adds only single optional arrays, whose defaults give format 2's answers.
"""

from collections.abc import Iterator

from arraywise_core import POSITIVE, InputError, Model, Stored

_REFINEMENTS = ("coarse", "fine", "neighbours", "adjacent", "huber", "ridge")


def arrays_of(model: Model) -> Iterator[Stored]:
    held = model.arrays
    yield Stored("is_wide", "", "boolean")
    long, short = ("column", "row") if held["is_wide"] else ("row", "column")
    yield Stored("fingerprint", "3")
    yield from (Stored(name, "", low=0, high=100) for name in ("unseen_tail", "shift_power"))
    yield Stored("limit_rounds", "", "integer", low=0, high=100)
    yield from _part("columns", short, ("mean",), ("sd",))
    yield Stored("columns/ignorance", short, low=0)
    yield Stored("columns/gross_error", "", low=1)
    yield from _part("off", "", ("level", "sd", "margin", "certainty"), ("striking",))
    yield Stored("off/splits", "", "integer", low=1, high=1000)
    shares = ("off/least_erratic", "patterns/erratic")
    yield from (Stored(name, "", low=0, high=1) for name in shares if name in held)
    yield from _form(model, short)
    yield Stored("rows/summary", f"{long} summary")
    if held["rows/summary"].shape[1] < 2 or (held["rows/summary"][:, 0] <= 0).any():
        raise InputError("the model is damaged: 'rows/summary' lacks scales or levels", "model")
    if "rows/lag_weights" in held:
        yield Stored("rows/lag_weights", "lag", may_be_empty=True)
    yield Stored("rows/multiples", "multiple", low=POSITIVE)
    yield Stored("rows/newton_steps", "", "integer", low=0, high=100)
    if "curve/width" in held:
        yield from _curve(model)
    if "patterns/offsets" in held:
        yield from _patterns(model)
    for blend in ("for_fitted_rows", "for_new_rows"):
        yield from _part(blend, "", (), ("factor", "error_factor"))
        yield Stored(f"{blend}/slopes", "2", low=-10, high=10)
        yield Stored(f"{blend}/ignorance", "", low=0)
        names = (f"{blend}/weights/{name}" for name in _REFINEMENTS)
        yield from (Stored(name, "2") for name in names if name in held and "lag_weights" in held)
    if "lag_weights" in held and "covariance/mean" in held:
        yield from _refinements(model, short)


def _part(
    part: str, dims: str, numbers: tuple[str, ...], positive: tuple[str, ...] = ()
) -> Iterator[Stored]:
    yield from (Stored(f"{part}/{name}", dims) for name in numbers)
    yield from (Stored(f"{part}/{name}", dims, low=POSITIVE) for name in positive)


def _form(model: Model, short: str) -> Iterator[Stored]:
    form = "covariance" if "covariance/mean" in model.arrays else "factors"
    yield Stored(f"{form}/mean", short)
    yield Stored(f"{form}/tail", "", low=2)
    if form == "covariance":
        yield Stored("covariance/precision", f"{short} {short}")
        return
    yield Stored("factors/loadings", f"{short} factor")
    yield Stored("factors/noise", short, low=POSITIVE)
    yield Stored("factors/doubts", short, low=0)
    yield Stored("factors/shared_doubt", "factor factor")
    yield Stored("factors/newton_steps", "", "integer", low=0, high=100)
    if "factors/newton_tolerance" in model.arrays:
        yield Stored("factors/newton_tolerance", "", low=0)


def _curve(model: Model) -> Iterator[Stored]:
    yield Stored("curve/per_feature", "", "boolean")
    yield from _part(
        "curve",
        "row" if model.arrays["curve/per_feature"] else "column",
        ("centre", "position"),
        ("unit",),
    )
    yield from (Stored(n, "column") for n in ("curve/floor", "curve/shift") if n in model.arrays)
    yield Stored("curve/odds", "column", low=POSITIVE)
    yield from _part("curve", "", ("common",), ("width", "scale", "freedom", "prior_gaps"))


def _patterns(model: Model) -> Iterator[Stored]:
    yield from _part("patterns", "column", ("offsets", "limit"), ("width",))
    yield Stored("patterns/chance", "column", low=0, high=1)
    yield Stored("patterns/per_feature", "", "boolean", high=0)
    yield from (Stored(f"patterns/{name}", "", low=0, high=1) for name in ("clumping", "off_share"))
    yield Stored("patterns/loss_rate", "block", low=0, high=1, may_be_empty=True)
    last = len(model.arrays["patterns/loss_rate"]) - 1
    yield Stored("patterns/block", "column", "integer", low=-1, high=last)
    if model.arrays["patterns/block"].max() != last:
        raise InputError("the model is damaged: a block has no sample", "model")


def _refinements(model: Model, short: str) -> Iterator[Stored]:
    yield Stored("lag_weights", "lag", may_be_empty=True)
    for name in ("reference_rows", "candidates", "neighbours", "compared_components"):
        yield Stored(f"settings/{name}", "", "integer", low=1, high=1 << 16)
    yield from _part(
        "settings", "", ("whitening",), ("prior_rows", "cells_per_temperature", "huber")
    )
    for kind in ("coarse", "fine"):
        for number in range(sum(n.startswith(kind) and n.endswith("/axes") for n in model.arrays)):
            part, cluster = f"{kind}/{number}", f"{kind}_{number}"
            yield Stored(f"{part}/axes", f"{short} component")
            yield Stored(f"{part}/centres", f"{cluster} component")
            if kind == "coarse":
                yield Stored(f"{part}/means", f"{cluster} {short}")
                yield Stored(f"{part}/precisions", f"{cluster} {short} {short}")
                yield Stored(f"{part}/log_weights", cluster)
