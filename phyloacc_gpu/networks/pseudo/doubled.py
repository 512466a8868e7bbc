"""Triples of two gene copies from one species and one from another.

They are no part of the pseudo-likelihood's sum as such. They let its cheap stand-in see the diversity within species,
which determines theta and betrays recent hybrids. The two copies from a differ with the chance 2 pq (1 - F(a, a)). The
copy from b alone differs with the chance 2 pq (1 - F(a, b)), less half of that.
"""

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.networks.markers import Markers
from phyloacc_gpu.networks.pseudo.arithmetic import SMALLEST_PROBABILITY

_SITES_AT_ONCE = 10_000


def doubled_counts(markers: Markers) -> Doubles:
    """[pattern, a, b]: the sites at which the three copies would be alike, b's alone would differ, or a's would."""
    counts = np.zeros((3, len(markers.species), len(markers.species)))
    for part in markers.parts(_SITES_AT_ONCE):
        sampled, ones = part.sampled.astype(float), part.ones.astype(float)
        alleles = np.stack([sampled - ones, ones])
        one, two = alleles / sampled.clip(1), alleles * (alleles - 1) / (sampled * (sampled - 1)).clip(1)
        counts[0] += two[0] @ one[0].T + two[1] @ one[1].T
        counts[1] += two[0] @ one[1].T + two[1] @ one[0].T
        counts[2] += ((sampled > 1) - two.sum(axis=0)).clip(0) @ one.sum(axis=0).T
    # The pseudo-likelihood meets each pair of species once for every third.
    return counts * (1 - np.eye(len(markers.species))) * (len(markers.species) - 2) / 2


@entry_point
def doubled_triples(f: Doubles, q: float, conditioned: bool, counts: Doubles, by_f: Doubles) -> float:
    """Their log-likelihood. Its slopes are added to the upper half of `by_f`."""
    total, pq = 0.0, q * (1 - q)
    for a in range(counts.shape[1]):
        for b in range(counts.shape[1]):
            alike, apart, within = counts[0, a, b], counts[1, a, b], counts[2, a, b]
            of_within = max(2 * pq * (1 - f[a, a]), SMALLEST_PROBABILITY)
            of_apart = max(2 * pq * (1 - f[a, b]) - of_within / 2, SMALLEST_PROBABILITY)
            count, sign = (-apart - within, 1) if conditioned else (alike, -1)
            rest = (not conditioned) + sign * (of_apart + of_within)
            total += count * np.log(rest) + apart * np.log(of_apart) + within * np.log(of_within)
            by_apart, by_within = sign * count / rest + apart / of_apart, sign * count / rest + within / of_within
            by_f[min(a, b), max(a, b)] -= 2 * pq * by_apart
            by_f[a, a] += pq * (by_apart - 2 * by_within)
    return total
