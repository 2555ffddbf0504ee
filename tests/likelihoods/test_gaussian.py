"""The full-covariance likelihood against SciPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_bpd._model.likelihoods.gaussian.family import GaussianLikelihood, GaussianState
from sklearn_bpd._model.likelihoods.gaussian.predictive import StudentPredictive
from sklearn_bpd._model.likelihoods.numeric_base import BaseSettings
from sklearn_bpd._utils.simd import WIDTH
from sklearn_bpd._utils.structs import pass_by_reference
from tests.likelihoods import naive_gaussian as naive
from tests.likelihoods.contract import (
    MEMBERS,
    ROW_COUNT,
    Case,
    LikelihoodContract,
    build_populated_state,
    call_compute_log_marginal,
)

MISSING_COLUMNS_BY_ROW = {1: [0], 5: [1, 2], 7: [0, 1, 2, 3], 10: [0, 2, 3], 11: [1, 3]}


def make_base(column_count, excess_dof=2.5):
    """Return base parameters whose ν exceeds its lower bound by `excess_dof`."""
    scale = 0.6 * np.eye(column_count) + 0.3
    mean = np.linspace(-0.3, 0.4, column_count)
    return {"mean": mean, "kappa": 0.3, "dof": column_count - 1 + excess_dof, "scale": scale}


def make_case(
    column_count=4, has_missing=False, is_weighted=False, outlier_factor=1.0, excess_dof=2.5
) -> Case:
    """Return a case of standard normal rows, one of them multiplied by `outlier_factor`."""
    rng = np.random.default_rng(0)
    base = make_base(column_count, excess_dof)
    complete_rows = rng.normal(size=(ROW_COUNT, column_count))
    complete_rows[2] *= outlier_factor
    rows = complete_rows.copy()
    if has_missing:
        for row, columns in MISSING_COLUMNS_BY_ROW.items():
            rows[row, columns] = np.nan
    likelihood = GaussianLikelihood(BaseSettings(**base))
    latents = likelihood.initialize_latents(rows)
    imputed_rows, row_weights, *_ = latents
    if has_missing:
        imputed_rows[:] = complete_rows
    if is_weighted:
        row_weights[:] = rng.gamma(2.0, 0.5, ROW_COUNT)

    def compute_log_predictive(row, other_rows):
        weights = row_weights[other_rows]
        posterior = naive.compute_posterior(complete_rows[other_rows], weights, **base)
        predictive = naive.compute_predictive(row_weights[row], *posterior)
        return naive.compute_t_log_density(rows[row], *predictive)

    return Case(likelihood, rows, latents, compute_log_predictive)


CASES = {
    "one column": {"column_count": 1},
    "nine columns": {"column_count": 9},
    "missing values and weights": {"has_missing": True, "is_weighted": True},
    "minimal dof": {"has_missing": True, "excess_dof": 0.05},
    # The outlier makes the rank-one update ill-conditioned, so the cache is recomputed.
    "outlier": {"outlier_factor": 150.0},
}


class TestContract(LikelihoodContract):
    @pytest.fixture(params=CASES)
    def case(self, request):
        return make_case(**CASES[request.param])


def test_marginal_is_prior_times_likelihood_over_posterior():
    case = make_case(is_weighted=True)
    base = make_base(4)
    rows = case.rows[MEMBERS[1]]
    weights = case.latents[1][MEMBERS[1]]
    # The identity holds at any parameter value.
    location = np.full(4, 0.2)
    covariance = np.eye(4) + 0.1

    def compute_log_density(mean, kappa, dof, scale):
        normal = stats.multivariate_normal(mean, covariance / kappa)
        return normal.logpdf(location) + stats.invwishart(dof, scale).logpdf(covariance)

    posterior = naive.compute_posterior(rows, weights, **base)
    expected = compute_log_density(**base) - compute_log_density(*posterior)
    for row, weight in zip(rows, weights, strict=True):
        expected += stats.multivariate_normal(location, covariance / weight).logpdf(row)
    log_row_terms = 4 / 2 * np.log(weights / np.pi).sum()
    actual = call_compute_log_marginal(build_populated_state(case), 1) + log_row_terms
    assert actual == pytest.approx(expected)
    assert naive.compute_log_marginal(rows, **base, weights=weights) == pytest.approx(expected)


def assert_draws_are_student_t(draws, location, shape, df):
    """Test the squared distances of `draws`, and their projections on the axes and a diagonal."""
    deviations = draws - location
    dimension = len(shape)
    squared_distances = np.sum(deviations @ np.linalg.inv(shape) * deviations, axis=1)
    assert stats.kstest(squared_distances / dimension, stats.f(dimension, df).cdf).pvalue > 1e-4
    for direction in [*np.eye(dimension), np.ones(dimension)]:
        projections = deviations @ direction / np.sqrt(direction @ shape @ direction)
        assert stats.kstest(projections, stats.t(df).cdf).pvalue > 1e-4


@pass_by_reference
@numba.njit
def draw_imputations(state: GaussianState, imputed_rows, row, slot, rng):
    """Return a (draw, column) array of independent imputations of `row` in `slot`."""
    draws = np.empty((40_000, imputed_rows.shape[1]))
    for draw in range(len(draws)):
        state.impute_missing_values(row, slot, rng)
        for column in range(draws.shape[1]):
            draws[draw, column] = imputed_rows[row, column]
    return draws


@pytest.mark.parametrize(("row", "slot"), [(10, 10), (11, 1), (11, 0)])
def test_imputed_values_follow_conditional_predictive(row, slot):
    case = make_case(has_missing=True, is_weighted=True)
    imputed_rows, row_weights, *_ = case.latents
    members = MEMBERS[slot]
    posterior = naive.compute_posterior(imputed_rows[members], row_weights[members], **make_base(4))
    location, shape, df = naive.compute_predictive(row_weights[row], *posterior)
    is_missing = np.isnan(case.rows[row])
    is_observed = ~is_missing
    deviation = (case.rows[row] - location)[is_observed]
    observed_precision = np.linalg.inv(shape[is_observed][:, is_observed])
    slopes = shape[is_missing][:, is_observed] @ observed_precision
    conditional_location = location[is_missing] + slopes @ deviation
    conditional_df = df + len(deviation)
    explained_shape = slopes @ shape[is_observed][:, is_missing]
    conditional_shape = shape[is_missing][:, is_missing] - explained_shape
    conditional_shape *= (df + deviation @ observed_precision @ deviation) / conditional_df

    draws = draw_imputations(
        build_populated_state(case), case.latents[0], row, slot, np.random.default_rng(0)
    )
    assert np.all(draws[:, is_observed] == case.rows[row, is_observed])
    assert_draws_are_student_t(
        draws[:, is_missing], conditional_location, conditional_shape, conditional_df
    )


@pytest.fixture(scope="module")
def predictive_and_references():
    """A predictive over two blocks of components, and the expected t parameters of each."""
    case = make_case()
    slots = np.tile(list(MEMBERS), 3)
    predictive = StudentPredictive(
        case.likelihood.extract_predictive_parameters(build_populated_state(case), slots)
    )
    references = []
    for slot in slots:
        rows = case.rows[MEMBERS[slot]]
        posterior = naive.compute_posterior(rows, np.ones(len(rows)), **make_base(4))
        references.append(naive.compute_predictive(1.0, *posterior))
    return predictive, references


def test_predictive_density_marginalizes_missing_values(predictive_and_references):
    predictive, references = predictive_and_references
    rows = make_case(has_missing=True).rows
    out = np.ones((ROW_COUNT, 2, WIDTH))
    predictive.add_log_density(rows, out)
    expected = [
        [1.0 + naive.compute_t_log_density(row, *reference) for reference in references]
        for row in rows
    ]
    assert_allclose(out.reshape(ROW_COUNT, -1)[:, : len(references)], expected, rtol=1e-10)


def test_predictive_draws_are_student_t(predictive_and_references):
    predictive: StudentPredictive
    predictive, references = predictive_and_references
    rng = np.random.default_rng(0)
    components = rng.choice([0, 3, 9], 60_000)
    draws = predictive.draw_rows(components, rng)
    for component in (0, 3, 9):
        assert_draws_are_student_t(draws[components == component], *references[component])
