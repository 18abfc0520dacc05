"""Error curves, projections, contours and maps as PNG files, without touching pyplot's state."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from imgfeat.layers import Table
from imgfeat.legend import Colour, default_colour
from imgfeat.reports.comparison import GridCells

ClassNumbers = NDArray[np.intp]  # from 0

_MARKERS = "os^Dv<>P"
_MOST_POINTS = 1500
_MOST_NAMED_CLASSES = 30
_CONTOURS, _GRID_SIDE = 14, 120


def curves(panels: Mapping[str, GridCells], *, x: str, y: str, log_x: bool = False) -> bytes:
    """Plot a line for each row of cells, with bars of one standard deviation.

    Parameters
    ----------
    panels
        Cells by the panel's title. Their columns are named by numbers, the places along x.
    x, y
        The names of the axes.

    Returns
    -------
    A PNG file's bytes.
    """
    figure, axes = _panels(list(panels), most_across=3, size=(3.7, 3.1), least_width=5)
    names = list(dict.fromkeys(name for cells in panels.values() for name in cells))
    handles = {}
    for axis, cells in zip(axes, panels.values(), strict=True):
        for name, row in cells.items():
            number = names.index(name)
            handles[name] = axis.errorbar(
                [float(column) for column in row],
                [cell.mean for cell in row.values()],
                [cell.deviation or 0 for cell in row.values()],
                color=_shade(default_colour(number + 1)),
                marker=_MARKERS[number % len(_MARKERS)],
                markersize=4,
                elinewidth=0.8,
                capsize=2,
            )
        ticks = sorted({column for row in cells.values() for column in row}, key=float)
        axis.set(xscale="log" if log_x else "linear", xlabel=x, ylabel=y)
        axis.set_xticks([float(tick) for tick in ticks], ticks)
        axis.minorticks_off()
        axis.grid(alpha=0.25)
    return _png(figure, handles)


def projections(panels: Mapping[str, tuple[Table, ClassNumbers]], names: Sequence[str]) -> bytes:
    """Each panel's first two features by class; a lone feature is spread out upwards."""
    figure, axes = _panels(list(panels), most_across=4, size=(2.6, 2.6))
    for axis, (features, labels) in zip(axes, panels.values(), strict=True):
        rng = np.random.default_rng(0)
        shown = rng.permutation(len(labels))[:_MOST_POINTS]
        _scatter(axis, np.column_stack([features, rng.random(len(labels))])[shown], labels[shown])
    return _png(figure, _keys(names, [default_colour(n + 1) for n in range(len(names))]))


def contours(
    panels: Mapping[str, Callable[[Table], Table]], rows: Table, labels: ClassNumbers
) -> bytes:
    """Lines of one value of each mapping from the plane to a feature, at equal steps in rank."""
    figure, axes = _panels(list(panels), most_across=4 if len(panels) != 5 else 5, size=(2.4, 2.5))
    middle, reach = (rows.max(axis=0) + rows.min(axis=0)) / 2, 0.55 * np.ptp(rows, axis=0).max()
    xs, ys = np.meshgrid(*np.linspace(middle - reach, middle + reach, _GRID_SIDE).T)
    for axis, mapping in zip(axes, panels.values(), strict=True):
        values = mapping(np.column_stack([xs.ravel(), ys.ravel()]))[:, 0]
        ranks = np.searchsorted(np.sort(values), values).reshape(xs.shape) / len(values)
        levels = np.linspace(0, 1, _CONTOURS + 2)[1:-1]
        axis.contour(xs, ys, ranks, levels, colors="0.45", linewidths=0.6)
        _scatter(axis, rows, labels)
        axis.set_aspect("equal")
    return _png(figure, {})


def pictures(
    panels: Mapping[str, NDArray[np.uint8]], names: Sequence[str], colours: Sequence[Colour]
) -> bytes:
    """RGB pictures, and what their colours mean."""
    figure, axes = _panels(list(panels), most_across=3, size=(3.0, 3.2))
    for axis, picture in zip(axes, panels.values(), strict=True):
        axis.imshow(picture, interpolation="nearest")
        axis.set_axis_off()
    return _png(figure, _keys(names, colours))


def _panels(
    titles: Sequence[str], *, most_across: int, size: tuple[float, float], least_width: float = 0
) -> tuple[Figure, list[Axes]]:
    down = -(-len(titles) // most_across)
    across = -(-len(titles) // down)
    width = max(size[0] * across, least_width)
    figure = Figure((width, size[1] * down), dpi=100, layout="constrained")
    axes = [figure.add_subplot(down, across, place + 1) for place in range(len(titles))]
    for axis, title in zip(axes, titles, strict=True):
        axis.set_title(title, fontsize=9.5, parse_math=False)
    return figure, axes


def _shade(colour: Colour) -> tuple[float, float, float]:
    return colour[0] / 255, colour[1] / 255, colour[2] / 255


def _scatter(axis: Axes, points: Table, labels: ClassNumbers) -> None:
    shades = np.array([_shade(default_colour(n + 1)) for n in range(labels.max() + 1)])
    size = 8 if len(labels) > 250 else 14
    axis.scatter(points[:, 0], points[:, 1], size, shades[labels], linewidths=0, zorder=3)
    axis.set(xticks=[], yticks=[])


def _keys(names: Sequence[str], colours: Sequence[Colour]) -> dict[str, Any]:
    if len(names) > _MOST_NAMED_CLASSES:
        return {}
    dots = (Line2D([], [], color=_shade(colour), marker="o", linestyle="") for colour in colours)
    return dict(zip(names, dots, strict=True))


def _png(figure: Figure, keys: Mapping[str, Any]) -> bytes:
    if keys:
        legend = figure.legend(
            list(keys.values()),
            ["."] * len(keys),
            loc="upper left",
            bbox_to_anchor=(1, 0.97),
            ncols=1 + len(keys) // 16,
            frameon=False,
            fontsize=9,
        )
        for text, name in zip(legend.get_texts(), keys, strict=True):
            text.set(text=name[:40], parse_math=False)  # a class's name is not markup
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a script that the font lacks shows as boxes
        figure.savefig(buffer, format="png", bbox_inches="tight")
    return buffer.getvalue()
