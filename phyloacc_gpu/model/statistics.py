"""What alignments hold, counted before any model is fitted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.model.locus import GAP, INVALID, MISSING

TOTALS = np.dtype(
    [
        (name, "i8")
        for name in ("single_bases", "g_or_c", "invalid", "variable_sites", "informative_sites", "gappy_columns")
    ]
)
"""Variable and informative sites, and G or C, are counted among single bases. A column is gappy if half is gaps."""


class Counts(NamedTuple):
    """`unknown` includes the gaps."""

    gaps: NDArray[np.int32]  # by locus and tip
    unknown: NDArray[np.int32]
    unknown_by_site: NDArray[np.int32]
    totals: NDArray[np.void]  # by locus


def count_codes(codes: NDArray[np.uint8], starts: NDArray[np.int64]) -> Counts:
    """`codes` has a row for each site, and a locus's sites begin at its entry in `starts`."""
    loci, tips = len(starts) - 1, codes.shape[1]
    gaps, unknown = np.zeros((2, loci, tips), np.int32)
    counts = Counts(gaps, unknown, np.zeros(len(codes), np.int32), np.zeros(loci, TOTALS))
    _count(codes, starts, counts)
    return counts


@entry_point
def _count(codes: NDArray[np.uint8], starts: NDArray[np.int64], counts: Counts) -> None:
    tips = codes.shape[1]
    for locus in range(len(starts) - 1):
        totals, gaps_by_tip, unknown_by_tip = counts.totals[locus], counts.gaps[locus], counts.unknown[locus]
        for site in range(starts[locus], starts[locus + 1]):
            column = codes[site]
            a = c = g = t = gaps = unknown = invalid = 0
            for tip in range(tips):
                is_gap, bases = column[tip] == GAP, column[tip] & MISSING
                a, c, g, t = a + (bases == 1), c + (bases == 2), g + (bases == 4), t + (bases == 8)
                gaps, unknown, invalid = gaps + is_gap, unknown + (bases == MISSING), invalid + (bases == INVALID)
                gaps_by_tip[tip] += is_gap
                unknown_by_tip[tip] += bases == MISSING
            counts.unknown_by_site[site] = unknown
            totals.single_bases += a + c + g + t
            totals.g_or_c += c + g
            totals.invalid += invalid
            totals.variable_sites += int(a > 0) + int(c > 0) + int(g > 0) + int(t > 0) > 1
            totals.informative_sites += int(a > 1) + int(c > 1) + int(g > 1) + int(t > 1) > 1
            totals.gappy_columns += 2 * gaps >= tips
