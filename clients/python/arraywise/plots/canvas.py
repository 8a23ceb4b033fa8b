"""What the figures share: colours, labels that stay text, and images of large matrices.

Figures are made without pyplot and styled one by one, so the user's backend and rcParams are
left alone.
"""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from arraywise_core.matrix import Floats

# From Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, RED, GREY, INK = "#0072B2", "#D55E00", "#8A939B", "#222222"
PALETTE = (BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", RED, "#6A3D9A", INK)
DIVERGING = LinearSegmentedColormap.from_list(
    "arraywise", ["#053061", "#4393C3", "#FFFFFF", "#D6604D", "#67001F"]
).with_extremes(bad="#C4C9CE")
SMALL_TEXT = 8
FULL_WIDTH = 10.4  # inches, which fill the report's page at about 100 pixels each
MOST_PIXELS = 400
"""Along each side of a heat map: about what a page can show."""

_LONGEST_LABEL = 24


class NotebookFigure(Figure):
    """Shows itself in a notebook even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_axes(size: tuple[float, float]) -> Axes:
    return NotebookFigure(size, layout="constrained").add_subplot()


def panels(ax: Axes, count: int, per_row: int, **sharing: Any) -> list[Axes]:
    """Replace `ax` by a grid of `count` axes."""
    place = ax.get_subplotspec()
    assert place is not None
    grid = place.subgridspec(-(-count // per_row), per_row)
    made: list[Axes] = list(np.ravel(grid.subplots(**sharing)))
    for unused in (ax, *made[count:]):
        unused.remove()
    return made[:count]


def finish(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    # To find a title's height, matplotlib measures every tick label again at each pass.
    height: Any = None if _has_text_above(ax) else 1
    ax.set_title(title, loc="left", y=height, fontsize=11, fontweight="bold")
    ax.set_xlabel(x, fontsize=9)
    ax.set_ylabel(y, fontsize=9)
    ax.tick_params(labelsize=SMALL_TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    for spine in ax.spines.values():
        spine.set_in_layout(False)  # slow to measure, and the tick labels reach further


def _has_text_above(ax: Axes) -> bool:
    """A second axis, or the y axis's multiplier such as 1e6."""
    formatter = ax.yaxis.get_major_formatter()
    formatter.set_locs(list(ax.get_yticks()))
    return bool(ax.child_axes or formatter.get_offset())


def as_label(name: object, longest: int = _LONGEST_LABEL) -> str:
    """A user's name as plain text: matplotlib would read $...$ as mathematics."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    if len(text) > longest:
        # Names of one study tend to share a start and differ at the end.
        text = f"{text[: longest // 3]}\N{HORIZONTAL ELLIPSIS}{text[-2 * longest // 3 :]}"
    return text.replace("$", r"\$")


def name_ticks(axis: Axis, names: Sequence[str], most: int) -> None:
    """Name every position, or evenly spaced ones if there are more than `most`."""
    shown = range(0, len(names), -(-len(names) // most))
    turned = 90 if axis is axis.axes.xaxis else 0
    axis.set_ticks(shown, [as_label(names[i]) for i in shown], rotation=turned)


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def percent_ticks(axis: Axis) -> None:
    axis.set_major_formatter(lambda share, position: f"{100 * share:g}%")


def show_matrix(ax: Axes, values: Any, key: str, **colours: Any) -> None:
    """A heat map in the matrix's own coordinates. Large matrices are averaged in blocks."""
    rows, columns = values.shape
    image = ax.imshow(
        _block_means(values),
        aspect="auto",
        interpolation="none",
        extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
        **colours,
    )
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.6, pad=0.015, aspect=25)
    bar.set_label(key, fontsize=9)
    bar.ax.tick_params(labelsize=SMALL_TEXT)


def _block_means(values: Any) -> Floats:
    present = ~np.isnan(values)
    sums, counts = np.where(present, values, 0.0), present
    for axis, size in enumerate(values.shape):
        starts = np.linspace(0, size, min(size, MOST_PIXELS), endpoint=False).astype(int)
        sums = np.add.reduceat(sums, starts, axis)
        counts = np.add.reduceat(counts, starts, axis, dtype=float)
    means: Floats = sums / np.where(counts > 0, counts, np.nan)
    return means
