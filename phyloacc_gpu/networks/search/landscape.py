"""The distances of one data set, ready to explore."""

import logging
import time
from collections.abc import Sequence

import numpy as np

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.device import Device
from phyloacc_gpu.networks.blocks import genome_blocks
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.relaxed.fit import SATURATION_RANGE, RelaxedFitter
from phyloacc_gpu.networks.relaxed.mixing import mixing_of
from phyloacc_gpu.networks.relaxed.observed import Contrasts, Observed
from phyloacc_gpu.networks.relaxed.ranking import relaxed_ranking
from phyloacc_gpu.networks.search.dated import Dated, is_rooted_on, upgma
from phyloacc_gpu.networks.search.explorer import Explorer
from phyloacc_gpu.networks.search.fit import FINE, AnyFitter, FittedNetwork
from phyloacc_gpu.networks.search.settings import SearchSettings

log = logging.getLogger(__name__)

_REPORT_SECONDS = 15
_ROOT_HEIGHT, _NOMINAL_THETA = 0.5, 0.01
"""The largest distance is 1. The fit has no theta, but the moves take their smallest step from one."""
_WIDTH, _AT_ONCE, _RESTARTS, _MANY_SPECIES = 6, 4, 4, 50
_MIXING_WEIGHT = 8.0
"""The log odds that a species is a hybrid rise by this for each unit of its mixing."""


class Landscape:
    """`exact` fits what was asked for, and `proxy` a cheaper stand-in. Here both are `relaxed`."""

    def __init__(self, markers: Markers, model: MarkerModel, settings: SearchSettings, device: Device | None) -> None:
        self.markers, self.model, self.settings, self.device = markers, model, settings, device
        self.outgroup = frozenset(map(markers.species.index, settings.outgroup))
        self.blocks = genome_blocks(markers)
        self.observed = Observed(markers, model, self.blocks)
        rough_tree = upgma(markers.species, self.observed.distances / 2, self.outgroup, _NOMINAL_THETA)
        contrasts = Contrasts(self.observed, rough_tree.parents[:, 0].tolist())
        saturation = 0 if model.polymorphic_only else self.observed.largest * (model.u + model.v)
        odds = _hybrid_odds(mixing_of(markers, self.observed.largest * self.observed.distances))
        self.relaxed = RelaxedFitter(contrasts, float(np.clip(saturation, *SATURATION_RANGE)), odds)
        self.exact: AnyFitter = self.relaxed
        self.proxy: AnyFitter = self.relaxed
        self.theta, self.shortlist, self.exact_restarts = _NOMINAL_THETA, 0, 0
        self.restarts = _RESTARTS if len(markers.species) <= _MANY_SPECIES else 0
        self._reported = time.monotonic()

    @property
    def has_proxy(self) -> bool:
        return self.exact is not self.proxy

    @property
    def bytes_per_process(self) -> int:
        """Roughly: the program, the markers with a resample, and a few arrays of edges by pairs of species."""
        return 300_000_000 + 8 * self.markers.ones.size + 100 * len(self.markers.species) ** 3

    def tree(self, random: np.random.Generator | None = None) -> Dated:
        """By UPGMA. With `random`, the distances first get about twice their sampling noise."""
        errors = self.observed.errors
        noise = 0 if random is None else np.tensordot(random.normal(0, 2, len(errors)), errors, 1)
        return upgma(self.markers.species, np.abs(self.observed.distances + noise) / 2, self.outgroup, self.theta)

    def for_relaxed(self, dated: Dated) -> Dated:
        """A network of `exact`, in the units of `relaxed`."""
        return dated.with_values(np.append(dated.with_root_height(_ROOT_HEIGHT).values[:-1], _NOMINAL_THETA))

    def allows(self, dated: Dated) -> bool:
        return not self.outgroup or is_rooted_on(dated, self.outgroup)

    def explorer(self, exact: bool) -> Explorer:
        return self.explorer_of(self.relaxed)

    def explorer_of(self, fitter: RelaxedFitter) -> Explorer:
        self._reported = time.monotonic()  # so that only a long exploration reports
        return Explorer(
            fitter, lambda dated: relaxed_ranking(dated, fitter), self.allows, self._tick, _WIDTH, at_once=_AT_ONCE
        )

    def close_fits(self, starts: Sequence[Dated]) -> list[FittedNetwork]:
        """Distances hardly tell a reticulation's height, and the clock's prior can peak at both ends of its range."""
        fits = []
        for fit in self.relaxed.fit(starts, tolerance=FINE):
            for hybrid in fit.dated.network.reticulations:
                ends = self.relaxed.fit(_at_either_end(fit.dated, hybrid), fit.loglik, tolerance=FINE)
                fit = max(fit, *ends, key=lambda own: own.loglik)
            fits.append(fit)
        return fits

    def _tick(self, explorer: Explorer) -> None:
        if time.monotonic() - self._reported > _REPORT_SECONDS and (best := explorer.best(1)):
            self._reported = time.monotonic()
            size, count = best[0].dated.reticulations, len(explorer.fits)
            log.info("  Still at work: %s topologies fitted, and the best has %d reticulations", f"{count:,}", size)


def _at_either_end(dated: Dated, hybrid: int) -> list[Dated]:
    """With this reticulation as low as its child, and as high as its lower parent."""
    heights, is_moved = dated.heights, np.arange(len(dated.values)) == hybrid - len(dated.names)
    ends = heights[(dated.parents == hybrid).any(axis=1)].item(), heights[dated.parents[hybrid]].min()
    return [dated.with_values(np.where(is_moved, end, dated.values)) for end in ends]


def _hybrid_odds(mixing: Doubles) -> Doubles:
    """As logarithms, against the most mixed species. One that shows no polymorphism is taken to be typical."""
    if np.isnan(mixing).all():
        return np.zeros(len(mixing))
    return _MIXING_WEIGHT * (np.nan_to_num(mixing, nan=np.nanmedian(mixing)) - float(np.nanmax(mixing)))
