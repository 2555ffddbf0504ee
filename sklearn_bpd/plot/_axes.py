"""The axes that a plot draws on, and the object that it returns."""

import math
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Drawing:
    """The axes and artists of a plot, for the caller to restyle or save.

    Attributes
    ----------
    axes : list of matplotlib.axes.Axes
        The panels, in row-major order.
    artists : dict
        The Matplotlib artists, under the keys that each plot documents.
    rows : ndarray or None
        For a plot of rows, the indices in ``X`` of the plotted rows, in drawing order.
    """

    axes: list[Axes]
    artists: dict[str, Any]
    rows: np.ndarray | None = None

    @property
    def figure(self) -> Figure:
        """The figure that contains the panels."""
        return self.axes[0].figure.figure

    def __repr__(self) -> str:
        return f"Drawing({len(self.axes)} axes, artists: {', '.join(self.artists)})"


def compute_grid_shape(panel_count: int, max_columns: int) -> tuple[int, int]:
    """Return the minimum row count for `panel_count` panels, and then the minimum column count."""
    row_count = math.ceil(panel_count / max_columns)
    return row_count, math.ceil(panel_count / row_count)


def prepare_axes(
    ax: Any,
    panel_count: int,
    figure_size: tuple[float, float],
    column_count: int | None = None,
    **subplot_options: Any,
) -> list[Axes]:
    """Return `panel_count` Axes: those in `ax`, or a grid in a new figure if `ax` is None.

    A new figure has `figure_size` inches and `column_count` columns (by default, a single row).
    `subplot_options` are passed to `Figure.subplots`.
    """
    if ax is not None:
        return _validate_axes(ax, panel_count)
    column_count = column_count or panel_count
    row_count = math.ceil(panel_count / column_count)
    figure = plt.figure(figsize=figure_size, layout="constrained")
    grid = figure.subplots(row_count, column_count, squeeze=False, **subplot_options)
    for unused_panel in grid.flat[panel_count:]:
        unused_panel.remove()
    axes = list(grid.flat[:panel_count])
    # With `sharex`, only the last grid row has tick labels, and that row may be incomplete.
    for panel in axes[-column_count:]:
        panel.tick_params(labelbottom=True)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return axes


def _validate_axes(ax: Any, panel_count: int) -> list[Axes]:
    """Return `ax` as a flat list. Raise ValueError unless it contains `panel_count` Axes."""
    axes = list(np.asarray(ax, dtype=object).flat)
    if len(axes) != panel_count or not all(isinstance(panel, Axes) for panel in axes):
        type_names = ", ".join(sorted({type(panel).__name__ for panel in axes}))
        raise ValueError(
            f"ax must contain {panel_count} matplotlib Axes, got {len(axes)} of type {type_names}. "
            f"Pass the axes of plt.subplots(1, {panel_count}), or omit ax."
        )
    return axes
