"""The simulator of markers, the count of coalescent histories, and the comparison of patterns."""

import dataclasses
import itertools

import msprime
import numpy as np
import pytest
from scipy import stats

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.formats.newick import format_newick, parse_newick
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.networks import adequacy
from phyloacc_gpu.networks.full import FullLikelihood
from phyloacc_gpu.networks.histories import count_histories
from phyloacc_gpu.networks.major_tree import major_tree
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.simulation import named_individuals, simulate_genotypes, simulate_markers
from tests.support.networks import HYBRID, STACKED, all_columns, random_network

MODELS = [MarkerModel(), MarkerModel(0.7), MarkerModel(0.4, 2), MarkerModel(0.35, 2, 0), MarkerModel(0.35, 2, 1)]


def tally(states):
    return np.bincount(3 ** np.arange(len(states)) @ states, minlength=3 ** len(states))


def msprime_states(network, model, copies, sites):
    """A population for each edge, and a momentary one for each reticulation."""
    demography, below, heights = msprime.Demography(), network.edges_below(), np.zeros(len(network.parents))
    for node, column in itertools.product(range(len(heights)), range(2)):
        demography.add_population(name=f"n{node}_{column}", initial_size=network.thetas[node, column] / 2)
    for node in range(len(network.names), len(heights)):
        heights[node] = heights[below[node][0][0]] + network.lengths[below[node][0]]
        lower = [f"n{child}_{column}" for child, column in below[node]]
        if len(lower) == 2:
            demography.add_population_split(heights[node], derived=lower, ancestral=f"n{node}_0")
        else:
            upper = [f"n{node}_0", f"n{node}_1"]
            demography.add_admixture(heights[node], derived=lower[0], ancestral=upper, proportions=network.gammas[node])
    demography.sort_events()
    stationary = [model.pi0, 1 - model.pi0]
    rates = np.array([[0, model.u], [model.v, 0]]) / max(model.u, model.v)
    mutations = msprime.MatrixMutationModel(["0", "1"], stationary, rates + np.diag(1 - rates.sum(axis=1)))
    samples = {f"n{leaf}_0": count for leaf, count in enumerate(copies)}
    quick = {"record_provenance": False}
    trees = msprime.sim_ancestry(samples, demography=demography, ploidy=1, num_replicates=sites, random_seed=1, **quick)
    random, columns = np.random.default_rng(1), []
    for seed, tree in enumerate(trees, start=1):
        tree = msprime.sim_mutations(tree, rate=max(model.u, model.v), model=mutations, random_seed=seed, **quick)
        constant = np.full(sum(copies), random.random() >= model.pi0)
        columns.append(tree.genotype_matrix(alleles=("0", "1"))[0] if tree.num_sites else constant)
    return np.array(columns, np.uint8).T


def test_the_simulator_agrees_with_msprime():
    model, copies = MarkerModel(0.65), [1, 2, 1]
    theirs = tally(msprime_states(STACKED, model, copies, 12_000))

    def agreement(network):
        ours = tally(simulate_genotypes(network, model, named_individuals(STACKED, copies), 500_000, 1).states)
        return stats.chi2_contingency([ours[ours > 0], theirs[ours > 0]]).pvalue

    assert agreement(STACKED) > 0.01
    assert agreement(dataclasses.replace(STACKED, thetas=1.3 * STACKED.thetas)) < 1e-4
    swapped = np.where(STACKED.parents[:, 1:] >= 0, STACKED.gammas[:, ::-1], STACKED.gammas)
    assert agreement(dataclasses.replace(STACKED, gammas=swapped)) < 1e-3


