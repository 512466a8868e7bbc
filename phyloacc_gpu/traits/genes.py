"""Each locus's nearest gene, and the genes and sets of genes whose loci follow a trait."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.messages import some
from phyloacc_gpu.formats.annotation import Gene
from phyloacc_gpu.formats.table import Columns
from phyloacc_gpu.traits.history import REAL
from phyloacc_gpu.traits.known_tree import Array, Indices
from phyloacc_gpu.traits.null import Null, levels_of, standardised

log = logging.getLogger(__name__)

Scores = NDArray[np.float32]

NO_GENE = -1
_ROWS_AT_A_TIME = 1024


@dataclass(frozen=True)
class Neighbours:
    """`genes` are those that are nearest to some locus. The arrays are per locus."""

    genes: list[Gene]
    gene_of: Indices
    distances: Indices

    def columns(self) -> Columns:
        names = np.array([*(gene.name for gene in self.genes), None], object)
        return {
            "gene": names[self.gene_of],
            "gene_distance": np.where(self.gene_of == NO_GENE, np.array(None), self.distances),
        }


def nearest_genes(
    genes: Sequence[Gene], chromosomes: NDArray[np.object_], starts: Indices, ends: Indices, source: str
) -> Neighbours:
    """By the bases between locus and gene. Of several genes that a locus overlaps, the one that ends last."""
    genes = sorted(genes, key=lambda gene: (gene.chromosome, gene.start, gene.end, gene.id))
    genes_on, loci_on = defaultdict(list), defaultdict(list)
    for index, gene in enumerate(genes):
        genes_on[_plain_chromosome(gene.chromosome)].append(index)
    for index in np.flatnonzero(starts >= 0).tolist():
        loci_on[_plain_chromosome(chromosomes[index])].append(index)
    if not loci_on.keys() & genes_on.keys():
        theirs, ours = sorted({gene.chromosome for gene in genes}), sorted(set(chromosomes[starts >= 0]))
        raise InputError(
            f"{source}: has no gene on a chromosome of the loci. It has {some(theirs, 3)} and the loci are on "
            f"{some(ours, 3)}. Give the annotation of the alignment's reference genome."
        )
    gene_starts, gene_ends = np.array([(gene.start, gene.end) for gene in genes]).T
    gene_of, distances = np.full(len(starts), NO_GENE), np.zeros(len(starts), np.int64)
    for chromosome in loci_on.keys() & genes_on.keys():
        own, loci = np.array(genes_on[chromosome]), np.array(loci_on[chromosome])
        own = own[gene_starts[own].argsort(kind="stable")]
        reach = np.maximum.accumulate(gene_ends[own])
        begun = np.searchsorted(gene_starts[own], ends[loci])
        ending_last = np.searchsorted(reach, reach[np.maximum(begun - 1, 0)])
        rivals = own[np.array([ending_last, np.minimum(begun, len(own) - 1)])]
        gaps = np.maximum(gene_starts[rivals] - ends[loci], starts[loci] - gene_ends[rivals])
        gene_of[loci], distances[loci] = rivals[gaps.argmin(axis=0), np.arange(len(loci))], gaps.min(axis=0).clip(0)
    if unplaced := np.count_nonzero(gene_of == NO_GENE):
        log.warning("%s has no gene on the chromosomes of %s loci.", source, f"{unplaced:,}")
    used = np.unique(gene_of[gene_of != NO_GENE])
    places = np.where(gene_of == NO_GENE, NO_GENE, np.searchsorted(used, gene_of))
    return Neighbours([genes[index] for index in used], places, distances)


def _plain_chromosome(name: str) -> str:
    """UCSC's chr1 is Ensembl's 1."""
    return name.lower().removeprefix("chr")


def members_of(sets: Mapping[str, Sequence[str]], genes: Sequence[Gene], source: str) -> dict[str, list[int]]:
    """A set may name a gene or give its id, in any case, and with or without the id's prefix and version."""
    named = defaultdict(set)
    for index, gene in enumerate(genes):
        for name in (gene.name, gene.id):
            named[_plain_gene(name)].add(index)
    members = {
        name: sorted(set().union(*(named.get(_plain_gene(gene), ()) for gene in listed)))
        for name, listed in sets.items()
    }
    if not any(members.values()):
        theirs, ours = max(sets.values(), key=len), [gene.name for gene in genes]
        raise InputError(
            f"{source}: names none of the genes that are nearest to a locus. It has {some(theirs, 3)} and "
            f"the annotation has {some(ours, 3)}. Give sets with the same names or ids."
        )
    return members


def _plain_gene(name: str) -> str:
    return re.sub(r"^gene[:-]|(?<=\d{11})\.\d+$", "", name.lower())


