"""Lay out chains in memory, and start them on a locus."""

import functools
import hashlib

import numpy as np
from numpy.typing import NDArray
from scipy import special

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.likelihood.interface import NONE, blank_trees
from phyloacc_gpu.model.hypotheses import M1, M2
from phyloacc_gpu.model.locus import MISSING, Locus
from phyloacc_gpu.model.priors import CONSERVED
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import BRANCH, COMPOSITION, CORE, DRAW, DRAWN_NODE, GENE, RUNG, Chain, as_bytes
from phyloacc_gpu.sampler.ladder import MAX_RUNGS, Ladder, build_ladder, typical_wait
from phyloacc_gpu.sampler.parsimony import BELOW
from phyloacc_gpu.sampler.precision import Judge
from phyloacc_gpu.sampler.settings import Settings


def words_needed(sites: int) -> int:
    return -(-sites // 64)


class ChainFactory:
    """Holds the parts of a chain that all loci of a run share."""

    def __init__(self, problem: Problem, settings: Settings, seed: int) -> None:
        self.problem, self.settings, self._seed = problem, settings, seed
        self.judge = Judge(problem.models, settings)
        self.ladder = functools.lru_cache(1024)(lambda sites: build_ladder(problem, sites, settings.site_blocks))
        self._core = _first_core(problem, settings)
        self._branches = _first_branches(problem)
        self._request, edges = blank_trees(1, len(problem.species.tips))
        self._edges, self._genes = edges[0], np.zeros(len(self._branches), GENE)
        self._follow_species_tree()
        self.spectra = problem.substitution.spectra(problem.compositions)
        self._compositions = _composition_table(problem)
        self._request["composition"] = self._compositions["log_prior"].argmax()
        shapes = np.column_stack([self._core["switch_prior"], self._core["switch_prior"].sum(axis=1)])[:, :, None]
        self._log_gammas = special.gammaln(shapes + np.arange(len(self._branches))) - special.gammaln(shapes)

    def allocate(self, trees: tuple[NDArray[np.void], NDArray[np.void]], max_sites: int) -> Chain:
        """A pool of chains around the requests and edges that a backend reads."""
        chains, nodes = trees[1].shape
        draws = -(-self.settings.draws // self.settings.replicates)
        return Chain(
            np.zeros(chains, CORE),
            *trees,
            np.zeros((chains, nodes), GENE),
            np.zeros((chains, nodes), BRANCH),
            np.zeros((chains, MAX_RUNGS), RUNG),
            np.zeros((chains, nodes, 2, words_needed(max_sites), 4), np.uint64),
            np.zeros((chains, draws), DRAW),
            np.zeros((chains, draws, nodes), DRAWN_NODE),
            self._compositions,
            self._log_gammas,
        )

    def start(self, replicates: Chain, locus: Locus, ladder: Ladder) -> None:
        """Reset a locus's chains. Their random streams depend on the seed and the locus's name alone."""
        core = replicates.core
        for records, first in (
            (core, self._core),
            (replicates.request, self._request),
            (replicates.edges, self._edges),
            (replicates.genes, self._genes),
            (replicates.branches, self._branches),
        ):
            as_bytes(records)[:] = as_bytes(first)
        keys = hashlib.shake_128(f"{self._seed}:{locus.name}".encode()).digest(16 * len(core))
        core["random_key"], core["random_counter"] = np.frombuffer(keys, "<u8").reshape(-1, 2).T
        core["sites"], core["rungs"] = locus.bases.shape[1], len(ladder.positions)
        core["words"] = _load_sequences(locus.bases, replicates.branches, replicates.bases)
        if locus.deleted is not None:
            replicates.branches["deletion"] = deletions = self._deletions(locus.deleted)
            core["deletion_loglik"] = deletions.sum()  # every branch starts conserved
        rungs = replicates.rungs[:, : len(ladder.positions)]
        as_bytes(rungs)[:] = 0
        rungs["position"], rungs["repeats"] = ladder.positions, ladder.repeats

    def _deletions(self, deleted: NDArray[np.bool_]) -> NDArray[np.float64]:
        species = self.problem.species
        is_kept = np.zeros(len(species.names), bool)
        is_kept[species.tips] = ~deleted
        return (species.tips_below(is_kept) == 0) * np.log(self.problem.priors.deleted_weight)

    def _follow_species_tree(self) -> None:
        """The first gene tree is the species tree. In `st` mode it stays so."""
        species, branches, genes, edges = self.problem.species, self._branches, self._genes, self._edges
        is_tip = branches["tip"] != NONE
        node_in = np.where(is_tip, branches["tip"], len(species.tips) - 1 + np.cumsum(~is_tip))
        wait = np.minimum(typical_wait(self.problem), (branches["top"] - branches["bottom"]) / 2)
        branches["first_event"] = np.where(is_tip, NONE, node_in)
        genes["branch"][node_in] = np.arange(len(branches))
        genes["height"][node_in] = branches["bottom"] + wait * ~is_tip
        genes["bases_are_stale"][node_in] = ~is_tip
        genes["next_event"] = edges["left"] = edges["right"] = edges["parent"] = NONE
        edges["parent"][node_in[:-1]] = node_in[species.parents[:-1]]
        for node, below in zip(node_in, species.children, strict=True):
            if below:
                edges["left"][node], edges["right"][node] = node_in[below]
        self._request["root"], self._request["first_changed"] = node_in[-1], NONE


def _first_core(problem: Problem, settings: Settings) -> NDArray[np.void]:
    priors, core = problem.priors, np.zeros((), CORE)
    core["blocks"] = settings.site_blocks
    core["has_gene_tree"], core["reversal"] = problem.thetas is not None, priors.reversal
    core["switch_prior"] = [(prior.a, prior.b) for prior in (priors.alpha, priors.beta, priors.beta2)]
    core["rate_prior"][1:] = [(rate.shape, 1 / rate.scale, rate.lower, rate.upper) for rate in (priors.r1, priors.r2)]
    core["rates"] = core["typical_rates"] = [1.0, priors.r1.quantile(0.5), priors.r2.quantile(0.5)]
    core["typical_wait"] = typical_wait(problem)
    core["composition_prior_sites"] = priors.pi.a + priors.pi.b
    core["needs_full_score"] = core["guide_is_stale"] = True
    core["transitions"][:, CONSERVED, CONSERVED] = np.bincount(_freedom(problem)[:-1], minlength=4)
    return core


def _freedom(problem: Problem) -> NDArray[np.int64]:
    return np.asarray(M1 * problem.free[M1] + M2 * problem.free[M2])


def _first_branches(problem: Problem) -> NDArray[np.void]:
    species = problem.species
    branches = np.zeros(len(species.names), BRANCH)
    branches["bottom"] = species.heights
    branches["top"] = [*species.heights[species.parents[:-1]], np.inf]
    if problem.thetas is not None:
        branches["coalescence_rate"] = np.nan_to_num(2 / problem.thetas)
    branches["parent"] = [*species.parents[:-1], NONE]
    branches["clade_start"] = species.clade_starts
    branches["tip"], branches["entering"] = NONE, 2
    branches["tip"][species.tips], branches["entering"][species.tips] = np.arange(len(species.tips)), 1
    branches["freedom"] = _freedom(problem)
    branches["state"] = CONSERVED
    return branches


def _composition_table(problem: Problem) -> NDArray[np.void]:
    table = np.zeros(len(problem.compositions), COMPOSITION)
    table["log_prior"] = problem.composition_log_prior
    rates = problem.substitution.rate_matrices(problem.compositions)
    table["substitution_rate"] = -np.einsum("gi,gii->g", problem.compositions, rates)
    return table


@entry_point
def _load_sequences(bases: NDArray[np.uint8], branches: NDArray[np.void], packed: NDArray[np.uint64]) -> int:
    """Pack the variable sites for parsimony, and count the sites that inform each branch. Returns the words used."""
    tips, sites = bases.shape
    observed = np.zeros(branches.shape[1], np.int64)
    informative = np.zeros(branches.shape[1], np.int64)
    variable = 0
    for site in range(sites):
        shared = MISSING
        for index in range(len(observed)):
            observed[index] = 0
        for index in range(len(observed)):
            branch = branches[0, index]
            if branch.tip != NONE:
                shared &= bases[branch.tip, site]
                observed[index] = bases[branch.tip, site] != MISSING
            if branch.parent != NONE:
                observed[branch.parent] += observed[index]
        for index in range(len(observed)):
            informative[index] += 0 < observed[index] < observed[-1]
        if shared == 0:
            word, bit = variable // 64, np.uint64(1) << np.uint64(variable % 64)
            for tip in range(tips):
                for base in range(4):
                    bits = ~np.uint64(0) if bit == 1 else packed[0, tip, BELOW, word, base]
                    packed[0, tip, BELOW, word, base] = bits if bases[tip, site] >> base & 1 else bits & ~bit
            variable += 1

    informative[-1] = sites
    words = (variable + 63) // 64
    for replicate in range(len(branches)):
        for index in range(len(observed)):
            branches[replicate, index].sites = informative[index]
        for tip in range(tips):
            for word in range(words):
                for base in range(4):
                    packed[replicate, tip, BELOW, word, base] = packed[0, tip, BELOW, word, base]
    return words
