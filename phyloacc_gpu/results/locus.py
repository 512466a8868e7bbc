"""One locus under one model, as figures and exported trees show it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.tree import Tree, bits_of
from phyloacc_gpu.formats.newick import format_newick
from phyloacc_gpu.model.hypotheses import M1
from phyloacc_gpu.model.priors import ACCELERATED, BACKGROUND, CONSERVED
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.species_tree import SpeciesTree

STATE_COLOURS = ("#9aa0a8", "#35639e", "#d9480f")
MARK_COLOURS = ("#eef0f3", "#009e73", "#0072b2", "#e69f00", "#cc5fa0", "#ffffff")
"""Unchanged, A, C, G, T and unknown. Colour-blind readers can tell both sets apart."""
INK, FAINT, DISCORDANT, MASKED = "#1f2430", "#c4c9d0", "#7b3fb3", "#1f243080"


@dataclass(frozen=True)
class LocusView:
    """`states` is per branch and state, and `rates` per state. The gene tree is the most frequent, or None in `st`.

    `bases` is the alignment as it was read. `masks` has its shape, and is 1 where a base was masked as unrelated, 2
    where as an inversion, and 0 elsewhere. `call` is the locus's `best_model`, which `model` need not be. `suspects`
    are the places among the tips of the most influential species, and of one that is misplaced.
    """

    name: str
    model: str
    problem: Problem
    bases: NDArray[np.uint8]
    masks: NDArray[np.uint8]
    log_bf: NDArray[np.float64]
    q_value: float
    states: NDArray[np.float32]
    rates: NDArray[np.float64]
    gene_tree: Tree | None
    gene_tree_probability: float
    call: str
    q_value_any: float
    is_gbgc: bool = False
    suspects: tuple[int, ...] = ()

    @property
    def is_hypothetical(self) -> bool:
        return self.model != self.call

    def rate_tree(self) -> Tree:
        tree = self.problem.species.as_tree()
        lengths = scaled_lengths(self.problem.species.lengths, self.states, self.rates)
        return Tree(tree.parents, tree.labels, [*lengths[:-1].tolist(), None])

    def rate_newick(self) -> str:
        """The species tree, with each length multiplied by the branch's rate."""
        return format_newick(self.rate_tree())

    def gene_newick(self) -> str | None:
        return format_newick(self.gene_tree) if self.gene_tree else None

    def verdict(self) -> str:
        meaning = call_meanings(M1 in self.problem.models)[self.call]
        called = f"Called {self.call}: {meaning}{'; gene conversion alone explains its changes' * self.is_gbgc}."
        return called + f" The figure is hypothetical: it assumes {self.model}." * self.is_hypothetical

    def evidence(self) -> str:
        """With the q-value of the question that the call answers."""
        parts = [f"log BF{number} = {value:.1f}" for number, value in enumerate(self.log_bf, 1) if not np.isnan(value)]
        q_values = {"q_value": self.q_value} if M1 in self.problem.models and self.call != "M2" else {}
        q_values |= {"q_value_any": self.q_value_any} if self.call != "M1" else {}
        return ", ".join(parts + [f"{name} = {value:.2g}" for name, value in q_values.items() if not np.isnan(value)])

    def masked_runs(self) -> NDArray[np.int64]:
        """Rows of a tip's place, and a range of sites without its end."""
        if not self.masks.any():
            return np.empty((0, 3), np.int64)
        tips, sites = np.nonzero(np.diff(self.masks > 0, prepend=False, append=False))
        return np.column_stack([tips[::2], sites[::2], sites[1::2]])


def call_meanings(has_targets: bool) -> dict[str, str]:
    elsewhere = "accelerated, and not in the targets alone" if has_targets else "accelerated"
    return {"M0": "no clear acceleration", "M1": "accelerated in the targets", "M2": elsewhere}


def percent_accelerated(states: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Rounded up, so that it is above a whole percent just if the probability is."""
    return np.ceil(states[..., ACCELERATED].astype(float) * 100).clip(0, 100).astype(np.uint8)


def drawn_states(states: NDArray[np.float32]) -> NDArray[np.int64]:
    """A branch is drawn as accelerated just if loci.tsv lists it, and else in the likelier of the other states."""
    slower = np.where(states[..., CONSERVED] > states[..., BACKGROUND], CONSERVED, BACKGROUND)
    return np.where(states[..., ACCELERATED] > 0.5, ACCELERATED, slower)


def scaled_lengths(
    neutral: NDArray[np.float64], states: NDArray[np.float32], rates: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Neutral lengths times the states' rates, weighted by their probabilities. Leading axes are loci."""
    return neutral * (states * np.nan_to_num(rates)[..., None, :]).sum(axis=-1)


def tree_layout(tree: Tree, tip_order: list[str]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each node's distance from the root, and its row. Clades are turned to follow `tip_order` as far as they can."""
    children, nodes = tree.children(), len(tree.parents)
    rank = {name: row for row, name in enumerate(tip_order)}
    sizes = [int(not below) for below in children]
    rank_sums = [0 if below else rank[label or ""] for below, label in zip(children, tree.labels, strict=True)]
    for node, parent in enumerate(tree.parents[:-1]):
        sizes[parent] += sizes[node]
        rank_sums[parent] += rank_sums[node]
    depths, rows = [0.0] * nodes, [0.0] * nodes
    for node in reversed(range(nodes)):
        first_row = rows[node]
        for child in sorted(children[node], key=lambda child: rank_sums[child] / sizes[child]):
            depths[child], rows[child] = depths[node] + (tree.lengths[child] or 0.0), first_row
            first_row += sizes[child]
    for node, below in enumerate(children):
        if below:
            rows[node] = (rows[below[0]] + rows[below[-1]]) / 2
    return np.array(depths), np.array(rows)


def discordant_nodes(species: SpeciesTree, gene_tree: Tree) -> list[bool]:
    """Those whose clade the species tree lacks, among the gene tree's species."""
    bits = bits_of(gene_tree.tip_names())
    clades = set(species.as_tree().clades(bits))
    return [clade not in clades for clade in gene_tree.clades(bits)]
