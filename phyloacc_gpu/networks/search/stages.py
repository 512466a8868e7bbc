"""The pieces of a search. Each depends only on the seed and on earlier stages, so it can run anywhere, or again."""

import dataclasses
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from phyloacc_gpu.networks.blocks import resampled
from phyloacc_gpu.networks.search.choice import CLOSE, choose
from phyloacc_gpu.networks.search.clock import landscape_of
from phyloacc_gpu.networks.search.dated import Dated, dated_from
from phyloacc_gpu.networks.search.explorer import Explorer
from phyloacc_gpu.networks.search.fit import FittedNetwork
from phyloacc_gpu.networks.search.landscape import Landscape
from phyloacc_gpu.networks.search.result import ranked

_BEAM, _CARRIED = 2, 8
"""How many networks of each size are grown, and how many beyond those reported pass to the next stage."""
_SPARE_FINALISTS = 3
_RESTART, _EXACT_RESTART, _REPLICATE = range(3)


@dataclass(frozen=True)
class Explored:
    """The best few networks of each size, and the keys of those that were climbed from, grown, or too costly.

    A bootstrap replicate also has the size that it chose.
    """

    fits: list[FittedNetwork]
    climbed: list[int]
    grown: list[int]
    skipped: list[int]
    chosen_size: int = 0

    def best(self, reticulations: int) -> list[FittedNetwork]:
        """Of the largest size up to this that has any."""
        size = max(fit.dated.reticulations for fit in self.fits if fit.dated.reticulations <= reticulations)
        return [fit for fit in self.fits if fit.dated.reticulations == size]

    def to_bytes(self) -> bytes:
        fits = [[dated.parents.tolist(), dated.values.tolist(), dated.key, *scores] for dated, *scores in self.fits]
        return json.dumps([fits, self.climbed, self.grown, self.skipped, self.chosen_size]).encode()

    @classmethod
    def from_bytes(cls, payload: bytes, names: tuple[str, ...]) -> "Explored":
        rows, *keys = json.loads(payload)
        fits = [
            FittedNetwork(Dated(names, np.array(row[0], np.int32), np.array(row[1]), row[2]), *row[3:]) for row in rows
        ]
        return cls(fits, *keys)


def _explored(explorer: Explorer, land: Landscape) -> Explored:
    sizes, count = range(land.settings.max_reticulations + 1), land.settings.networks + _CARRIED
    skipped = explorer.skipped | {key for key, fit in explorer.fits.items() if fit.loglik == -math.inf}
    fits = [fit for size in sizes for fit in explorer.best(count, size)]
    return Explored(fits, sorted(explorer.climbed), sorted(explorer.grown), sorted(skipped))


def _knowing(explorer: Explorer, earlier: Iterable[Explored]) -> Explorer:
    for explored in earlier:
        explorer.remember(explored.fits)
        explorer.climbed.update(explored.climbed)
        explorer.grown.update(explored.grown)
        explorer.skipped.update(explored.skipped)
    return explorer


def pooled(land: Landscape, earlier: Iterable[Explored]) -> Explored:
    return _explored(_knowing(land.explorer(exact=False), earlier), land)


def _starts(land: Landscape) -> list[Dated]:
    start = land.settings.start
    if start is None:
        return []
    # Its lengths may be in any unit.
    dated = dated_from(start.with_leaf_order(land.markers.species), land.theta)
    return [dated.with_root_height(land.tree().heights[-1])]


def ascent(land: Landscape, starts: Iterable[Dated] = ()) -> Explored:
    """On the proxy: from the distance tree, one reticulation at a time."""
    explorer = land.explorer(exact=False)
    explorer.climb(explorer.fit([land.tree()])[0])
    for fit in explorer.fit([*_starts(land), *starts]):
        explorer.climb(fit)
    explorer.settle(land.settings.max_reticulations, _BEAM)
    return _explored(explorer, land)


def restart(land: Landscape, earlier: Explored, number: int, exact: bool) -> Explored:
    """Anneals from the best network of some size, or a new tree, and then climbs and grows where `earlier` has not."""
    settings, explorer = land.settings, _knowing(land.explorer(exact), [earlier])
    random = np.random.default_rng([settings.seed, _EXACT_RESTART if exact else _RESTART, number])
    most = settings.max_reticulations
    size = most - number % (most + 1)
    start = earlier.best(size)[0].dated if size or exact else land.tree(random)
    current = explorer.climb(explorer.anneal(explorer.fit([start])[0], most, settings.steps, random))
    for _ in range(most - current.dated.reticulations):
        current = explorer.grow(current)
    return _explored(explorer, land)


def refinement(land: Landscape, on_proxy: Explored, size: int, theta: float) -> Explored:
    """Fits the proxy's best networks of one size to the likelihood itself, and climbs."""
    explorer = land.explorer(exact=True)
    starts = [fit.dated.with_theta(theta) for fit in on_proxy.best(size)[: land.shortlist]]
    explorer.climb(explorer.fit([*starts, *(start for start in _starts(land) if start.reticulations == size)])[0])
    return _explored(explorer, land)


def conclusion(land: Landscape, earlier: Explored) -> Explored:
    """Settles each size, looks around the best network for runners-up, and fits all that is reported closely."""
    settings, explorer = land.settings, _knowing(land.explorer(exact=True), [earlier])
    explorer.settle(settings.max_reticulations, _BEAM)

    def floor() -> float:
        best = explorer.best(settings.networks)
        return best[-1].loglik if len(best) == settings.networks else -math.inf

    for fit in explorer.best(settings.networks // 2 + 1):
        list(explorer.neighbours(fit.dated, floor(), math.inf))
    explorer.fit([fit.dated for fit in explorer.fits.values()], floor())
    explorer.settle(settings.max_reticulations, 1)

    found = _explored(explorer, land)
    finalists = ranked(found.fits, explorer.fitter.unit)[: settings.networks + _SPARE_FINALISTS]
    for own in map(found.best, range(settings.max_reticulations + 1)):
        finalists += [fit for fit in own if fit.loglik >= own[0].loglik - CLOSE * explorer.fitter.unit]
    fits = land.close_fits(list({fit.dated.key: fit.dated for fit in finalists}.values()))
    fits = sorted((fit for fit in fits if not fit.dated.has_unused_edge), key=lambda fit: -fit.loglik)
    return dataclasses.replace(found, fits=fits)


def replicate(land: Landscape, final: Explored, number: int) -> Explored:
    """The best network of each size on resampled sites: a search without restarts, which also tries the data's best."""
    settings, sizes = land.settings, range(land.settings.max_reticulations + 1)
    random = np.random.default_rng([settings.seed, _REPLICATE, number])
    markers = resampled(land.markers, land.blocks, settings.block_sites, random)
    own = landscape_of(markers, land.model, dataclasses.replace(settings, start=None), land.device)
    originals = [final.best(size)[0].dated for size in sizes]
    found = ascent(own, originals)
    if own.has_proxy:
        explorer = own.explorer(exact=True)
        for size, original in enumerate(originals):
            starts = [fit.dated.with_theta(original.theta) for fit in found.best(size)[: land.shortlist]]
            explorer.climb(explorer.fit([*starts, original], margin=0)[0])
        found = _explored(explorer, own)
    fits = [found.best(size)[0] for size in sizes]
    return Explored(fits, [], [], found.skipped, choose(own, fits)[0])
