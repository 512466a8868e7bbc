"""The CUDA backend: kernels/pruning.cu, and the arrays that it works on. The GPU driver builds on the same."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from phyloacc_gpu.common.device import Device
from phyloacc_gpu.common.launcher import WARP, ArraySizes, Definitions, Program, Records
from phyloacc_gpu.likelihood.interface import EDGE, KNOTS, NONE, REQUEST, SHORTEST_EDGE, SMALLEST_PROBABILITY
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.locus import MISSING, Patterns, starts_of
from phyloacc_gpu.model.substitution import SPECTRUM, SubstitutionModel

ROW = 8
"""Scoring makes so many joins at once."""
JOINS_READ_AHEAD = 3 * WARP
PARTS = 4
"""So many warps share the patterns of one profile."""
MOST_SITES = 2**16 - 1
"""A join counts its sites in sixteen bits."""

BASES = np.dtype([(base, "f4") for base in "acgt"])
MATRIX = np.dtype([("columns", BASES, 4)])
PROFILE = np.dtype([("knots", "f4", KNOTS), ("gains", "f4", (PARTS, KNOTS)), ("length", "f4"), ("padding", "f4", 3)])
"""Of one edge. The padding lets its rows load four numbers at a time."""
JOB = np.dtype([(name, "i4") for name in ("tree", "locus", "first_row", "set", "table", "profile")])
"""A gene tree on a locus, and where its joins are listed. In a survey, also a surrogate, its table and its profiles."""


@register_jitable
def most_rows(nodes: int, patterns: int, blocks: int) -> int:
    """In the list of a tree's joins."""
    return nodes * patterns // ROW + blocks


class Capacity(NamedTuple):
    """The most that the device must hold."""

    tips: int
    blocks: int
    compositions: int
    loci: int
    patterns: int  # of all loci together
    trees: int
    trees_a_locus: int  # that differ
    profile_jobs: int
    draw_jobs: int

    @property
    def nodes(self) -> int:
        return 2 * self.tips - 1

    @property
    def span(self) -> np.dtype[Any]:
        """Where a locus lies among the patterns."""
        return np.dtype([("start", "i4"), ("block_starts", "i4", (self.blocks + 1,))])

    @property
    def room(self) -> np.dtype[Any]:
        """A warp's scratch space, while it profiles a tree."""
        return np.dtype([("matrices", MATRIX, self.nodes), ("messages", BASES, (self.tips - 1) * WARP)])

    def constants(self) -> Definitions:
        sizes = {"TIPS": self.tips, "NODES": self.nodes, "BLOCKS": self.blocks, "KNOTS": KNOTS, "WARP": WARP}
        limits = {"SMALLEST_PROBABILITY": SMALLEST_PROBABILITY, "SHORTEST_EDGE": SHORTEST_EDGE}
        shares = {"WIDTH": WIDTH, "ROW": ROW, "PARTS": PARTS}
        codes = {"NONE": NONE, "MISSING": MISSING}
        return {**sizes, **limits, **shares, **codes, "STACK_DEPTH": self.tips.bit_length() - 1}

    def records(self) -> Records:
        trees = {"Edge": EDGE, "Request": REQUEST, "Spectrum": SPECTRUM, "Span": self.span}
        return {**trees, "Bases": BASES, "Matrix": MATRIX, "Room": self.room, "Profile": PROFILE, "Job": JOB}

    def sizes(self) -> ArraySizes:
        edges = self.trees * self.nodes
        rows = self.trees_a_locus * most_rows(self.nodes, self.patterns, self.loci * self.blocks)
        return {
            "spectra": (self.compositions, SPECTRUM),
            "spans": (self.loci, self.span),
            "bases": (self.patterns * self.tips, np.uint8),
            "weights": (self.patterns, np.float32),
            "requests": (self.trees, REQUEST),
            "edges": (edges, EDGE),
            "scratch": (3 * edges, np.uint16),
            "orders": (edges, np.uint16),
            "tree_jobs": (self.trees, JOB),
            "joins": (rows * ROW + JOINS_READ_AHEAD, np.uint64),
            "draw_jobs": (self.draw_jobs, JOB),
            "lengths": (self.draw_jobs * self.nodes * WIDTH, np.float32),
            "logliks": (self.draw_jobs * self.blocks * WIDTH, np.float64),
            "rooms": (self.trees * PARTS, self.room),
            "profile_jobs": (self.profile_jobs, JOB),
            "profiles": (self.profile_jobs * self.nodes, PROFILE),
        }


