import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from sklearn_bpd import BivariatePD, BivariatePDClustering, plot


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (plot.plot_comparison, {"interval": 95}, "between 0 and 1"),
        (plot.plot_comparison, {"scale": "logit"}, "'linear' or 'log'"),
        (plot.plot_comparison, {"ax": ["left", "right"]}, "must contain 2 matplotlib Axes"),
        (plot.plot_abundance, {"clusters": []}, "selects nothing"),
        (plot.plot_abundance, {"clusters": ["T"]}, "not a cluster"),
        (plot.plot_abundance, {"scale": "logit"}, "'linear' or 'log'"),
        (plot.plot_tree, {"columns": ["beak"]}, "not a column"),
        (plot.plot_tree, {"fdr": 5}, "between 0 and 1"),
        (plot.plot_changes, {"cluster": 99}, "not a cluster"),
        (plot.plot_changes, {"fdr": 5}, "between 0 and 1"),
        (plot.plot_density, {"column": "beak"}, "not a column.*bill_depth_mm"),
        (plot.plot_density, {"column": "location"}, "not a column"),
        (plot.plot_density, {"column": 4}, "not a column"),
        (plot.plot_density, {"column": ["body_mass_g"]}, "one name or position"),
        (plot.plot_density, {"column": "sex"}, "categories or counts"),
        (plot.plot_density, {"column": "constant"}, "is constant"),
        (plot.plot_density, {"column": 5, "limits": (2, 1)}, "in increasing order"),
        (plot.plot_density, {"column": 5, "limits": "wide"}, "two finite numbers"),
        (plot.plot_profiles, {"columns": []}, "selects nothing"),
        (plot.plot_profiles, {"max_columns": 0}, "integer from 1"),
        (plot.plot_coclustering, {"max_rows": 10**6}, "from 2 to 2000"),
        (plot.plot_diagnostics, {"traces": ["sigma"]}, "one or more of.*discount"),
        (plot.plot_samples, {"columns": ["sex", "year"]}, "numeric or count columns"),
        (plot.plot_samples, {"columns": [5, 6, 7]}, "one or two"),
        (plot.plot_samples, {"embedding": np.zeros((5, 2))}, r"shape \(344, 2\)"),
        (plot.plot_samples, {"embedding": "umap"}, "use columns="),
        (plot.plot_samples, {"embedding": np.zeros((344, 2)), "columns": 5}, "one of them"),
        (plot.plot_samples, {"min_confidence": 80}, "from 0 to 1"),
    ],
)
def test_rejects_invalid_arguments_before_creating_a_figure(
    mixed_types, function, arguments, message
):
    with pytest.raises(ValueError, match=message):
        function(*mixed_types[: 2 if function is plot.plot_samples else 1], **arguments)
    assert plt.get_fignums() == []


def test_rejects_rows_without_groups(penguins):
    with pytest.raises(ValueError, match="pass sample_group"):
        plot.plot_samples(penguins[0], penguins[1].drop(columns="location"))


def test_rejects_unfitted_models_and_other_types(penguins):
    with pytest.raises(NotFittedError):
        plot.plot_comparison(BivariatePDClustering())
    with pytest.raises(ValueError, match=r"pipeline\[-1\]"):
        plot.plot_comparison(make_pipeline(penguins[0]))
    with pytest.raises(ValueError, match="must be a BivariatePD,"):
        plot.plot_prior(penguins[0])


@pytest.mark.parametrize("arguments", [{"sizes": 100}, {"sizes": (5, 0)}, {"parameters": "sigma"}])
def test_rejects_invalid_prior_arguments(arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must be"):
        plot.plot_prior(BivariatePD(0.5), **arguments)


def test_matplotlib_is_optional():
    script = (
        "import sys, sklearn_bpd\n"
        "assert 'matplotlib' not in sys.modules\n"
        "sys.modules['matplotlib'] = None\n"
        "import sklearn_bpd.plot"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "sklearn-bpd[plot]" in result.stderr.splitlines()[-1]
