"""Draws in time order, for convergence diagnostics. A run keeps only a random sample of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.drivers.task import task_of
from phyloacc_gpu.drivers.threaded import STRETCH
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.model.locus import Locus, Patterns, patterns_of
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler import constants as steps
from phyloacc_gpu.sampler.constants import Constants
from phyloacc_gpu.sampler.fit import FIXED_PATTERNS, Bench, fit_loci, new_bench, run_round
from phyloacc_gpu.sampler.posterior import FAILED
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.state import WALKING, State

Trace = dict[str, NDArray[Any]]
"""Each variable per chain and draw. `state` is per branch too."""

BURN_IN = 100
"""The rounds in which a chain forgets the cell that it came from."""


class _Draws(NamedTuple):
    """By chain and round."""

    log_rates: NDArray[np.float64]
    steps: NDArray[np.uint8]
    composition: NDArray[np.int64]
    tree_length: NDArray[np.float64]


def trace_locus(sampler: Sampler, locus: Locus, model: int, draws: int) -> Trace:
    """Fit the locus again, and then let its chains run on, with all of them kept in the model's cell."""
    task, state, bench = task_of(sampler, [locus]), sampler.new_state(), new_bench(sampler, locus.bases.shape[1])
    fits, budget = task.blank_fits(), STRETCH[sampler.problem.mode]
    while not fit_loci(sampler.constants, sampler.first_chain, task.loci, task.keys, 0, state, bench, fits, budget):
        pass  # between two stretches, Ctrl-C is heard
    if fits.status[0] == FAILED:
        raise InputError(f"{locus.name} cannot be traced: a likelihood was not a finite number.")

    cores, (cell,) = state.chains.core, np.flatnonzero(state.cells["model"][: state.progress[0]["cells"]] == model)
    cores["holds_draw"] &= cores["cell"] == cell
    cores["cell"] = cores["goal"] = cell
    state.progress["stage"], state.progress["is_prepared"] = WALKING, False
    patterns, rounds = patterns_of(task.loci.columns, sampler.blocks), BURN_IN + draws
    shape, branches = (len(cores), rounds), state.chains.branches.shape[1]
    kept = _Draws(np.zeros((*shape, 2)), np.zeros((*shape, branches), np.uint8), np.zeros(shape, int), np.zeros(shape))
    stretch = max(budget // (state.chains.edges.size * (len(patterns.weights) + FIXED_PATTERNS)), 1)
    for first in range(0, rounds, stretch):
        _run_on(sampler.constants, patterns, state, bench, kept, first, min(first + stretch, rounds))
    settled = _Draws._make(field[:, BURN_IN:] for field in kept)
    return _variables(settled, sampler.problem, model, np.random.default_rng(task.keys[0]))


@entry_point
def _run_on(
    constants: Constants, patterns: Patterns, state: State, bench: Bench, kept: _Draws, first: int, end: int
) -> None:
    chains = state.chains
    for turn in range(first, end):
        run_round(constants, patterns, state, bench)
        for chain in range(len(chains.core)):
            for rate in range(2):
                kept.log_rates[chain, turn, rate] = chains.core[chain].log_rates[rate]
            kept.composition[chain, turn] = chains.request[chain].composition
            for node in range(chains.edges.shape[1]):
                kept.steps[chain, turn, node] = chains.steps[chain, node]
                if chains.edges[chain, node].parent != NONE:
                    kept.tree_length[chain, turn] += chains.edges[chain, node].length


def _variables(draws: _Draws, problem: Problem, model: int, random: np.random.Generator) -> Trace:
    """The chains sum the switches out, so each is drawn here, given how often it was taken and passed."""
    priors, below_root = problem.priors, draws.steps[..., : problem.species.root]

    def count(step: int, where: NDArray[np.bool_] | bool = True) -> NDArray[np.int64]:
        return ((below_root == step) & where).sum(axis=-1)

    alpha = random.beta(priors.alpha.a + count(steps.TURNS_CONSERVED), priors.alpha.b + count(steps.STAYS_BACKGROUND))
    trace = {"r1": np.exp(draws.log_rates[..., 0]), "alpha": alpha}
    if model != M0:
        origins, passed = count(steps.TURNS_FAST), count(steps.STAYS_CONSERVED, problem.free[model, :-1])
        beta = random.beta(priors.beta.a + origins, priors.beta.b + passed)
        trace |= {"r2": np.exp(draws.log_rates[..., 1]), "beta": beta, "accelerations": origins}
        if priors.reversal:
            trace["beta2"] = random.beta(
                priors.beta2.a + count(steps.TURNS_BACK), priors.beta2.b + count(steps.STAYS_FAST)
            )
    if problem.mode == "gt":
        trace |= {"pi_a": problem.compositions[draws.composition, 0], "gene_tree_length": draws.tree_length}
    return trace | {"state": np.array(steps.STATE_AFTER, np.int8)[draws.steps]}
