"""The prior correlation and expected numbers of clusters, against each parameter of the prior."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sklearn_bpd._model.priors.hyperpriors import MAX_CONCENTRATION, MAX_DEPENDENCE, MIN_DEPENDENCE
from sklearn_bpd._paper.bivariate_pd import BivariatePD
from sklearn_bpd._utils.random_state import make_generator
from sklearn_bpd._utils.validation import check_count, check_fraction
from sklearn_bpd.plot._arguments import convert_to_list, validate_choices
from sklearn_bpd.plot._axes import Drawing, prepare_axes
from sklearn_bpd.plot._legends import add_top_legend
from sklearn_bpd.plot._style import HIGH_CONTRAST, MEDIUM_CONTRAST, get_gray

_PARAMETER_SYMBOLS = {"discount": "σ", "concentration": "θ", "dependence": "a"}
# The number of values of a parameter, before the prior's value is added.
_GRID_SIZE = 13


def plot_prior(
    prior: BivariatePD,
    *,
    parameters: Any = ("discount", "concentration", "dependence"),
    sizes: tuple[int, int] = (100, 100),
    interval: float = 0.95,
    n_draws: int = 400,
    random_state: Any = 0,
    ax: Any = None,
) -> Drawing:
    """Draw the correlation and the number of shared clusters against the prior's parameters.

    Each column of panels varies one parameter with the others fixed. A marker shows ``prior``.

    Parameters
    ----------
    prior : BivariatePD
        The prior to vary.
    parameters : str or list of str, default=("discount", "concentration", "dependence")
        The parameters to vary.
    sizes : pair of int, default=(100, 100)
        The row counts of the two samples in which clusters are counted.
    interval : float, default=0.95
        The probability of the band around the number of shared clusters.
    n_draws : int, default=400
        The number of partitions simulated at each value.
    random_state : int, RandomState or Generator, default=0
        The seed.
    ax : array of Axes of shape (2, n_parameters), optional
        The axes to draw on: the correlations in the first row, the numbers of clusters in the
        second.

    Returns
    -------
    Drawing
        Its artists are dicts by parameter: the lines ``correlation``, ``shared`` and ``total``,
        and the ``band``.
    """
    if not isinstance(prior, BivariatePD):
        raise ValueError(
            f"prior must be a BivariatePD, got a {type(prior).__name__}. Create one, such as "
            "BivariatePD(discount=0.25, concentration=1.0)."
        )
    parameter_names = validate_choices("parameters", parameters, list(_PARAMETER_SYMBOLS))
    interval = check_fraction("interval", interval)
    if len(convert_to_list(sizes)) != 2:
        raise ValueError(
            f"sizes must be the row counts of two samples, such as (100, 100), got {sizes!r}."
        )
    first_size, second_size = (check_count("Each element of sizes", size, 1) for size in sizes)
    draw_count = check_count("n_draws", n_draws, 1)
    rng = make_generator(random_state)

    column_count = len(parameter_names)
    figure_size = (1.0 + 3.0 * column_count, 5.6)
    axes = prepare_axes(ax, 2 * column_count, figure_size, column_count, sharex="col")
    correlation_panels = axes[:column_count]
    count_panels = axes[column_count:]
    artists: dict[str, Any] = {"correlation": {}, "shared": {}, "total": {}, "band": {}}
    for name, correlation_panel, count_panel in zip(
        parameter_names, correlation_panels, count_panels, strict=True
    ):
        grid = _build_parameter_grid(prior, name)
        grid_priors = [replace(prior, **{name: value}) for value in grid]
        summaries = [
            grid_prior.cluster_numbers(first_size, second_size, draw_count, rng).summary(interval)
            for grid_prior in grid_priors
        ]
        curve_style: dict[str, Any] = {
            "color": get_gray(HIGH_CONTRAST),
            "marker": "o",
            "markevery": [grid_priors.index(prior)],
        }
        correlations = [grid_prior.correlation() for grid_prior in grid_priors]
        (artists["correlation"][name],) = correlation_panel.plot(grid, correlations, **curve_style)
        for key, artist in _draw_cluster_counts(count_panel, grid, summaries, curve_style).items():
            artists[key][name] = artist
        scale = "log" if name == "dependence" else "linear"
        correlation_panel.set(xscale=scale, ylim=(0, 1.03))
        count_panel.set(xscale=scale, xlabel=f"{name} {_PARAMETER_SYMBOLS[name]}", ylim=(0, None))
        count_panel.xaxis.set_major_formatter("{x:g}")
    correlation_panels[0].set_ylabel("Correlation")
    count_panels[0].set_ylabel(f"Clusters in\n{first_size:,} + {second_size:,} rows")
    legend_labels = ["shared", "total"]
    handles = [artists[key][parameter_names[0]] for key in legend_labels]
    add_top_legend(count_panels[0], handles, legend_labels)
    return Drawing(axes, artists)


def _draw_cluster_counts(
    ax: Axes, grid: np.ndarray, summaries: list[pd.DataFrame], curve_style: dict[str, Any]
) -> dict[str, Any]:
    """Draw the numbers of clusters in `summaries`, which has a table for each value of `grid`.

    Return the lines "shared", drawn in `curve_style`, and "total", and the "band" of the former.
    """
    shared_means, lower_bounds, upper_bounds = np.transpose(
        [summary.loc["shared", ["mean", "low", "high"]] for summary in summaries]
    )
    total_means = [summary.loc["total", "mean"] for summary in summaries]
    (shared_line,) = ax.plot(grid, shared_means, **curve_style)
    (total_line,) = ax.plot(grid, total_means, ":", color=get_gray(MEDIUM_CONTRAST))
    band = ax.fill_between(
        grid, lower_bounds, upper_bounds, color=curve_style["color"], alpha=0.22, linewidth=0
    )
    return {"shared": shared_line, "total": total_line, "band": band}


def _build_parameter_grid(prior: BivariatePD, parameter_name: str) -> np.ndarray:
    """Return a sorted grid of valid `parameter_name` values that includes the one in `prior`."""
    current_value = getattr(prior, parameter_name)
    if parameter_name == "dependence":
        grid = np.geomspace(MIN_DEPENDENCE, MAX_DEPENDENCE, _GRID_SIZE)
    elif parameter_name == "discount":
        grid = np.linspace(0.0, max(0.9, current_value), _GRID_SIZE)
        grid = grid[prior.concentration > -grid / 2]
    else:
        # The spacing is quadratic because the curvature is largest near zero.
        max_value = np.clip(2 * current_value, 10.0, MAX_CONCENTRATION)
        grid = max_value * np.linspace(0.0, 1.0, _GRID_SIZE) ** 2
        grid = grid[grid > -prior.discount / 2]
    return np.union1d(grid, current_value)
