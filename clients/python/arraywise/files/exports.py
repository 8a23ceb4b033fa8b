"""Reads a table as the export of the known tool that wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from arraywise.dialect import option
from arraywise.files import cells
from arraywise.files.grid import Grid
from arraywise.files.known_tools import Headings, Mark, Quantity, Tool, heading_pattern, known_tools
from arraywise.files.long_tables import named_columns, pivoted
from arraywise.files.options import ReadOptions, listed
from arraywise_core.errors import InputError
from arraywise_core.matrix import Bools
from arraywise_plugins.columns.vocabulary import BATCH_NAMES, names_design, plain, some

_MOST_QUANTITIES_LISTED = 12
_CELLS_LOOKED_AT = 1000


@dataclass(frozen=True)
class _Held:
    """A quantity that a file holds."""

    quantity: Quantity
    columns: dict[int, dict[str, str]]
    """With the sample, group and batch that each heading names."""


def as_exported(grid: Grid, options: ReadOptions) -> Grid:
    """With the tool's rows set aside, its samples in columns, and what it means by them."""
    if options.pivot:
        return pivoted(grid, *named_columns(grid, options.pivot), options)
    tool, held = _recognised(grid)
    if options.quantity is not None and not held:
        raise InputError(
            f"this is no table of a known tool's quantities; choose with {option('columns')}",
            "quantity",
        )
    if tool is None:
        return grid
    chosen = _chosen(grid, tool, held, options)
    names = _key_columns(grid, (chosen and chosen.quantity.names) or tool.names)
    grid = _without_marked(grid, tool, names, options)
    if tool.samples and chosen:
        if options.id_column:
            names = grid.matching([str(options.id_column)], "id_column")
        samples, (value,) = _key_columns(grid, tool.samples), chosen.columns
        grid = _with_meaning(grid, tool, chosen)
        plate = Headings(grid.header or ()).first(*tool.batches)
        grid = pivoted(grid, names, samples, value, options, plate)
    else:
        grid = _with_meaning(_with_names(grid, names), tool, chosen)
        grid = _with_samples(grid, tool, chosen)
    others = [name for name in held if chosen and name != chosen.quantity.name]
    note = f"Other choices for {option('quantity')}: {some(others, _MOST_QUANTITIES_LISTED)}."
    return replace(
        grid,
        format=f"{tool.name}, {chosen.quantity.name}" if chosen else tool.name,
        notes=[*grid.notes, note] if others else grid.notes,
        label_column=Headings(grid.header or ()).first(*tool.labels),
        described={**_design(grid, tool), **grid.described},
    )


def _recognised(grid: Grid) -> tuple[Tool | None, dict[str, _Held]]:
    headings, stripped = Headings([*(grid.header or ()), *grid.described]), None
    for tool in known_tools():
        if not tool.signature:
            if any(_marked(grid, mark, [0]).any() for mark in tool.set_aside):
                return tool, {}
        elif headings.has(tool.signature):
            held = _quantities_held(grid, tool, headings)
            if held or not tool.quantities:
                return tool, held
            if stripped is None and not tool.samples and _has_marks(grid, tool):
                stripped = tool
    # A table whose samples were renamed still has the tool's marks, but perhaps not its units.
    return stripped and replace(stripped, zero="value"), {}


def _has_marks(grid: Grid, tool: Tool) -> bool:
    has_rows = all(one.where[0] in grid.described for one in tool.quantities if one.where)
    return has_rows and any(grid.find(*mark.columns) is not None for mark in tool.set_aside)


def _quantities_held(grid: Grid, tool: Tool, headings: Headings) -> dict[str, _Held]:
    usable = [quantity for quantity in tool.quantities if headings.has(quantity.needs)]
    candidates = [_Held(quantity, _columns_of(grid, tool, quantity)) for quantity in usable]
    # "a Razor Intensity" is the razor intensity of "a", not the intensity of "a Razor".
    shortest: dict[int, int] = {}
    for candidate in candidates:
        for i, parts in candidate.columns.items():
            shortest[i] = min(len(parts["sample"]), shortest.get(i, len(parts["sample"])))
    held: dict[str, _Held] = {}
    for candidate in candidates:
        own = {i: p for i, p in candidate.columns.items() if len(p["sample"]) == shortest[i]}
        # Tools write zeros for a quantity that they were not asked to work out.
        tops = (
            grid.columns[i][part] for part in (slice(_CELLS_LOOKED_AT), slice(None)) for i in own
        )
        if any(cells.matches(top, "[1-9]").any() for top in tops):
            held.setdefault(candidate.quantity.name, _Held(candidate.quantity, own))
    return held


def _columns_of(grid: Grid, tool: Tool, quantity: Quantity) -> dict[int, dict[str, str]]:
    if tool.samples:
        value = grid.find(quantity.name)
        is_keyed = all(_key_columns(grid, k) for k in (quantity.names or tool.names, tool.samples))
        return {value: {"sample": ""}} if value is not None and is_keyed else {}
    ignored, columns = heading_pattern(tool.ignore), {}
    for i, heading in enumerate(grid.header or ()):
        if quantity.where:
            entries = grid.described.get(quantity.where[0])
            if not (entries and heading_pattern(quantity.where[1]).fullmatch(entries[i])):
                continue
        if (found := quantity.pattern.fullmatch(heading)) and not ignored.fullmatch(heading):
            columns[i] = found.groupdict("")
    return columns


