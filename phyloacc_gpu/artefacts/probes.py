"""A closer look at the fitted loci that have evidence of an acceleration."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.artefacts import conversion, odd_species, passes
from phyloacc_gpu.artefacts.conversion import GRID, SWITCH_POINTS, Conversions, Grid
from phyloacc_gpu.artefacts.odd_species import PLACES
from phyloacc_gpu.artefacts.passes import WINDOW, Passes
from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.hypotheses import M1, M2
from phyloacc_gpu.model.locus import MISSING, Loci
from phyloacc_gpu.model.priors import ACCELERATED, BACKGROUND
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.substitution import strand_symmetric
from phyloacc_gpu.sampler.posterior import PARAMETERS, Fits

LEAST_EVIDENCE = 1.0
"""A locus is probed if M1 or M2 has a log Bayes factor above this, against M0."""

PLACED_TIPS = 3
"""So many of the most influential species are tried elsewhere in the tree."""

_USUAL_THETA = 0.03


class Probes(NamedTuple):
    """By locus. `AXES` names the further axes. What was not computed is NaN, or -1."""

    influential_tip: NDArray[np.int16]
    log_bf_without: NDArray[np.float64]  # that tip
    misplaced_tip: NDArray[np.int16]
    misplaced_branch: NDArray[np.int16]  # where that tip fits best
    misplaced_gain: Floats
    log_bf_gbgc: NDArray[np.float64]  # against M0


AXES = {"log_bf_without": ("bayes_factor",), "log_bf_gbgc": ("conversion",)}
LABELS = {"conversion": ("alone", "with_acceleration")}


def blank_probes(loci: int) -> Probes:
    tip, misplaced, branch = np.full((3, loci), -1, np.int16)
    without, gbgc = np.full((loci, 3), np.nan), np.full((loci, 2), np.nan)
    return Probes(tip, without, misplaced, branch, np.full(loci, np.nan, np.float32), gbgc)


def leading_evidence(log_bf: NDArray[np.float64]) -> NDArray[np.float64]:
    """That of the better of M1 and M2, against M0."""
    return np.fmax(log_bf[:, 0], log_bf[:, 2])


def _leading_models(fits: Fits) -> NDArray[np.int64]:
    return np.where(fits.log_bf[:, 0] >= fits.log_bf[:, 2], M1, M2)


def is_worth_probing(fits: Fits) -> NDArray[np.bool_]:
    has_draws = ~np.isnan(fits.parameters[np.arange(len(fits.log_bf)), _leading_models(fits), 0, 0])
    return (leading_evidence(fits.log_bf) > LEAST_EVIDENCE) & has_draws


class _Posteriors(NamedTuple):
    """By locus, under its leading model. The lengths are by branch: as fitted, and without the acceleration."""

    spectra: NDArray[np.void]
    conserved_rates: NDArray[np.float64]
    lengths: Floats
    null_lengths: Floats
    is_free: NDArray[np.bool_]
    may_switch: NDArray[np.bool_]


class _Tree(NamedTuple):
    nodes: NDArray[np.void]
    lengths: NDArray[np.float64]
    exchanges: NDArray[np.float64]
    grid: Grid


class Prober:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        nodes, exchanges = (
            passes.nodes_of(problem.species),
            np.ascontiguousarray(problem.substitution.exchangeabilities),
        )
        self._tree = _Tree(nodes, _typical_lengths(problem), exchanges, conversion.grid_of(problem.priors))
        self._is_home = _homes(problem)

    def __call__(self, loci: Loci, fits: Fits) -> Probes:
        """All but `log_bf_without`, which takes another fit. The loci must be worth probing."""
        tree, known, sites = self._tree, self._posteriors(fits), np.diff(loci.starts)
        count, tips, branches = len(sites), loci.columns.shape[1], len(tree.nodes)
        influence, log_sums = np.zeros((count, tips)), np.zeros((count, SWITCH_POINTS * GRID), np.float32)
        by_place = np.zeros((count, min(PLACED_TIPS, tips), branches * PLACES * WIDTH), np.float32)
        has_data = np.logical_or.reduceat(loci.columns != MISSING, loci.starts[:-1])
        work = passes.new_passes(tips, int(sites.max()))
        _weigh(tree, loci, known, work, conversion.new_conversions(branches), influence, log_sums)
        ranked = np.argsort(np.where(has_data, -influence, np.inf), axis=1, kind="stable")[:, :PLACED_TIPS].copy()
        _place(tree.nodes, loci, known, work, ranked, np.zeros(WINDOW, np.uint8), by_place)
        found, rows = blank_probes(count), np.arange(count)
        found.influential_tip[:] = ranked[:, 0]
        found.log_bf_gbgc[:] = conversion.against_acceleration(log_sums, tree.grid)
        found.log_bf_gbgc[:] += leading_evidence(fits.log_bf)[:, None]
        places = by_place.reshape(count, -1, branches * PLACES, WIDTH).max(axis=3)
        gains = places.max(axis=2) - np.where(self._is_home[ranked], places, -np.inf).max(axis=2)
        worst = gains.argmax(axis=1)
        found.misplaced_tip[:], found.misplaced_gain[:] = ranked[rows, worst], gains[rows, worst]
        found.misplaced_branch[:] = places[rows, worst].argmax(axis=1) // PLACES
        return found

    def _posteriors(self, fits: Fits) -> _Posteriors:
        problem, models = self._problem, _leading_models(fits)
        rows = np.arange(len(models))
        states, means = fits.state_probability[rows, models].astype(float), fits.parameters[rows, models, :, 0]
        r1, r2, pi_a = (means[:, PARAMETERS.index(name)].astype(float) for name in ("r1", "r2", "pi_a"))
        frequencies = strand_symmetric(pi_a) if problem.mode == "gt" else problem.compositions.repeat(len(rows), axis=0)
        null_rates = r1[:, None] + states[..., BACKGROUND] * (1 - r1[:, None])
        rates = null_rates + states[..., ACCELERATED] * (r2 - r1)[:, None]
        is_conserved = states[..., BACKGROUND] < 0.5
        is_free = problem.free[models] & is_conserved
        may_switch = is_free.copy()
        for branch in reversed(range(problem.species.root)):
            may_switch[:, branch] |= may_switch[:, problem.species.parents[branch]]
        lengths, null_lengths = ((self._tree.lengths * each).astype(np.float32) for each in (rates, null_rates))
        return _Posteriors(problem.substitution.spectra(frequencies), r1, lengths, null_lengths, is_free, may_switch)


def _homes(problem: Problem) -> NDArray[np.bool_]:
    """By tip and place: those that lineage sorting can take the tip to.

    They lie within about two coalescent units, or on the branch that it shares with its sister.
    """
    species = problem.species
    reach = _USUAL_THETA if problem.thetas is None else np.nanmean(problem.thetas)
    own = species.parents[species.tips]
    distances = np.zeros((len(own), len(species.names), PLACES))  # from each tip's parent
    distances[:, species.root] = -species.heights[own, None]
    heights = np.arange(PLACES) / PLACES
    for branch in reversed(range(species.root)):
        is_above = (species.clade_starts[branch] <= own) & (own <= branch)
        descents = np.outer(np.where(is_above, -1, 1), species.lengths[branch] * (1 - heights))
        distances[:, branch] = distances[:, species.parents[branch], :1] + descents
    rows = np.arange(len(own))
    distances[rows, own], distances[rows, species.parents[own], 0] = 0, 0
    return distances.reshape(len(own), -1) <= reach


def _typical_lengths(problem: Problem) -> NDArray[np.float64]:
    """Those of a gene tree with the species tree's shape, whose lineages join after their mean wait."""
    species = problem.species
    waits = np.zeros(len(species.names)) if problem.thetas is None else np.nan_to_num(problem.thetas) / 2
    waits[species.tips] = 0
    lengths = species.lengths.copy()
    for branch in reversed(range(species.root)):
        room = lengths[branch] + waits[species.parents[branch]]
        waits[branch] = min(waits[branch], room / 2)
        lengths[branch] = room - waits[branch]
    return lengths


