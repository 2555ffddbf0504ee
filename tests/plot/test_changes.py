import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bpd.plot import plot_changes
from sklearn_bpd.plot._text import wrap_text


def get_bar_widths(bars):
    return np.array([bar.get_width() for bar in bars])


@pytest.mark.parametrize("cluster", [None, "CD8 T"])
def test_draws_the_table_in_standard_deviations(study, cluster):
    model, cells = study
    drawing = plot_changes(model, cluster, max_columns=4)
    table = model.changes(cluster).head(4)
    artists = drawing.artists
    rows = cells if cluster is None else cells[model.labels_ == 1]
    assert [label.get_text() for label in drawing.axes[0].get_yticklabels()] == list(table.index)
    assert_allclose(get_bar_widths(artists["effects"]), table["effect"])
    stds = rows[table.index].std()
    for term in ("from_weights", "from_within"):
        assert_allclose(get_bar_widths(artists[term]), table[term] / stds, rtol=0.02, atol=1e-9)
    total = get_bar_widths(artists["from_weights"]) + get_bar_widths(artists["from_within"])
    assert_allclose(artists["points"].get_offsets()[:, 0], total)
    assert [bar.get_alpha() == 1 for bar in artists["from_within"]] == list(
        table["q_value"] <= 0.05
    )
    assert artists["notes"][0].get_text().startswith(f"{table.loc['CD69', 'difference']:+.2g}, ")
    assert drawing.axes[0].get_title("left").endswith("4 of 8 columns")


def test_levels_are_labeled_and_constant_columns_have_zero_bars(mixed_types):
    drawing = plot_changes(mixed_types[0])
    table = mixed_types[0].changes()
    get_row_index = table.index.get_loc
    assert (
        drawing.axes[0].get_yticklabels()[get_row_index("sex")].get_text()
        == f"sex={table['level']['sex']}"
    )
    assert drawing.axes[0].get_yticklabels()[get_row_index("year")].get_text() == "year"
    assert " pp" not in drawing.artists["notes"][get_row_index("year")].get_text()
    assert " pp, q" in drawing.artists["notes"][get_row_index("sex")].get_text()
    within_widths = get_bar_widths(drawing.artists["from_within"])
    assert within_widths[[get_row_index("constant"), get_row_index("empty")]].tolist() == [0, 0]


def test_annotations_name_the_contrast_with_three_groups(three_groups):
    notes = plot_changes(three_groups[0]).artists["notes"]
    table = three_groups[0].changes()
    expected_contrasts = [
        f"{wrap_text(change.group, 24, 1)} − {wrap_text(change.against, 24, 1)}"
        for change in table.itertuples()
    ]
    assert [note.get_text().split("\n")[1] for note in notes] == expected_contrasts


def test_rejects_a_model_without_groups(one_sample):
    with pytest.raises(ValueError, match=r"plot_changes\(\) needs"):
        plot_changes(one_sample[0])
