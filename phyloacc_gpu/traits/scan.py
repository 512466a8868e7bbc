"""A trait and its controls against all loci, a block of loci at a time."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from phyloacc_gpu.common.device import Device
from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.common.threads import mapped_ahead
from phyloacc_gpu.traits.genes import GeneTotals
from phyloacc_gpu.traits.history import LEAST_CHANGE, REAL, History
from phyloacc_gpu.traits.known_tree import Array
from phyloacc_gpu.traits.null import Null, levels_of, share_as_high, standardised
from phyloacc_gpu.traits.product import CudaProduct, Product

_CERTAIN = 255
_SUMS_AT_A_TIME = 2**18
"""So many stay in a core's cache. A GPU takes more."""
_SUMS_A_LAUNCH = 2**23


class Signal(NamedTuple):
    """A block of loci. Those that are tested but not among `loci` have no trace of acceleration."""

    tested: NDArray[np.int64]
    loci: NDArray[np.int64]
    chances: NDArray[np.uint8]


def signal_of(loci: NDArray[np.int64], accelerated: NDArray[np.float32], log_bf3: Array) -> Signal:
    """`accelerated` is per locus and branch, if M2 holds. It is weighed by M2's chance against M0, from even odds.

    A byte holds such a chance as finely as a few hundred draws tell it.
    """
    chances = accelerated * scipy.special.expit(log_bf3)[:, None]
    is_tested = ~np.isnan(chances).any(axis=1)
    tested, steps = loci[is_tested], np.rint(chances[is_tested] * _CERTAIN).astype(np.uint8)
    has_trace = steps.any(axis=1)
    return Signal(tested, tested[has_trace], steps[has_trace])


class _Scored(NamedTuple):
    loci: NDArray[np.int64]
    overlaps: Array
    scores: NDArray[np.float32]  # by locus and trait
    levels: NDArray[np.int16]
    sides: NDArray[np.int64]
    own_p_values: Array
    is_accelerated: NDArray[np.bool_]
    totals: NDArray[np.int64]  # by trait: of accelerated lineages, and of convergent loci


class TraitScan:
    """The arrays are per locus, but for `accelerated` and `convergent`, which count loci under each trait."""

    def __init__(
        self,
        history: History,
        signals: Iterable[Signal],
        loci: int,
        device: Device | None = None,
        genes: GeneTotals | None = None,
        threads: int = 1,
    ) -> None:
        self.history, self._genes = history, genes
        sides, traits, nodes = history.changes.shape
        self._null = Null(traits)
        self._scores, self._own_p_values = np.full((2, loci), np.nan, np.float32)
        self._sides, self._lineages = np.zeros(loci, np.int8), np.zeros(loci, np.int32)
        self._lineage_sets: dict[tuple[str, ...], int] = {(): 0}
        self.accelerated, self.convergent = np.zeros((2, traits), np.int64)

        changes = history.changes.reshape(-1, nodes).T.astype(float)
        step = max(1, (_SUMS_A_LAUNCH if device else _SUMS_AT_A_TIME) // (sides * traits))
        self._product = CudaProduct(changes, device, step) if device else Product(changes)
        for scored in mapped_ahead(self._score, self._parts(signals, step), 1 if device else threads):
            self._add(scored)
        del self._product

    def _parts(self, signals: Iterable[Signal], step: int) -> Iterator[tuple[NDArray[np.int64], Array]]:
        """Loci with a trace of acceleration, and their overlaps. The others are counted on the way."""
        for signal in signals:
            self._scores[signal.tested], self._own_p_values[signal.tested] = 0, 1
            self._null.add_blank(len(signal.tested) - len(signal.loci))
            overlaps = self.history.overlaps(signal.chances / _CERTAIN)
            for start in range(0, len(overlaps), step):
                yield signal.loci[start : start + step], overlaps[start : start + step]

    def _score(self, part: tuple[NDArray[np.int64], Array]) -> _Scored:
        """It changes nothing, so threads can do it at once."""
        loci, overlaps = part
        over_average = overlaps - overlaps.mean(axis=1, keepdims=True)
        excess = self._product(over_average).reshape(len(loci), *self.history.changes.shape[:2])
        (scores, sides), totals = standardised(excess), np.zeros((2, excess.shape[2]), np.int64)
        is_accelerated = _count_lineages(excess, *totals)
        return _Scored(loci, overlaps, scores, levels_of(scores), sides, share_as_high(scores), is_accelerated, totals)

    def _add(self, scored: _Scored) -> None:
        loci = scored.loci
        self._null.add(scored.levels)
        self._scores[loci], self._sides[loci] = scored.scores[:, REAL], scored.sides
        self._own_p_values[loci] = scored.own_p_values
        self.accelerated += scored.totals[0]
        self.convergent += scored.totals[1]
        self._name_lineages(loci, scored.overlaps)
        if self._genes:
            self._genes.add(loci, scored.scores, scored.is_accelerated)

    def _name_lineages(self, loci: NDArray[np.int64], overlaps: Array) -> None:
        known, has_changed = self.history.known, self.history.changes[:, REAL] >= LEAST_CHANGE
        carries = (overlaps >= 0.5) & has_changed[self._sides[loci]] & (self._scores[loci, None] > 0)
        rows = np.flatnonzero(carries.any(axis=1))
        for locus, flags in zip(loci[rows], known.topmost(carries[rows]), strict=True):
            names = tuple(known.tree.names[node] for node in np.flatnonzero(flags).tolist())
            self._lineages[locus] = self._lineage_sets.setdefault(names, len(self._lineage_sets))

    def columns(self, loci: slice | NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        """`side` is None unless the score is above 0."""
        scores, sets = self._scores[loci], list(self._lineage_sets)
        numbers, places = np.unique(self._lineages[loci], return_inverse=True)
        lists = np.array([",".join(sets[number]) or "none" for number in numbers], object)[places]
        counts = np.array([len(sets[number]) for number in numbers], object)[places]
        is_tested, nothing = ~np.isnan(scores), np.array(None)
        return {
            **self._null.columns(scores),
            "own_p_value": self._own_p_values[loci],
            "side": np.where(scores > 0, np.array(self.history.sides, object)[self._sides[loci]], nothing),
            "lineage_count": np.where(is_tested, counts, nothing),
            "lineages": np.where(is_tested, lists, nothing),
        }


@entry_point
def _count_lineages(excess: Array, accelerated: NDArray[np.int64], convergent: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Rounds each excess to whole lineages, and adds to the totals. Returns, per locus and trait, if there is one."""
    loci, sides, traits = excess.shape
    is_accelerated = np.empty((loci, traits), np.bool_)
    most = np.empty(traits)
    for locus in range(loci):
        most[:] = 0
        for side in range(sides):
            for trait in range(traits):
                most[trait] = max(most[trait], excess[locus, side, trait])
        for trait in range(traits):
            lineages = int(most[trait] + 0.5)
            accelerated[trait] += lineages
            convergent[trait] += lineages >= 2
            is_accelerated[locus, trait] = lineages >= 1
    return is_accelerated
