"""Tests for every plot: it draws on the given axes, and its text is legible."""

import pickle

import matplotlib.pyplot as plt
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from sklearn_bpd import BivariatePD, plot
from sklearn_bpd.plot._text import wrap_text
from tests.plot.helpers import (
    EDGE_CASE_CLUSTER_NAMES,
    EDGE_CASE_COLUMN_NAMES,
    EDGE_CASE_GROUP_NAMES,
    assert_legible,
    fit_model,
    record_text_boxes,
)

# For each plot: a function that draws it, its panel count, and the names that it must display.
PLOT_CASES = {
    "comparison": (
        lambda model, X, **options: plot.plot_comparison(model, **options),
        2,
        EDGE_CASE_GROUP_NAMES,
    ),
    "ratios": (
        lambda model, X, **options: plot.plot_comparison(model, scale="log", **options),
        2,
        EDGE_CASE_GROUP_NAMES,
    ),
    "samples": (
        lambda model, X, **options: plot.plot_samples(model, X, columns=[3, 1], **options),
        2,
        EDGE_CASE_GROUP_NAMES + EDGE_CASE_COLUMN_NAMES[1::2],
    ),
    "density": (
        lambda model, X, **options: plot.plot_density(model, 3, **options),
        2,
        EDGE_CASE_GROUP_NAMES + EDGE_CASE_COLUMN_NAMES[3:],
    ),
    "abundance": (
        lambda model, X, **options: plot.plot_abundance(model, clusters=[0, 1], **options),
        2,
        EDGE_CASE_GROUP_NAMES,
    ),
    "tree": (
        lambda model, X, **options: plot.plot_tree(model, **options),
        3,
        EDGE_CASE_COLUMN_NAMES[::2],
    ),
    "changes": (
        lambda model, X, **options: plot.plot_changes(model, **options),
        2,
        EDGE_CASE_COLUMN_NAMES[::2],
    ),
    "profiles": (
        lambda model, X, **options: plot.plot_profiles(model, **options),
        1,
        EDGE_CASE_COLUMN_NAMES,
    ),
    "coclustering": (lambda model, X, **options: plot.plot_coclustering(model, **options), 1, []),
    "diagnostics": (lambda model, X, **options: plot.plot_diagnostics(model, **options), 8, []),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("fixture_name", ["two_clusters", "forty_clusters", "three_groups"])
@pytest.mark.parametrize("name", PLOT_CASES)
def test_edge_case_names_are_complete_and_do_not_overlap(request, monkeypatch, fixture_name, name):
    draw_plot, _, expected_names = PLOT_CASES[name]
    if fixture_name == "three_groups" and name not in ("density", "changes", "diagnostics"):
        expected_names = [*expected_names, EDGE_CASE_CLUSTER_NAMES[0]]
    figure = pickle.loads(pickle.dumps(draw_plot(*request.getfixturevalue(fixture_name)).figure))
    boxes = record_text_boxes(figure, monkeypatch)
    assert_legible(figure, boxes)
    verbatim_text = " ".join(
        text.get_text().replace("\n", " ") for text in boxes if not text.get_parse_math()
    )
    assert [name for name in expected_names if name not in verbatim_text] == []


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["comparison", "samples", "density", "profiles"])
def test_long_names_of_wide_characters_and_large_values_are_legible(
    two_clusters, monkeypatch, name
):
    values = two_clusters[1].iloc[:, :4]
    group = two_clusters[1]["group"]
    frame = (1e9 * values).set_axis([150 * character for character in "WMOm"], axis=1)
    frame["group"] = group.map(dict(zip(EDGE_CASE_GROUP_NAMES, [200 * "W", 60 * "Q"], strict=True)))
    figure = PLOT_CASES[name][0](fit_model(frame, group_column="group"), frame).figure
    assert_legible(figure, record_text_boxes(figure, monkeypatch))


def test_prior_plot_is_legible(monkeypatch):
    figure = plot.plot_prior(BivariatePD(0.25, 1.0), n_draws=2).figure
    assert_legible(figure, record_text_boxes(figure, monkeypatch))


@pytest.mark.parametrize("name", PLOT_CASES)
def test_given_axes_are_used(penguins, name):
    draw_plot, panel_count, _ = PLOT_CASES[name]
    figure, axes = plt.subplots(panel_count, 1)
    model, frame = penguins
    drawing = draw_plot(model, frame, ax=axes)
    assert plt.get_fignums() == [figure.number]
    assert drawing.figure is figure
    assert all(panel.has_data() for panel in figure.axes[:panel_count])


@pytest.mark.parametrize("name", PLOT_CASES)
def test_text_and_lines_are_visible_on_a_dark_style(study, name):
    with plt.style.context("dark_background"):
        drawing = PLOT_CASES[name][0](*study)
    # The annotations of a heat map are drawn on the image, not on the background.
    texts = set(drawing.figure.findobj(Text)) - set(drawing.artists.get("values", []))
    visible_artists = [text for text in texts if text.get_text()]
    visible_artists += [line for panel in drawing.axes for line in panel.lines]
    assert [artist for artist in visible_artists if max(to_rgb(artist.get_color())) < 0.45] == []


def test_wrap_text_handles_wide_characters_and_elides_the_middle():
    assert wrap_text("細胞の大きさ", 8) == "細胞の大\nきさ"
    assert wrap_text("one\tten three four five six", 5) == "one\nten\nthree…\nsix"
    assert wrap_text("treated for one week", 8, 1) == "trea…week"
