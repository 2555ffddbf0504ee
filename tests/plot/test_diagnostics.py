import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_bpd.plot import plot_diagnostics


@pytest.mark.parametrize(
    ("fixture_name", "expected_keys"),
    [("penguins", ["clusters", "shared"]), ("one_sample", ["clusters"])],
)
def test_draws_traces_and_cluster_number_posteriors(request, fixture_name, expected_keys):
    model = request.getfixturevalue(fixture_name)[0]
    artists = plot_diagnostics(model).artists
    assert ("dependence" in artists["traces"]) == (fixture_name == "penguins")
    for name in artists["traces"].keys() - {"weight"}:
        assert_array_equal(
            [line.get_ydata() for line in artists["traces"][name]], model.trace_[name]
        )
    assert list(artists["numbers"]) == expected_keys
    for name, bars in artists["numbers"].items():
        expected = model.cluster_number_proba()[name]
        bar_heights = {round(bar.get_center()[0]): bar.get_height() for bar in bars}
        assert bar_heights == expected[expected > 0].to_dict()


def test_weight_trace_has_the_largest_rhat(forty_clusters):
    model = forty_clusters[0]
    drawing = plot_diagnostics(model, traces="weight")
    max_rhat_cluster = model.diagnostics()["r_hat"].idxmax()
    title = drawing.axes[0].get_title()
    assert title.startswith(f"weight of cluster {max_rhat_cluster} in ")
    mean = np.mean([line.get_ydata() for line in drawing.artists["traces"]["weight"]])
    assert mean == pytest.approx(model.weights_[max_rhat_cluster, int("_cost" not in title)])
    assert len(drawing.figure.axes) == 3
