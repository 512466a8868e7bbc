"""Scores, and their p-values and q-values among those that the controls give. Rows are loci, genes or sets."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.traits.history import REAL
from phyloacc_gpu.traits.known_tree import Array

_LEVELS, _LEVELS_A_ROOT = 1024, 256
"""Scores are counted at levels of their square root, so that memory does not grow with the rows. All over 16 tie."""

_CAUTION = 2
"""Controls are like the real trait, but not exactly so. This margin on the share with discoveries allows for that."""


@entry_point
def standardised(excess: Array) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """From an excess per row, side and trait: each trait's score on its best side, and the real trait's best side.

    A row that is high or low under many controls is scaled down. The 1 keeps a faint row from being scaled up.
    """
    rows, sides, traits = excess.shape
    scores, best_sides = np.zeros((rows, traits), np.float32), np.zeros(rows, np.int64)
    for row in range(rows):
        for side in range(sides):
            squares = 0.0
            for trait in range(traits):
                squares += excess[row, side, trait] ** 2
            scale, before = 1 / np.sqrt(1 + squares / traits), scores[row, REAL]
            for trait in range(traits):
                scores[row, trait] = max(scores[row, trait], np.float32(excess[row, side, trait] * scale))
            if scores[row, REAL] > before:
                best_sides[row] = side
    return scores, best_sides


def levels_of(scores: NDArray[np.float32]) -> NDArray[np.int16]:
    return np.minimum(np.sqrt(scores) * _LEVELS_A_ROOT, _LEVELS - 1).astype(np.int16)


@entry_point
def _count(levels: NDArray[np.int16], counts: NDArray[np.int32]) -> None:
    for row in range(levels.shape[0]):
        for trait in range(levels.shape[1]):
            counts[levels[row, trait], trait] += 1


class Null:
    """How many rows reach each score, under the real trait and under each control.

    The real trait counts as one more control throughout. If it is like them, that makes every rank exact.
    """

    def __init__(self, traits: int) -> None:
        self._counts = np.zeros((_LEVELS, traits), np.int32)

    def add(self, levels: NDArray[np.int16]) -> None:
        _count(levels, self._counts)

    def add_blank(self, rows: int) -> None:
        """They score 0 under every trait."""
        self._counts[0] += rows

    @cached_property
    def _by_level(self) -> tuple[Array, Array]:
        reaching = self._counts[::-1].cumsum(axis=0, dtype=np.int32)[::-1]
        by_chance = reaching.mean(axis=1)
        p_values = by_chance / max(by_chance[0], 1)
        false_shares = np.divide(by_chance[:, None], reaching, out=np.ones(reaching.shape), where=reaching > 0)
        q_values = np.minimum.accumulate(false_shares[:, REAL])
        # Loci rise and fall together, so a control can have discoveries too. No q-value is below the share that do.
        best_q_values = np.sort(false_shares.min(axis=0))
        share_with_discoveries = np.searchsorted(best_q_values, q_values, side="right") / len(best_q_values)
        return p_values, np.maximum(q_values, _CAUTION * share_with_discoveries).clip(max=1)

    def columns(self, scores: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
        """For the real trait's scores, once all rows are added. NaN stays NaN."""
        p_values, q_values = (
            np.where(np.isnan(scores), np.nan, values[levels_of(np.nan_to_num(scores))]) for values in self._by_level
        )
        return {"score": scores, "p_value": p_values, "q_value": q_values}


def share_as_high(values: NDArray[Any]) -> Array:
    """Along the last axis, the share of traits that reach the real one's value: its p-value among them."""
    return (values >= values[..., [REAL]]).mean(axis=-1)
