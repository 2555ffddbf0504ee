"""The sampler's interface to the compound prior, and the updates of its latent variables.

The weight of atom j in sample g is proportional to r_j s_jg, where r is PD(σ, θ) and the score s is
Gamma(α, 1). The jump fraction is v_jg = y_g s_jg / (1 + y·s_j), and the auxiliary variable of a
slot is log z; `integrals` defines y, z and ψ. The latent variables and the parameters are updated
with the scores integrated out, and the scores are then resampled.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sklearn_bpd._model.likelihoods.interface import BASE_SLOT, Arrays
from sklearn_bpd._model.priors.compound import integrals
from sklearn_bpd._model.priors.elementary import draw_beta
from sklearn_bpd._model.priors.hyperpriors import (
    CONCENTRATION,
    DEPENDENCE,
    DISCOUNT,
    PARAMETER_COUNT,
    Parameters,
    draw_initial_values,
    slice_sample_parameters,
)
from sklearn_bpd._model.priors.interface import Components, PriorState
from sklearn_bpd._utils import simd
from sklearn_bpd._utils.jit import inner
from sklearn_bpd._utils.numerics import TINY
from sklearn_bpd._utils.simd import locate_lane
from sklearn_bpd._utils.structs import implements

# The tail of log y decays as exp(−θ log y), and must be negligible before y overflows.
MIN_COMPOUND_CONCENTRATION = 0.05
# The number of unoccupied atoms that are drawn by stick breaking.
_STICK_COUNT = 8
# The number of joint rescaling proposals in one update of the latent variables.
_RESCALING_COUNT = 2
# Bounds the Metropolis step on one log y.
_MAX_LOG_Y_STEP = 4.0

# Indices into `CompoundState.cached_terms`.
_SCALED_LOG_PSI = 0  # log ψ / σ
_COMPONENT_LOG_SUM = 1  # the sum of log(1 + z y) over components and samples

# Indices into the first axis of `CompoundState.log_products`.
_CURRENT = 0
_PROPOSED = 1


@implements(PriorState)
class CompoundState(NamedTuple):
    """The `PriorState` of the compound prior."""

    parameter_values: np.ndarray  # σ, θ and α
    parameter_ranges: np.ndarray  # from `Parameters.compute_ranges`
    y: np.ndarray  # (sample block, lane), zero-padded
    cached_terms: np.ndarray  # (2,)
    mean_fractions: np.ndarray  # (sample,): the mean jump fraction of an unoccupied atom
    nodes: np.ndarray  # (node block, lane): z
    log_products: np.ndarray  # (2, node block, lane): log ∏ (1 + z y), current and proposed
    powers: np.ndarray  # (sample block, lane): scratch space for the powers of an integrand
    drawn_log_fractions: np.ndarray  # (sample,): scratch space for log v of one atom

    def get_discount(self) -> float:
        return self.parameter_values[DISCOUNT]

    def compute_new_component_weight(self, component_count: int) -> float:
        values = self.parameter_values
        return values[CONCENTRATION] + component_count * values[DISCOUNT]

    def compute_log_component_factor(self, components: Components, slot: int) -> float:
        values = self.parameter_values
        discount = values[DISCOUNT]
        counts = components.counts[slot]
        total = integrals.compute_log_integral(_build_integrand(self, components, slot))
        for sample in range(len(counts)):
            if counts[sample]:
                total += _compute_log_rising_factorial(values[DEPENDENCE], counts[sample])
                total += counts[sample] * math.log(self.y[locate_lane(sample)])
        return total - math.lgamma(1.0 - discount) - discount * self.cached_terms[_SCALED_LOG_PSI]

    def draw_jump_fractions(self, components: Components, slot: int, rng: Generator) -> None:
        integrand = _build_integrand(self, components, slot)
        components.auxiliary[slot] = integrals.draw_log_z(integrand, rng)
        _resample_slot_fractions(self, components, slot, rng)

    def refresh_jump_fractions(self, components: Components, slot_count: int) -> None:
        discount, _, dependence = self.parameter_values
        block_count = _fill_log_products(self, _CURRENT, 1.0)
        log_products = self.log_products[_CURRENT, :block_count]
        self.cached_terms[_SCALED_LOG_PSI] = integrals.compute_scaled_log_psi(
            self.nodes, log_products, discount, dependence
        )
        for sample in range(len(self.mean_fractions)):
            moment = integrals.compute_singleton_moment(
                self.nodes, log_products, discount, dependence, self.y[locate_lane(sample)]
            )
            log_mean = math.log(moment) - discount * self.cached_terms[_SCALED_LOG_PSI]
            components.log_jump_fractions[0, sample, BASE_SLOT] = log_mean
            self.mean_fractions[sample] = math.exp(log_mean)

    def update_latents(self, components: Components, slot_count: int, rng: Generator) -> None:
        _resample_all_z(self, components, slot_count, rng)
        _update_y(self, components, slot_count, rng)
        _rescale_y_and_z(self, components, slot_count, rng)
        _resample_all_fractions(self, components, slot_count, rng)

    def update_parameters(self, components: Components, slot_count: int, rng: Generator) -> None:
        _resample_all_z(self, components, slot_count, rng)
        _fill_log_products(self, _CURRENT, 1.0)
        self.cached_terms[_COMPONENT_LOG_SUM] = _sum_log_terms(self, components, slot_count, 0.0)
        slice_sample_parameters(self, components, slot_count, rng)
        _resample_all_fractions(self, components, slot_count, rng)

    def compute_log_conditional(self, components: Components, slot_count: int) -> float:
        """Return the terms of the log joint density that depend on σ, θ or α.

        `log_products[_CURRENT]` and `cached_terms[_COMPONENT_LOG_SUM]` must be up to date.
        """
        discount, concentration, dependence = self.parameter_values
        total = math.log(concentration) - dependence * self.cached_terms[_COMPONENT_LOG_SUM]
        component_count = 0
        for slot in range(1, slot_count):
            if components.sizes[slot]:
                new_component_weight = concentration + component_count * discount
                total += math.log(new_component_weight) if component_count else 0.0
                total -= discount * components.auxiliary[slot] + math.lgamma(1.0 - discount)
                component_count += 1
                for count in components.counts[slot]:
                    total += _compute_log_rising_factorial(dependence, count) if count else 0.0
        block_count = integrals.count_node_blocks(_sum_y(self))
        scaled_log_psi = integrals.compute_scaled_log_psi(
            self.nodes, self.log_products[_CURRENT, :block_count], discount, dependence
        )
        return total - self.compute_new_component_weight(component_count) * scaled_log_psi

    def compute_log_joint(self, components: Components, slot_count: int) -> float:
        self.cached_terms[_COMPONENT_LOG_SUM] = _sum_log_terms(self, components, slot_count, 0.0)
        total = self.compute_log_conditional(components, slot_count)
        # The difference of the two sums is the sum of count × log(1 + z y).
        weighted_log_sum = _sum_log_terms(self, components, slot_count, 1.0)
        total -= weighted_log_sum - self.cached_terms[_COMPONENT_LOG_SUM]
        for slot in range(1, slot_count):
            if components.sizes[slot]:
                log_z = components.auxiliary[slot]
                total += components.sizes[slot] * log_z - math.exp(log_z)
        for sample in range(len(self.mean_fractions)):
            row_count = _count_sample_rows(components, slot_count, sample)
            if row_count:
                total += row_count * math.log(self.y[locate_lane(sample)]) - math.lgamma(row_count)
        return total

    def write_trace(self, component_count: int, out: np.ndarray, rng: Generator) -> None:
        for parameter in range(PARAMETER_COUNT):
            out[parameter] = self.parameter_values[parameter]

    def draw_unoccupied_fractions(
        self, component_count: int, out: np.ndarray, rng: Generator
    ) -> None:
        # The first `_STICK_COUNT` atoms are drawn, and the others take the mean jump fractions.
        discount, _, dependence = self.parameter_values
        remaining_mass = 1.0
        sample_count = len(self.mean_fractions)
        for sample in range(sample_count):
            out[sample] = 0.0
        for stick in range(1, _STICK_COUNT + 1):
            stick_shape = self.compute_new_component_weight(component_count + stick)
            proportion, complement = draw_beta(1.0 - discount, stick_shape, rng)
            # With probability `mean_fractions[g]`, an atom is distributed as a component with one
            # row in sample g. Otherwise no sample is selected.
            position = rng.random()
            for sample in range(sample_count):
                is_selected = 0.0 <= position < self.mean_fractions[sample]
                self.powers[locate_lane(sample)] = dependence + is_selected
                position -= self.mean_fractions[sample]
            integrand = 1.0 - discount, self.y, self.powers
            _draw_log_fractions(self, integrals.draw_log_z(integrand, rng), rng)
            for sample in range(sample_count):
                jump_fraction = math.exp(self.drawn_log_fractions[sample])
                out[sample] += remaining_mass * proportion * jump_fraction
            remaining_mass *= complement
        for sample in range(sample_count):
            out[sample] += remaining_mass * self.mean_fractions[sample]


@inner
def _compute_log_rising_factorial(x: float, count: int) -> float:
    return math.lgamma(x + count) - math.lgamma(x)


@inner
def _count_sample_rows(components: Components, slot_count: int, sample: int) -> int:
    row_count = 0
    for slot in range(slot_count):
        row_count += components.counts[slot, sample]
    return row_count


@inner
def _sum_y(state: CompoundState) -> float:
    total = simd.broadcast(0.0)
    for block in range(len(state.y)):
        total += simd.load(state.y, (block,))
    return simd.reduce_sum(total)


@inner
def _build_integrand(
    state: CompoundState, components: Components, slot: int
) -> integrals.Integrand:
    """Return the integrand of `slot`, and fill `state.power_sums` for `_draw_log_fractions`."""
    values = state.parameter_values
    for sample in range(len(state.mean_fractions)):
        state.powers[locate_lane(sample)] = values[DEPENDENCE] + components.counts[slot, sample]
    return components.sizes[slot] - values[DISCOUNT], state.y, state.powers


@inner
def _draw_log_fractions(state: CompoundState, log_z: float, rng: Generator) -> None:
    """Draw the scores given `log_z` and `state.power_sums`; put log v in `drawn_log_fractions`."""
    # The buffer holds y s until the second loop.
    buffer = state.drawn_log_fractions
    z = math.exp(log_z)
    denominator = 1.0
    for sample in range(len(state.mean_fractions)):
        y = state.y[locate_lane(sample)]
        gamma_shape = state.powers[locate_lane(sample)]
        # A gamma draw with a small shape can underflow to zero.
        buffer[sample] = max(rng.standard_gamma(gamma_shape) * y / (1.0 + z * y), TINY)
        denominator += buffer[sample]
    for sample in range(len(state.mean_fractions)):
        buffer[sample] = math.log(buffer[sample]) - math.log(denominator)


@inner
def _resample_all_fractions(
    state: CompoundState, components: Components, slot_count: int, rng: Generator
) -> None:
    """Recompute the base slot's jump fractions, and resample those of `components` given z."""
    state.refresh_jump_fractions(components, slot_count)
    for slot in range(1, slot_count):
        if components.sizes[slot]:
            _build_integrand(state, components, slot)
            _resample_slot_fractions(state, components, slot, rng)


