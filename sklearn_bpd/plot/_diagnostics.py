"""MCMC trace plots, and the posterior distribution of the number of clusters."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sklearn_bpd._estimator.estimator import BivariatePDClustering
from sklearn_bpd._estimator.reports import get_fitted_results
from sklearn_bpd._mcmc.diagnostics import compute_rhat_and_ess
from sklearn_bpd._results.profiles import compute_weight_traces
from sklearn_bpd.plot._arguments import (
    get_compared_group_names,
    validate_choices,
    validate_model,
    wrap_cluster_names,
)
from sklearn_bpd.plot._axes import Drawing, prepare_axes
from sklearn_bpd.plot._legends import add_legend
from sklearn_bpd.plot._style import CHAIN_COLORMAP, MEDIUM_CONTRAST, get_gray, is_dark_style
from sklearn_bpd.plot._text import set_verbatim, wrap_text

_DEFAULT_TRACES = ("weight", "log_joint", "n_components", "discount", "concentration", "dependence")
# The panel title for each column of `cluster_number_proba()` that is drawn.
_POSTERIOR_TITLES = {"clusters": "Number of clusters", "shared": "Number of shared clusters"}
# With more chains, the legend is omitted.
_MAX_LEGEND_CHAIN_COUNT = 8


def plot_diagnostics(
    model: BivariatePDClustering, *, traces: Any = None, ax: Any = None
) -> Drawing:
    """Draw each chain's traces, and the posterior of the numbers of clusters and shared clusters.

    Parameters
    ----------
    model : BivariatePDClustering
        A fitted model.
    traces : list of str, optional
        Keys of ``model.trace_``, or ``"weight"`` for the cluster weight with the largest R-hat.
        By default: ``"weight"``, ``log_joint``, ``n_components`` and the prior's parameters.
    ax : sequence of Axes, optional
        The axes to draw on: one per trace, then two for the numbers of clusters, or one without
        groups.

    Returns
    -------
    Drawing
        Its artists are two dicts: ``traces``, with a line for each chain under each name, and
        ``numbers``, with bars under ``"clusters"`` and ``"shared"``.
    """
    validate_model(model)
    available_traces = ["weight", *model.trace_]
    if traces is None:
        trace_names = [name for name in _DEFAULT_TRACES if name in available_traces]
    else:
        trace_names = validate_choices("traces", traces, available_traces)
    posteriors = model.cluster_number_proba().filter(items=list(_POSTERIOR_TITLES))
    panel_count = len(trace_names) + posteriors.shape[1]
    axes = prepare_axes(ax, panel_count, (9.5, 0.3 + 1.9 * math.ceil(panel_count / 2)), 2)
    trace_panels = axes[: len(trace_names)]
    posterior_panels = axes[len(trace_names) :]

    lines = {}
    for panel, name in zip(trace_panels, trace_names, strict=True):
        if name == "weight":
            lines[name] = _draw_trace(panel, *_find_max_rhat_weight(model))
        else:
            lines[name] = _draw_trace(panel, name, model.trace_[name])
    chain_lines = lines[trace_names[0]]
    if 1 < len(chain_lines) <= _MAX_LEGEND_CHAIN_COUNT:
        _add_chain_legend(trace_panels[min(1, len(trace_panels) - 1)], chain_lines)
    bars = {
        name: _draw_posterior(panel, _POSTERIOR_TITLES[name], posteriors[name].to_numpy())
        for panel, name in zip(posterior_panels, posteriors, strict=True)
    }
    return Drawing(axes, {"traces": lines, "numbers": bars})


def _find_max_rhat_weight(model: BivariatePDClustering) -> tuple[str, np.ndarray]:
    """Return the title and the (chain, draw) trace of the weight with the largest R-hat."""
    weights = compute_weight_traces(get_fitted_results(model))
    rhats = compute_rhat_and_ess(weights)[0]
    cluster, group = np.unravel_index(rhats.argmax(), rhats.shape)
    description = f"weight of cluster {wrap_cluster_names(model, 16, 1)[cluster]}"
    if rhats.shape[1] > 1:
        description += f" in {wrap_text(get_compared_group_names(model)[group], 16, 1)}"
    title = wrap_text(f"{description} (R-hat {rhats.max():.2f})", 48)
    return title, weights[:, :, cluster, group]


def _draw_trace(ax: Axes, title: str, trace: np.ndarray) -> list[Line2D]:
    """Draw the (chain, draw) array `trace` on `ax`, and return a line for each chain."""
    set_verbatim(ax.set_title(title, size="medium"))
    ax.set_xlabel("Draw")
    # The axis's offset text would overlap the title.
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=trace.dtype.kind == "i", min_n_ticks=1))
    colormap_start = 0.3 if is_dark_style() else 0.0
    colors = colormaps[CHAIN_COLORMAP](np.linspace(colormap_start, 0.92, len(trace)))
    return [
        ax.plot(chain, color=color, linewidth=0.7, alpha=0.8)[0]
        for chain, color in zip(trace, colors, strict=True)
    ]


def _add_chain_legend(ax: Axes, chain_lines: list[Line2D]) -> None:
    """Add a legend for `chain_lines` at the right of `ax`."""
    legend = add_legend(
        ax,
        chain_lines,
        [f"chain {chain}" for chain in range(len(chain_lines))],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        borderaxespad=0.0,
        fontsize="small",
        labelspacing=0.1,
        handlelength=1.0,
    )
    for handle in legend.get_lines():
        handle.set(linewidth=3, alpha=1)


def _draw_posterior(ax: Axes, title: str, probabilities: np.ndarray) -> BarContainer:
    """Draw and return bars for `probabilities`, which is indexed by the number of clusters."""
    support = np.flatnonzero(probabilities)
    ax.set_title(title, size="medium")
    ax.set(ylabel="Probability", xlim=(max(support[0] - 1.6, -0.6), support[-1] + 1.6))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax.bar(support, probabilities[support], color=get_gray(MEDIUM_CONTRAST))
