"""What an alignment holds, counted before any model is fitted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.model.locus import GAP, INVALID, MISSING


class Counts(NamedTuple):
    """Variable and informative sites, and G or C, are counted among single bases. `unknown` includes the gaps."""

    gaps_by_tip: NDArray[np.int32]
    unknown_by_tip: NDArray[np.int32]
    unknown_by_site: NDArray[np.int32]
    gaps: int
    unknown: int
    single_bases: int
    g_or_c: int
    invalid: int
    species: int
    variable_sites: int
    informative_sites: int
    gappy_columns: int
    gappy_species: int


@entry_point
def count_codes(codes: NDArray[np.uint8]) -> Counts:
    """A column is gappy if half of it is gaps, and a species if half of it is unknown."""
    tips, sites = codes.shape
    gaps_by_tip, unknown_by_tip = np.zeros(tips, np.int32), np.zeros(tips, np.int32)
    gaps_by_site, unknown_by_site = np.zeros(sites, np.int32), np.zeros(sites, np.int32)
    once, twice = np.zeros(sites, np.uint8), np.zeros(sites, np.uint8)
    all_gaps = all_unknown = single_bases = g_or_c = invalid = species = gappy_species = 0
    for tip in range(tips):
        gaps = unknown = 0
        for site in range(sites):
            bases = codes[tip, site] & MISSING
            single = bases if bases & (bases - 1) == 0 else 0
            twice[site] |= once[site] & single
            once[site] |= single
            gaps_by_site[site] += codes[tip, site] == GAP
            unknown_by_site[site] += bases == MISSING
            gaps += codes[tip, site] == GAP
            unknown += bases == MISSING
            single_bases += single != 0
            g_or_c += single & 0b0110 != 0
            invalid += bases == INVALID
        gaps_by_tip[tip], unknown_by_tip[tip] = gaps, unknown
        all_gaps += gaps
        all_unknown += unknown
        species += unknown < sites
        gappy_species += 2 * unknown >= sites
    variable = informative = gappy_columns = 0
    for site in range(sites):
        variable += once[site] & (once[site] - 1) != 0
        informative += twice[site] & (twice[site] - 1) != 0
        gappy_columns += 2 * gaps_by_site[site] >= tips
    totals = (all_gaps, all_unknown, single_bases, g_or_c, invalid, species, variable, informative)
    return Counts(gaps_by_tip, unknown_by_tip, unknown_by_site, *totals, gappy_columns, gappy_species)