@inner
def _resample_slot_fractions(
    state: CompoundState, components: Components, slot: int, rng: Generator
) -> None:
    """Resample the jump fractions of `slot` given its z. Call `_build_integrand` first."""
    _draw_log_fractions(state, components.auxiliary[slot], rng)
    block, lane = locate_lane(slot)
    for sample in range(len(state.mean_fractions)):
        components.log_jump_fractions[block, sample, lane] = state.drawn_log_fractions[sample]


@inner
def _resample_all_z(
    state: CompoundState, components: Components, slot_count: int, rng: Generator
) -> None:
    """Resample log z for all `components`, given their counts.

    Rows are reassigned with z integrated out, so this must precede any update that conditions on z.
    """
    for slot in range(1, slot_count):
        if components.sizes[slot]:
            integrand = _build_integrand(state, components, slot)
            components.auxiliary[slot] = integrals.draw_log_z(integrand, rng)


@inner
def _fill_log_products(state: CompoundState, buffer_index: int, y_factor: float) -> int:
    """Fill `state.log_products[buffer_index]` for y times `y_factor`. Return its block count."""
    block_count = integrals.count_node_blocks(y_factor * _sum_y(state))
    log_products = state.log_products[buffer_index, :block_count]
    for block in range(len(log_products)):
        simd.store(log_products, (block,), 0.0)
    for sample in range(len(state.mean_fractions)):
        y = y_factor * state.y[locate_lane(sample)]
        integrals.add_sample_log_terms(state.nodes, y, 1.0, log_products, log_products)
    return len(log_products)