@pytest.mark.parametrize("polymorphic_only", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_columns_come_as_often_as_the_likelihood_says(model, polymorphic_only):
    network = random_network(3, 2, 4)
    members = named_individuals(network, [2, 1, 1])
    columns = all_columns(members, model)
    chances = FullLikelihood(columns.as_markers(members, model), model).site_probabilities(network)
    chances *= 2.0 ** np.sum(columns.states == 1, axis=0) if columns.states.max() == 2 else 1
    own = dataclasses.replace(model, polymorphic_only=polymorphic_only)
    counts = tally(simulate_genotypes(network, own, members, 200_000, 1).states)[3 ** np.arange(4) @ columns.states]
    kept = slice(1, -1) if polymorphic_only else slice(None)
    assert stats.chisquare(counts[kept], 200_000 * chances[kept] / chances[kept].sum()).pvalue > 0.001


def test_only_sites_on_one_gene_tree_are_linked():
    members = named_individuals(STACKED, 2)
    states = simulate_genotypes(STACKED, MarkerModel(), members, 400_000, 1, sites_per_tree=2).states
    differs = states[0] != states[1]
    assert np.corrcoef(differs[::2], differs[1::2])[0, 1] > 0.04
    assert abs(np.corrcoef(differs[1:-1:2], differs[2::2])[0, 1]) < 0.01
    unlinked = simulate_genotypes(STACKED, MarkerModel(), members, 400_000, 2).states
    assert differs.mean() == pytest.approx(np.mean(unlinked[0] != unlinked[1]), abs=0.004)


def test_waiting_in_vain_for_polymorphism_is_refused():
    with pytest.raises(InputError, match="is polymorphic"):
        simulate_markers(parse_network("[1e-9](A:0,B:0);"), MarkerModel(polymorphic_only=True), 1, 100, 1)


def enumerate_histories(network, tree, species_of):
    """Each history is a path of edges for every gene lineage, from where it starts to where it ends."""

    def paths(edge):
        yield (edge,)
        parent = network.parents[edge]
        for column in range(0 if parent < 0 else 1 + (network.parents[parent, 1] >= 0)):
            yield from ((edge, *rest) for rest in paths((parent, column)))

    def histories(node):
        if not tree.children()[node]:
            return [(path,) for path in paths((network.names.index(species_of[tree.labels[node]]), 0))]
        pairs = itertools.product(*map(histories, tree.children()[node]))
        return [(*one, *two, path) for one, two in pairs if one[-1][-1] == two[-1][-1] for path in paths(one[-1][-1])]

    return {history for history in histories(len(tree.parents) - 1) if network.parents[history[-1][-1]] < 0}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("newick", ["(((a,b),c),d);", "((a,c),(b,d));"])
def test_histories_are_as_many_as_enumeration_finds(seed, newick):
    network, tree = random_network(3 + seed % 2, seed % 3, seed), parse_newick(newick, "test")
    species_of = dict(zip("abcd", ("S0", *network.names)[-4:], strict=True))
    assert count_histories(network, tree, species_of) == len(enumerate_histories(network, tree, species_of))


def test_matching_caterpillars_have_a_catalan_number_of_histories():
    newick = "(" * 39 + "S0" + "".join(f",S{leaf})" for leaf in range(1, 40)) + ";"
    assert count_histories(parse_network(newick), parse_newick(newick, "test")) == 680425371729975800390


def test_the_major_tree_drops_minor_edges_and_what_leads_only_to_them():
    assert format_newick(major_tree(HYBRID)) == "(A:0.045,(D:0.03,(B:0.015,C:0.015):0.015):0.015);"
    assert format_newick(major_tree(STACKED, True)) == "(A:1,(B:1,C:1):1.3);"
    ghost = parse_network("((#H1:3::0.1,#H2:3::0.2):1,((A:1)#H1:1::0.9,(B:1)#H2:1::0.8):2);")
    assert format_newick(major_tree(ghost)) == "(A:2,B:2);"


@pytest.mark.parametrize("polymorphic_only", [False, True])
@pytest.mark.parametrize("model", [*MODELS[:4], MarkerModel(0.5, 2)])
def test_patterns_fit_the_true_network_and_no_other(model, polymorphic_only):
    model = dataclasses.replace(model, polymorphic_only=polymorphic_only)
    markers = simulate_markers(STACKED, model, [1, 2, 1], 50_000, 1)
    wrong = dataclasses.replace(STACKED, gammas=STACKED.gammas.round())
    for compare in [adequacy.whole_patterns, adequacy.triple_patterns][: 1 + (model.dominant is None)]:
        _, comparison = compare(STACKED.with_leaf_order("CAB"), markers, model)
        assert comparison.expected.sum() == pytest.approx(comparison.observed.sum(), rel=1e-9)
        assert np.abs(comparison.z).max() < 4 < np.abs(compare(wrong, markers, model)[1].z).max()
