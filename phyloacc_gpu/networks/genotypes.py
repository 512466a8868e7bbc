"""Bi-allelic markers as files hold them: a state for each individual at each site."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.networks.markers import MarkerModel, Markers

MISSING = 255
LONE_COPY = 4
"""Added to the allele of a haploid call among diploid ones."""
MAX_COPIES = 255

Coding = Literal["digits", "vcf", "dna"]
"""In a VCF, allele 0 is the reference's. In DNA the alleles have no fixed order, and each call reads as diploid."""


@dataclass(frozen=True, eq=False)
class Genotypes:
    """`states` has a row per individual: its copies of allele 1, or a dominant marker's symbol, or MISSING.

    `places` is as in `Markers`.
    """

    individuals: tuple[str, ...]
    states: NDArray[np.uint8]
    places: NDArray[np.int64] | None = None

    def alleles_seen(self, copies: int) -> NDArray[np.bool_]:
        """A row for each allele: the sites at which someone has it. A state counts among so many `copies`."""
        bits_of_state = np.zeros(256, np.uint8)
        bits_of_state[: copies + 1] = 0b11
        bits_of_state[[0, copies, LONE_COPY, LONE_COPY + 1]] = 0b01, 0b10, 0b01, 0b10
        bits = np.zeros(self.states.shape[1], np.uint8)
        for row in self.states:
            bits |= bits_of_state[row]
        return np.array([bits & 0b01, bits & 0b10], bool)

    def as_markers(self, members: dict[str, list[str]], model: MarkerModel) -> Markers:
        """`members` names each species' individuals."""
        row_of = {name: row for row, name in enumerate(self.individuals)}
        copies = model.ploidy if model.dominant is None else 1
        sampled, ones = (np.zeros((len(members), self.states.shape[1]), np.uint8) for _ in range(2))
        heterozygotes = np.zeros(ones.shape, np.uint8) if copies == 2 else None
        for species, (name, own) in enumerate(members.items()):
            if len(own) * model.ploidy > MAX_COPIES:
                raise InputError(f"{name} has over {MAX_COPIES} gene copies. List fewer of its individuals in the map.")
            for individual in own:
                states = self.states[row_of[individual]]
                has_data = (states != MISSING).view(np.uint8)
                sampled[species] += has_data + (states < LONE_COPY) if copies == 2 else has_data
                ones[species] += has_data * (states % LONE_COPY)
                if heterozygotes is not None:
                    heterozygotes[species] += states == 1
        return Markers(tuple(members), sampled, ones, heterozygotes, self.places)


def is_polymorphic(markers: Markers) -> NDArray[np.bool_]:
    return (markers.ones.max(axis=0) > 0) & ((markers.sampled - markers.ones).max(axis=0) > 0)
