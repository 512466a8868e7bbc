"""Runs of sites that one event explains far better than substitutions do. See docs/validation-calls.md.

On each branch, the best even rate along the locus is set against a run that is unrelated to the rest of the tree, or
is its reverse complement, with the best even rate around it. Nothing here knows the targets.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.artefacts import passes
from phyloacc_gpu.artefacts.passes import ABOVE, BELOW, UP, WINDOW, Passes
from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import Record, compiled, entry_point, inlined, signed
from phyloacc_gpu.common.messages import some
from phyloacc_gpu.likelihood import lanes
from phyloacc_gpu.likelihood.interface import SMALLEST_PROBABILITY
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.locus import MISSING
from phyloacc_gpu.model.problem import Problem

REASONS = ("none", "unrelated", "inversion")
UNRELATED, INVERSION = 1, 2
LISTED_RUNS = 8
RUN_FIELDS = ("branch", "is_outside", "start", "end", "reason")

MARGIN = 5.5
"""A run must gain this much more than the log of branches times sites, which is about what chance reaches."""

_WIDEST_CORE = 16
"""Of the sites in the middle of an inversion that it leaves as they were."""
_GIVE_UP = 8.0
"""An inversion is not extended once it has lost this much."""
_REFERENCE_RATE = 0.25
"""Of the other branches. It matters little, since the branch under test has its own."""
_LEAST_CHANGE = 0.1
"""A site has changed on a branch if its log-likelihood would gain this much from an endless branch."""
_ROUNDING = 1e-3
_FLAT = 0.99
"""A clade has no data at a site if its least likely base is at least this likely, against its most likely."""
_LEAD = 0.5
"""An inversion takes the place of the best run so far only if it gains this much more."""
_OVERLAP, _MOST_ROUNDS = 64, 64
_OFTEN_LOCI, _OFTEN_TIMES = 10, 5
_CANDIDATE = np.dtype([("gain", "f8"), ("start", "i8"), ("end", "i8"), ("reason", "i8")])


class Masks(NamedTuple):
    """Of a batch of loci. `runs` lists each locus's first few, with the `RUN_FIELDS`, and is -1 after them.

    `hidden` is 0 but for a masked base, where it has the reason in its high four bits and the base in the others.
    """

    hidden: NDArray[np.uint8]  # by site and tip
    runs: NDArray[np.int32]
    run_counts: NDArray[np.int32]
    bases: NDArray[np.int32]  # by locus and tip


def no_masks(loci: int, sites: int, tips: int) -> Masks:
    runs = np.full((loci, LISTED_RUNS, len(RUN_FIELDS)), -1, np.int32)
    return Masks(np.zeros((sites, tips), np.uint8), runs, np.zeros(loci, np.int32), np.zeros((loci, tips), np.int32))


def described(runs: NDArray[np.int32], counts: NDArray[np.int32], branches: Sequence[str]) -> NDArray[np.object_]:
    """Each locus's runs as `branch:first-last:reason`, with columns counted from 1."""
    texts = np.full(len(runs), "none", object)
    for locus in np.flatnonzero(counts).tolist():
        parts = [
            f"{'outside ' * is_outside}{branches[branch]}:{start + 1}-{end}:{REASONS[reason]}"
            for branch, is_outside, start, end, reason in runs[locus, : counts[locus]].tolist()
        ]
        texts[locus] = ",".join(parts) + ",..." * int(counts[locus] > LISTED_RUNS)
    return texts


def often_masked(loci: NDArray[np.int64], species: Sequence[str]) -> list[str]:
    """A notice, if some species are masked in far more `loci` than the others."""
    usual = (loci.sum() - loci) / max(len(loci) - 1, 1)
    tips = [tip for tip in np.argsort(-loci, kind="stable") if loci[tip] >= max(_OFTEN_LOCI, _OFTEN_TIMES * usual[tip])]
    listed = some([f"{species[tip]} ({loci[tip]:,} loci)" for tip in tips])
    notice = (
        f"Masked far more often than the median species ({np.median(loci):,.0f} loci): {listed}. Check the assembly "
        "and the alignment of each, since what was too slight to mask may still be called."
    )
    return [notice] if tips else []


class _Model(NamedTuple):
    nodes: NDArray[np.void]
    spectra: NDArray[np.void]  # one record
    lengths: Floats
    free_lengths: Floats


class _Scratch(NamedTuple):
    candidates: NDArray[np.void]  # by branch
    evens: NDArray[np.float64]  # by site
    known: NDArray[np.int64]  # the sites at which a clade has data
    is_taken: NDArray[np.bool_]