def _chosen(grid: Grid, tool: Tool, held: dict[str, _Held], options: ReadOptions) -> _Held | None:
    if options.quantity is not None:
        for name, candidate in held.items():
            if plain(name) == plain(options.quantity):
                return candidate
        listing = some(list(held), _MOST_QUANTITIES_LISTED)
        raise InputError(f"it has no quantity {options.quantity!r}; it has {listing}", "quantity")
    wanted = set() if tool.samples else set(grid.matching(listed(options.columns), "columns"))
    return next((one for one in held.values() if wanted <= set(one.columns)), None)


def _key_columns(grid: Grid, choices: Sequence[str]) -> list[int]:
    """The columns of the first choice that is there."""
    for choice in choices:
        if (whole := grid.find(choice.replace("?", ""))) is not None:
            return [whole]
        parts = [(grid.find(part), part.endswith("?")) for part in choice.split("+")]
        if all(column is not None or is_optional for column, is_optional in parts):
            return [
                column
                for column, is_optional in parts
                if column is not None and (not is_optional or grid.columns[column].n_unique() > 1)
            ]
    return []


def _with_names(grid: Grid, names: list[int]) -> Grid:
    if len(names) < 2 or grid.header is None:
        return replace(grid, id_column=names[0]) if names else grid
    heading = "+".join(map(grid.name, names))
    if heading in grid.header:  # as in a table that arraywise wrote
        return replace(grid, id_column=grid.header.index(heading))
    return replace(
        grid,
        header=[*grid.header, heading],
        columns=[*grid.columns, grid.joined(names)],
        described={name: [*entries, ""] for name, entries in grid.described.items()},
        id_column=len(grid.columns),
    )


def _with_meaning(grid: Grid, tool: Tool, chosen: _Held | None) -> Grid:
    if chosen is None:
        # The caller's own choice of columns may be anything, but a tool's zeros keep their meaning.
        scale = None if tool.quantities else grid.scale or tool.scale
        return replace(grid, scale=scale, zero_is_missing=tool.zero == "missing")
    own = chosen.quantity.scale or tool.scale
    is_value = tool.zero == "value" or chosen.quantity.is_count or own == "log2"
    return replace(grid, scale=None if own == "unknown" else own, zero_is_missing=not is_value)


def _with_samples(grid: Grid, tool: Tool, chosen: _Held | None) -> Grid:
    annotations = grid.annotation_columns | {*Headings(grid.header or ()).all(*tool.annotations)}
    grid = replace(grid, annotation_columns=annotations)
    if chosen is None:
        return grid
    described = {
        key: [chosen.columns.get(i, {}).get(part, "") for i in range(len(grid.columns))]
        for key, part in (("short name", "sample"), ("group", "group"), ("batch", "batch"))
    }
    described = {key: entries for key, entries in described.items() if any(entries)}
    return replace(
        grid, sample_columns=tuple(chosen.columns), described=described | dict(grid.described)
    )


def _design(grid: Grid, tool: Tool) -> dict[str, Sequence[str]]:
    """The tool's own headings for groups and batches, under the usual ones."""
    keys, design = list(grid.described), dict[str, Sequence[str]]()
    for kind, names in (("group", tool.groups), ("batch", tool.batches)):
        for key in (keys[i] for i in Headings(keys).all(*names)):
            # Perseus writes "C:" before the name of each grouping, whatever it groups by.
            is_batch = names_design(key.removeprefix("C:"), BATCH_NAMES)
            design.setdefault("batch" if is_batch else kind, grid.described[key])
    return design


def _without_marked(grid: Grid, tool: Tool, names: list[int], options: ReadOptions) -> Grid:
    marks = [m for m in tool.set_aside if not (m.is_optional and options.keep_contaminants)]
    rows, counts = np.zeros(grid.height, bool), []
    for mark in marks:
        marked = _marked(grid, mark, names or [0]) & ~rows
        counts.append(f"{marked.sum()} {mark.what}")
        rows |= marked
    remedy = f"; {option('keep_contaminants', True)} keeps them" * any(m.is_optional for m in marks)
    note = f"Set aside {' and '.join(counts)} of {grid.height} rows{remedy}."
    if rows.all():
        raise InputError(f"no rows of data remain. {note}")
    return grid.without(rows, note)


def _marked(grid: Grid, mark: Mark, names: list[int]) -> Bools:
    if (column := grid.find(*mark.columns)) is not None:
        return cells.matches(grid.columns[column], rf"(?i){mark.cell}")
    if not mark.name:
        return np.zeros(grid.height, bool)
    return cells.matches(grid.columns[names[0]], rf"(?i){mark.name}")
