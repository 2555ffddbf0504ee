"""The prior probability of every partition of a few rows, by quadrature on fixed grids.

It uses no code of the package. Probabilities are normalized by their sum over all partitions, so
no normalizing constant is needed. σ is the discount, θ the concentration and a the dependence.
With two samples, ψ(S, T) is the Laplace exponent, u = log(S/T) and φ(u) = ψ(e^(u/2), e^(−u/2)).
m_u(q1, q2) is the mean of v^q1 (1 − v)^q2 given u, where v is a cluster's jump fraction.
"""

from collections import Counter
from functools import cache
from itertools import product

import numpy as np
from scipy.special import expit, gamma, log_expit, poch, softmax

# A discount of zero is evaluated as a limit, at this value.
_MIN_DISCOUNT = 1e-7
# The result of `_build_latent_grid` for one sample: there is no u, and every moment is 1.
_ONE_SAMPLE_GRID = (np.ones(1), np.zeros(1), None)


@cache
def enumerate_partitions(row_count):
    """Return the (partition, row) labels of all partitions, numbered in order of appearance."""
    prefixes = [()]
    for _ in range(row_count):
        prefixes = [
            (*prefix, label) for prefix in prefixes for label in range(max(prefix, default=-1) + 2)
        ]
    return np.array(prefixes)


@cache
def compute_joint_prior(row_samples, sample_count, discount, concentration, dependence, u=None):
    """Return the points (σ, θ, a) and the (point, partition) joint prior probabilities.

    `row_samples` has each row's sample, and `sample_count` is 1 or 2. A parameter that is None
    ranges over its hyperprior. `u` conditions on the latent log(S/T).
    """
    row_count = len(row_samples)
    # The probability of a partition depends only on its table of counts.
    tables = [
        _count_cluster_rows(labels, row_samples) for labels in enumerate_partitions(row_count)
    ]
    index_by_table = {table: index for index, table in enumerate(dict.fromkeys(tables))}
    table_indices = [index_by_table[table] for table in tables]
    cluster_counts = np.array([len(table) for table in index_by_table])

    if sample_count == 1:
        dependence = 1.0
    discounts = _build_quadrature(discount, 0.0, 0.25, 8, _map_to_discount)
    concentrations = _build_quadrature(concentration, 0.0, 0.95, 14, _map_to_concentration)
    dependences = _build_quadrature(dependence, 1 / 21, 50 / 51, 8, _map_to_dependence)

    points = []
    joint = []
    for (sigma, sigma_weight), (a, a_weight) in product(discounts, dependences):
        grid = _build_latent_grid(sigma, a, row_count, u) if sample_count == 2 else _ONE_SAMPLE_GRID
        u_weights, scaled_log_phi, moments = grid
        table_factors = np.array(
            [
                np.prod([_compute_cluster_factor(sigma, moments, *counts) for counts in table], 0)
                for table in index_by_table
            ]
        )
        for theta, theta_weight in concentrations:
            new_cluster_weights = sample_count * theta + sigma * np.arange(1, row_count)
            urn_factors = np.cumprod([1.0, *new_cluster_weights])
            u_density = u_weights * np.exp(-2 * theta * (scaled_log_phi - scaled_log_phi.min()))
            table_weights = (table_factors @ u_density) * urn_factors[cluster_counts - 1]
            weights = table_weights[table_indices]
            points.append((sigma, theta, a))
            joint.append(sigma_weight * a_weight * theta_weight * weights / weights.sum())
    return np.array(points), np.array(joint) / np.sum(joint)


def _count_cluster_rows(labels, row_samples):
    """Return the sorted pairs of each cluster's row counts in samples 0 and 1."""
    counts = Counter(zip(labels, row_samples, strict=True))
    return tuple(sorted((counts[label, 0], counts[label, 1]) for label in set(labels)))


def _build_quadrature(fixed_value, lower, upper, node_count, map_to_parameter):
    """Return the (value, weight) pairs of a parameter: `fixed_value`, or else Gauss-Legendre nodes.

    `map_to_parameter` takes t in (`lower`, `upper`), and returns the parameter and the unnormalized
    hyperprior density of t.
    """
    if fixed_value is not None:
        return [(fixed_value, 1.0)]
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    values, densities = map_to_parameter(lower + (upper - lower) * (nodes + 1) / 2)
    return list(zip(values, weights * densities, strict=True))


