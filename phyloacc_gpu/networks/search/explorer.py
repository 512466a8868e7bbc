"""Hill climbing and annealing over topologies, each of which is fitted before it is judged."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from phyloacc_gpu.networks.search.dated import Dated
from phyloacc_gpu.networks.search.fit import AnyFitter, FittedNetwork
from phyloacc_gpu.networks.search.moves import Move, Surroundings, apply
from phyloacc_gpu.networks.search.ranking import Ranking
from phyloacc_gpu.networks.search.tidying import clades_hash

_BATCH = 64
_RANKINGS_KEPT = 8
"""A climb returns to the same smaller networks as it moves each reticulation."""
_NOTICEABLE = 0.01
_HOT, _COLD = 10.0, 0.5
"""Temperatures, like all differences here, in the fitter's units."""
_DELETION_CHANCE = 0.2
_MOVE_WEIGHTS = {"slide": 4, "regraft": 2, "far": 1, "swap": 1, "turn": 4, "delete": 2, "add": 6, "guess": 2}


class Explorer:
    """Remembers every topology's fit. It fits `width` ranked moves of a kind, of those that `allows` lets pass.

    A `proxy` fits a cheaper likelihood, and chooses `shortlist` of each batch. A fitter that gains nothing from large
    batches takes slides `at_once` at a time, so that a climb can move on before it has fitted them all.
    """

    def __init__(
        self,
        fitter: AnyFitter,
        ranking: Callable[[Dated], Ranking],
        allows: Callable[[Dated], bool],
        tick: Callable[["Explorer"], None],
        width: int,
        proxy: "Explorer | None" = None,
        shortlist: int = 0,
        at_once: int = 0,
    ) -> None:
        self.fitter, self._proxy, self._tick = fitter, proxy, tick
        self._ranking = functools.lru_cache(_RANKINGS_KEPT)(ranking)
        self._allows, self._width, self._shortlist, self._at_once = allows, width, shortlist, at_once
        self._last_gains: dict[int, float] = {}
        self.fits: dict[int, FittedNetwork] = {}
        self.climbed: set[int] = set()
        self.grown: set[int] = set()
        self.skipped: set[int] = set()

    def remember(self, fits: Iterable[FittedNetwork]) -> None:
        for fit in fits:
            if fit.dated.key not in self.fits or fit.loglik >= self.fits[fit.dated.key].loglik:
                self.fits[fit.dated.key] = fit

    def best(self, count: int, reticulations: int | None = None) -> list[FittedNetwork]:
        """A network that sends no genes down some edge is a smaller one in disguise, and is left out."""
        fits = [fit for fit in self.fits.values() if reticulations in (None, fit.dated.reticulations)]
        fits = sorted((fit for fit in fits if fit.loglik > -math.inf), key=lambda fit: -fit.loglik)
        return list(itertools.islice((fit for fit in fits if not fit.dated.has_unused_edge), count))

    def fit(self, starts: Iterable[Dated], floor: float = -math.inf, margin: float = math.inf) -> list[FittedNetwork]:
        """Best first. A topology is fitted again only if it was given up, and could still reach `floor`."""
        by_key = {start.key: start for start in starts}
        known = [self.fits[key] for key in by_key if key in self.fits]
        floor = max([floor, *(fit.loglik - margin for fit in known)])
        waiting = [start for key, start in by_key.items() if key not in self.fits]
        waiting += [fit.dated for fit in known if fit.promise > max(floor, fit.loglik)]
        for first in range(0, len(waiting), _BATCH):
            self.remember(self.fitter.fit(waiting[first : first + _BATCH], floor, margin))
            self._tick(self)
        return sorted((self.fits[key] for key in by_key), key=lambda fit: -fit.loglik)

    def _results(self, dated: Dated, moves: Iterable[Move], count: int) -> list[tuple[Move, Dated]]:
        """The first `count` that are distinct."""
        results: dict[int, tuple[Move, Dated]] = {}
        for move in moves:
            if (result := apply(move, dated)) and result.key != dated.key and self._allows(result):
                results.setdefault(result.key, (move, result))
                if len(results) == count:
                    break
        return list(results.values())

    def try_moves(
        self, dated: Dated, moves: Iterable[Move], count: int, floor: float, margin: float
    ) -> list[FittedNetwork]:
        """Fits the first `count` distinct results."""
        results = self._results(dated, moves, count)
        starts = {result.key: result for _, result in results}
        if self._proxy and len(results) > self._shortlist:
            chosen = [move for move, _ in results]
            on_proxy = self._proxy.try_moves(self._twin(dated), chosen, count, -math.inf, math.inf)
            starts = {fit.dated.key: starts[fit.dated.key] for fit in on_proxy[: self._shortlist]}
        return self.fit(starts.values(), floor, margin)

    def _slides(self, dated: Dated, around: Surroundings, floor: float, margin: float) -> Iterator[list[FittedNetwork]]:
        """One that lost much from an earlier network will probably lose again, so it comes last."""
        moves, count = around.turns() + around.slides(), 2 * self._width + 12 * dated.reticulations
        if not self._at_once:
            yield self.try_moves(dated, moves, count, floor, margin)
            return
        results, leaves = [result for _, result in self._results(dated, moves, count)], len(dated.names)
        before = clades_hash(dated.parents, leaves)
        changes = {result.key: clades_hash(result.parents, leaves) - before for result in results}
        hopeful = sorted(results, key=lambda result: -self._last_gains.get(changes[result.key], 0.0))
        for first in range(0, len(hopeful), self._at_once):
            fits = self.fit(hopeful[first : first + self._at_once], floor, margin)
            self._last_gains |= {changes[fit.dated.key]: fit.loglik - floor for fit in fits}
            yield fits

    def _twin(self, dated: Dated) -> Dated:
        """The same nodes, with the parameters that suit the proxy."""
        return self._proxy.fitter.fit([dated])[0].dated if self._proxy else dated

    def additions(self, dated: Dated, floor: float, margin: float, count: int) -> list[FittedNetwork]:
        return self.try_moves(dated, self._ranking(self._twin(dated)).additions(), count, floor, margin)

    def neighbours(self, dated: Dated, floor: float, margin: float) -> Iterator[list[FittedNetwork]]:
        """Batches with as many reticulations as `dated`, the cheapest and likeliest first."""
        around = Surroundings(dated)
        yield from self._slides(dated, around, floor, margin)
        yield self.try_moves(
            dated, self._ranking(self._twin(dated)).regrafts(around.movable), self._width, floor, margin
        )
        for smaller in self.try_moves(dated, around.deletions(), 2 * dated.reticulations, -math.inf, math.inf):
            yield self.additions(smaller.dated, floor, margin, self._width // 2)

    def climb(self, current: FittedNetwork) -> FittedNetwork:
        while current.dated.key not in self.climbed:
            self.climbed.add(current.dated.key)
            floor = current.loglik + _NOTICEABLE * self.fitter.unit
            for batch in self.neighbours(current.dated, floor, 0):
                if batch and batch[0].loglik > floor:
                    current = batch[0]
                    break
        return current

    def grow(self, current: FittedNetwork, starts: int = 1) -> FittedNetwork:
        """Adds a reticulation, and climbs from the best few places for it. Returns `current` if there is no place."""
        self.grown.add(current.dated.key)
        added = self.additions(current.dated, -math.inf, math.inf if starts > 1 else 0, 2 * self._width)
        return max(map(self.climb, added[:starts]), key=lambda fit: fit.loglik, default=current)

    def settle(self, most: int, beam: int) -> None:
        """Until the best network of each size has been climbed from, and the best `beam` have been grown."""
        size = 0
        while size <= most:
            best = self.best(beam, size)
            ungrown = [fit for fit in best if size < most and fit.dated.key not in self.grown]
            if best and best[0].dated.key not in self.climbed:
                self.climb(self.fit([best[0].dated])[0])
                size = max(size - 1, 0)
            elif ungrown:
                self.grow(ungrown[0], beam if ungrown[0] is best[0] else 1)
                size = 0
            else:
                size += 1

    def anneal(self, current: FittedNetwork, most: int, steps: int, random: np.random.Generator) -> FittedNetwork:
        """Returns the last state. The threshold is drawn before the fit, so a hopeless proposal is given up early."""
        proposals = None
        for temperature in np.geomspace(_HOT, _COLD, steps) * self.fitter.unit:
            proposals = proposals or _Proposals(current.dated, most, lambda dated: self._ranking(self._twin(dated)))
            kind, move = proposals.draw(random)
            is_forced = kind == "delete" and random.random() < _DELETION_CHANCE
            floor = -math.inf if is_forced else current.loglik - temperature * random.exponential()
            for fit in self.try_moves(current.dated, [move] if move else [], 1, floor, math.inf):
                if fit.loglik > floor:
                    current, proposals = fit, None
        return current


class _Proposals:
    """Random moves from one network. Where moves are ranked, those near the top are likelier."""

    def __init__(self, dated: Dated, most: int, ranking: Callable[[Dated], Ranking]) -> None:
        self._dated, self._ranking, self._around = dated, ranking, Surroundings(dated)
        barred = ["add", "guess"] * (dated.reticulations >= most) + ["turn", "delete"] * (dated.reticulations == 0)
        self._kinds = [kind for kind, weight in _MOVE_WEIGHTS.items() if kind not in barred for _ in range(weight)]
        self._lists: dict[str, list[Move]] = {}

    def draw(self, random: np.random.Generator) -> tuple[str, Move | None]:
        kind = self._kinds[random.integers(len(self._kinds))]
        if kind in ("far", "swap"):
            return kind, self._around.random_regraft(random, swap=kind == "swap")
        if kind == "guess":
            return kind, self._around.random_addition(random)._replace(is_recent=random.random() < 0.5)
        if kind not in self._lists:
            self._lists[kind] = self._list(kind)
        moves, bias = self._lists[kind], 1 if kind in ("turn", "delete") else 2
        return kind, moves[int(len(moves) * random.random() ** bias)] if moves else None

    def _list(self, kind: str) -> list[Move]:
        if kind in ("add", "regraft"):
            ranking = self._ranking(self._dated)
            ranked = ranking.additions() if kind == "add" else ranking.regrafts(self._around.movable)
            return list(itertools.islice(ranked, _BATCH))
        return {"slide": self._around.slides, "turn": self._around.turns, "delete": self._around.deletions}[kind]()
