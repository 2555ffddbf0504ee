"""The categorical likelihood against SciPy, and against the enumerated posterior."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import factorial

from sklearn_bpd import BivariatePDClustering
from sklearn_bpd._model.likelihoods.categorical.family import SCALED_MEAN, CategoricalLikelihood
from tests.likelihoods import chains
from tests.likelihoods.contract import MEMBERS, ROW_COUNT, UNASSIGNED_ROWS, Case, LikelihoodContract
from tests.mcmc.integration import draw_sobol_points

ROWS = np.array([[0, 0], [0, 0], [1, np.nan], [1, 2], [0, 1]])


def compute_reference_log_marginal(rows, pseudo_counts):
    """Return the log probability of the sequence `rows`, given each column's `pseudo_counts`."""
    log_density = 0.0
    for codes, alpha in zip(rows.T, pseudo_counts, strict=True):
        counts = np.sum(codes[:, None] == np.arange(alpha.shape[-1]), axis=0)
        if counts.any():
            log_density += stats.dirichlet_multinomial.logpmf(counts, alpha, counts.sum())
            log_density -= np.log(factorial(counts.sum()) / factorial(counts).prod())
    return log_density


def compute_prior_shapes(frequencies):
    """Return the Dirichlet parameters of the base mean of a column with these `frequencies`."""
    return 0.1 * np.maximum(len(frequencies) * frequencies, 1)


def make_case(level_counts=(2, 3, 5), has_missing=False) -> Case:
    """Return a case of uniformly random codes, with `level_counts` levels in the columns."""
    shape = (ROW_COUNT, len(level_counts))
    rows = np.random.default_rng(0).integers(level_counts, size=shape).astype(float)
    if has_missing:
        assigned = slice(UNASSIGNED_ROWS[0])
        rows[assigned] = chains.insert_missing_values(rows[assigned], 0.3)
        rows[7] = np.nan
        rows[10, 0] = np.nan
    likelihood = CategoricalLikelihood.from_rows(rows, level_counts)
    pseudo_counts = [len(frequencies) * frequencies for frequencies in likelihood.frequencies]

    def compute_log_predictive(row, other_rows):
        log_joint = compute_reference_log_marginal(rows[[*other_rows, row]], pseudo_counts)
        return log_joint - compute_reference_log_marginal(rows[other_rows], pseudo_counts)

    return Case(likelihood, rows, likelihood.initialize_latents(rows), compute_log_predictive)


class TestContract(LikelihoodContract):
    @pytest.fixture(params=[(2,), (2, 3, 40, 1, 2, 2, 5, 2, 3, 4)], ids=str)
    def case(self, request):
        return make_case(request.param, has_missing=True)


def test_predictive_is_dirichlet_categorical():
    case = make_case(has_missing=True)
    expected = [
        [case.compute_log_predictive(row, rows) for rows in MEMBERS.values()]
        for row in UNASSIGNED_ROWS
    ]
    densities = chains.build_case_densities(case)
    assert_allclose(chains.compute_log_densities(densities, case.rows[UNASSIGNED_ROWS]), expected)


def test_predictive_is_normalized_and_matches_draws():
    densities = chains.build_case_densities(make_case())
    support = np.array(list(product(range(2), range(3), range(5))))
    assert_allclose(np.exp(chains.compute_log_densities(densities, support)).sum(axis=0), 1)
    chains.assert_draws_match_probabilities(densities, 3, support)


@pytest.mark.parametrize("code", [-1, 3, 99])
def test_unknown_code_is_treated_as_missing(code):
    rows = np.array([[1, code, 2], [1, np.nan, 2]])
    densities = chains.build_case_densities(make_case())
    assert_array_equal(*chains.compute_log_densities(densities, rows))


def test_embedding_omits_rare_and_redundant_levels():
    rows = np.column_stack([np.arange(300) % 3 == 0, np.maximum(np.arange(300) - 200, 0)])
    likelihood = CategoricalLikelihood.from_rows(rows.astype(float), [2, 100])
    points = likelihood.embed_rows(np.array([[0, 0], [1, 7], [np.nan, 0]]))
    assert_array_equal(points, [[1, 1], [0, 0], [np.nan, 1]])


def test_posterior_is_exact_with_learned_concentrations_and_base_means():
    likelihood = CategoricalLikelihood.from_rows(ROWS, [2, 3])
    uniforms = draw_sobol_points(2**16, 7)
    concentrations = stats.lognorm(2.0).ppf(uniforms[:, :2]).T
    scaled_means = []
    for frequencies, columns in zip(likelihood.frequencies, ([2, 3], [4, 5, 6]), strict=True):
        gammas = stats.gamma.ppf(uniforms[:, columns], compute_prior_shapes(frequencies))
        scaled_means.append(gammas / gammas.mean(axis=1, keepdims=True))
    pseudo_counts = [
        concentration[:, None] * scaled_mean
        for concentration, scaled_mean in zip(concentrations, scaled_means, strict=True)
    ]
    chains.assert_exact_with_learned_parameters(
        chains.make_model(likelihood, ROWS),
        lambda members: compute_reference_log_marginal(ROWS[members], pseudo_counts),
        [*np.log(concentrations), scaled_means[0][:, 0], scaled_means[1][:, 0]],
        lambda state: [*np.log(state.concentrations[0, :2]), *state.base[SCALED_MEAN, 0, [0, 3]]],
    )


def test_recovers_clusters_despite_noise_columns():
    rng = np.random.default_rng(0)
    true_labels = np.arange(900) % 3
    is_signal = rng.random((900, 8)) < 0.75
    signal = np.where(is_signal, true_labels[:, None], rng.integers(3, size=(900, 8)))
    level_counts = [3] * 8 + [2] * 20 + [1000]
    noise = rng.integers(level_counts[8:], size=(900, 21))
    rows = chains.insert_missing_values(np.hstack([signal, noise]))
    likelihood = CategoricalLikelihood.from_rows(rows, level_counts)
    chains.assert_recovers_labels(likelihood, rows, true_labels)


def test_noise_is_reported_as_one_cluster():
    # The component count is not identifiable: one component, and one per row, give noise the same
    # distribution. The test therefore checks the reported clusters.
    rows = np.random.default_rng(0).integers(4, size=(300, 20))
    model = BivariatePDClustering(categorical_features=list(range(20)), random_state=0)
    assert model.fit(rows, sample_group=np.arange(300) % 2).n_clusters_ == 1
