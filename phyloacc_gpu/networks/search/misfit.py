"""Signs that the diversity within species does not fit one theta."""

import numpy as np

from phyloacc_gpu.networks.linkage import BLOCKS
from phyloacc_gpu.networks.markers import Markers
from phyloacc_gpu.networks.network import Floats

_LOW_DIVERSITY, _STANDARD_ERRORS = 0.9, 2.5
_FEW_SINGLETONS, _TELLING_SITES = 0.01, 40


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
