import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bpd.plot import plot_profiles, plot_tree
from tests.plot.helpers import get_strings


def test_every_panel_has_the_dendrogram_order(study):
    model = study[0]
    drawing = plot_tree(model)
    order = get_strings(drawing.axes[1].get_yticklabels())
    cluster_labels = [model.cluster_names_.tolist().index(name) for name in order]
    assert cluster_labels != sorted(cluster_labels)
    standardized_means = plot_profiles(model).artists["image"].get_array().T
    assert_allclose(drawing.artists["image"].get_array(), standardized_means[cluster_labels])
    ratios, y_positions = drawing.artists["points"][0].get_offsets().T
    assert_allclose(ratios[np.argsort(y_positions)], model.summary().loc[order, "log2_ratio"])
    assert "-fold up" in drawing.artists["notes"][order.index("NK")].get_text()


def test_within_cluster_change_is_marked_on_the_heat_map(study):
    drawing = plot_tree(study[0], max_columns=6, fdr=0.01)
    heat_map = drawing.axes[1]
    marks = drawing.artists["marks"]
    ((column, row),) = marks.get_offsets().astype(int)
    assert get_strings(heat_map.get_xticklabels())[column] == "CD69"
    assert get_strings(heat_map.get_yticklabels())[row] == "CD8 T"
    assert heat_map.get_xlabel() == "Top 6 of 8 variables\nChange within the cluster:\n▲ up"


def test_first_merge_matches_the_model_cut(study):
    model = study[0]
    drawing = plot_tree(model)
    rows = drawing.artists["tree"].get_segments()[0][[0, -1], 1].astype(int)
    merged_names = np.take(get_strings(drawing.axes[1].get_yticklabels()), rows).tolist()
    assert (model.merge([merged_names]).labels_ == model.cut(4).labels_).all()


@pytest.mark.parametrize("merged_clusters", [["CD4 T", "B"], [0, 1, 2, 3, 4]])
def test_draws_clusters_merged_across_branches(study, merged_clusters):
    model = study[0].merge([merged_clusters])
    drawing = plot_tree(model)
    assert sorted(get_strings(drawing.axes[1].get_yticklabels())) == sorted(model.cluster_names_)
    assert len(drawing.artists["tree"].get_segments()) == model.n_clusters_ - 1


def test_change_panel_is_omitted_without_groups(one_sample):
    drawing = plot_tree(one_sample[0])
    assert len(drawing.axes) == 2
    assert list(drawing.artists) == ["tree", "image", "colorbar"]
