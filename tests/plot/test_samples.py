import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from sklearn_bpd.datasets import make_two_samples
from sklearn_bpd.plot import cluster_color, plot_samples
from tests.plot.helpers import fit_model

COLUMNS = ["body_mass_g", "bill_length_mm"]


@pytest.mark.parametrize("fixture_name", ["penguins", "mixed_types"])
def test_rows_have_expected_coordinates_colors_and_fill(request, fixture_name):
    model, frame = request.getfixturevalue(fixture_name)
    drawing = plot_samples(model, frame, columns=COLUMNS, min_confidence=0.99)
    assert sorted(drawing.rows) == frame.dropna(subset=COLUMNS).index.tolist()
    assert (model.confidence_[drawing.rows] < 0.99).any()
    for group_index, group in enumerate(model.groups_):
        rows = drawing.rows[frame["location"][drawing.rows] == group]
        points = drawing.artists["points"][group_index]
        unfilled_markers = drawing.artists["doubtful"][group_index]
        assert_array_equal(points.get_offsets(), frame.loc[rows, COLUMNS])
        colors = [to_hex(color).upper() for color in points.get_facecolors()]
        assert colors == [cluster_color(cluster) for cluster in model.labels_[rows]]
        assert_array_equal(points.get_facecolors()[:, 3], model.confidence_[rows] >= 0.99)
        uncertain_rows = rows[model.confidence_[rows] < 0.99]
        assert_array_equal(unfilled_markers.get_offsets(), frame.loc[uncertain_rows, COLUMNS])
        colors = [to_hex(color).upper() for color in unfilled_markers.get_edgecolors()]
        assert colors == [cluster_color(cluster) for cluster in model.labels_[uncertain_rows]]
    assert drawing.axes[0].get_title() == "Biscoe\n167 of 168 rows"


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_accepts_new_subjects_and_extra_columns(study, library):
    model, cells = study
    new_cells = (
        cells[::-7].assign(patient="new", file="a.fcs").iloc[:, ::-1].astype({"condition": str})
    )
    frame = pytest.importorskip(library).DataFrame(new_cells.to_dict("list"))
    drawing = plot_samples(model, frame, columns=["CD3", "CD4"])
    plotted_cells = new_cells.iloc[drawing.rows]
    for points, group in zip(drawing.artists["points"], model.groups_, strict=True):
        assert_array_equal(
            points.get_offsets(),
            plotted_cells.loc[plotted_cells["condition"] == group, ["CD3", "CD4"]],
        )


def test_reordered_rows_get_predicted_labels(one_sample):
    model, frame = one_sample
    drawing = plot_samples(model, frame[::-1])
    colors = [to_hex(color).upper() for color in drawing.artists["points"][0].get_facecolors()]
    assert colors == [cluster_color(cluster) for cluster in model.labels_[::-1][drawing.rows]]


def test_default_is_the_principal_components(one_sample):
    model = one_sample[0]
    frame = one_sample[1].dropna()
    drawing = plot_samples(model, frame)
    expected = PCA(2).fit_transform(scale(frame))[drawing.rows]
    assert_allclose(drawing.artists["points"][0].get_offsets(), expected, atol=0.1)


def test_a_single_column_is_on_the_x_axis(one_sample):
    model, frame = one_sample
    drawing = plot_samples(model, frame, columns=2)
    assert_array_equal(
        drawing.artists["points"][0].get_offsets()[:, 0], frame.iloc[drawing.rows, 2]
    )


def test_unshared_axes_get_the_same_limits(penguins):
    first_panel, second_panel = plot_samples(*penguins, ax=plt.subplots(1, 2)[1]).axes
    assert first_panel.axis() == second_panel.axis()


def test_forty_clusters_have_distinct_styles(forty_clusters):
    handles = plot_samples(*forty_clusters).artists["legend"].get_lines()[:-1]
    assert len({(handle.get_color(), handle.get_marker()) for handle in handles}) == 40


def test_subsample_keeps_a_rare_cluster_and_matches_the_embedding():
    weights = [[1, 1], [1, 1], [0, 0.006]]
    X, group, true_labels = make_two_samples(
        20_000, 2, 3, weights=weights, separation=12, random_state=0
    )
    model = fit_model(X, group, n_chains=1, n_draws=20)
    drawing = plot_samples(model, X, group, embedding=-X, max_rows=500)
    assert len(set(drawing.rows)) == 500
    assert np.sum(true_labels[drawing.rows] == 2) == np.sum(true_labels == 2) > 10
    second_group_rows = drawing.rows[group[drawing.rows] == 1]
    assert_array_equal(drawing.artists["points"][1].get_offsets(), -X[second_group_rows])


def test_a_sample_without_rows_gets_an_empty_panel(penguins):
    model, frame = penguins
    drawing = plot_samples(model, frame[frame["location"] == "other"])
    assert [len(points.get_offsets()) for points in drawing.artists["points"]] == [0, 176]