def order_trees(program: Program) -> None:
    """Before trees are scored or profiled, whenever their topologies have changed."""
    trees = program.arrays["requests"].size
    program.launch("order_trees", trees, trees=trees)


def score_trees(program: Program, trees: int, sets: int) -> None:
    """So many draw jobs, which are on the trees of so many tree jobs."""
    program.launch("find_repeats", trees * WARP, count=trees)
    program.launch("score_draws", sets * WIDTH * ROW)


def profile_trees(program: Program, jobs: int) -> None:
    warps = min(jobs * PARTS, program.arrays["rooms"].size)
    program.launch("profile_trees", warps * WARP, count=jobs, warps=warps)


class CudaLikelihood:
    def __init__(self, device: Device, model: SubstitutionModel, compositions: NDArray[np.float64]) -> None:
        self._device, self._spectra = device, model.spectra(compositions)

    def score(
        self, loci: Sequence[Patterns], requests: NDArray[np.void], edges: NDArray[np.void]
    ) -> NDArray[np.float64]:
        if max(locus.weights.sum() for locus in loci) > MOST_SITES:
            raise ValueError(f"a GPU scores loci of up to {MOST_SITES:,} sites")
        (program, jobs), blocks = self._load(loci, requests, edges), len(loci[0].block_starts) - 1
        rows = [most_rows(edges.shape[1], len(loci[locus].weights), blocks) for locus in jobs["locus"]]
        jobs["first_row"], logliks = starts_of(np.array(rows))[:-1], np.zeros((len(jobs), blocks, WIDTH))
        program.upload(tree_jobs=jobs, draw_jobs=jobs, lengths=edges["length"].repeat(WIDTH))
        score_trees(program, len(jobs), len(jobs))
        program.download(logliks=logliks)
        program.wait()
        return logliks.mean(axis=2)

    def profile(
        self, loci: Sequence[Patterns], requests: NDArray[np.void], edges: NDArray[np.void], knots: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        (program, jobs), profiles = self._load(loci, requests, edges), np.zeros(edges.shape, PROFILE)
        profiles["length"], profiles["knots"] = edges["length"], knots
        program.upload(profile_jobs=jobs, profiles=profiles)
        profile_trees(program, len(jobs))
        program.download(profiles=profiles)
        program.wait()
        return profiles["gains"].sum(axis=2, dtype=float)

    def _load(
        self, loci: Sequence[Patterns], requests: NDArray[np.void], edges: NDArray[np.void]
    ) -> tuple[Program, NDArray[np.void]]:
        """With a job for each tree."""
        jobs = np.zeros(trees := len(requests), JOB)
        jobs["tree"], jobs["locus"] = np.arange(trees), requests["locus"]
        starts = np.cumsum([0, *(len(locus.weights) for locus in loci)])
        shape = len(loci[0].bases), len(loci[0].block_starts) - 1, len(self._spectra)
        capacity = Capacity(
            *shape, len(loci), int(starts[-1]), trees, int(np.bincount(jobs["locus"]).max()), trees, trees
        )
        spans = np.zeros(len(loci), capacity.span)
        spans["start"], spans["block_starts"] = starts[:-1], [locus.block_starts for locus in loci]
        program = Program(self._device, capacity.sizes())
        program.compile("pruning", capacity.constants(), capacity.records())
        program.upload(
            spectra=self._spectra,
            spans=spans,
            bases=np.concatenate([locus.bases.ravel() for locus in loci]),
            weights=np.concatenate([locus.weights for locus in loci]),
            requests=requests,
            edges=edges,
        )
        order_trees(program)
        return program, jobs
