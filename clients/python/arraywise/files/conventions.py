"""What the tables of particular tools mean, whichever file type they were saved in."""

import re
from dataclasses import replace

import numpy as np

from arraywise.files import arrow
from arraywise.files.grid import Grid
from arraywise.files.options import ReadOptions, flag
from arraywise_core.errors import InputError
from arraywise_core.matrix import Bools

# MaxQuant's quantities, the most processed first. R turns the spaces into points.
_MAXQUANT_QUANTITIES = {
    "LFQ intensity": r"LFQ[ ._]intensity[ ._].",
    "corrected reporter intensity": r"Reporter[ ._]intensity[ ._]corrected[ ._]\d",
    "intensity": r"Intensity[ ._].",
}


def apply_conventions(grid: Grid, options: ReadOptions) -> Grid:
    if grid.find("GWEIGHT") is not None or _starts_with_eweight(grid):
        return _pcl(grid)
    if grid.find("Protein.Group", "N.Proteotypic.Sequences") is not None:
        return _diann(grid)
    if grid.find("Majority protein IDs", "Protein IDs", "Leading razor protein") is not None:
        return _maxquant(grid, options)
    return grid


def _starts_with_eweight(grid: Grid) -> bool:
    return grid.cell(0, 0).strip().upper() == "EWEIGHT"


def _pcl(grid: Grid) -> Grid:
    weights = arrow.matches(arrow.to_text(grid.columns[0]), r"(?i)^\s*E(WEIGHT|ORDER)\s*$")
    return replace(grid.without(weights), format="PCL")


def _diann(grid: Grid) -> Grid:
    if grid.find("Precursor.Quantity") is not None and grid.find("Run") is not None:
        raise InputError(
            "this is DIA-NN's main report, with a row for each run and precursor; "
            "give one of its matrices, such as report.pg_matrix.tsv"
        )
    names = grid.find("Precursor.Id", "Protein.Group", "Genes")
    return replace(grid, format="DIA-NN matrix", id_column=names, zero_is_missing=True)


def _maxquant(grid: Grid, options: ReadOptions) -> Grid:
    for quantity, pattern in _MAXQUANT_QUANTITIES.items():
        header = enumerate(grid.header or ())
        if samples := tuple(i for i, name in header if re.match(pattern, name, re.IGNORECASE)):
            kind = "MaxQuant table" if options.columns else f"MaxQuant table, {quantity}"
            grid = replace(grid, format=kind, sample_columns=samples, zero_is_missing=True)
            break
    else:
        if grid.find("Reverse", "Decoy", "Potential contaminant") is None:
            return grid
        if grid.find("Intensity") is not None and not options.columns:
            raise InputError(
                "this MaxQuant table has no intensities by sample; "
                f"choose the columns to analyse with {flag('columns')}",
                "columns",
            )
    grid = replace(grid, id_column=grid.find("Protein IDs", "Majority protein IDs", "Sequence"))
    if options.keep_contaminants:
        return grid
    decoys = _marked(grid, "REV__", "Reverse", "Decoy")
    contaminants = _marked(grid, "CON__", "Potential contaminant", "Contaminant") & ~decoys
    return grid.without(
        decoys | contaminants,
        f"Set aside {decoys.sum()} decoys and {contaminants.sum()} contaminants of "
        f"{grid.height} rows; {flag('keep_contaminants')} keeps them.",
    )


def _marked(grid: Grid, prefix: str, *names: str) -> Bools:
    """By the column of plus signs, or where that was deleted, by the prefix of the name."""
    if (column := grid.find(*names)) is not None:
        return arrow.matches(arrow.to_text(grid.columns[column]), r"\+")
    if grid.id_column is None:
        return np.zeros(grid.height, bool)
    return arrow.matches(arrow.to_text(grid.columns[grid.id_column]), f"^{prefix}")