@inner
def _sum_log_terms(
    state: CompoundState, components: Components, slot_count: int, count_weight: float
) -> float:
    """Return the sum of (1 + `count_weight` × count) log(1 + z y) over `components` and samples."""
    total = 0.0
    for slot in range(1, slot_count):
        if components.sizes[slot]:
            for sample in range(len(state.mean_fractions)):
                state.powers[locate_lane(sample)] = (
                    1.0 + count_weight * components.counts[slot, sample]
                )
            log_z = components.auxiliary[slot]
            # With no power of z, the log integrand is −z minus the sum over samples.
            integrand = 0.0, state.y, state.powers
            total -= integrals.compute_log_integrand(integrand, log_z) + math.exp(log_z)
    return total


@inner
def _update_y(
    state: CompoundState, components: Components, slot_count: int, rng: Generator
) -> None:
    """Update `state.y` by one Metropolis step on each log y, given the z of `components`."""
    discount, _, dependence = state.parameter_values
    nodes = state.nodes
    component_count = 0
    for slot in range(slot_count):
        component_count += components.sizes[slot] > 0
    block_count = _fill_log_products(state, _CURRENT, 1.0)
    log_products = state.log_products[_CURRENT, :block_count]
    proposed_log_products = state.log_products[_PROPOSED, : len(log_products)]
    scaled_log_psi = integrals.compute_scaled_log_psi(nodes, log_products, discount, dependence)
    for sample in range(len(state.mean_fractions)):
        row_count = _count_sample_rows(components, slot_count, sample)
        current_y = state.y[locate_lane(sample)]
        # Early in burn-in, a sample may have no assigned rows.
        if row_count == 0:
            continue
        # The approximate standard deviation of log y, times a log-uniform random factor.
        step = rng.standard_normal() * math.sqrt(1 / (component_count * dependence) + 1 / row_count)
        step *= math.exp(1.2 - 2.4 * rng.random())
        step = max(min(step, _MAX_LOG_Y_STEP), -_MAX_LOG_Y_STEP)
        proposed_y = current_y * math.exp(step)
        log_acceptance = row_count * step
        for slot in range(1, slot_count):
            if components.sizes[slot]:
                z = math.exp(components.auxiliary[slot])
                power = dependence + components.counts[slot, sample]
                log_acceptance -= power * math.log((1.0 + z * proposed_y) / (1.0 + z * current_y))
        integrals.add_sample_log_terms(nodes, current_y, -1.0, log_products, proposed_log_products)
        integrals.add_sample_log_terms(
            nodes, proposed_y, 1.0, proposed_log_products, proposed_log_products
        )
        proposed_scaled_log_psi = integrals.compute_scaled_log_psi(
            nodes, proposed_log_products, discount, dependence
        )
        new_component_weight = state.compute_new_component_weight(component_count)
        log_acceptance -= new_component_weight * (proposed_scaled_log_psi - scaled_log_psi)
        is_in_range = abs(math.log(proposed_y)) < integrals.MAX_ABS_LOG_Y
        if is_in_range and -rng.standard_exponential() < log_acceptance:
            state.y[locate_lane(sample)] = proposed_y
            scaled_log_psi = proposed_scaled_log_psi
            log_products, proposed_log_products = proposed_log_products, log_products


