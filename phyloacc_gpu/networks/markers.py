"""Bi-allelic markers as counts per species, and the model that they are read under."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

PI0_RANGE = (1e-6, 1 - 1e-6)
POSITION_BITS = 37


@dataclass(frozen=True, eq=False)
class Markers:
    """Arrays have a row per species and a column per site, in the order of the file.

    `sampled` counts the gene copies that have data, so it is 0 where a species is missing, and `ones` counts those with
    allele 1. For dominant markers, both count individuals, and `ones` those written as 1. `heterozygotes` is for
    codominant diploids alone: each doubles the probability of its site's column. `places` is for files with
    coordinates: the contig's number, shifted left by POSITION_BITS, plus the position.
    """

    species: tuple[str, ...]
    sampled: NDArray[np.uint8]
    ones: NDArray[np.uint8]
    heterozygotes: NDArray[np.uint8] | None = None
    places: NDArray[np.int64] | None = None

    @property
    def sites(self) -> int:
        return self.sampled.shape[1]

    def at_sites(self, sites: NDArray[Any] | slice) -> "Markers":
        """`sites` is a slice, a mask, or indices that may repeat."""
        heterozygotes = None if self.heterozygotes is None else self.heterozygotes[:, sites]
        places = None if self.places is None else self.places[sites]
        return Markers(self.species, self.sampled[:, sites], self.ones[:, sites], heterozygotes, places)

    def parts(self, sites: int) -> Iterator["Markers"]:
        """Runs of so many sites."""
        return (self.at_sites(slice(start, start + sites)) for start in range(0, self.sites, sites))


@dataclass(frozen=True)
class MarkerModel:
    """`pi0` is the stationary frequency of allele 0. `dominant` is the allele that a heterozygote shows.

    With `max_copies`, the pseudo-likelihood is the mean over all draws of so many gene copies from each species.
    """

    pi0: float = 0.5
    ploidy: int = 1
    dominant: int | None = None
    polymorphic_only: bool = False
    drop_incomplete_sites: bool = False
    max_copies: int | None = None

    @property
    def copies_per_unit(self) -> int:
        """The gene copies behind each one that `Markers.sampled` counts."""
        return 1 if self.dominant is None else self.ploidy

    def drawn(self, sampled: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """How many of the `sampled` enter the pseudo-likelihood."""
        return sampled.clip(max=max(self.max_copies // self.copies_per_unit, 1)) if self.max_copies else sampled

    @property
    def u(self) -> float:
        """The rate from allele 0 to allele 1. The mean rate is 1."""
        return 1 / (2 * self.pi0)

    @property
    def v(self) -> float:
        return 1 / (2 * (1 - self.pi0))
