"""AnnData in and out, by scanpy's conventions: samples in rows, results stored in the object."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from arraywise.inputs import Input, whole_frame
from arraywise.provenance import scale_borne_out
from arraywise.results import AnalysisResult
from arraywise.session import Session
from arraywise.sparse import has_nothing_to_fill
from arraywise_core.errors import InputError
from arraywise_core.version import __version__
from arraywise_plugins.columns.vocabulary import labels_in, names_labels

# For each verb: the default key, and the fields that are stored under the key itself.
_KEYS = {
    "impute": ("imputed", {"completed"}),
    "robust_svd": ("rsvd", {"column_markers", "u"}),
    "cluster": ("iclust", {"labels"}),
    "differential": ("differential", set[str]()),
    "mutual_information": ("information", {"information"}),
}
# The engine has features in rows, so its rows are var and its columns are obs.
_SIDE_OF = {"row": "var", "column": "obs"}
_ENGINE_AXES = {"obs": "columns", "rows": "columns", "var": "rows", "columns": "rows"}
_ENGINE_CENTERS = {"var": "row", "obs": "column", "both": "both", "grand": "grand", "none": "none"}


def call(
    session: Session,
    verb: str,
    adata: Any,
    *args: Any,
    layer: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    **options: Any,
) -> Any:
    """Store the result in `adata`, or with `copy=True` in a copy. A tool's is just returned."""
    if adata.isbacked and adata.is_view and not copy and verb in _KEYS:
        raise InputError(
            "a view of a backed AnnData cannot hold a result; use copy=True or .to_memory()", "copy"
        )
    stored = _stored(adata, layer, "layer")
    if verb == "impute" and has_nothing_to_fill(session, stored, args, options):
        return _with_own_values(adata, layer, stored, key_added or "imputed", copy)
    frame = _as_frame(adata, stored).T
    if verb in ("analyze", "differential"):
        options |= dict(zip(["groups"], args, strict=False))
        if (filled := _recorded_mask(adata, layer, "missing")) is not None:
            frame = frame.mask(filled.T)
        args, options = args[1:], {"at_random": _recorded_mask(adata, layer, "at_random")} | options
    options = _for_engine(adata, options)
    if verb in ("analyze", "tool"):
        return getattr(session, verb)(_as_input(adata, frame, layer), *args, **options)
    if verb == "mutual_information":
        side = (
            "var" if _choose(_ENGINE_AXES, "axis", options.pop("axis", "obs")) == "rows" else "obs"
        )
        given = _as_input(adata, frame if side == "var" else frame.T, layer)
        result = session.tool(given, verb, *args, **options)
        sides = {"row": side}
    else:
        if verb == "cluster":
            options["axis"] = _choose(_ENGINE_AXES, "axis", options.get("axis", "obs"))
        given = _as_input(adata, frame, layer)
        result, sides = getattr(session, verb)(given, *args, **options), _SIDE_OF

    target = adata.to_memory(copy=True) if copy else adata
    default_key, main_fields = _KEYS[verb]
    key = key_added or default_key
    _remove_earlier(target, key)
    record, places = _record_of(result, layer), []
    placed = list(_placed(result, sides))
    if verb == "impute" and (at_random := result.input.matrix.at_random) is not None:
        placed.append(("at_random", "layers", at_random.T.copy()))
    for name, slot, values in placed:
        entry = key if name in main_fields else f"{key}_{name}"
        if name == "column_markers" and key_added is None:
            entry = f"X_{key}"
        if slot == "uns":
            record[name] = values
        else:
            getattr(target, slot)[entry] = values
            places.append(f"{slot}/{entry}")
    target.uns[key] = record | {"stored": places}
    return target if copy else None


def _stored(adata: Any, layer: str | None, argument: str) -> Any:
    """X or a layer, in memory, and sparse if it is stored so."""
    if layer is not None and layer not in adata.layers:
        # Newer versions of anndata list X among the layers, under None.
        choices = ", ".join(filter(None, adata.layers)) or "none"
        raise InputError(f"there is no layer {layer!r}; the layers are: {choices}", argument)
    if layer is None and adata.X is None:
        raise InputError("the AnnData has no X; name one of its layers", argument)
    loaded = adata.to_memory() if adata.isbacked else adata
    return loaded.X if layer is None else loaded.layers[layer]


def _as_frame(adata: Any, stored: Any) -> pd.DataFrame:
    values = stored.toarray() if sparse.issparse(stored) else np.asarray(stored)
    return pd.DataFrame(values, adata.obs_names, adata.var_names, copy=False)


def _matrix_of(adata: Any, layer: str | None, argument: str) -> pd.DataFrame:
    return _as_frame(adata, _stored(adata, layer, argument))


def _as_input(adata: Any, frame: pd.DataFrame, layer: str | None) -> Input:
    given = whole_frame(frame)
    is_logged = layer is None and "log1p" in adata.uns  # as scanpy marks it
    genes = next((adata.var[name] for name in adata.var if names_labels(str(name))), None)
    is_of_genes = frame.index.equals(adata.var_names)
    labels = list(map(str, genes)) if genes is not None and is_of_genes else None
    return replace(
        given,
        scale=scale_borne_out("log" if is_logged else None, given.matrix.values),
        feature_labels=labels_in(labels, given.matrix.row_names),
    )


