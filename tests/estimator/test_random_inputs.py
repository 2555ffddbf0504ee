"""Outputs are finite for random tables with degenerate shapes, dtypes and missing values."""

import numpy as np
import pandas as pd
import pytest

from tests.estimator.cases import fit_short_chains

NUMERIC_GENERATORS = [
    lambda rng, size: rng.normal(size=size),
    lambda rng, size: rng.normal(size=size) + 10 * rng.integers(3, size=size),
    lambda rng, size: rng.standard_cauchy(size) ** 3,
    lambda rng, size: rng.normal(size=size) * 10.0 ** rng.integers(-100, 100),
    lambda rng, size: rng.integers(4, size=size).astype(np.uint8),
    lambda rng, size: np.maximum(rng.normal(-1, 1, size), 0).astype(np.float32),
    lambda rng, size: np.where(np.arange(size) == 0, 1e30, rng.normal(size=size)),
    lambda rng, size: np.full(size, 3.5),
    lambda rng, size: np.full(size, np.nan),
    lambda rng, size: 1e15 + rng.integers(size, size=size),
]
BINARY_GENERATORS = [lambda rng, size: rng.integers(2, size=size)]
CATEGORICAL_GENERATORS = [
    lambda rng, size: rng.choice(list("abcde"), size),
    lambda rng, size: rng.random(size) < 0.1,
    lambda rng, size: np.full(size, "same"),
]
COUNT_GENERATORS = [
    lambda rng, size: rng.poisson(3, size),
    lambda rng, size: rng.negative_binomial(0.2, 1e-6, size),
    lambda rng, size: np.zeros(size),
]


def make_random_problem(rng):
    """Return a frame, group labels or None, no subjects, and parameters, all drawn with `rng`."""
    row_count = rng.choice([2, 3, 5, 12, 40, 150])
    columns = {}
    # Each combination of column types compiles separately, so draw only those of other tests.
    is_mixed = rng.random() < 0.5
    for index in range(rng.integers(1, 7)):
        columns[f"x{index}"] = rng.choice(NUMERIC_GENERATORS + BINARY_GENERATORS * is_mixed)(
            rng, row_count
        )
    if is_mixed:
        columns |= {
            "text": rng.choice(CATEGORICAL_GENERATORS)(rng, row_count),
            "count": rng.choice(COUNT_GENERATORS)(rng, row_count),
        }
    frame = pd.DataFrame(columns)
    frame = frame.mask(rng.random(frame.shape) < rng.choice([0, 0, 0.2, 0.8]))
    group = rng.random(row_count) < rng.choice([0, 0.1, 0.5])
    if is_mixed:
        frame["side"] = np.resize(["left", "right"], row_count)
    elif rng.random() < 0.4:
        group = None
    parameters = {
        "count_features": ["count"] if is_mixed else None,
        "covariance_type": str(rng.choice(["full", "diag"])),
        "component_family": str(rng.choice(["student", "gaussian"])),
        "fuse_components": rng.random() < 0.7,
    }
    return frame, group, None, parameters


def make_random_study(rng):
    """Return a frame, labels of 2 to 4 groups, subjects or None, and parameters, drawn with `rng`.

    All columns are numeric, to avoid compiling further likelihoods.
    """
    row_count = rng.choice([8, 12, 40, 150])
    group_count = rng.integers(2, 5)
    frame = pd.DataFrame(
        {f"x{index}": rng.choice(NUMERIC_GENERATORS)(rng, row_count) for index in range(3)}
    )
    frame = frame.mask(rng.random(frame.shape) < rng.choice([0, 0, 0.2, 0.8]))
    # The first eight rows give each group two subjects.
    group = np.append(
        np.arange(8) // 2 % group_count, rng.integers(group_count, size=row_count - 8)
    )
    subject = np.append(np.arange(8) % 2, rng.integers(rng.choice([2, 30]), size=row_count - 8))
    # The design has no subjects, paired subjects or unpaired subjects.
    subject = [None, subject, subject + 100 * group][rng.integers(3)]
    parameters = {"n_clusters": ["auto", 1, 4][rng.integers(3)], "max_rows": rng.choice([10, 1000])}
    return frame, group, subject, parameters


def assert_outputs_finite(frame, group, subject, parameters):
    """Fit `frame`, `group` and `subject` with `parameters`, and assert that outputs are finite."""
    model = fit_short_chains(frame, group, subject, **parameters)
    np.testing.assert_array_equal(np.unique(model.labels_), np.arange(model.n_clusters_))
    np.testing.assert_array_equal(model.predict(frame, group, subject), model.labels_)
    np.testing.assert_allclose(model.weights_.sum(axis=0), 1)
    # A cluster must have a mean in each column observed in a member with confidence above 0.6.
    description = model.describe().astype(float)
    is_confident = model.confidence_ > 0.6
    is_observed = (frame.notna() & is_confident[:, None]).groupby(model.labels_).any()
    is_required = is_observed[
        [column_name.partition("=")[0] for column_name in description]
    ].to_numpy()
    description = description.where(is_required | description.notna(), 0.0)
    sampled_rows = model.sample(30)[0]
    outputs = {
        "description": description,
        "covariances": model.covariances_,
        "summary": model.summary().select_dtypes("number"),
        "probabilities": model.predict_proba(frame, group, subject),
        "scores": model.score_samples(frame, group, subject),
        "novelty": model.novelty_proba(frame, group, subject),
        "scores of sampled rows": model.score_samples(sampled_rows),
        "cluster count probabilities": model.cluster_number_proba(),
        "abundance": model.abundance().select_dtypes(float),
        "new abundance": model.abundance(frame, group, subject).select_dtypes(float),
        **model.trace_,
    }
    if group is not None:
        movement = model.movement().dropna(subset="counterpart")
        outputs |= {"distance": model.distance(), "movement": movement["distance"]}
        outputs["compare"] = model.compare().select_dtypes(float)
        outputs["changes"] = model.changes()[["effect", "q_value"]]
    nonfinite_outputs = [
        name for name, values in outputs.items() if not np.isfinite(values).all(axis=None)
    ]
    assert nonfinite_outputs == []
    assert len(model.describe()) == len(model.diagnostics()) == model.n_clusters_


@pytest.mark.parametrize("seed", range(80))
def test_outputs_are_finite(seed):
    assert_outputs_finite(*make_random_problem(np.random.default_rng(seed)))


@pytest.mark.parametrize("seed", range(30))
def test_study_outputs_are_finite(seed):
    assert_outputs_finite(*make_random_study(np.random.default_rng(seed)))
