"""Summaries of a locus's posterior under each model, from the draws that its chains kept."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import MODELS, Chain

PARAMETERS = ("r1", "r2", "alpha", "beta", "beta2", "pi_a")
STATISTICS = ("mean", "median", "lower", "upper")
TOPOLOGIES = 5
_QUANTILES = np.array([0.5, 0.025, 0.975])


@dataclass(frozen=True)
class Posterior:
    """The first axis is the model. What was not computed is NaN, or -1 in whole numbers."""

    state_probability: NDArray[np.float32]  # branch, state
    pattern: NDArray[np.int8]  # branch
    pattern_probability: NDArray[np.float32]
    parameters: NDArray[np.float32]  # parameter, statistic
    gene_tree_probability: NDArray[np.float32]  # rank
    gene_tree_parent: NDArray[np.int16]  # rank, gene node
    gene_tree_length: NDArray[np.float32]  # rank, gene node


def blank_posterior(problem: Problem) -> Posterior:
    nodes = len(problem.species.names)
    ranks = TOPOLOGIES if problem.mode == "gt" else 0
    return Posterior(
        np.full((MODELS, nodes, 3), np.nan, np.float32),
        np.full((MODELS, nodes), -1, np.int8),
        np.full(MODELS, np.nan, np.float32),
        np.full((MODELS, len(PARAMETERS), len(STATISTICS)), np.nan, np.float32),
        np.full((MODELS, ranks), np.nan, np.float32),
        np.full((MODELS, ranks, nodes), -1, np.int16),
        np.full((MODELS, ranks, nodes), np.nan, np.float32),
    )


def summarize(replicates: Chain, problem: Problem) -> Posterior:
    seen = replicates.core["draws_seen"]
    kept = np.minimum(seen, replicates.draws.shape[1])
    is_filled = np.arange(replicates.draws.shape[1]) < kept[:, None]
    draws = {name: replicates.draws[name][is_filled] for name in replicates.draws.dtype.names or ()}
    weights = draws["weight"].T * np.repeat(seen / np.maximum(kept, 1), kept)
    models = [model for model in problem.models if weights[model].sum() > 0]
    weights[models] /= weights[models].sum(axis=1, keepdims=True)

    posterior = blank_posterior(problem)
    _add_states(posterior, models, weights, draws["pattern_hash"], replicates.drawn_nodes["state"][is_filled])
    for model in models:
        values = [*draws["rates"].T[1:], *draws["switches"][:, model].T, problem.compositions[draws["composition"], 0]]
        posterior.parameters[model] = _statistics(np.array(values), weights[model])
    absent = np.isin(PARAMETERS, ["r2", "beta", "beta2"])
    posterior.parameters[M0, absent] = np.nan
    if not problem.priors.reversal:
        posterior.parameters[:, PARAMETERS.index("beta2")] = np.nan
    if problem.mode == "gt":
        parents, lengths = (replicates.drawn_nodes[name][is_filled] for name in ("parent", "length"))
        _add_gene_trees(posterior, models, weights, draws["topology_hash"], parents, lengths)
    return posterior


def _statistics(values: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    order = values.argsort(axis=1)
    ranks = (weights[order].cumsum(axis=1)[:, None, :] < _QUANTILES[:, None]).sum(axis=2)
    quantiles = np.take_along_axis(values, np.take_along_axis(order, ranks, axis=1), axis=1)
    return np.column_stack([(values * weights).sum(axis=1), quantiles])


def _add_states(
    posterior: Posterior,
    models: list[int],
    weights: NDArray[np.float64],
    hashes: NDArray[np.uint64],
    states: NDArray[np.uint8],
) -> None:
    _, first, pattern_of = np.unique(hashes, return_index=True, return_inverse=True)
    patterns = states[first]
    indicators = patterns[:, :, None] == np.arange(3, dtype=np.uint8)
    for model in models:
        frequencies = np.bincount(pattern_of, weights[model])
        marginals = posterior.state_probability[model] = np.einsum("p,pbs->bs", frequencies, indicators)
        # In a diffuse posterior no pattern is drawn twice. The marginals then decide.
        tied = np.flatnonzero(frequencies >= 0.999 * frequencies.max())
        best = tied[np.log(marginals[np.arange(states.shape[1]), patterns[tied]]).sum(axis=1).argmax()]
        posterior.pattern[model], posterior.pattern_probability[model] = patterns[best], frequencies[best]


def _add_gene_trees(
    posterior: Posterior,
    models: list[int],
    weights: NDArray[np.float64],
    hashes: NDArray[np.uint64],
    parents: NDArray[np.uint16],
    lengths: NDArray[np.float32],
) -> None:
    topology_of = np.unique(hashes, return_inverse=True)[1]
    for model in models:
        frequencies = np.bincount(topology_of, weights[model])
        ranked = np.argsort(-frequencies, kind="stable")[: min(TOPOLOGIES, np.count_nonzero(frequencies))]
        for rank, topology in enumerate(ranked):
            members = np.flatnonzero(topology_of == topology)
            posterior.gene_tree_probability[model, rank] = frequencies[topology]
            posterior.gene_tree_parent[model, rank] = parents[members[0]].view(np.int16)  # NONE becomes -1
            posterior.gene_tree_length[model, rank] = np.average(lengths[members], 0, weights[model, members])
