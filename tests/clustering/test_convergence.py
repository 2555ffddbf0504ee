import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from sklearn_bpd._clustering.convergence import MIN_AGREEMENT, compute_adjusted_rand_index
from sklearn_bpd.datasets import make_two_samples
from tests.clustering.helpers import fit_model


def test_agreement_is_the_adjusted_rand_index_of_weighted_rows():
    rng = np.random.default_rng(0)
    first = rng.integers(4, size=3000)
    row_weights = rng.integers(1, 4, size=3000)
    second = np.where(rng.random(3000) < 0.2, 0, first)
    expected = adjusted_rand_score(first.repeat(row_weights), second.repeat(row_weights))
    assert compute_adjusted_rand_index(first, second, row_weights) == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize(
    ("separated_count", "expected_agreement"), [(2, True), (100, False), (500, False)]
)
def test_one_cluster_agrees_with_a_few_outliers_but_not_with_a_split(
    separated_count, expected_agreement
):
    single_cluster = np.zeros(1000, dtype=int)
    two_clusters = 1 * (np.arange(1000) < separated_count)
    index = compute_adjusted_rand_index(single_cluster, two_clusters, np.ones(1000))
    assert (index >= MIN_AGREEMENT) == expected_agreement


def test_well_separated_data_stops_early_without_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        separated_model = fit_model(*make_two_samples(300, random_state=0)[:2])
    assert separated_model.converged_
    X, group, _ = make_two_samples(300, 2, 8, separation=3, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        overlapping_models = [fit_model(X, group, random_state=seed) for seed in range(3)]
    assert max(model.n_iter_ for model in overlapping_models) > separated_model.n_iter_


def test_unconverged_chains_warn_and_name_the_parameters_to_change():
    X, group, _ = make_two_samples(2000, 10, 20, random_state=0)
    message = r"did not converge: the adjusted Rand index.*n_draws \(now 10\).*n_burnin=\d+"
    with pytest.warns(ConvergenceWarning, match=message):
        model = fit_model(X, group, n_burnin=0, n_draws=10)
    assert not model.converged_
    assert model.diagnostics()["r_hat"].max() > 1.1


def test_short_chains_never_count_as_converged():
    with pytest.warns(ConvergenceWarning, match="too short"):
        fit_model(*make_two_samples(300, random_state=0)[:2], n_draws=3)


def test_diagnostics_report_move_acceptance_rates():
    X, group, _ = make_two_samples(300, 2, 4, separation=3.5, random_state=0)
    moves = fit_model(X, group, n_draws=200).diagnostics(moves=True)
    assert (moves["accepted"] > 0).all()
    assert (moves["accepted"] < moves["proposed"]).all()
    assert np.allclose(moves["rate"], moves["accepted"] / moves["proposed"])
