from dataclasses import replace

import pytest
from numpy.testing import assert_allclose

from sklearn_bpd import BivariatePD
from sklearn_bpd.plot import plot_prior
from tests.plot.helpers import get_band_bounds


def test_curves_match_the_prior():
    prior = BivariatePD(0.3, 2.0, 0.7)
    artists = plot_prior(prior, parameters="dependence", sizes=(60, 20), interval=0.5).artists
    values, correlations = artists["correlation"]["dependence"].get_data()
    assert_allclose(
        correlations, [replace(prior, dependence=value).correlation() for value in values]
    )
    (marker_index,) = artists["shared"]["dependence"].get_markevery()
    assert values[marker_index] == 0.7
    expected = prior.cluster_numbers(60, 20, random_state=1).summary(0.5)
    for quantity in ("shared", "total"):
        plotted_mean = artists[quantity]["dependence"].get_ydata()[marker_index]
        assert plotted_mean == pytest.approx(expected.loc[quantity, "mean"], rel=0.08)
    band_bounds = get_band_bounds(artists["band"]["dependence"])[:, marker_index]
    assert_allclose(band_bounds, expected.loc["shared", ["low", "high"]], atol=1)


@pytest.mark.parametrize("parameters", [(0.0, 1.0), (0.6, -0.29), (0.99, 0.0), (0.1, 1000.0, 50.0)])
def test_draws_priors_at_the_parameter_bounds(parameters):
    prior = BivariatePD(*parameters)
    drawing = plot_prior(prior, parameters=["discount", "concentration"], sizes=(5, 5), n_draws=2)
    for name, line in drawing.artists["correlation"].items():
        assert line.get_xdata()[line.get_markevery()] == getattr(prior, name)
        assert len(line.get_xdata()) > 4
