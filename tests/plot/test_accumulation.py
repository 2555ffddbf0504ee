import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose

from sklearn_bpd.plot import plot_accumulation
from tests.plot.helpers import (
    EDGE_CASE_GROUP_NAMES,
    assert_legible,
    get_band_bounds,
    record_text_boxes,
)
from tests.species.helpers import fit_with_short_chains, make_lognormal_counts


@pytest.fixture(scope="module")
def count_fit():
    return fit_with_short_chains(
        pd.DataFrame(make_lognormal_counts(60, (200, 120), 0), columns=EDGE_CASE_GROUP_NAMES)
    )


def test_curves_match_the_accumulation_table(count_fit):
    figure, axes = plt.subplots(1, 2)
    drawing = plot_accumulation(count_fit, efforts=[0.2, 0.5, 2], interval=0.8, ax=axes)
    assert drawing.figure is figure
    curves = count_fit.accumulation([0.2, 0.5, 1, 2], 0.8, random_state=0)
    for name, size in {"site_1": 200, "site_2": 120, "total": 320, "shared": 320}.items():
        points = np.column_stack([size * curves.loc[name].index, curves.loc[name, "mean"]])
        assert_allclose(drawing.artists["rarefied"][name].get_xydata(), points[:3])
        assert_allclose(drawing.artists["forecast"][name].get_xydata(), points[2:])
        assert_allclose(
            get_band_bounds(drawing.artists["band"][name]).T, curves.loc[name, ["low", "high"]]
        )


@pytest.mark.filterwarnings("error::UserWarning")
def test_edge_case_names_are_complete_and_do_not_overlap(count_fit, monkeypatch):
    figure = plot_accumulation(count_fit, efforts=[0.5, 10**5]).figure
    boxes = record_text_boxes(figure, monkeypatch)
    assert_legible(figure, boxes)
    verbatim_strings = [
        text.get_text().replace("\n", " ") for text in boxes if not text.get_parse_math()
    ]
    assert set(EDGE_CASE_GROUP_NAMES) <= set(verbatim_strings)


def compute_luminance(color):
    """Return the relative luminance of `color`, plus the 0.05 of the WCAG contrast ratio."""
    return np.array(to_rgb(color)) ** 2.2 @ [0.2126, 0.7152, 0.0722] + 0.05


@pytest.mark.parametrize("style", ["default", "dark_background"])
def test_lines_contrast_with_the_background(count_fit, style):
    with plt.style.context(style):
        drawing = plot_accumulation(count_fit, efforts=[0.5])
    for line in drawing.artists["rarefied"].values():
        dark, light = sorted(map(compute_luminance, (line.get_color(), line.axes.get_facecolor())))
        assert light / dark > 3


def test_rejects_a_count_table_and_suggests_fit_counts(count_fit):
    with pytest.raises(ValueError, match=r"BivariatePD\.fit_counts"):
        plot_accumulation(count_fit.counts)
