"""Species accumulation curves: rarefied and extrapolated richness against sampling effort."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from sklearn_bpd._species.count_fit import CountFit, validate_efforts
from sklearn_bpd.plot._axes import Drawing, prepare_axes
from sklearn_bpd.plot._legends import add_top_legend
from sklearn_bpd.plot._style import SAMPLE_COLORS
from sklearn_bpd.plot._text import count_max_lines, wrap_text

_DARK_STYLE_SAMPLE_COLORS = ("#DDDDDD", "#EE77BB")
# These two colors have enough contrast on both white and black.
_TOTAL_COLOR = "#3388CC"
_SHARED_COLOR = "#BB7711"


def plot_accumulation(
    fit: CountFit,
    *,
    efforts: ArrayLike | None = None,
    interval: float = 0.95,
    n_draws: int = 2000,
    random_state: Any = 0,
    ax: Any = None,
) -> Drawing:
    """Draw the species accumulation curves of each site, and of both sites pooled.

    A curve is solid where it is rarefied and dashed where it is extrapolated. A marker shows the
    observed sample.

    Parameters
    ----------
    fit : CountFit
        The result of `BivariatePD.fit_counts`.
    efforts : array-like, optional
        Multiples of both sample sizes, as in `CountFit.accumulation`. The effort 1 is always drawn.
    interval : float, default=0.95
        The probability of the bands.
    n_draws : int, default=2000
        The number of simulations at each effort above 1.
    random_state : int, RandomState or Generator, default=0
        The seed.
    ax : pair of Axes, optional
        The axes to draw on: one for the separate sites, then one for the pooled sites.

    Returns
    -------
    Drawing
        Its artists are dicts by quantity (``site_1``, ``site_2``, ``total``, ``shared``): the lines
        ``rarefied`` and ``forecast``, and the ``band``.
    """
    if not isinstance(fit, CountFit):
        raise ValueError(
            f"fit must be a CountFit, got a {type(fit).__name__}. Create one with "
            "BivariatePD.fit_counts(counts)."
        )
    efforts = [*validate_efforts(efforts, fit.counts), 1.0]
    curves = fit.accumulation(efforts, interval, n_draws, random_state)
    site_labels = [wrap_text(name, 36) for name in fit.sites]
    site_panel, pooled_panel = prepare_axes(ax, 2, (9.0, 3.6 + 0.4 * count_max_lines(site_labels)))

    # Light text implies a dark background, even if the panel is transparent.
    is_dark = sum(to_rgb(site_panel.xaxis.label.get_color())) > 1.5
    site_colors = _DARK_STYLE_SAMPLE_COLORS if is_dark else SAMPLE_COLORS
    curve_specs = {
        "site_1": (site_panel, ["n1"], site_colors[0], "o"),
        "site_2": (site_panel, ["n2"], site_colors[1], "s"),
        "total": (pooled_panel, ["n1", "n2"], _TOTAL_COLOR, "D"),
        "shared": (pooled_panel, ["n1", "n2"], _SHARED_COLOR, "^"),
    }
    band_alpha = 0.35 if is_dark else 0.22
    artists: dict[str, Any] = {"rarefied": {}, "forecast": {}, "band": {}}
    handles = []
    for quantity, (panel, size_columns, color, marker) in curve_specs.items():
        # The index of `curve` is the effort.
        curve = curves.loc[quantity]
        sample_sizes = curve[size_columns].sum(axis=1)
        means = curve["mean"]
        artists["band"][quantity] = panel.fill_between(
            sample_sizes, curve["low"], curve["high"], color=color, alpha=band_alpha, linewidth=0
        )
        (artists["rarefied"][quantity],) = panel.plot(
            sample_sizes.loc[:1.0], means.loc[:1.0], "-", color=color, marker=marker, markevery=[-1]
        )
        (artists["forecast"][quantity],) = panel.plot(
            sample_sizes.loc[1.0:], means.loc[1.0:], "--", color=color
        )
        handles.append(Line2D([], [], color=color, marker=marker))
    _configure_axes(site_panel, "Individuals at the site")
    _configure_axes(pooled_panel, "Individuals at both sites")
    add_top_legend(site_panel, handles[:2], site_labels)
    add_top_legend(pooled_panel, handles[2:], ["all species", "shared"])
    return Drawing([site_panel, pooled_panel], artists)


def _configure_axes(ax: Axes, x_label: str) -> None:
    """Label `ax` with `x_label`, start both axes at zero, and give them integer ticks."""
    ax.set(xlabel=x_label, ylabel="Species", xlim=(0, None), ylim=(0, None))
    for axis, max_intervals in ((ax.xaxis, 5), (ax.yaxis, 6)):
        axis.set_major_locator(MaxNLocator(max_intervals, integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter("{x:,.0f}")
