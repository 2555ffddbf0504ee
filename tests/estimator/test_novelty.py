"""Novelty detection for rows and samples outside the training distribution."""

import numpy as np
import pytest

from sklearn_bpd.datasets import make_study
from tests.estimator.cases import fit_model

DESIGN_COLUMNS = {"group_column": "condition", "subject_column": "patient"}


def make_skewed_populations(rng, row_count):
    """Return `row_count` rows of four skewed, heavy-tailed populations, and their labels."""
    true_labels = rng.integers(4, size=row_count)
    noise = rng.gamma(4, 0.5, (row_count, 6)) * np.sqrt(8 / rng.chisquare(8, (row_count, 1)))
    centers = 9 * np.eye(4, 6)[true_labels]
    # Population 3, which is held out from training, is also shifted in the last column.
    is_held_out = true_labels == 3
    held_out_shifts = 9 * np.eye(4, 6, 2)[true_labels] * is_held_out[:, None]
    return noise + centers - held_out_shifts, true_labels


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("row_count", [400, 4000])
def test_only_population_absent_from_training_is_flagged_as_novel(row_count, covariance_type):
    rng = np.random.default_rng(0)
    X, true_labels = make_skewed_populations(rng, row_count)
    model = fit_model(X[true_labels < 3], covariance_type=covariance_type)
    X, true_labels = make_skewed_populations(rng, 8000)
    for missing_rate in (0, 0.15):
        rows = np.where(rng.random(X.shape) < missing_rate, np.nan, X)
        is_flagged = model.novelty_proba(rows) > 0.5
        assert is_flagged[true_labels == 3].mean() > 0.5
        assert is_flagged[true_labels < 3].mean() < 0.02


@pytest.fixture(scope="module")
def patient_model():
    return fit_model(make_study(n_patients=4, n_cells=200, random_state=0)[0], **DESIGN_COLUMNS)


@pytest.mark.filterwarnings("error")
def test_abundance_warning_names_only_out_of_distribution_sample(patient_model):
    cells = make_study(n_patients=2, n_cells=200, random_state=1)[0].astype({"patient": str})
    patient_model.abundance(cells)
    is_rescaled = (cells["patient"] == "P2") & (cells["condition"] == "treated")
    cells.loc[is_rescaled, cells.columns.drop(list(DESIGN_COLUMNS.values()))] *= 3
    with pytest.warns(UserWarning, match=r"rows: subject 'P2' in group 'treated' \(\d+%\)\. "):
        patient_model.abundance(cells)
