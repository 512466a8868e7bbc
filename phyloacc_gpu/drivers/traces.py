"""Draws in time order, for convergence diagnostics. A run keeps only a random sample of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.drivers.threaded import run_round, start_on_cpu
from phyloacc_gpu.model.hypotheses import M0, MODEL_NAMES
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.priors import ACCELERATED
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import ALPHA, BETA, BETA2, Chain
from phyloacc_gpu.sampler.schedule import GAIN
from phyloacc_gpu.sampler.start import ChainFactory

Trace = dict[str, NDArray[Any]]
"""Each variable per chain and draw. `state` is per branch too."""

_MOST_SWEEPS_PER_DRAW = 2000


def trace_locus(factory: ChainFactory, locus: Locus, model: int, draws: int) -> Trace:
    """Fit the locus again, and then let its chains run on. Their weights stay fixed while they reach the posterior."""
    settings, (fit, replicates, work) = factory.settings, start_on_cpu(factory, locus)
    while fit.next_round(replicates):
        run_round(replicates, work, np.zeros(settings.site_blocks))

    slots, random = replicates.draws.shape[1], np.random.default_rng(0)
    parts: list[list[Trace]] = [[] for _ in replicates.core]
    counts = np.zeros(len(parts), int)
    for _ in range(_MOST_SWEEPS_PER_DRAW * draws // slots + 1):
        # A sweep gives one draw at most, so the reservoir cannot overflow, and keeps its order.
        replicates.core["draws_seen"], replicates.core["sweeps_left"] = 0, np.where(counts < draws, slots, 0)
        run_round(replicates, work, np.zeros(settings.site_blocks))
        for chain, part in enumerate(_draws_under(model, replicates, factory.problem, random)):
            if not replicates.core["gain"][chain]:  # a round that frees a chain is its burn-in
                parts[chain].append(part)
                counts[chain] += len(part["r1"])
            is_stalled = not len(part["r1"]) and counts[chain] < draws
            replicates.core["gain"][chain] = is_stalled * GAIN / slots  # Wang-Landau, until it moves again
            if is_stalled:
                _keep_to(model, replicates, chain)
        if counts.min() >= draws:
            return {
                name: np.stack([np.concatenate([part[name] for part in chain])[:draws] for chain in parts])
                for name in parts[0][0]
            }
    raise InputError(
        f"{locus.name}: a chain reached the posterior of {MODEL_NAMES[model]} only {counts.min()} times, so it does "
        "not mix there. Trace another model, or run the locus with a higher sampler.max_effort."
    )


def _keep_to(model: int, replicates: Chain, chain: int) -> None:
    """Another model's mode can hold a chain for good. Close those models, if this one allows the chain's states."""
    log_weights = replicates.rungs["log_weight"][chain]
    if np.isfinite(replicates.core["state_log_prior"][chain, model] + log_weights[0, model]):
        log_weights[:, np.arange(len(MODEL_NAMES)) != model] = -np.inf


def _draws_under(model: int, replicates: Chain, problem: Problem, random: np.random.Generator) -> Iterator[Trace]:
    """A chain serves all models. Drawing the model of each visit leaves an unweighted sample of one."""
    for chain, seen in enumerate(replicates.core["draws_seen"]):
        chosen = np.flatnonzero(random.random(seen) < replicates.draws["weight"][chain, :seen, model])
        draws, nodes = replicates.draws[chain, chosen], replicates.drawn_nodes[chain, chosen]
        switches = draws["switches"][:, model]
        part = {"r1": draws["rates"][:, 1], "alpha": switches[:, ALPHA]}
        if model != M0:
            is_fast = nodes["state"] == ACCELERATED
            origins = (is_fast & ~is_fast[:, problem.species.parents]).sum(axis=1)
            part |= {"r2": draws["rates"][:, 2], "beta": switches[:, BETA], "accelerations": origins}
            if problem.priors.reversal:
                part["beta2"] = switches[:, BETA2]
        if problem.mode == "gt":
            part["pi_a"] = problem.compositions[draws["composition"], 0]
            part["gene_tree_length"] = nodes["length"].sum(axis=1)
        yield part | {"state": nodes["state"].astype(np.int8)}
