"""Whether markers were filtered to polymorphic sites.

Such files often hold some constant sites after all, once individuals are dropped or calls are masked. Conditioning on
polymorphism is right for any number of them, and where it was not needed it only costs precision.
"""

import numpy as np

from phyloacc_gpu.networks.differences import pair_differences
from phyloacc_gpu.networks.genotypes import Coding, is_polymorphic
from phyloacc_gpu.networks.markers import Markers

FEWEST_SITES = 20
"""Fewer polymorphic sites show nothing, and are scored as they stand."""
FEW_CONSTANT, MOSTLY_CONSTANT = 0.02, 0.9
_SHORTFALL, _SHORTFALL_OF_DNA = 2, 5
"""Unfiltered DNA can seem 3 times short, since two in three second mutations make a third base, and lose the site."""


def is_filtered(individuals: Markers, coding: Coding) -> bool:
    """`individuals` has a row for each. A VCF of variants alone keeps the sites at which every call is ALT."""
    polymorphic, has_data = int(is_polymorphic(individuals).sum()), individuals.sampled.any(axis=0)
    constant = int(has_data.sum()) - polymorphic
    telling = int(np.sum(has_data & ~individuals.ones.any(axis=0))) if coding == "vcf" else constant
    if polymorphic < FEWEST_SITES or telling >= MOSTLY_CONSTANT * (telling + polymorphic):
        return False
    if telling < FEW_CONSTANT * (telling + polymorphic):
        return True
    return _fewest_constant(individuals) > (_SHORTFALL_OF_DNA if coding == "dna" else _SHORTFALL) * _at_most(constant)


def _fewest_constant(individuals: Markers) -> float:
    """That unfiltered data would have, by capture and recapture. Mutations private to i and to j are independent, so

        constant sites x sites where i and j alone differ  =  sites where i alone does x sites where j alone does.

    Relatives also share mutations, and rates vary among sites, but both only raise the left side. So it is summed over
    the more distant half of the pairs.
    """
    markers = individuals.at_sites(is_polymorphic(individuals))
    alone, together = np.zeros(len(markers.species)), np.zeros((len(markers.species),) * 2)
    for carries in (markers.ones > 0, markers.ones < markers.sampled):
        carriers = carries.sum(axis=0)
        of_two = carries[:, carriers == 2].astype(np.float32)
        alone += carries[:, carriers == 1].sum(axis=1)
        together += of_two @ of_two.T
    pairs = np.triu_indices(len(alone), 1)
    distances = pair_differences(markers).shares[pairs]
    is_far = distances >= np.median(distances)
    return float(np.outer(alone, alone)[pairs][is_far].sum()) / _at_most(together[pairs][is_far].sum())


def _at_most(count: float) -> float:
    """Three standard errors above a Poisson count."""
    return float((np.sqrt(count) + 1.5) ** 2)