def _with_own_values(adata: Any, layer: str | None, stored: Any, key: str, copy: bool) -> Any:
    """The layers of an imputation, with no fit, and with nothing copied or made dense."""
    target = adata.to_memory(copy=True) if copy else adata
    values = _stored(target, layer, "layer") if copy else stored
    _remove_earlier(target, key)
    zeros = sparse.csr_matrix if sparse.issparse(values) else np.zeros
    layers = {
        key: values,
        f"{key}_missing": zeros(values.shape, dtype=bool),
        f"{key}_sd": zeros(values.shape, dtype=float),
    }
    target.layers.update(layers)
    target.uns[key] = {
        "params": {} if layer is None else {"layer": layer},
        "version": __version__,
        "notes": [f"Nothing is missing, so the layer {key!r} shares its memory with the input."],
        "stored": [f"layers/{name}" for name in layers],
    }
    return target if copy else None


def _recorded_mask(adata: Any, layer: str | None, field: str) -> Any:
    """A field of the imputation that made this layer, or else of any that it may stem from."""
    keys = [
        key
        for key, record in adata.uns.items()
        if isinstance(record, dict) and f"layers/{key}_missing" in list(record.get("stored", ()))
    ]
    masks = [
        _matrix_of(adata, f"{key}_{field}", "layer").to_numpy(bool)
        for key in ([layer] if layer in keys else keys)
        if f"layers/{key}_{field}" in list(adata.uns[key]["stored"])
    ]
    return np.any(masks, axis=0) if masks else None


def _for_engine(adata: Any, given: dict[str, Any]) -> dict[str, Any]:
    options = dict(given)
    for argument in ("groups", "batches"):
        if isinstance(heading := options.get(argument), str):
            options[argument] = _column_of_obs(adata, heading, argument)
    for argument in ("samples", "covariates"):
        if isinstance(headings := options.get(argument), str | list | tuple):
            headings = [headings] if isinstance(headings, str) else headings
            options[argument] = {name: _column_of_obs(adata, name, argument) for name in headings}
    if isinstance(mask := options.get("at_random"), str):
        mask = _matrix_of(adata, mask, "at_random")
    if mask is not None:
        options["at_random"] = np.transpose(mask)
    if "center" in options:
        options["center"] = _choose(_ENGINE_CENTERS, "center", options["center"])
    return options


def _column_of_obs(adata: Any, heading: str, argument: str) -> Any:
    if heading not in adata.obs:
        choices = ", ".join(map(str, adata.obs)) or "none"
        raise InputError(f"obs has no column {heading!r}; it has: {choices}", argument)
    return adata.obs[heading]


def _choose(translations: dict[str, str], option: str, given: object) -> str:
    if not isinstance(given, str) or given not in translations:
        choices = ", ".join(translations)
        raise InputError(f"for AnnData, {option} is one of {choices}; not {given!r}", option)
    return translations[given]


def _placed(result: AnalysisResult, sides: dict[str, str]) -> Iterator[tuple[str, str, Any]]:
    """Each array and table with the slot that its dimensions call for."""
    for name in result.fields:
        if name in result.raw.values:
            continue
        if name not in result.raw.arrays:
            yield name, "uns", _storable(getattr(result, name))
            continue
        array = result.raw.arrays[name]
        values = np.asarray(array.values)
        if "one" in array.dims:
            values = values.ravel()
        match [sides.get(dim) for dim in array.dims if dim != "one"]:
            case ["var", "obs"]:
                yield name, "layers", np.ascontiguousarray(values.T)
            case [str(side)] if name == "labels":
                clusters = pd.Index([str(number) for number in range(result.k)], dtype=object)
                yield name, side, pd.Categorical.from_codes(values, clusters)
            case [str(side)]:
                yield name, side, values
            case [None, str(side)]:
                yield name, f"{side}m", np.ascontiguousarray(values.T)
            case [str(side), other]:
                yield name, f"{side}{'p' if other == side else 'm'}", values
            case _:
                yield name, "uns", values


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """h5ad cannot tell the type of an empty column of objects."""
    return table if len(table) else table.astype(dict.fromkeys(table.select_dtypes(object), float))


def _record_of(result: AnalysisResult, layer: str | None) -> dict[str, Any]:
    params = {"method": result.method, "seed": result.seed, "layer": layer, **result.options}
    params.pop("contrasts", None)  # h5ad holds no list of mixed kinds; `comparisons` names them
    return {
        "params": {name: value for name, value in params.items() if value is not None},
        "version": result.version,
        "plugin_version": result.plugin_version,
        "notes": list(result.notes),
        **{name: value for name, value in result.raw.values.items() if value is not None},
    }


def _remove_earlier(adata: Any, key: str) -> None:
    """A field that only an earlier run had, such as log2_sd, must not pass for this run's."""
    earlier = adata.uns.get(key)
    for place in earlier.get("stored", ()) if isinstance(earlier, dict) else ():
        slot, _, entry = place.partition("/")
        if slot.startswith(("layers", "obs", "var")) and entry in getattr(adata, slot):
            del getattr(adata, slot)[entry]
