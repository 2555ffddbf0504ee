"""Figures of a fitted model and of the prior. They require the ``plot`` extra.

Each function draws on the axes given as ``ax``, or on a new figure sized for its content, and
returns a :class:`Drawing`. No function shows or saves the figure.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "sklearn_bpd.plot requires matplotlib. Install the extra sklearn-bpd[plot], with "
        "pip install '.[plot]' in a clone, or run pip install matplotlib."
    ) from error

from sklearn_bpd.plot._abundance import plot_abundance
from sklearn_bpd.plot._accumulation import plot_accumulation
from sklearn_bpd.plot._axes import Drawing
from sklearn_bpd.plot._changes import plot_changes
from sklearn_bpd.plot._coclustering import plot_coclustering
from sklearn_bpd.plot._comparison import plot_comparison
from sklearn_bpd.plot._density import plot_density
from sklearn_bpd.plot._diagnostics import plot_diagnostics
from sklearn_bpd.plot._prior import plot_prior
from sklearn_bpd.plot._profiles import plot_profiles
from sklearn_bpd.plot._samples import plot_samples
from sklearn_bpd.plot._style import cluster_color
from sklearn_bpd.plot._tree import plot_tree

__all__ = [
    "Drawing",
    "cluster_color",
    "plot_abundance",
    "plot_accumulation",
    "plot_changes",
    "plot_coclustering",
    "plot_comparison",
    "plot_density",
    "plot_diagnostics",
    "plot_prior",
    "plot_profiles",
    "plot_samples",
    "plot_tree",
]
