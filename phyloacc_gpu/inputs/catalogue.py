"""The list of a run's loci."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.formats.text import Texts, compact
from phyloacc_gpu.inputs.stored_texts import StoredTexts

AnyTexts = Texts | StoredTexts


@dataclass(frozen=True)
class Catalogue:
    """An entry per locus, in input order. `lengths` counts alignment columns.

    Genome coordinates are as in BED. Where they are unknown, the chromosome is "", and the start and the end are -1.
    """

    names: AnyTexts
    lengths: NDArray[np.int64]
    chromosomes: AnyTexts
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.names)

    def take(self, indices: NDArray[np.int64]) -> "Catalogue":
        names, chromosomes = (compact(map(texts.__getitem__, indices)) for texts in (self.names, self.chromosomes))
        return Catalogue(names, self.lengths[indices], chromosomes, self.starts[indices], self.ends[indices])


def without_coordinates(names: Texts, lengths: NDArray[np.int64]) -> Catalogue:
    unknown = np.full(len(names), -1)
    return Catalogue(names, lengths, np.zeros_like(names), unknown, unknown)