class Masker:
    def __init__(self, problems: Sequence[Problem]) -> None:
        self._models = [
            _Model(
                passes.nodes_of(problem.species),
                problem.substitution.spectra(problem.substitution.frequencies[None]),
                (problem.species.lengths * _REFERENCE_RATE).astype(np.float32),
                passes.free_lengths(problem.species),
            )
            for problem in problems
        ]

    def __call__(self, columns: NDArray[np.uint8], starts: NDArray[np.int64], problems: NDArray[np.int64]) -> Masks:
        """Makes the runs in `columns` missing data. A locus whose problem is -1 is left alone."""
        masks, sites = no_masks(len(problems), *columns.shape), np.diff(starts)
        if len(loci := np.flatnonzero((problems >= 0) & (sites > 0))):
            work = passes.new_passes(columns.shape[1], int(sites[loci].max()))
            candidates = np.zeros(len(self._models[0].nodes), _CANDIDATE)
            scratch = _Scratch(candidates, *(np.zeros(WINDOW, kind) for kind in (float, np.int64, bool)))
            for problem in np.unique(problems[loci]):
                own = loci[problems[loci] == problem]
                _mask_loci(self._models[problem], MARGIN, columns, starts, own, work, scratch, masks)
        return masks


@entry_point
def _mask_loci(
    model: _Model,
    margin: float,
    columns: NDArray[np.uint8],
    starts: NDArray[np.int64],
    loci: NDArray[np.int64],
    work: Passes,
    scratch: _Scratch,
    masks: Masks,
) -> None:
    for locus in loci:
        sites = starts[locus + 1] - starts[locus]
        threshold = math.log(len(model.nodes) * sites) + margin
        for step in range(0, max(sites - _OVERLAP, 1), WINDOW - _OVERLAP):
            offset = max(min(step, sites - WINDOW), 0)
            first = starts[locus] + offset
            window = columns[first : first + min(WINDOW, sites)]
            for _ in range(_MOST_ROUNDS):
                passes.take_window(work, window)
                passes.pass_messages(work, model.nodes, model.spectra[0], model.lengths)
                for branch in range(len(model.nodes) - 1):
                    _find_run(work, model, branch, threshold, scratch)
                if not _mask_best(model.nodes, threshold, scratch, window, masks.hidden[first:], masks, locus, offset):
                    break


@compiled
def _find_run(work: Passes, model: _Model, branch: int, threshold: float, scratch: _Scratch) -> None:
    """The maximum-sum segment (Bentley 1984), at sixteen even rates at once."""
    spectrum, found = model.spectra[0], scratch.candidates[branch]
    passes.store_branch_terms(work, branch, spectrum)
    found.gain = 0.0
    if _surprise(work, spectrum, model.free_lengths[branch * WIDTH]) < threshold:
        return
    passes.store_relatedness(work, passes.decays_of(spectrum, lanes.load(model.free_lengths, branch * WIDTH)))
    total = running = best = lanes.splat(0.0)
    for site in range(work.sites[0]):
        even = passes.lanes_at(work, site)
        total, running = total + even, lanes.maximum(running - even, 0.0)
        best = lanes.maximum(best, running)
    without_run = passes.largest_lane(work, total)[1]
    lane, with_run = passes.largest_lane(work, total + best)
    found.gain, found.reason = with_run - without_run, UNRELATED
    for site in range(work.sites[0]):
        scratch.evens[site] = work.values[signed(work.table.pattern_of[site]) * WIDTH + lane]
    cost_of_rate = _place_run(scratch.evens[: work.sites[0]], found) - found.gain
    _find_inversion(work, spectrum, branch, cost_of_rate, scratch)


@inlined
def _surprise(work: Passes, spectrum: Record, shortest: float) -> float:
    """What all the branch's changes would gain at its slowest rate. That rules out most branches.

    It leaves each site's gain in `by_site`.
    """
    decays, terms = passes.decays_of(spectrum, lanes.splat(shortest)), work.terms
    for first in range(0, work.patterns[0], WIDTH):
        ratio = lanes.load(terms, first) + decays[0] * lanes.load(terms, WINDOW + first)
        ratio = ratio + decays[1] * lanes.load(terms, 2 * WINDOW + first)
        ratio = ratio + decays[2] * lanes.load(terms, 3 * WINDOW + first)
        gain = 0.0 - lanes.log(lanes.maximum(ratio, SMALLEST_PROBABILITY))
        lanes.store(work.values, first, lanes.maximum(gain, 0.0))
    return passes.sum_values(work)


@inlined
def _place_run(evens: NDArray[np.float64], found: Record) -> float:
    """Returns its sum."""
    running, best, start = 0.0, 0.0, 0
    found.start = found.end = 0
    for site in range(len(evens)):
        running -= evens[site]
        if running < _ROUNDING:  # so that neither end takes in sites without data
            running, start = 0.0, site + 1
        elif running > best + _ROUNDING:
            best, found.start, found.end = running, start, site + 1
    return best


