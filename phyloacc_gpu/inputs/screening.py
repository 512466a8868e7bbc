"""From a locus's codes to its bases, its statistics, its mode, and any reason to skip it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.inputs.options import InputOptions
from phyloacc_gpu.model.concordance import draw_quartets, site_concordance
from phyloacc_gpu.model.locus import LOWER_CASE, MISSING, Locus
from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.model.statistics import Counts, count_codes


class Statistics(NamedTuple):
    """docs/screening.md defines these. What is undefined is NaN."""

    sites: int
    species: int
    target_species: int
    deleted_species: int
    variable_sites: int
    informative_sites: int
    gc_share: float
    gap_share: float
    missing_share: float
    gappy_column_share: float
    gappy_species_share: float
    mean_scf: float
    low_scf_share: float


@dataclass(frozen=True)
class Screened:
    locus: Locus
    statistics: Statistics
    scf: NDArray[np.float64]
    skip: str | None
    mode: str


class Screen:
    def __init__(self, options: InputOptions, species: SpeciesTree) -> None:
        self._options = options
        self._is_target = species.clades([*options.targets, *options.target_branches], "species.targets")[species.tips]
        self._is_conserved = ~self._is_target & ~species.clades(options.outgroup, "species.outgroup")[species.tips]
        self._quartets = draw_quartets(species, options.routing.quartets, options.seed)

    def __call__(self, name: str, codes: NDArray[np.uint8], fault: str | None = None) -> Screened:
        """`fault` is why the locus could not be read, if so."""
        options = self._options
        if options.softmask:
            codes[codes >= LOWER_CASE] = MISSING
        counts = count_codes(codes)
        if options.filters.trim_columns is not None:
            codes = np.compress(counts.unknown_by_site / len(codes) <= options.filters.trim_columns, codes, axis=1)
            counts = count_codes(codes)
        tips, sites = codes.shape
        deleted = counts.gaps_by_tip / max(sites, 1) > options.deleted_share
        locus = Locus(name, codes & np.uint8(MISSING), deleted)
        scf = site_concordance(locus.bases, self._quartets)
        defined = scf[scf >= 0]
        statistics = Statistics(
            sites,
            counts.species,
            int(np.count_nonzero(counts.unknown_by_tip[self._is_target] < sites)),
            int(np.count_nonzero(deleted)),
            counts.variable_sites,
            counts.informative_sites,
            _share(counts.g_or_c, counts.single_bases),
            _share(counts.gaps, codes.size),
            _share(counts.unknown, codes.size),
            _share(counts.gappy_columns, sites),
            counts.gappy_species / tips,
            _share(math.fsum(defined.tolist()), len(defined)),
            _share(int(np.count_nonzero(defined < options.routing.scf_cutoff)), len(defined)),
        )
        skip = fault or self._reason_to_skip(statistics, counts, deleted)
        return Screened(locus, statistics, scf, skip, self._mode(statistics))

    def _reason_to_skip(self, statistics: Statistics, counts: Counts, deleted: NDArray[np.bool_]) -> str | None:
        filters = self._options.filters
        if counts.invalid:
            return "invalid_character"
        if not statistics.species:
            return "no_data"
        if statistics.sites < filters.min_sites:
            return "too_short"
        if statistics.species < filters.min_species:
            return "too_few_species"
        if statistics.informative_sites < filters.min_informative_sites:
            return "uninformative"
        if filters.gappy_columns is not None and statistics.gappy_column_share >= filters.gappy_columns:
            return "gappy_columns"
        if filters.gappy_species is not None and statistics.gappy_species_share >= filters.gappy_species:
            return "gappy_species"
        if filters.conserved_deleted is not None:
            conserved = deleted[self._is_conserved]
            if _share(int(conserved.sum()), len(conserved)) > filters.conserved_deleted:
                return "conserved_deleted"
        return None

    def _mode(self, statistics: Statistics) -> str:
        """A comparison with NaN is false, so a locus without an sCF takes `st`."""
        routing = self._options.routing
        if self._options.mode != "adaptive":
            return self._options.mode
        if routing.low_share is None:
            return "gt" if statistics.mean_scf < routing.scf_cutoff else "st"
        return "gt" if statistics.low_scf_share >= routing.low_share else "st"


def _share(part: float, whole: int) -> float:
    return part / whole if whole else math.nan
