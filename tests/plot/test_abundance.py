import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bpd.plot import plot_abundance
from tests.plot.helpers import fit_model


def test_lines_connect_the_proportions_of_paired_samples(study):
    model = study[0]
    drawing = plot_abundance(model, clusters=["NK", 0], interval=0.8)
    proportions = (
        model.abundance().query("cluster == 'NK'").pivot_table("weight", "subject", "group")
    )
    pairs = np.array(drawing.artists["pairs"][0].get_segments())
    assert_allclose(pairs[..., 1], proportions)
    assert (pairs[..., 0].round() == [0, 1]).all()
    assert_allclose(drawing.artists["points"][0].get_offsets(), pairs.reshape(-1, 2))

    summary_row = model.summary(0.8).loc["NK"]
    interval_bounds = np.array(drawing.artists["intervals"][0].get_segments())[..., 1]
    assert_allclose(
        interval_bounds.ravel(), summary_row.filter(regex="^weight_.*_(low|high)").astype(float)
    )
    assert_allclose(drawing.artists["means"][0].get_offsets()[:, 1], model.weights_[4])
    changed_title, unchanged_title = (panel.get_title() for panel in drawing.axes)
    assert changed_title.startswith(f"NK\n▲ {2 ** summary_row['log2_ratio']:.1f}-fold up\nq ")
    assert unchanged_title.startswith("CD4 T\n")


def test_unpaired_samples_of_three_groups_are_not_connected(three_groups):
    model = three_groups[0]
    drawing = plot_abundance(model)
    samples = model.abundance().query("cluster == 1")
    assert [len(pairs.get_segments()) for pairs in drawing.artists["pairs"]] == [0] * 5
    x, y = drawing.artists["points"][1].get_offsets().T
    assert model.groups_[x.round().astype(int)].tolist() == samples["group"].tolist()
    assert_allclose(y, samples["weight"])


def test_log_scale_marks_a_clipped_zero_proportion(penguins):
    points = plot_abundance(penguins[0], clusters=1, scale="log").artists["points"][0]
    assert points.get_offsets()[1, 1] == pytest.approx(0.5 / 176)
    assert [len(path) == 4 for path in points.get_paths()] == [False, True]


def test_titles_have_no_test_result_without_groups(one_sample):
    model = one_sample[0]
    drawing = plot_abundance(model)
    assert drawing.axes[0].get_title() == "Cluster 0"
    plotted_weights = [points.get_offsets()[:, 1] for points in drawing.artists["points"]]
    assert_allclose(plotted_weights, model.weights_)


def test_draws_subjects_of_a_single_group(study):
    control = study[1].query("condition == 'control'")[::4]
    model = fit_model(control, group_column="condition", subject_column="patient", n_chains=1)
    artists = plot_abundance(model, clusters=0).artists
    assert len(artists["points"][0].get_offsets()) == 6
    assert_allclose(artists["means"][0].get_offsets()[:, 1], model.weights_[0])
