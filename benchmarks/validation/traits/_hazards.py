"""Loci that break the model as real alignments do. Some hazards keep to a few species, as faults of an assembly do."""

import dataclasses
from collections.abc import Callable

import numpy as np

from benchmarks.validation.traits._genomes import SITES, Array, Bases, Random, accelerated_in, small_clades
from phyloacc_gpu.model.problem import Problem

_A, _C, _G, _T, _MISSING = 1, 2, 4, 8, 15
_COMPLEMENT = np.array([0, _T, _G, 0, _C, 0, 0, 0, _A], np.uint8)
_TO_STRONG = np.array([0, _G, _C, 0, _G, 0, 0, 0, _C], np.uint8)


class Hazards:
    def __init__(self, problem: Problem, random: Random) -> None:
        self._problem, self._random = problem, random
        self._poor_assemblies = random.choice(len(problem.species.tips) - 1, 3, replace=False)
        self._fast_clade = small_clades(problem, 1, random)

    def kinds(self) -> list[Callable[[], Bases]]:
        return [
            self.clean,
            self.unrelated_patch,
            self.inversion,
            self.double_hits,
            self.gene_conversion,
            self.site_rates,
            self.branch_noise,
            self.poor_assembly,
            self.fast_clade,
            self.other_accelerations,
        ]

    def clean(self) -> Bases:
        return accelerated_in(self._problem, [], self._random)

    def _stretch(self, bases: Bases, shortest: int, longest: int) -> Bases:
        """A view into one species."""
        length = self._random.integers(shortest, longest + 1)
        start = self._random.integers(SITES - length)
        return bases[self._random.integers(len(bases)), start : start + length]

    def _scramble(self, stretch: Bases) -> None:
        stretch[:] = self._random.choice([_A, _C, _G, _T], len(stretch))

    def unrelated_patch(self) -> Bases:
        self._scramble(self._stretch(bases := self.clean(), 12, 30))
        return bases

    def inversion(self) -> Bases:
        stretch = self._stretch(bases := self.clean(), 6, 25)
        stretch[:] = _COMPLEMENT[stretch[::-1]]
        return bases

    def double_hits(self) -> Bases:
        bases = self.clean()
        for _ in range(10):
            self._scramble(self._stretch(bases, 2, 2))
        return bases

    def gene_conversion(self) -> Bases:
        bases, species = self.clean(), self._problem.species
        clade = species.clades([species.names[small_clades(self._problem, 1, self._random)[0]]], "")[species.tips]
        converted = np.ix_(clade, self._random.random(SITES) < 0.15)
        bases[converted] = _TO_STRONG[bases[converted]]
        return bases

    def _scaled(self, factors: Array | float, sites: int) -> Bases:
        species = dataclasses.replace(self._problem.species, lengths=self._problem.species.lengths * factors)
        return accelerated_in(dataclasses.replace(self._problem, species=species), [], self._random, sites)

    def site_rates(self) -> Bases:
        return np.hstack([self._scaled(rate, SITES // 3) for rate in (0.1, 0.6, 2.3)])

    def branch_noise(self) -> Bases:
        return self._scaled(self._random.lognormal(0, 0.7, len(self._problem.species.names)), SITES)

    def poor_assembly(self) -> Bases:
        """Errors in some of the same three species, and a missing stretch."""
        bases = self.clean()
        for tip in self._poor_assemblies[self._random.random(3) < 0.5]:
            errors = self._random.random(SITES) < 0.12
            bases[tip, errors] = self._random.choice([_A, _C, _G, _T], errors.sum())
        self._stretch(bases, 50, 140)[:] = _MISSING
        return bases

    def fast_clade(self) -> Bases:
        """Always the same one, as with a paralog or a high mutation rate."""
        return accelerated_in(self._problem, self._fast_clade, self._random)

    def other_accelerations(self) -> Bases:
        clades = small_clades(self._problem, int(self._random.integers(1, 5)), self._random)
        return accelerated_in(self._problem, clades, self._random)
