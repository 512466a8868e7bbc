"""The list of a run's loci."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Catalogue:
    """An entry per locus, in input order. `lengths` counts alignment columns.

    Genome coordinates are as in BED. Where they are unknown, the chromosome is "", and the start and the end are -1.
    """

    names: list[str]
    lengths: NDArray[np.int64]
    chromosomes: list[str]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.names)

    def take(self, indices: NDArray[np.int64]) -> "Catalogue":
        names, chromosomes = ([texts[index] for index in indices.tolist()] for texts in (self.names, self.chromosomes))
        return Catalogue(names, self.lengths[indices], chromosomes, self.starts[indices], self.ends[indices])


def without_coordinates(names: list[str], lengths: NDArray[np.int64]) -> Catalogue:
    unknown = np.full(len(names), -1)
    return Catalogue(names, lengths, [""] * len(names), unknown, unknown)