@entry_point
def _weigh(
    tree: _Tree,
    loci: Loci,
    known: _Posteriors,
    work: Passes,
    own: Conversions,
    influence: NDArray[np.float64],
    log_sums: Floats,
) -> None:
    """A species' influence is what it adds to the log-likelihood ratio of the fitted rates to the null ones."""
    for locus in range(len(loci.deleted)):
        spectrum, end = known.spectra[locus], loci.starts[locus + 1]
        conversion.begin(own, tree.grid, known.conserved_rates[locus])
        for first in range(loci.starts[locus], end, WINDOW):
            passes.take_window(work, loci.columns[first : min(first + WINDOW, end)])
            passes.pass_messages(work, tree.nodes, spectrum, known.null_lengths[locus])
            odd_species.add_predictions(work, tree.nodes, spectrum, -1.0, influence[locus])
            passes.pass_messages(work, tree.nodes, spectrum, known.lengths[locus])
            odd_species.add_predictions(work, tree.nodes, spectrum, 1.0, influence[locus])
            for branch in range(len(tree.nodes)):
                if known.may_switch[locus, branch]:
                    conversion.add_branch(own, work, branch, tree.lengths[branch], spectrum, tree.exchanges)
        conversion.sum_patterns(own, tree.nodes, known.is_free[locus], tree.grid, log_sums[locus])


@entry_point
def _place(
    nodes: NDArray[np.void],
    loci: Loci,
    known: _Posteriors,
    work: Passes,
    tips: NDArray[np.int64],
    sequence: NDArray[np.uint8],
    by_place: Floats,
) -> None:
    for locus in range(len(loci.deleted)):
        spectrum, lengths, end = known.spectra[locus], known.lengths[locus], loci.starts[locus + 1]
        for first in range(loci.starts[locus], end, WINDOW):
            for rank in range(tips.shape[1]):
                passes.take_window(work, loci.columns[first : min(first + WINDOW, end)])
                tip, totals = tips[locus, rank], by_place[locus, rank]
                odd_species.add_placements(work, nodes, spectrum, lengths, tip, sequence, totals)