class GeneTotals:
    """The sum of the scores of each gene's loci, under each trait. The last row takes the loci without a gene."""

    def __init__(self, neighbours: Neighbours, traits: int) -> None:
        self._neighbours = neighbours
        self._sums = np.zeros((len(neighbours.genes) + 1, traits), np.float32)
        self._accelerated, self._expected = np.zeros((2, len(self._sums)))

    def add(self, loci: Indices, scores: Scores, is_accelerated: NDArray[np.bool_]) -> None:
        genes = self._neighbours.gene_of[loci]
        for gene, own in zip(genes.tolist(), scores, strict=True):
            self._sums[gene] += own
        np.add.at(self._accelerated, genes, is_accelerated[:, REAL])
        np.add.at(self._expected, genes, is_accelerated[:, REAL + 1 :].mean(axis=1))

    def tables(self, is_tested: NDArray[np.bool_], sets: Mapping[str, list[int]] | None) -> dict[str, Columns]:
        """`genes`, and `gene_sets` if there are any. Call it once: the sums give way to the genes' scores."""
        genes, gene_of, scores = self._neighbours.genes, self._neighbours.gene_of, self._sums[:-1]
        counts = {
            "loci": np.bincount(gene_of[is_tested & (gene_of != NO_GENE)], minlength=len(genes)),
            "accelerated_loci": self._accelerated[:-1].astype(int),
            "expected_loci": self._expected[:-1],
        }
        tests = _against_controls(scores.__getitem__, counts["loci"] > 0, keep=scores)
        places = {name: np.array([getattr(gene, name) for gene in genes], object) for name in Gene._fields[:5]}
        table = {"gene": places.pop("name"), **tests, **counts, **places}
        if sets is None:
            return {"genes": table}
        return {"genes": table, "gene_sets": _sets_table(sets, table, scores)}


def _sets_table(sets: Mapping[str, list[int]], genes: Columns, scores: Scores) -> Columns:
    """A set must beat the controls, and other genes too, or any would pass where many loci follow a trait."""
    members = [[gene for gene in listed if genes["loci"][gene]] for listed in sets.values()]
    sizes = np.array(list(map(len, members)))
    flat = np.fromiter((gene for own in members for gene in own), np.int64)
    holds = scipy.sparse.csr_array(
        (np.ones(len(flat), np.float32), flat, np.append(0, sizes.cumsum())), (len(sets), len(scores))
    )
    tests = _against_controls(lambda rows: holds[rows] @ scores, sizes > 0)

    is_hit = genes["accelerated_loci"] > 0
    hits, expected = (holds @ is_hit).astype(int), holds @ _chances_of_a_hit(genes["loci"], is_hit)
    among_genes = scipy.stats.binom.sf(hits - 1, sizes, (expected / np.maximum(sizes, 1)).clip(max=1))
    tests["p_value"] = np.maximum(tests["p_value"], among_genes)
    among_genes[sizes > 0] = scipy.stats.false_discovery_control(among_genes[sizes > 0])
    tests["q_value"] = np.maximum(tests["q_value"], among_genes)

    ranked = (sorted((gene for gene in own if is_hit[gene]), key=lambda gene: -scores[gene, REAL]) for own in members)
    return {
        "gene_set": np.array(list(sets), object),
        **tests,
        "genes": sizes,
        "accelerated_genes": hits,
        "expected_genes": expected,
        "leading_genes": np.array([some(genes["gene"][own].tolist()) or "none" for own in ranked], object),
    }


def _chances_of_a_hit(loci: Indices, is_hit: NDArray[np.bool_]) -> Array:
    """Of each gene, if every locus had the one chance that gives as many genes with a hit as there are."""
    per_locus = scipy.optimize.brentq(lambda chance: np.sum(1 - (1 - chance) ** loci) - is_hit.sum(), 0, 1)
    return 1 - (1 - per_locus) ** loci


def _against_controls(
    sums_of: Callable[[slice], Scores], is_tested: NDArray[np.bool_], keep: Scores | None = None
) -> dict[str, NDArray[Any]]:
    """From the sums of each group's members' scores. `keep` takes the groups' own scores, under every trait."""
    null, real = Null(sums_of(slice(0)).shape[1]), np.full(len(is_tested), np.nan, np.float32)
    for start in range(0, len(is_tested), _ROWS_AT_A_TIME):
        rows = slice(start, start + _ROWS_AT_A_TIME)
        sums = sums_of(rows).astype(float)
        scores, _ = standardised((sums - sums.mean(axis=1, keepdims=True))[:, None])
        null.add(levels_of(scores[is_tested[rows]]))
        real[rows] = np.where(is_tested[rows], scores[:, REAL], np.nan)
        if keep is not None:
            keep[rows] = scores
    return null.columns(real)
