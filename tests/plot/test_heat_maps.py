import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from sklearn_bpd.plot import plot_coclustering, plot_profiles
from tests.plot.helpers import get_strings


def get_row_labels(drawing):
    return get_strings(drawing.axes[0].get_yticklabels())


def test_profiles_are_the_standardized_means(mixed_types):
    model, frame = mixed_types
    drawing = plot_profiles(model)
    assert get_row_labels(drawing) == model.describe().columns.tolist()
    plotted_means = pd.DataFrame(
        drawing.artists["image"].get_array().T, columns=get_row_labels(drawing)
    )
    values = frame.iloc[:, -4:].assign(**{"sex=male": frame["sex"].map({"male": 1, "female": 0})})
    expected = (model.describe()[values.columns] - values.mean()) / values.std()
    assert_allclose(plotted_means[values.columns], expected, atol=0.05)
    assert (plotted_means[["constant", "empty"]] == 0).all(axis=None)


def test_selected_profiles_are_annotated_with_their_means(mixed_types):
    model = mixed_types[0]
    drawing = plot_profiles(model, columns=["body_mass_g", 0])
    means = model.describe()
    assert get_row_labels(drawing) == ["body_mass_g", "sex=female", "sex=male"]
    texts = {text.get_position(): text.get_text() for text in drawing.artists["values"]}
    assert texts[1, 0] == f"{means.loc[1, 'body_mass_g']:,.0f}"
    assert texts[0, 2] == f"{means.loc[0, 'sex=male']:.0%}"


def test_max_columns_keeps_the_top_variable_of_each_cluster(penguins):
    full_drawing = plot_profiles(penguins[0])
    top_rows = np.abs(full_drawing.artists["image"].get_array()).argmax(axis=0)
    selected_labels = get_row_labels(plot_profiles(penguins[0], max_columns=len(set(top_rows))))
    assert set(selected_labels) == {get_row_labels(full_drawing)[row] for row in top_rows}


def test_coclustering_matches_the_partition_draws(penguins):
    model = penguins[0]
    drawing = plot_coclustering(model, max_rows=60)
    draws = model.partitions_[..., drawing.rows]
    expected = (draws[..., None] == draws[..., None, :]).mean(axis=(0, 1))
    assert expected.shape == (60, 60)
    assert_allclose(drawing.artists["image"].get_array(), expected)
    widths = [outline.get_width() for outline in drawing.artists["outlines"]]
    assert model.labels_[drawing.rows].tolist() == np.arange(3).repeat(widths).tolist()


def test_coclustering_omits_rows_outside_the_subsample(study):
    model = study[0]
    drawing = plot_coclustering(model)
    assert model.partitions_.min() == -1
    draws = model.partitions_[..., drawing.rows]
    assert draws.min() == 0
    expected = (draws[..., None] == draws[..., None, :]).mean(axis=(0, 1))
    assert_allclose(drawing.artists["image"].get_array(), expected)
    assert get_row_labels(drawing) == model.cluster_names_.tolist()


def test_coclustering_keeps_every_cluster(forty_clusters):
    model = forty_clusters[0]
    assert len(set(model.labels_[plot_coclustering(model, max_rows=40).rows])) == 40
