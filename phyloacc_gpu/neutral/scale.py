"""Whether a model's branch lengths can be neutral substitutions for the loci.

Conserved loci change at a rate that the prior on r1 describes, and no set of loci changes much faster than neutral
sites do. So their changes, divided by the number that the tree expects of neutral sites, must lie between those two.
The targets are left out, since they may be accelerated.
"""

import itertools
import logging
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.inputs.models import Models
from phyloacc_gpu.inputs.options import InputOptions
from phyloacc_gpu.inputs.source import AllLoci
from phyloacc_gpu.model.locus import MISSING
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.neutral.parsimony import count_changes

log = logging.getLogger(__name__)

_LOCI, _LOCI_TRIED, _SITES_A_LOCUS = 200, 2000, 200
_PRIOR_TAIL = 0.01
_FASTEST_NEUTRAL = 1.3
"""Neutral sites of one kind can be this much faster than those of another."""

_SPREAD_OF_LOCI = 0.5
"""The standard deviation of the log of a locus's rate, as under the default prior."""

_POISSON_ERRORS = 3
"""A count of changes may lie so many of its standard deviations outside its range."""

_NEARLY_ONE = 0.95
"""Takes in lengths of 1, whatever the rounding of the rates."""

_FEWEST_LOCI = 5
"""Fewer may all be extreme, since users pick such loci to look at."""

_REMEDY = (
    "The lengths must be neutral substitutions per site, as 'phyloacc-gpu neutral' or phyloFit fits them, and not "
    "years or coalescent units. If they are right, set input.check_scale=false."
)


class ScaleError(InputError):
    """`summarize` goes on after this one, since its tables help to find the cause."""


class Pace(NamedTuple):
    """`expected` is the number of changes that neutral sites would have had."""

    loci: int
    changes: int
    expected: float


def require_alignable(models: Models) -> None:
    """This needs no loci. Sequences that differ by a substitution a site on most branches could not be aligned."""
    for path, problem in zip(models.paths, models.problems, strict=True):
        lengths = problem.species.lengths * _mean_rate(problem)
        if (typical := np.median(lengths[lengths > 0])) > _NEARLY_ONE:
            raise ScaleError(f"{path}: half of the tree's branches are {typical:.3g} or longer. {_REMEDY}")


def require_scale(options: InputOptions, models: Models, loci: AllLoci) -> None:
    slowest, fastest = options.priors.r1.quantile([_PRIOR_TAIL, 1 - _PRIOR_TAIL])
    fastest = max(fastest, _FASTEST_NEUTRAL)
    for number, pace in _paces(options, models, loci).items():
        margin = np.exp(2 * _SPREAD_OF_LOCI / np.sqrt(pace.loci))
        fewest, most = slowest / margin * pace.expected, fastest * margin * pace.expected
        if fewest - _POISSON_ERRORS * np.sqrt(fewest) <= pace.changes <= most + _POISSON_ERRORS * np.sqrt(most) + 1:
            continue
        finding = (
            f"{models.paths[number]}: by this tree's branch lengths, the loci change at "
            f"{pace.changes / pace.expected:.2g} times the neutral rate, where {slowest:.2g} to {fastest:.2g} is "
            f"believable. So the tree seems too {'long' if pace.changes < fewest else 'short'}."
        )
        if pace.loci >= _FEWEST_LOCI:
            other_cause = " For ultraconserved elements, lower prior.r1.scale." * bool(pace.changes < fewest)
            raise ScaleError(f"{finding} {_REMEDY}{other_cause}")
        log.warning("%s There are too few loci to be sure.", finding)


def _paces(options: InputOptions, models: Models, loci: AllLoci) -> dict[int, Pace]:
    """For each model, from some of its loci. They are the same for every seed, and so is the verdict."""
    species, count = models.species, len(loci.catalogue)
    is_target = species.clades([*options.targets, *options.target_branches], "species.targets")[species.tips]
    tried = np.random.default_rng(0).choice(count, min(count, _LOCI_TRIED), replace=False)
    parts: defaultdict[int, list[NDArray[np.uint8]]] = defaultdict(list)
    for number, locus in itertools.islice(loci.usable(tried.tolist()), _LOCI):
        parts[number].append(locus.bases[:, :: -(-locus.bases.shape[1] // _SITES_A_LOCUS)].copy())
    paces = {}
    for number, own in parts.items():
        problem, bases = models.problems[number], np.concatenate(own, axis=1)
        if np.count_nonzero((bases[~is_target] != MISSING).any(axis=1)) >= 2:
            bases[is_target] = MISSING
        changes, sites = count_changes(problem.species, bases)
        if expected := float(sites @ problem.species.lengths) * _mean_rate(problem):
            paces[number] = Pace(len(own), int(changes.sum()), expected)
    return paces


def _mean_rate(problem: Problem) -> float:
    model = problem.substitution
    return float(model.frequencies @ model.exchangeabilities @ model.frequencies)
