"""Whether the shares of the two alleles tell of mutation rates, or only of how the alleles were named.

If 0 stands for the reference, major or ancestral allele, its share passes for very unequal rates, and for a root so
high that the markers are saturated. With pi0 = 0.5 the names do not matter, and rates that are truly unequal cost only
some height. So the share is taken for pi0 only where naming cannot explain it.
"""

import numpy as np

from phyloacc_gpu.networks.differences import pair_differences
from phyloacc_gpu.networks.markers import Markers

_BALANCED = 0.25
"""Naming makes an allele rarer than this, unless the reference is very distant."""
_REFERENCE_SHARE, _TELLING_COPIES = 0.25, 50
_CONFUSABLE_SATURATION = 0.45
"""One population's ancestral alleles look exactly like unequal rates with a saturation of 0.5."""
_SKEW_PER_SATURATION = 0.75
"""The most that unequal rates give while saturation is low. A star tree reaches it."""


def share_of_zeros(markers: Markers) -> float:
    return 1 - int(markers.ones.sum(dtype=np.int64)) / int(markers.sampled.sum(dtype=np.int64))


def shows_unequal_rates(markers: Markers, pi0: float) -> bool:
    saturation = pair_differences(markers).shares.max() / (2 * pi0 * (1 - pi0))
    is_confusable = saturation > _CONFUSABLE_SATURATION and min(pi0, 1 - pi0) < _BALANCED
    return not (is_confusable or _has_reference(markers, pi0) or _is_too_skewed(markers, pi0, saturation))


def _has_reference(markers: Markers, pi0: float) -> bool:
    """The model gives every species the same share of each allele. A reference, and its close kin, have only one."""
    sampled, ones = (counts.sum(axis=1, dtype=np.int64) for counts in (markers.sampled, markers.ones))
    rare, due = ones if pi0 > 0.5 else sampled - ones, sampled * min(pi0, 1 - pi0)
    return bool(np.any((rare < _REFERENCE_SHARE * due) & (due >= _TELLING_COPIES)))


def _is_too_skewed(markers: Markers, pi0: float, saturation: float) -> bool:
    """As many sites mutate from 0 as from 1, so polymorphic sites favour neither until second mutations are common."""
    sampled, ones = (counts.sum(axis=0, dtype=float) for counts in (markers.sampled, markers.ones))
    # Of three copies drawn at a site: the chance that they differ, and that of a lone 1 less that of a lone 0.
    mixed = 3 * ones * (sampled - ones) / (sampled * (sampled - 1)).clip(1) * (sampled > 2)
    skews = mixed * (sampled - 2 * ones) / (sampled - 2).clip(1)
    allowed = _SKEW_PER_SATURATION * saturation * abs(2 * pi0 - 1) * mixed.sum()
    return bool(abs(skews.sum()) > allowed + 4 * np.linalg.norm(skews))