@compiled
def _find_inversion(work: Passes, spectrum: Record, branch: int, cost_of_rate: float, scratch: _Scratch) -> None:
    """Its changes come in mirrored pairs, so its centre is a change or lies midway between two that are near in order.

    The clade's gaps do not count, since they were put in afterwards.
    """
    count = 0
    for site in range(work.sites[0]):
        below = passes.at_site(work, branch, BELOW, site)
        scratch.known[count] = site
        count += min(below) < _FLAT * max(below)
    known, last, last_but_one = scratch.known[:count], -1, -1
    for place in range(count):
        if work.by_site[known[place]] > np.float32(_LEAST_CHANGE):
            for partner in (place, last, last_but_one):
                if partner >= 0 and place - partner < _WIDEST_CORE:
                    _extend_inversion(work, spectrum, branch, cost_of_rate, known, place + partner, scratch)
            last, last_but_one = place, last


@inlined
def _extend_inversion(
    work: Passes,
    spectrum: Record,
    branch: int,
    cost_of_rate: float,
    known: NDArray[np.int64],
    twice_centre: int,
    scratch: _Scratch,
) -> None:
    found, running, best = scratch.candidates[branch], 0.0, 0.0
    left, right = twice_centre // 2, (twice_centre + 1) // 2
    while left >= 0 and right < len(known) and running > best - _GIVE_UP:
        one, other = known[left], known[right]
        running += _if_inverted(work, spectrum, branch, one, other) - scratch.evens[one]
        if left < right:
            running += _if_inverted(work, spectrum, branch, other, one) - scratch.evens[other]
        best = max(best, running)
        gain = running - cost_of_rate - math.log(2)  # there are two centres to a site
        if gain > found.gain + _LEAD:
            found.gain, found.start, found.end, found.reason = gain, one, other + 1, INVERSION
        left, right = left - 1, right + 1


@inlined
def _if_inverted(work: Passes, spectrum: Record, branch: int, site: int, source: int) -> float:
    """As `store_relatedness`, if the clade has at `site` the complement of what its ancestor had at `source`."""
    up, above = passes.at_site(work, branch, UP, site), passes.at_site(work, branch, ABOVE, source)
    joint = inside = outside = 0.0
    for base in range(4):
        frequency = spectrum.frequencies[base]
        joint += frequency * above[base] * up[3 - base]
        inside, outside = inside + frequency * up[base], outside + frequency * above[base]
    return math.log(max(joint / (inside * outside), SMALLEST_PROBABILITY))


@compiled
def _mask_best(
    nodes: NDArray[np.void],
    threshold: float,
    scratch: _Scratch,
    window: NDArray[np.uint8],
    hidden: NDArray[np.uint8],
    masks: Masks,
    locus: int,
    offset: int,
) -> bool:
    """The strongest runs first. One that shares sites with another may be its echo, so it waits for the next round."""
    candidates, is_taken, has_masked = scratch.candidates, scratch.is_taken, False
    for site in range(len(window)):
        is_taken[site] = False
    while True:
        branch = 0
        for other in range(len(nodes) - 1):
            branch = other if candidates[other].gain > candidates[branch].gain else branch
        run, is_free = candidates[branch], True
        if not run.gain > threshold:
            return has_masked
        run.gain = 0.0
        for site in range(run.start, run.end):
            is_free, is_taken[site] = is_free and not is_taken[site], True
        if is_free:
            is_outside = _mask_smaller_side(nodes[branch], run, window, hidden, masks.bases[locus])
            if is_outside and nodes[branch].parent == len(nodes) - 1:
                branch, is_outside = nodes[-1].left + nodes[-1].right - branch, False
            if masks.run_counts[locus] < LISTED_RUNS:
                row = masks.runs[locus, masks.run_counts[locus]]
                row[0], row[1], row[4] = branch, is_outside, run.reason
                row[2], row[3] = offset + run.start, offset + run.end
            masks.run_counts[locus] += 1
            has_masked = True


@inlined
def _mask_smaller_side(
    node: Record, run: Record, window: NDArray[np.uint8], hidden: NDArray[np.uint8], counts: NDArray[np.int32]
) -> bool:
    """The data cannot say on which side of the branch the event lies. Returns whether that outside its clade went."""
    excess = 0
    for site in range(run.start, run.end):
        for tip in range(window.shape[1]):
            if window[site, tip] & MISSING != MISSING:
                excess += 1 if node.first_tip <= tip < node.end_tip else -1
    for site in range(run.start, run.end):
        for tip in range(window.shape[1]):
            if window[site, tip] & MISSING != MISSING and (node.first_tip <= tip < node.end_tip) != (excess > 0):
                hidden[site, tip] = run.reason << 4 | window[site, tip] & MISSING
                window[site, tip] = MISSING
                counts[tip] += 1
    return excess > 0
