"""Encode rows of counts as the *variables* of the count model: each a size factor and a count.

With one or two columns the total is the signal, and every size factor is 1. From
`_MIN_SIZE_FACTOR_COLUMN_COUNT` columns on, a row's size factor is its total divided by the
geometric mean of the totals, and the counts are modeled conditionally on the total:

- The largest column is determined by the others, so it is excluded from the likelihood, where it
  would overstate the evidence for every split. Its statistics are still kept, for prediction.
- Up to `_MAX_MODELED_TOTAL_COLUMN_COUNT` columns, the total is one more variable, of size factor 1.
- In the model a count's precision is proportional to its size factor, which does not hold for
  overdispersed counts. A size factor above its variable's maximum is therefore clipped, and the
  count is scaled by the same ratio. Most rows then have equal weight, except in sparse columns,
  where every count is needed.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from sklearn_bpd._model.likelihoods.counts.totals import estimate_totals, fit_profiles

# Rows have size factors in tables with at least this many count columns.
_MIN_SIZE_FACTOR_COLUMN_COUNT = 3
# With more count columns than this, the total is a nuisance parameter.
_MAX_MODELED_TOTAL_COLUMN_COUNT = 9
# Counts and totals are clipped at this value.
MAX_COUNT = 1e15
# Size factors are never clipped below this value.
_MIN_CLIPPED_SIZE_FACTOR = 0.5
# Nor are they clipped below the size factor at which the expected count has this value.
_MIN_CLIPPED_EXPECTED_COUNT = 0.5


@dataclass(frozen=True, eq=False)
class CountEncoding:
    """The encoding of a training table. The variables are the total, if modeled, then columns."""

    profiles: np.ndarray  # from `fit_profiles`
    geometric_mean_total: float
    log_size_variance: float  # the variance of the log size factors
    column_order: np.ndarray  # the columns in the order of the variables, with the largest last
    rates: np.ndarray  # (variable,): the overall mean count at size factor 1

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> CountEncoding:
        """Estimate the distribution of the totals of `rows`, and the rate of each variable."""
        rows = np.minimum(rows, MAX_COUNT)
        column_count = rows.shape[1]
        profiles = np.zeros((0, column_count))
        column_order = np.arange(column_count)
        log_totals = np.zeros(1)
        if column_count >= _MIN_SIZE_FACTOR_COLUMN_COUNT:
            profiles = fit_profiles(rows)
            totals = estimate_totals(rows, profiles)
            proportions = rows / np.fmax(totals, 1)[:, None]
            column_order = np.argsort(np.nansum(proportions, axis=0), kind="stable")
            if (totals > 0).any():
                log_totals = np.log(totals[totals > 0])
        encoding = cls(
            profiles=profiles,
            geometric_mean_total=math.exp(log_totals.mean()),
            log_size_variance=log_totals.var(),
            column_order=column_order,
            rates=np.zeros(0),
        )
        size_factors, counts = _clip_size_factors(*encoding.encode_unclipped_rows(rows), 1.0)
        rates = (counts.sum(axis=0) + 0.5) / (size_factors.sum(axis=0) + 0.5)
        return replace(encoding, rates=rates)

    @property
    def has_size_factors(self) -> bool:
        """Whether the size factors vary between rows."""
        return len(self.column_order) >= _MIN_SIZE_FACTOR_COLUMN_COUNT

    @property
    def has_total(self) -> bool:
        """Whether the first variable is the total."""
        return self.has_size_factors and len(self.column_order) <= _MAX_MODELED_TOTAL_COLUMN_COUNT

    @property
    def likelihood_variable_count(self) -> int:
        """The number of leading variables that are in the likelihood."""
        return len(self.column_order) + self.has_total - self.has_size_factors

    @property
    def max_size_factors(self) -> np.ndarray:
        """The value at which each variable's size factors are clipped."""
        lower_bound = _MIN_CLIPPED_SIZE_FACTOR if self.has_size_factors else 1.0
        maxima = np.maximum(lower_bound, _MIN_CLIPPED_EXPECTED_COUNT / self.rates)
        if self.has_total:
            maxima[0] = 1.0
        return maxima

    def encode_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (row, variable) size factors and counts of `rows`; both 0 where missing."""
        return _clip_size_factors(*self.encode_unclipped_rows(rows), self.max_size_factors)

    def encode_unclipped_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Encode `rows` as `encode_rows` does, without clipping the size factors."""
        rows = np.minimum(rows, MAX_COUNT)
        counts = rows[:, self.column_order]
        size_factors = 1.0 - np.isnan(counts)
        if self.has_size_factors:
            totals = np.minimum(estimate_totals(rows, self.profiles), MAX_COUNT)[:, None]
            # A single observed count is uninformative about proportions.
            is_informative = size_factors.sum(axis=1, keepdims=True) > 1
            size_factors *= np.where(is_informative, totals / self.geometric_mean_total, 0)
            if self.has_total:
                size_factors = np.hstack([totals >= 0, size_factors])
                counts = np.hstack([totals, counts])
        return size_factors, np.where(size_factors > 0, counts, 0.0)


def _clip_size_factors(
    size_factors: np.ndarray, counts: np.ndarray, maxima: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `size_factors` clipped at `maxima`, and `counts` scaled by the same ratios."""
    ratios = maxima / np.maximum(size_factors, maxima)
    return np.minimum(size_factors, maxima), counts * ratios
