"""Surrogates that are much alike take the same reference rates, so that one pass profiles the edges for all of them."""

import math

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import compiled
from phyloacc_gpu.sampler.state import State

ALIKE = 5.0
"""The distance between two sets of reference rates, in standard deviations of the counts of substitutions."""


@compiled
def share_references(state: State) -> None:
    """Each run of like neighbours takes its mean rates, and a range of rates that covers all its grids."""
    surrogates, references, sets = state.plan.surrogates, state.plan.references, state.progress[0].sets
    first = 0
    for end in range(1, sets + 1):
        if end < sets and distance_between(state, references[first], references[end]) < ALIKE:
            continue
        slowest, fastest = surrogates[first].slowest, surrogates[first].fastest
        for surrogate in surrogates[first:end]:
            slowest, fastest = min(slowest, surrogate.slowest), max(fastest, surrogate.fastest)
        for surrogate in surrogates[first:end]:
            surrogate.slowest, surrogate.fastest = slowest, fastest
        for branch in range(references.shape[1]):
            total = 0.0
            for index in range(first, end):
                total += references[index, branch]
            for index in range(first, end):
                references[index, branch] = total / (end - first)
        first = end


@compiled
def distance_between(state: State, one: Floats, other: Floats) -> float:
    """A branch's count is Poisson, with the mean sites x time x rate. Twice its square root has a variance of 1."""
    branches, core = state.chains.branches[0], state.chains.core[0]
    total = 0.0
    for index in range(len(branches)):
        time = core.typical_wait + (branches[index].top - branches[index].bottom if index < len(branches) - 1 else 0.0)
        total += time * (math.sqrt(one[index]) - math.sqrt(other[index])) ** 2
    return 2 * math.sqrt(total * core.sites)
