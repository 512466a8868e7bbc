"""Simulated loci that depart from the model as real alignments do. docs/validation-calls.md lists them."""

import copy
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.hypotheses import M1, M2
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.simulation import (
    SimulatedLocus,
    States,
    bases_of_tips,
    draw_gene_tree,
    draw_parameters,
    simulate_locus,
    transitions,
)

Bases = NDArray[np.uint8]

RUN_SITES = (12, 30)
CONVERSION_RATES = {"gbgc": (1.0, 3.0), "weak_gbgc": (0.05, 0.15)}
"""Of an A or T, in units of the neutral rate."""
BRANCH_NOISE, SITE_RATE_SHAPE, DOUBLE_HIT_SHARE, CPG_FACTOR = 0.4, 1.0, 0.1, 10.0
PARALOG_LENGTH = 0.1

_SITE_CLASSES = 8
_A, _C, _G, _T = range(4)
_COMPLEMENT = np.array([0, 8, 4, 0, 2, 0, 0, 0, 1], np.uint8)


def simulate_with_hazard(
    problem: Problem, states: States, sites: int, hazard: str, random: np.random.Generator
) -> tuple[SimulatedLocus, str]:
    """Also returns where the hazard lies. It strikes the targets, or without any, all that M2 frees."""
    if hazard in (*CONVERSION_RATES, "site_rates", "branch_noise", "double_hits", "cpg"):
        return _evolved(problem, states, sites, hazard, random), "all"
    locus = simulate_locus(problem, states, sites, random)
    if hazard == "none":
        return locus, "none"
    bases, place = _damaged(problem, locus.bases.copy(), hazard, random)
    return replace(locus, bases=bases), place


def _struck(problem: Problem) -> NDArray[np.bool_]:
    return np.asarray(problem.free[M1 if M1 in problem.models else M2])


def _damaged(problem: Problem, bases: Bases, hazard: str, random: np.random.Generator) -> tuple[Bases, str]:
    species, struck, sites = problem.species, _struck(problem), bases.shape[1]
    others = np.flatnonzero(~struck[species.tips])
    others = others if len(others) else np.arange(len(bases))
    if hazard in ("contamination", "paralog"):
        tip = random.choice(np.flatnonzero(struck[species.tips]) if struck[species.tips].any() else others)
        if hazard == "contamination":
            bases[tip] = bases[source := random.choice(others)]
            return bases, f"{species.tip_names[tip]}:{species.tip_names[source]}"
        changed = random.random(int(sites)) < PARALOG_LENGTH
        bases[tip] = 1 << _changed(np.log2(bases[tip]).astype(np.uint8), changed, random)
        return bases, species.tip_names[tip]
    branch = random.choice(species.tips[others] if hazard == "patch_elsewhere" else np.flatnonzero(struck))
    length = min(random.integers(RUN_SITES[0], RUN_SITES[1] + 1), sites)
    start = random.integers(sites - length + 1)
    run = bases[
        slice(*np.searchsorted(species.tips, [species.clade_starts[branch], branch + 1])), start : start + length
    ]
    if hazard == "inversion":
        run[:] = _COMPLEMENT[run[:, ::-1]]
    else:
        run[:] = 1 << random.choice(4, length, p=problem.substitution.frequencies)
    return bases, f"{species.names[branch]}:{start + 1}-{start + length}"


def _changed(sequence: Bases, is_hit: NDArray[np.bool_], random: np.random.Generator) -> Bases:
    return np.where(is_hit, (sequence + random.integers(1, 4, len(sequence))) % 4, sequence).astype(np.uint8)


def _evolved(problem: Problem, states: States, sites: int, hazard: str, random: np.random.Generator) -> SimulatedLocus:
    species = problem.species
    r1, r2, frequencies = draw_parameters(problem, random)
    rates = np.array([1, r1, r2])[states.of_branch]
    if hazard == "branch_noise":
        rates *= random.lognormal(-(BRANCH_NOISE**2) / 2, BRANCH_NOISE, len(rates))
    # The same random numbers give the same gene tree, here with the time that each edge spends in the targets.
    exposure = draw_gene_tree(species, problem.thetas, _struck(problem).astype(float), copy.deepcopy(random)).lengths
    tree = draw_gene_tree(species, problem.thetas, rates, random)
    factors, classes = np.ones(1), np.zeros(sites, int)
    if hazard == "site_rates":
        factors, classes = random.gamma(SITE_RATE_SHAPE, size=_SITE_CLASSES), random.integers(_SITE_CLASSES, size=sites)
        factors /= factors.mean()
    lengths, conversion = np.array(tree.lengths[:-1], float), random.uniform(*CONVERSION_RATES.get(hazard, (0, 0)))
    matrix = problem.substitution.rate_matrices(frequencies)
    limits = np.array([transitions(matrix, frequencies, lengths * factor) for factor in factors]).cumsum(axis=3)

    sequences = np.empty((len(tree.parents), sites), np.uint8)
    sequences[-1] = random.choice(4, sites, p=frequencies)
    for node in reversed(range(len(lengths))):
        old, draws = sequences[tree.parents[node]], random.random((2, sites))
        new = (draws[0, :, None] > limits[classes, node, old, :3]).sum(axis=1).astype(np.uint8)
        if conversion:
            is_hit = draws[1] < -np.expm1(-conversion * (exposure[node] or 0.0))
            new = np.select([is_hit & (new == _A), is_hit & (new == _T)], [np.uint8(_G), np.uint8(_C)], new)
        elif hazard == "double_hits":
            new = _changed(new, np.roll(new != old, 1) & (draws[1] < DOUBLE_HIT_SHARE), random)
        elif hazard == "cpg":
            is_hit = draws[1] < -np.expm1(-(CPG_FACTOR - 1) * matrix[_C, _T] * lengths[node])
            is_cpg = (old == _C) & (np.roll(old, -1) == _G)
            new = np.select([is_hit & is_cpg, is_hit & np.roll(is_cpg, 1)], [np.uint8(_T), np.uint8(_A)], new)
        sequences[node] = new
    return SimulatedLocus(bases_of_tips(species, tree, sequences), tree, r1, r2, float(frequencies[0]))
