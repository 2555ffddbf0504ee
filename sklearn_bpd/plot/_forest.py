"""Forest plot panels: a row for each cluster or column, with estimates and margin annotations."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.lines import Line2D
from matplotlib.text import Text

from sklearn_bpd.plot._style import (
    BACKGROUND_CONTRAST,
    LOW_CONTRAST,
    MEDIUM_CONTRAST,
    build_marker_paths,
    get_emphasis_color,
    get_gray,
    get_group_marker,
)
from sklearn_bpd.plot._text import set_verbatim


def get_estimates(table: pd.DataFrame, column: str) -> np.ndarray:
    """Return a (3, row) array: `column` of `table`, and its lower and upper interval bounds."""
    return table[[column, f"{column}_low", f"{column}_high"]].to_numpy(float).T


def compute_dodge_offsets(marker_count: int) -> np.ndarray:
    """Return centered y offsets that separate `marker_count` markers within one row."""
    spacing = min(0.34, 0.8 / marker_count)
    return (np.arange(marker_count) - (marker_count - 1) / 2) * spacing


def draw_estimates(
    ax: Axes,
    estimates: np.ndarray,
    y_positions: np.ndarray,
    colors: Sequence[str],
    group: int = 1,
    limits: tuple[float, float] = (-np.inf, np.inf),
) -> tuple[PathCollection, LineCollection]:
    """Draw the (3, row) `estimates` at `y_positions`, and return the points and the intervals.

    The points have the marker of `group`, unfilled for group 0. Values are clipped to `limits`,
    and a clipped point is a triangle that points outward.
    """
    centers, lower_bounds, upper_bounds = np.clip(estimates, *limits)
    intervals = ax.hlines(y_positions, lower_bounds, upper_bounds, colors, linewidth=1.8)
    face_colors = colors if group else get_gray(BACKGROUND_CONTRAST)
    points = ax.scatter(
        centers, y_positions, s=24, facecolors=face_colors, edgecolors=colors, zorder=3
    )
    clipping_signs = np.sign(np.nan_to_num(estimates[0] - centers))
    markers_by_sign = {-1: "<", 0: get_group_marker(group), 1: ">"}
    points.set_paths(build_marker_paths(markers_by_sign[sign] for sign in clipping_signs))
    return points, intervals


def build_group_handles(group_count: int) -> list[Line2D]:
    """Return legend handles for the markers that `draw_estimates` gives `group_count` groups."""
    gray = get_gray(MEDIUM_CONTRAST)
    return [
        Line2D(
            [],
            [],
            color=gray,
            marker=get_group_marker(group),
            markerfacecolor=gray if group else get_gray(BACKGROUND_CONTRAST),
        )
        for group in range(group_count)
    ]


def set_row_labels(axes: Sequence[Axes], labels: Sequence[str]) -> None:
    """Divide `axes` into a row for each of `labels`, top down. Only the first panel shows them."""
    for panel in axes:
        panel.set_yticks(range(len(labels)), labels)
        panel.set_yticks(np.arange(1, len(labels)) - 0.5, minor=True)
        panel.set_ylim(len(labels) - 0.5, -0.5)
        panel.tick_params(axis="y", which="both", length=0, labelleft=panel is axes[0])
        panel.grid(False, axis="y")
        panel.grid(axis="y", which="minor", color=get_gray(LOW_CONTRAST))
        panel.set_axisbelow(True)
    set_verbatim(*axes[0].get_yticklabels())


def highlight_rows(axes: Sequence[Axes], is_highlighted: Sequence[bool]) -> None:
    """Shade the background of the rows of `axes` where `is_highlighted` is set."""
    color = get_gray(0.7 * LOW_CONTRAST)
    for panel in axes:
        for row in np.flatnonzero(is_highlighted):
            panel.axhspan(row - 0.5, row + 0.5, color=color, linewidth=0, zorder=0)


def annotate_rows(
    ax: Axes, annotations: Sequence[str], is_emphasized: Sequence[bool]
) -> list[Text]:
    """Write `annotations` at the right of the rows of `ax`, in gray unless `is_emphasized`."""
    texts: list[Text] = [
        ax.annotate(
            annotation,
            xy=(1, row),
            xycoords=("axes fraction", "data"),
            xytext=(6, 0),
            textcoords="offset points",
            color=get_emphasis_color(is_emphasized[row]),
            va="center",
            size="small",
        )
        for row, annotation in enumerate(annotations)
    ]
    set_verbatim(*texts)
    return texts
