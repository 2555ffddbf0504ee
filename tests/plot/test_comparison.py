import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose

from sklearn_bpd.plot import cluster_color, plot_comparison
from sklearn_bpd.plot._forest import draw_estimates


def get_plotted_estimates(drawing, index):
    """Return the (cluster, 3) estimates and interval bounds of collection `index` in `drawing`."""
    centers = drawing.artists["points"][index].get_offsets()
    assert centers[:, 1].round().tolist() == list(range(len(centers)))
    interval_bounds = np.array(drawing.artists["intervals"][index].get_segments())[..., 0]
    return np.column_stack([centers[:, 0], interval_bounds])


def get_expected_estimates(table, column):
    return table[[column, f"{column}_low", f"{column}_high"]].to_numpy()


def test_estimates_match_the_summary(penguins):
    model = penguins[0]
    drawing = plot_comparison(model, interval=0.8)
    table = model.summary(0.8)
    for index, column in enumerate(["weight_Biscoe", "weight_other", "difference"]):
        assert_allclose(
            get_plotted_estimates(drawing, index), get_expected_estimates(table, column)
        )
        colors = drawing.artists["intervals"][index].get_colors()
        assert [to_hex(color).upper() for color in colors] == [
            cluster_color(cluster) for cluster in table.index
        ]
    assert drawing.axes[1].get_xlabel() == "Difference: other − Biscoe"
    notes = [text.get_text() for text in drawing.artists["notes"]]
    assert notes[0].startswith(f"▲ {2 ** table['log2_ratio'][0]:.1f}-fold up, q < 0.001")
    assert notes[1:] == ["▼ down, q < 0.001\nonly Biscoe", "▲ up, q < 0.001\nonly other"]


def test_shared_clusters_with_changes_are_highlighted(study):
    drawing = plot_comparison(study[0])
    table = study[0].summary()
    assert (table["status"] == "shared").all()
    shaded_rows = [round(patch.get_y() + 0.5) for patch in drawing.axes[0].patches]
    assert shaded_rows == np.flatnonzero(table["direction"] != "unclear").tolist()
    notes = dict(zip(table.index, drawing.artists["notes"], strict=True))
    assert notes["CD8 T"].get_text().endswith("\nwithin: CD69")
    assert [notes[name].get_color() for name in ("NK", "CD8 T", "B")] == [
        "#000000",
        "#000000",
        "#666666",
    ]


def test_later_groups_are_compared_with_the_first(three_groups):
    model = three_groups[0]
    drawing = plot_comparison(model)
    comparison = model.compare().query("against == 'none'")
    for index, group in enumerate(model.groups_):
        assert_allclose(
            get_plotted_estimates(drawing, index),
            get_expected_estimates(model.summary(), f"weight_{group}"),
        )
    for index, group in enumerate(model.groups_[1:], 3):
        assert_allclose(
            get_plotted_estimates(drawing, index),
            get_expected_estimates(comparison[comparison["group"] == group], "difference"),
        )
    assert len(drawing.artists["points"]) == 5


def test_log_scale_draws_the_ratios(penguins):
    model = penguins[0]
    drawing = plot_comparison(model, scale="log")
    ratios = get_expected_estimates(model.summary(), "log2_ratio")
    limit = np.log2(10 * 176)
    assert drawing.axes[0].get_xscale() == "log"
    assert_allclose(get_plotted_estimates(drawing, 2), ratios.clip(-limit, limit))


def test_clipped_estimates_are_outward_triangles():
    values = np.array([[-5.0, 0.0, 5.0]]) + np.array([[0.0], [-1.0], [1.0]])
    points, _ = draw_estimates(plt.subplots()[1], values, np.arange(3), ["red"] * 3, limits=(-2, 2))
    assert points.get_offsets()[:, 0].tolist() == [-2, 0, 2]
    left, unclipped, right = (path.vertices for path in points.get_paths())
    assert len(left) == len(right) == 4 < len(unclipped)
    assert left[0, 0] < 0 < right[0, 0]


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_one_sample_has_weights_and_at_least_two_ticks(one_sample, scale):
    drawing = plot_comparison(one_sample[0], scale=scale)
    (panel,) = drawing.axes
    assert_allclose(
        get_plotted_estimates(drawing, 0), get_expected_estimates(one_sample[0].summary(), "weight")
    )
    lower, upper = panel.get_xlim()
    assert sum(lower <= tick <= upper for tick in panel.get_xticks()) >= 2