def _map_to_discount(t):
    return t, (1 - t) ** 3


def _map_to_concentration(t):
    return t / (1 - t), np.exp(-t / (1 - t)) / (1 - t) ** 2


def _map_to_dependence(t):
    return t / (1 - t), 1.0


def _compute_cluster_factor(sigma, moments, first_count, second_count):
    """Return, for each u, the prior factor of a cluster with these row counts in the samples."""
    moment = np.ones(1) if moments is None else moments[:, first_count, second_count]
    return poch(1 - sigma, first_count + second_count - 1) * moment


def _build_latent_grid(sigma, a, row_count, fixed_u):
    """Return the quadrature weights, log φ(u) / σ up to a constant, and m_u on a grid of u.

    The moments m_u have the axes (u, q1, q2), for q1 and q2 up to `row_count`. If `fixed_u` is not
    None, it is the only grid point.
    """
    arcsinh_u = np.arange(-6.0, 6.05, 0.1) if fixed_u is None else np.arcsinh([fixed_u])
    u = np.sinh(arcsinh_u)[:, None]
    # x is the log ratio of a cluster's two jumps, p = expit(a x), and q = 1 − p.
    x = np.arange(-30.0, 30.0, 0.6 * min(a, 1.0)) / a
    log_p = log_expit(a * x)
    log_q = log_expit(-a * x)
    sigma = max(sigma, _MIN_DISCOUNT)
    tilt = np.exp(sigma * np.logaddexp(u / 2 + log_p / a, -u / 2 + log_q / a))
    density = softmax(log_p + log_q) * tilt
    phi = density.sum(axis=1)
    first_powers, second_powers = (
        np.vander(expit(logits).ravel(), row_count + 1, increasing=True).reshape(*logits.shape, -1)
        for logits in (x + u, -x - u)
    )
    moments = (first_powers * (density / phi[:, None])[..., None]).mT @ second_powers
    return np.cosh(arcsinh_u), np.log(phi) / sigma, moments


@cache
def compute_compound_prior(row_samples, discount, concentration, dependence):
    """Return the probability of each partition under the compound prior, for up to three samples.

    The quadrature is over each sample's latent variable y and a cluster's jump z.
    """
    sample_count = max(row_samples) + 1
    sigma = max(discount, _MIN_DISCOUNT)
    t = np.arange(-2.7, 3.0, 0.12)
    log_y = 3.5 * np.sinh(t)
    log_z = np.arange(-70.0, 4.0, 0.35)
    yz = np.exp(log_y[:, None] + log_z)
    y_weights = np.prod(np.meshgrid(*[np.cosh(t)] * sample_count), axis=0)
    z_weights = 0.35 * np.exp(-np.exp(log_z) - sigma * log_z) / gamma(1 - sigma)
    laplace_transform = (1 + yz) ** -dependence
    subscripts = ",".join(["z", *(f"{axis}z" for axis in "abc"[:sample_count])])

    def integrate_product(sample_factors):
        """Integrate over z the product of `sample_factors` (y, z), keeping one y axis for each."""
        return np.einsum(subscripts, z_weights, *sample_factors, optimize=True)

    @cache
    def compute_moment(counts):
        """Return the factor of a cluster that has `counts` rows in the samples."""
        return integrate_product(
            [
                poch(dependence, count) * (yz / (1 + yz)) ** count * laplace_transform
                for count in counts
            ]
        )

    # 1 − ∏ laplace_transform is written as a telescoping sum, which avoids cancellation.
    complement = -np.expm1(-dependence * np.log1p(yz))
    ones = np.ones_like(yz)
    complement_integral = sum(
        integrate_product(
            [laplace_transform] * sample + [complement] + [ones] * (sample_count - 1 - sample)
        )
        for sample in range(sample_count)
    )
    log_psi = np.log1p(sigma * complement_integral)

    samples = np.array(row_samples)
    weights = []
    for labels in enumerate_partitions(len(samples)):
        cluster_count = labels.max() + 1
        moments = [
            compute_moment(tuple(np.bincount(samples[labels == cluster], minlength=sample_count)))
            for cluster in range(cluster_count)
        ]
        psi_power = np.exp(-(concentration / sigma + cluster_count) * log_psi)
        integrand = y_weights * np.prod(moments, axis=0) * psi_power
        weights.append(integrand.sum() * np.prod(concentration + sigma * np.arange(cluster_count)))
    return np.array(weights) / np.sum(weights)
