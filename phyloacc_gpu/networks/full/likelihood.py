"""The log-likelihood of a network on fixed markers, and its gradient."""

import math
import threading
from collections import OrderedDict

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.networks.full.passes import fill_weights, pass_down, pass_up
from phyloacc_gpu.networks.full.patterns import Codes, marker_patterns
from phyloacc_gpu.networks.full.plan import RowPlan, make_plan, order_nodes
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.moran import RELATIVE_STEP, binomials
from phyloacc_gpu.networks.network import NONE, Network
from phyloacc_gpu.networks.requirements import TooCostly

MAX_SECONDS = 600.0
MAX_BYTES = 4e9
MAX_COPIES = 600
"""The coefficients of a polynomial of degree n span a factor of 2^n, which doubles must hold with room to spare."""

_PRODUCTS_PER_SECOND, _BLOCKS_PER_SECOND, _BYTES_PER_BLOCK = 3e9, 5e5, 500
_FEWEST_LANES, _MOST_LANES, _BATCH_NUMBERS = 8, 128, 2**21
_REMEMBERED_PLANS, _REMEMBERED_STEPS = 64, 2**20


class FullLikelihood:
    """Several threads may share one. A network that would take over `max_seconds` raises `TooCostly` at once."""

    def __init__(self, markers: Markers, model: MarkerModel, max_seconds: float = MAX_SECONDS) -> None:
        self.species, self.model, self.max_seconds = markers.species, model, max_seconds
        self.patterns = marker_patterns(markers, model)
        self._copies = self.patterns.leaves.copies.tolist()
        if sum(self._copies) > MAX_COPIES:
            raise TooCostly(
                f"The full likelihood takes at most {MAX_COPIES} gene copies, and these data have "
                f"{sum(self._copies):,}. Use likelihood=pseudo, or list fewer individuals in the species map."
            )
        self._choose = binomials(sum(self._copies))
        self._plans: OrderedDict[bytes, RowPlan] = OrderedDict()
        self._lock = threading.Lock()

    def loglik(self, network: Network) -> float:
        network = network.with_leaf_order(self.species)
        plan = self._plan(network)
        weights = self._weights(plan, network.lengths, network.gammas, network.thetas)
        logs = self._logs(plan, weights, self.patterns.observed)
        return self._total(logs, self._constant_chances(plan, weights))

    def site_probabilities(self, network: Network) -> Doubles:
        """Of the labelled gene copies at each site that is scored, without conditioning."""
        network = network.with_leaf_order(self.species)
        plan = self._plan(network)
        weights = self._weights(plan, network.lengths, network.gammas, network.thetas)
        return np.exp(self._logs(plan, weights, self.patterns.observed))[self.patterns.of_site]

    def gradient(self, network: Network) -> tuple[float, Doubles, Doubles, Doubles]:
        """The log-likelihood, and its slopes in `lengths`, `gammas` and `thetas`. Each gamma counts as free."""
        ordered = network.with_leaf_order(self.species)
        plan, patterns = self._plan(ordered), self.patterns
        values = [ordered.lengths, ordered.gammas, ordered.thetas]
        weights = self._weights(plan, *values)
        constant = self._constant_chances(plan, weights)
        polymorphic = np.maximum(1 - constant.sum(axis=1, keepdims=True), 1e-300)
        codes = np.concatenate([patterns.observed, patterns.constant])
        counts = np.append(patterns.counts, patterns.conditioned[:, None] * constant / polymorphic)

        lanes = _lanes(plan, len(codes))
        rows, slopes = np.empty((2, plan.rows, lanes))
        logs, totals = np.empty(len(codes)), np.zeros((plan.weights, lanes))
        for start in range(0, len(codes), lanes):
            batch = slice(start, start + lanes)
            pass_up(plan.steps, weights, self._choose, patterns.leaves, codes[batch], rows, logs[batch])
            pass_down(plan.steps, weights, self._choose, rows, counts[batch], slopes, totals)
        by_length, by_gamma, by_theta = self._chain_rule(plan, values, totals.sum(axis=1))
        by_gamma[ordered.parents[:, 1] == NONE] = 0

        nodes = [*map(self.species.index, network.names), *range(len(self.species), len(network.parents))]
        return self._total(logs[: len(patterns.counts)], constant), by_length[nodes], by_gamma[nodes], by_theta[nodes]

    def _chain_rule(self, plan: RowPlan, values: list[Doubles], by_weight: Doubles) -> list[Doubles]:
        """Each weight belongs to one edge, so one central difference gives the weights' slopes on all edges."""
        lengths, gammas, thetas = values
        nodes, columns, _, firsts = plan.matrices.T
        slopes = []
        for index, scale in enumerate([lengths + thetas / len(self._choose), gammas + 0.01, thetas]):
            step = RELATIVE_STEP * scale
            more, less = (
                self._weights(plan, *values[:index], values[index] + sign * step, *values[index + 1 :])
                for sign in (1, -1)
            )
            change = np.zeros(step.shape)
            np.add.at(change, (nodes, columns), np.add.reduceat(by_weight * (more - less), firsts))
            slopes.append(change / (2 * step))
        return slopes

    def _total(self, logs: Doubles, constant: Doubles) -> float:
        total = float(logs @ self.patterns.counts) + self.patterns.log_heterozygotes
        if not len(constant):
            return total
        polymorphic = 1 - constant.sum(axis=1)
        return total - float(np.log(polymorphic) @ self.patterns.conditioned) if polymorphic.min() > 0 else -math.inf

    def _constant_chances(self, plan: RowPlan, weights: Doubles) -> Doubles:
        codes = self.patterns.constant
        return np.exp(self._logs(plan, weights, codes)).reshape(-1, 2) if len(codes) else np.empty((0, 2))

    def _logs(self, plan: RowPlan, weights: Doubles, codes: Codes) -> Doubles:
        rows, logs = np.empty((plan.rows, _lanes(plan, len(codes)))), np.empty(len(codes))
        pass_up(plan.steps, weights, self._choose, self.patterns.leaves, codes, rows, logs)
        return logs

    def _weights(self, plan: RowPlan, *values: Doubles) -> Doubles:
        (lengths, gammas, thetas), model = values, self.model
        weights = np.empty(plan.weights)
        fill_weights(plan.matrices, lengths, gammas, thetas, model.u, model.v, self._choose, weights)
        return weights

    def _plan(self, network: Network) -> RowPlan:
        key = network.parents.tobytes()
        if (plan := self._plans.get(key)) is None:
            plan = self._new_plan(network)
            with self._lock:
                self._plans[key] = plan
                while len(self._plans) > max(min(_REMEMBERED_PLANS, _REMEMBERED_STEPS // len(plan.steps)), 1):
                    self._plans.popitem(last=False)
        return plan

    def _new_plan(self, network: Network) -> RowPlan:
        below = network.edges_below()
        order, cost = order_nodes(below, self._copies)
        patterns = len(self.patterns.observed) + len(self.patterns.constant)
        products = cost.products * max(patterns, _FEWEST_LANES) + cost.matrix_products
        seconds = products / _PRODUCTS_PER_SECOND + cost.blocks / _BLOCKS_PER_SECOND
        size = cost.rows * _FEWEST_LANES * 8 + cost.blocks * _BYTES_PER_BLOCK + cost.weights * 8
        if seconds > self.max_seconds or size > MAX_BYTES:
            raise TooCostly(
                f"The full likelihood of this network would take about {_duration(seconds)} and {size / 1e9:.2g} GB "
                f"for its {patterns:,} site patterns. The limits are {_duration(self.max_seconds)} (max_seconds) and "
                f"{MAX_BYTES / 1e9:g} GB. Use likelihood=pseudo, or fewer individuals or reticulations."
            )
        return make_plan(below, self._copies, order)


def _lanes(plan: RowPlan, patterns: int) -> int:
    return max(min(patterns, _MOST_LANES, _BATCH_NUMBERS // (plan.rows + plan.weights) // 8 * 8), _FEWEST_LANES)


def _duration(seconds: float) -> str:
    units = (("years", 365 * 86400), ("days", 86400), ("hours", 3600), ("minutes", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("seconds", 1))
    return f"{seconds / size:.3g} {unit}"
