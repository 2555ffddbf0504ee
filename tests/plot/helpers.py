import io
import warnings
from itertools import combinations

import numpy as np
from matplotlib.text import Text
from sklearn.exceptions import ConvergenceWarning

from sklearn_bpd import BivariatePDClustering

# These names are long, non-Latin, invalid as math text, or have the leading underscore that hides
# a legend entry. Of the fonts bundled with Matplotlib, only STIX has a glyph for の.
EDGE_CASE_GROUP_NAMES = [
    "_cost in $US and $CA of the untreated animals, spring 2021",
    r"Пациенты の $\bad$",
]
EDGE_CASE_CLUSTER_NAMES = [r"_T $\bad{$", "memory cells, $5 to $6"]
EDGE_CASE_COLUMN_NAMES = [
    "_price $1 to $2",
    "a very long name that was pasted from a questionnaire, with its units (mg per 100 ml)",
    "μέγεθος の",
    r"Давление $\bad{$",
]


def fit_model(X, sample_group=None, **parameters):
    """Return a model fitted to `X` with short chains, ignoring convergence warnings."""
    model = BivariatePDClustering(n_burnin=200, n_draws=100, random_state=0)
    model.set_params(**parameters)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, sample_group=sample_group)


def get_band_bounds(band):
    """Return the (2, point) lower and upper bounds of the `fill_between` artist `band`."""
    x, y = band.get_paths()[0].vertices.T
    return np.transpose([(y[x == value].min(), y[x == value].max()) for value in np.unique(x)])


def get_strings(texts):
    """Return the string of each Text artist in `texts`."""
    return [text.get_text() for text in texts]


def record_text_boxes(figure, monkeypatch):
    """Return the bounding box of each Text that `figure.savefig` draws, keyed by the Text.

    A figure also contains texts that it never draws, so `findobj` would return too many.
    """
    boxes = {}
    original_draw = Text.draw

    def draw_and_record(text, renderer):
        original_draw(text, renderer)
        if text.get_visible() and text.get_text():
            boxes[text] = text.get_window_extent(renderer)

    # The layout pass may draw ticks that it later removes, so it runs before the recording.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    monkeypatch.setattr(Text, "draw", draw_and_record)
    figure.savefig(io.BytesIO())
    return boxes


def assert_legible(figure, boxes):
    """Assert that the text bounding `boxes` are inside `figure` and do not overlap."""
    figure_box = figure.bbox.padded(1)
    clipped_texts = [
        text
        for text, box in boxes.items()
        if not all(figure_box.contains(*corner) for corner in box.corners())
    ]
    assert clipped_texts == []
    overlapping_pairs = [
        (first, second)
        for first, second in combinations(boxes, 2)
        if boxes[first].padded(-1).overlaps(boxes[second])
    ]
    assert overlapping_pairs == []
