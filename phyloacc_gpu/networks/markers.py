"""Bi-allelic markers as counts per species, and the model that they are read under."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

PI0_RANGE = (1e-6, 1 - 1e-6)


@dataclass(frozen=True, eq=False)
class Markers:
    """Arrays have a row per species and a column per site, in the order of the file.

    `sampled` counts the gene copies that have data, so it is 0 where a species is missing, and `ones` counts those with
    allele 1. For dominant markers, both count individuals, and `ones` those written as 1. `heterozygotes` is for
    codominant diploids alone: each doubles the probability of its site's column.
    """

    species: tuple[str, ...]
    sampled: NDArray[np.uint8]
    ones: NDArray[np.uint8]
    heterozygotes: NDArray[np.uint8] | None = None

    @property
    def sites(self) -> int:
        return self.sampled.shape[1]

    def at_sites(self, sites: NDArray[Any]) -> "Markers":
        """`sites` is a mask, or indices that may repeat."""
        heterozygotes = None if self.heterozygotes is None else self.heterozygotes[:, sites]
        return Markers(self.species, self.sampled[:, sites], self.ones[:, sites], heterozygotes)


@dataclass(frozen=True)
class MarkerModel:
    """`pi0` is the stationary frequency of allele 0. `dominant` is the allele that a heterozygote shows."""

    pi0: float = 0.5
    ploidy: int = 1
    dominant: int | None = None
    polymorphic_only: bool = False
    drop_incomplete_sites: bool = False

    @property
    def u(self) -> float:
        """The rate from allele 0 to allele 1. The mean rate is 1."""
        return 1 / (2 * self.pi0)

    @property
    def v(self) -> float:
        return 1 / (2 * (1 - self.pi0))
