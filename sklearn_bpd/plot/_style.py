"""The colors, markers and tick formats that all plots use, for light and dark styles."""

from collections.abc import Iterable

import numpy as np
from matplotlib import rcParams
from matplotlib.axis import Axis
from matplotlib.colors import to_hex, to_rgb
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from sklearn_bpd._utils.validation import check_count

# Okabe and Ito's colorblind-safe palette, with its low-contrast yellow last and Tol's indigo.
_CLUSTER_COLORS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#332288",
    "#DDCC33",
)
_DARK_STYLE_REPLACEMENTS = {"#332288": "#BBAAFF"}
_CLUSTER_MARKERS = "os^DvP<X>*"
# The colors of samples, groups and chains are distinct from those of clusters.
SAMPLE_COLORS = ("#777777", "#CC3377")
_GROUP_COLORS = (*SAMPLE_COLORS, "#1199AA", "#EE7733", "#8866DD", "#779922")
_GROUP_LINE_STYLES = ("-", "--", "-.", ":")
_GROUP_MARKERS = "osDPX*ph"
CHAIN_COLORMAP = "viridis"

# Values of `contrast` for `get_gray`.
BACKGROUND_CONTRAST = 0.0
LOW_CONTRAST = 0.1
MEDIUM_CONTRAST = 0.6
HIGH_CONTRAST = 0.8
TEXT_CONTRAST = 1.0


def get_gray(contrast: float) -> str:
    """Return the color between the style's background (`contrast` 0) and its text (1)."""
    foreground = np.array(to_rgb(rcParams["text.color"]))
    face_color = rcParams["axes.facecolor"]
    background = 1 - foreground.round() if face_color == "none" else np.array(to_rgb(face_color))
    return to_hex(tuple(background + contrast * (foreground - background)))


def get_emphasis_color(is_emphasized: bool) -> str:
    """Return the style's text color if `is_emphasized`, else a medium gray."""
    return get_gray(TEXT_CONTRAST if is_emphasized else MEDIUM_CONTRAST)


def is_dark_style() -> bool:
    """Return whether the current style has light text on a dark background."""
    return sum(to_rgb(get_gray(TEXT_CONTRAST))) > sum(to_rgb(get_gray(BACKGROUND_CONTRAST)))


def cluster_color(cluster: int) -> str:
    """Return the color that a cluster has in every plot.

    Parameters
    ----------
    cluster : int
        The cluster's label.

    Returns
    -------
    str
        One of eight colorblind-safe colors. They repeat from cluster 8.
    """
    color = _CLUSTER_COLORS[check_count("cluster", cluster) % len(_CLUSTER_COLORS)]
    return _DARK_STYLE_REPLACEMENTS.get(color, color) if is_dark_style() else color


def get_cluster_marker(cluster: int) -> str:
    """Return the marker that distinguishes `cluster` from other clusters of the same color."""
    return _CLUSTER_MARKERS[cluster // len(_CLUSTER_COLORS) % len(_CLUSTER_MARKERS)]


def get_group_color(group: int) -> str:
    """Return the color of `group`, for plots in which color does not encode the cluster."""
    return _GROUP_COLORS[group % len(_GROUP_COLORS)]


def get_group_line_style(group: int) -> str:
    """Return the line style of `group`."""
    return _GROUP_LINE_STYLES[group % len(_GROUP_LINE_STYLES)]


def get_group_marker(group: int) -> str:
    """Return the marker of `group`. Groups 0 and 1 are both circles: group 0 is drawn unfilled."""
    return _GROUP_MARKERS[max(group - 1, 0) % len(_GROUP_MARKERS)]


def build_marker_paths(markers: Iterable[str]) -> list[Path]:
    """Return the paths of `markers`. With `set_paths`, they give each scatter point its shape."""
    return [
        style.get_path().transformed(style.get_transform()) for style in map(MarkerStyle, markers)
    ]


def set_round_ticks(axis: Axis, max_intervals: int = 5) -> None:
    """Give `axis` major ticks at round values, at most `max_intervals` + 1, and no minor ticks."""
    axis.set_minor_locator(NullLocator())
    if axis.get_scale() == "log":
        axis.set_major_locator(LogLocator(numticks=max_intervals + 1))
    else:
        axis.set_major_locator(MaxNLocator(max_intervals, steps=[1, 2, 5, 10]))


def set_percent_ticks(axis: Axis, max_intervals: int = 5) -> None:
    """Apply `set_round_ticks` to `axis`, and format its proportions as percentages."""
    set_round_ticks(axis, max_intervals)
    axis.set_major_formatter(FuncFormatter(_format_percent))


def _format_percent(value: float, _position: int) -> str:
    digits = np.format_float_positional(100 * value, 4, fractional=False, trim="-")
    return f"{digits}%".replace("-", "−")
