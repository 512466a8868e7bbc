"""Whether the shares of the two alleles tell of mutation rates, or only of how the alleles were named.

If 0 stands for the reference, major or ancestral allele, its share passes for very unequal rates, and for a root so
high that the markers are saturated. With pi0 = 0.5 the names do not matter, and rates that are truly unequal cost only
some height. So the share is taken for pi0 only where naming cannot explain it.
"""

import numpy as np

from phyloacc_gpu.networks.differences import Differences, pair_differences
from phyloacc_gpu.networks.markers import Markers
from phyloacc_gpu.networks.network import Floats

_BALANCED = 0.25
"""Naming makes an allele rarer than this, unless the reference is very distant."""
_REFERENCE_SHARE, _TELLING_COPIES = 0.25, 50
_CONFUSABLE_SATURATION = 0.45
"""One population's ancestral alleles look exactly like unequal rates with a saturation of 0.5."""
_SKEW_PER_SATURATION = 0.75
"""The most that unequal rates give while saturation is low. A star tree reaches it."""
_MOST_SPECIES, _MOST_SITES = 20, 100_000
_RESOLVED, _TELLING_CORRELATION, _TELLING_SITES = 0.4, 0.1, 15


def share_of_zeros(markers: Markers) -> float:
    return 1 - int(markers.ones.sum(dtype=np.int64)) / int(markers.sampled.sum(dtype=np.int64))


def shows_unequal_rates(markers: Markers, pi0: float) -> bool:
    differences = pair_differences(markers)
    saturation = differences.shares.max() / (2 * pi0 * (1 - pi0))
    is_confusable = saturation > _CONFUSABLE_SATURATION and min(pi0, 1 - pi0) < _BALANCED
    if is_confusable and not (_has_even_shares(markers, differences) and _loses_rare_alleles(markers, pi0)):
        return False
    return not (_has_reference(markers, pi0) or _is_too_skewed(markers, pi0, saturation))


def _has_even_shares(markers: Markers, differences: Differences) -> bool:
    """Within four standard errors. A reference that is nearer to some species gives them more of its allele."""
    has_data = markers.sampled.any(axis=1)
    shares = markers.ones.sum(axis=1) / markers.sampled.sum(axis=1).clip(1)
    errors = np.sqrt((differences.mismatches + 1) / differences.stride) / differences.sites.clip(1)
    return bool(np.all((shares[:, None] - shares < 4 * errors)[np.ix_(has_data, has_data)]))


def _loses_rare_alleles(markers: Markers, pi0: float) -> bool:
    """Unequal rates soon take a rare allele from one of two sisters, and a derived allele stays in both.

    For sisters a and b and a distant c, the scaled third moment is about sqrt(r_ab r_ac r_bc) under the first, where r
    is a correlation, and r_ac under the second. Incomplete sorting also parts sisters, so a radiation shows nothing.
    """
    steps = -(-len(markers.species) // _MOST_SPECIES), -(-markers.sites // _MOST_SITES)
    sampled, ones = (counts[:: steps[0], :: steps[1]] for counts in (markers.sampled, markers.ones))
    present = (sampled > 0).astype(float)
    centred = present * (ones / sampled.clip(1) - (1 - pi0))
    variance = pi0 * (1 - pi0)
    third_moment_of_one_copy = variance * (2 * pi0 - 1)

    covariances = centred @ centred.T / (present @ present.T).clip(1)
    r = (covariances / variance).clip(0)
    # From here on, the axes are a, b and c.
    sites = _triple_products(present)
    observed = _triple_products(centred) / sites.clip(1) / third_moment_of_one_copy
    r_sisters = r[:, :, None]
    r_distant = np.sqrt(r[:, None] * r)  # the geometric mean of r_ac and r_bc
    under_unequal_rates = r_distant * np.sqrt(r_sisters)
    lift_by_naming = r_distant * (1 - np.sqrt(r_sisters.clip(max=1)))
    lift_observed = observed - under_unequal_rates

    are_two_species = ~np.eye(len(r), dtype=bool)[:, :, None]
    are_sisters = 1 - r_sisters < _RESOLVED * (1 - r_distant)
    tells = are_two_species & are_sisters & (r_distant > _TELLING_CORRELATION)
    sites_with_rare_allele = sites * min(pi0, 1 - pi0)
    by_naming = (lift_by_naming * sites_with_rare_allele)[tells].sum()
    found = (lift_observed * sites_with_rare_allele)[tells].sum()
    return bool(by_naming > _TELLING_SITES * tells.sum() and abs(found) < by_naming / 2)


def _triple_products(rows: Floats) -> Floats:
    """[a, b, c]: the sum over sites of the product of three rows."""
    return np.stack([(row * rows) @ rows.T for row in rows])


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