@inner
def _rescale_y_and_z(
    state: CompoundState, components: Components, slot_count: int, rng: Generator
) -> None:
    """Run Metropolis steps that multiply `state.y` by a factor and divide every z by it."""
    discount, concentration, dependence = state.parameter_values
    nodes = state.nodes
    component_count = 0
    z_sum = 0.0
    for slot in range(1, slot_count):
        if components.sizes[slot]:
            component_count += 1
            z_sum += math.exp(components.auxiliary[slot])
    block_count = _fill_log_products(state, _CURRENT, 1.0)
    log_products = state.log_products[_CURRENT, :block_count]
    scaled_log_psi = integrals.compute_scaled_log_psi(nodes, log_products, discount, dependence)
    for _ in range(_RESCALING_COUNT):
        # The standard deviation of the step is 1 / √θ, times a log-uniform random factor.
        step = rng.standard_normal() * math.exp(2.0 - 4.0 * rng.random()) / math.sqrt(concentration)
        if not abs(step + math.log(_sum_y(state))) < integrals.MAX_ABS_LOG_Y:
            continue
        factor = math.exp(step)
        block_count = _fill_log_products(state, _PROPOSED, factor)
        log_products = state.log_products[_PROPOSED, :block_count]
        proposed_scaled_log_psi = integrals.compute_scaled_log_psi(
            nodes, log_products, discount, dependence
        )
        log_acceptance = component_count * discount * step - z_sum * (1.0 / factor - 1.0)
        log_uniform = -rng.standard_exponential()
        new_component_weight = state.compute_new_component_weight(component_count)
        log_acceptance -= new_component_weight * (proposed_scaled_log_psi - scaled_log_psi)
        if log_uniform < log_acceptance:
            scaled_log_psi = proposed_scaled_log_psi
            z_sum /= factor
            for block in range(len(state.y)):
                simd.store(state.y, (block,), factor * simd.load(state.y, (block,)))
            for slot in range(1, slot_count):
                components.auxiliary[slot] -= step


