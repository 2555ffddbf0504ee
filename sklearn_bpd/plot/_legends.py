"""Legends outside the data area, and estimates of their size."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend

from sklearn_bpd.plot._text import count_max_lines, estimate_text_width, set_verbatim

# A side legend gets another column for each multiple of this many text lines.
_LINES_PER_LEGEND_COLUMN = 20
# The default width of a top legend, in characters.
_MAX_TOP_LEGEND_WIDTH = 44
# The width of an entry's handle and padding, in characters.
_HANDLE_WIDTH = 6


def add_legend(
    parent: Any, handles: Sequence[Artist], labels: Sequence[str], **options: Any
) -> Legend:
    """Add a frameless legend with verbatim `labels` to `parent`, an Axes or a Figure."""
    legend = parent.legend(handles, labels, frameon=False, **options)
    set_verbatim(*legend.get_texts())
    return legend


def add_top_legend(
    ax: Axes,
    handles: Sequence[Artist],
    labels: Sequence[str],
    max_width: int = _MAX_TOP_LEGEND_WIDTH,
) -> Legend:
    """Add a legend above `ax`, with as many columns as fit in `max_width` characters."""
    return add_legend(
        ax,
        handles,
        labels,
        ncols=_count_top_legend_columns(labels, max_width),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        borderaxespad=0.1,
        columnspacing=1.0,
        handletextpad=0.5,
        fontsize="small",
    )


def estimate_top_legend_height(
    labels: Sequence[str], max_width: int = _MAX_TOP_LEGEND_WIDTH
) -> float:
    """Return the approximate height in inches of `add_top_legend` for `labels` and `max_width`."""
    row_count = math.ceil(len(labels) / _count_top_legend_columns(labels, max_width))
    return 0.19 * count_max_lines(labels) * row_count


def _count_top_legend_columns(labels: Sequence[str], max_width: int) -> int:
    return max(int(max_width // (estimate_text_width(labels) + _HANDLE_WIDTH)), 1)


def add_side_legend(
    axes: Sequence[Axes],
    handles: Sequence[Artist],
    labels: Sequence[str],
    title: str,
    *,
    is_new_figure: bool,
) -> Legend:
    """Add a legend at the right of the figure if `is_new_figure`, else of the last of `axes`."""
    options: dict[str, Any] = {
        "title": title,
        "ncols": _count_side_legend_columns(labels),
        "alignment": "left",
        "fontsize": "small",
        "handletextpad": 0.0,
        "columnspacing": 0.3,
    }
    if is_new_figure:
        return add_legend(axes[0].figure, handles, labels, loc="outside right upper", **options)
    options |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.2}
    return add_legend(axes[-1], handles, labels, **options)


def estimate_side_legend_width(labels: Sequence[str]) -> float:
    """Return the approximate width in inches of `add_side_legend` for `labels`."""
    column_width = 0.35 + 0.07 * estimate_text_width(labels)
    return 0.2 + column_width * _count_side_legend_columns(labels)


def _count_side_legend_columns(labels: Sequence[str]) -> int:
    line_count = sum(count_max_lines([label]) for label in labels)
    return 1 + line_count // _LINES_PER_LEGEND_COLUMN
