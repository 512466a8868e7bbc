"""How many gene copies of each species a search draws, unless the user says.

That depends on what they cost, and on whether the diversity within species fits one theta.
"""

import dataclasses
import logging
import math

import numpy as np

from phyloacc_gpu.networks.differences import BLOCKS
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.network import Floats
from phyloacc_gpu.networks.pseudo.counts import MAX_CELLS, count_triples
from phyloacc_gpu.networks.search.settings import SearchSettings

log = logging.getLogger(__name__)

AFFORDABLE_SECONDS, _MOST_PATTERNS = 300, MAX_CELLS // 4
_FEWEST_COPIES = 2
"""Whatever they cost, since one says nothing of theta."""
# Fitted to default searches of 5 to 16 species on an AMD EPYC (Zen 5). No clock is read, since a seed fixes results.
_GRADIENTS_OF_TREES, _GRADIENTS_PER_RETICULATION = 250, 1100
_ENTRY_SECONDS, _HYBRID_SECONDS, _CELL_SECONDS, _DRAW_SECONDS = 5e-8, 1.5e-8, 5e-9, 6e-11
_LOW_DIVERSITY, _STANDARD_ERRORS = 0.9, 2.5
_FEW_SINGLETONS, _TELLING_SITES = 0.01, 40


def with_default_copies(markers: Markers, model: MarkerModel, settings: SearchSettings) -> MarkerModel:
    """All that are affordable. But one copy sees only distances, so it is blind to a misfit within species."""
    if model.max_copies is not None:
        return model
    if misfit := misfit_of(markers):
        log.warning("Warning: %s, which can buy false reticulations.", misfit)
    if settings.likelihood == "full" or markers.sampled.max() == 1:
        return model
    present = int(markers.sampled.max()) * model.copies_per_unit
    most = 1 if misfit else _most_affordable(markers, model, present, settings.max_reticulations)
    if most == present:
        return model
    reason = "To guard against that" if misfit else f"All {present} gene copies of a species would take too long"
    log.info("%s: scores are averaged over draws from each species' gene copies (max_copies=%d).", reason, most)
    return dataclasses.replace(model, max_copies=most)


def _most_affordable(markers: Markers, model: MarkerModel, present: int, reticulations: int) -> int:
    sizes = [np.flatnonzero(np.bincount(sampled)).astype(np.uint8) for sampled in markers.sampled]
    gradients = _GRADIENTS_OF_TREES + _GRADIENTS_PER_RETICULATION * reticulations
    triples = math.comb(len(sizes), 3)
    for copies in range(present, _FEWEST_COPIES, -model.copies_per_unit):
        drawing = dataclasses.replace(model, max_copies=copies)
        drawn = [np.unique(drawing.drawn(own)).astype(float) for own in sizes]
        most = np.array([own[-1] for own in drawn]) * model.copies_per_unit
        patterns = np.mean([np.sum(own + 1) for own in drawn]) ** 3
        # The triples are counted once, and so is one more for each number of copies that is tried here.
        counting = (copies < present) * _DRAW_SECONDS * markers.sites * patterns * (triples + copies)
        spare = (AFFORDABLE_SECONDS - counting) / gradients - _tensor_seconds(most, reticulations)
        if spare > 0 and triples * patterns < _MOST_PATTERNS and _cell_seconds(markers, drawing) < spare:
            return copies
    return _FEWEST_COPIES


def _tensor_seconds(copies: Floats, reticulations: int) -> float:
    """Of one gradient. Each triple has a tensor, and the few below reticulations have more axes."""
    width, species = math.sqrt(np.mean((copies + 1) ** 2)), len(copies)
    hybrids = _HYBRID_SECONDS * species * width ** (4.5 + reticulations / 2)
    return float(_ENTRY_SECONDS * math.comb(species, 3) * width**3 + hybrids)


def _cell_seconds(markers: Markers, model: MarkerModel) -> float:
    """Of one gradient, judged by a typical triple. Missing data make more cells, and each sums over what it lacks."""
    species = len(markers.species)
    rows = np.argsort(markers.sampled.max(axis=1), kind="stable")[np.array([1, 3, 5]) * species // 6]
    counts = count_triples(Markers(markers.species[:3], markers.sampled[rows], markers.ones[rows]), model)
    lacking = counts.sampled[counts.first[1:] - 1] - counts.sampled[counts.cells]
    return _CELL_SECONDS * math.comb(species, 3) * float((model.copies_per_unit * lacking + 1.0).prod(axis=1).sum())


def misfit_of(markers: Markers) -> str | None:
    if _lacks_singletons(markers):
        return "the markers lack rare alleles, as after a filter on the minor allele's frequency"
    if species := _less_diverse(markers):
        return f"one theta serves all species, but {species} is less diverse than most"
    return None


def _lacks_singletons(markers: Markers) -> bool:
    """Fixed differences are left out where they can be told, since old species of low diversity have little else."""
    sampled, ones = (counts.sum(axis=0, dtype=np.int64) for counts in (markers.sampled, markers.ones))
    rarer = np.minimum(ones, sampled - ones)
    varies = ((markers.ones > 0) & (markers.ones < markers.sampled)).any(axis=0) if markers.sampled.max() > 1 else rarer
    sites = np.count_nonzero(varies)
    return bool(sites >= _TELLING_SITES and np.sum(rarer == 1) < _FEW_SINGLETONS * sites)


def _less_diverse(markers: Markers) -> str | None:
    """Than most of two or more others, clearly. Under one theta all are equally diverse, but hybrids are more so."""
    runs = np.stack([_diversities(part) for part in markers.parts(-(-markers.sites // BLOCKS))])
    own, shortfalls = runs.sum(axis=0), runs.swapaxes(1, 2) - runs
    # The runs show the noise of linked sites too. A few mutations cannot show theirs, so it is at least Poisson.
    errors = np.sqrt(np.maximum(len(runs) * shortfalls.var(axis=0), own.T))
    is_lower = own.T - own > np.maximum((1 - _LOW_DIVERSITY) * own.T, _STANDARD_ERRORS * errors)
    others = np.count_nonzero((own + own.T) * (1 - np.eye(len(own))), axis=1)
    shares = is_lower.sum(axis=1) / others.clip(2)
    return markers.species[shares.argmax()] if shares.max() > 0.5 else None


def _diversities(markers: Markers) -> Floats:
    """[a, b]: how often two copies of a differ, at the sites where b also has two. Other sites can be slower."""
    sampled, ones = markers.sampled.astype(float), markers.ones.astype(float)
    return (2 * ones * (sampled - ones) / (sampled * (sampled - 1)).clip(1)) @ (sampled > 1).T.astype(float)
