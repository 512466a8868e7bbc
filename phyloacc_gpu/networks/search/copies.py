"""How many gene copies of each species a search draws, unless the user says."""

import dataclasses
import logging

import numpy as np

from phyloacc_gpu.networks.differences import pair_differences
from phyloacc_gpu.networks.markers import MarkerModel, Markers

log = logging.getLogger(__name__)

FEW_SPECIES, COPIES_OF_FEW, COPIES_OF_MANY = 6, 4, 2
_LOW_DIVERSITY, _STANDARD_ERRORS = 0.9, 3
_FEW_SINGLETONS, _TELLING_SITES = 0.01, 200


def with_default_copies(markers: Markers, model: MarkerModel, likelihood: str) -> MarkerModel:
    """One copy shows only the distances between species, so it is blind to a misfit of the diversity within them."""
    if model.max_copies is not None:
        return model
    misfit, can_draw = _misfit(markers), likelihood == "pseudo" and markers.sampled.max() > 1
    if misfit:
        log.warning("Warning: %s, which can buy false reticulations.", misfit)
    most = 1 if misfit else COPIES_OF_FEW if len(markers.species) <= FEW_SPECIES else COPIES_OF_MANY
    if not can_draw or int(markers.sampled.max()) * model.copies_per_unit <= most:
        return model
    purpose = "To guard against that" if misfit else "To keep the search short"
    log.info("%s, scores are averaged over draws from each species' gene copies (max_copies=%d).", purpose, most)
    return dataclasses.replace(model, max_copies=most)


def _misfit(markers: Markers) -> str | None:
    sampled, ones = (counts.sum(axis=0, dtype=np.int64) for counts in (markers.sampled, markers.ones))
    rarer = np.minimum(ones, sampled - ones)
    if (polymorphic := np.count_nonzero(rarer)) >= _TELLING_SITES and np.sum(
        rarer == 1
    ) < _FEW_SINGLETONS * polymorphic:
        return "the markers lack rare alleles, as after a filter on the minor allele's frequency"
    if species := _least_diverse(markers):
        return f"one theta serves all species, but {species} is less diverse than most"
    return None


def _least_diverse(markers: Markers) -> str | None:
    """If it is clearly below the median. Under one theta all species are equally diverse, but hybrids are more so."""
    differences = pair_differences(markers)
    shares, sites = differences.shares.diagonal(), differences.sites.diagonal()
    ranked = [species for species in np.argsort(shares) if sites[species]]
    if len(ranked) < 3:
        return None
    usual = shares[ranked[len(ranked) // 2]]
    cutoffs = usual - np.maximum((1 - _LOW_DIVERSITY) * usual, _STANDARD_ERRORS * np.sqrt(2 * usual / sites.clip(1)))
    return next((markers.species[species] for species in ranked if shares[species] < cutoffs[species]), None)