@dataclass(frozen=True)
class CompoundPrior:
    """The `Prior` for any number of samples. Its `dependence` parameter is α."""

    parameters: Parameters
    sample_count: int
    trace_names = ("discount", "concentration", "dependence")

    def initialize_latents(self, sample_sizes: np.ndarray, rng: Generator) -> Arrays:
        ranges = self.parameters.compute_ranges(tilt_count=1)
        ranges[CONCENTRATION, 0] = max(ranges[CONCENTRATION, 0], MIN_COMPOUND_CONCENTRATION)
        y = simd.pack_blocks(np.maximum(sample_sizes, 0.5) / sample_sizes.sum())
        y.ravel()[len(sample_sizes) :] = 0.0
        nodes = integrals.build_nodes()
        state = CompoundState(
            parameter_values=draw_initial_values(ranges, rng),
            parameter_ranges=ranges,
            y=y,
            cached_terms=np.zeros(2),
            mean_fractions=np.zeros(len(sample_sizes)),
            nodes=nodes,
            log_products=np.zeros((2, *nodes.shape)),
            powers=np.zeros_like(y),
            drawn_log_fractions=np.zeros(len(sample_sizes)),
        )
        return tuple(state)

    def build_state(self, latents: Arrays) -> CompoundState:
        return CompoundState(*latents)
