"""What the defaults for markers gain and cost.  python -m benchmarks.network_defaults [CASE ...]

`vcf` needs msprime, and takes some minutes.
"""

import argparse
import dataclasses
import itertools
import logging
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.network_recovery import recover
from benchmarks.network_truths import FIGURE_4, FIGURE_6
from phyloacc_gpu.inputs.markers import MarkerSettings, load_markers
from phyloacc_gpu.networks.allele_shares import share_of_zeros, shows_unequal_rates
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.search.copies import with_default_copies
from phyloacc_gpu.networks.search.dated import dated_from
from phyloacc_gpu.networks.search.moves import random_network
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.search.support import parts_of
from phyloacc_gpu.networks.simulation import simulate_markers

SPLITS = [(0, 1, 1.5), (2, 3, 2), (5, 6, 1), (7, 8, 2.5), (0, 2, 4), (5, 7, 4.5), (0, 4, 5.5), (0, 5, 7), (0, 9, 10)]
"""A species of each side, and the age in 100,000 generations."""


def pi0() -> None:
    for (truth, sets), drawn in itertools.product(((FIGURE_6, 10), (FIGURE_4, 3)), (None, 0.7, 0.9)):
        data = [simulate_markers(truth, MarkerModel(drawn or 0.5), 1, 10_000, seed) for seed in range(sets)]
        data = data if drawn else list(map(_named_by_majority, data))
        taken = sum(shows_unequal_rates(markers, share_of_zeros(markers)) for markers in data)
        print(f"{len(truth.names)} taxa, pi0 {drawn or 'by majority'}: the default takes the share in {taken}/{sets}")
        settings = SearchSettings("pseudo", len(truth.reticulations), truth.root_theta, restarts=2, exact_restarts=0)
        for fixed in (None, 0.5):
            found = [recover(truth, each, MarkerModel(fixed or share_of_zeros(each)), settings) for each in data]
            root = statistics.median(_height(each.result.best[0].network) for each in found) / _height(truth)
            print(f"  with {fixed or 'the share'}: root x {root:.2f}, first in {sum(each.is_first for each in found)}")


def _named_by_majority(markers: Markers) -> Markers:
    return dataclasses.replace(markers, ones=markers.ones ^ (markers.ones.mean(axis=0) > 0.5))


def _height(network: Network) -> float:
    return float(dated_from(network, network.root_theta).heights[-1])


def draws() -> None:
    hybrids = [simulate_markers(FIGURE_6, MarkerModel(), 6, 500, seed) for seed in range(20)]
    trees = [
        simulate_markers(random_network(5, 0, np.random.default_rng(n)), MarkerModel(), 6, 2000, n) for n in range(20)
    ]
    settings = SearchSettings(max_reticulations=1, restarts=2, exact_restarts=0)
    for copies in (6, 4, 2, 1):
        model = MarkerModel(max_copies=copies)
        chosen = [sum(search_networks(each, model, settings).chosen_size for each in data) for data in (hybrids, trees)]
        print(f"{copies} of 6 copies: a reticulation is chosen for {chosen[0]} of 20 hybrids, {chosen[1]} of 20 trees")


def vcf() -> None:
    for spread in (0, 0.5):
        with tempfile.TemporaryDirectory() as folder:
            files = MarkerSettings(Path(folder, "snps.vcf"), Path(folder, "map.tsv"))
            _write_snps(files, spread)
            began, data, settings = time.process_time(), load_markers(files), SearchSettings()
        model = with_default_copies(data.markers, data.model, settings)
        result = search_networks(data.markers, model, settings)
        gains = (np.diff([solution.loglik for solution in result.by_size]) / result.unit).round(1).tolist()
        print(f"Sizes of sd {spread}: {data.markers.sites:,} sites, max_copies={model.max_copies}, gains {gains}")
        for edge, part in parts_of(network := result.chosen.network).items():
            if part.kind == "hybrid_edge":
                print(f"  {sorted(part.clade)} takes {network.gammas[edge]:.2f} from {sorted(part.sister)}")
        print(f"  {time.process_time() - began:.0f} s", flush=True)


def _write_snps(files: MarkerSettings, spread: float) -> None:
    """Ten diploids of each of ten species, of which 1 takes 0.3 from 2."""
    import msprime  # type: ignore[import-untyped]

    random, demography = np.random.default_rng(1), msprime.Demography()
    for number, size in enumerate(50_000 * random.lognormal(0, spread, 19)):
        demography.add_population(name=f"sp{number}", initial_size=size)
    demography.add_mass_migration(60_000, source=1, dest=2, proportion=0.3)
    tops = list(range(10))
    for ancestor, (left, right, age) in enumerate(SPLITS, start=10):
        demography.add_population_split(age * 1e5, derived=[tops[left], tops[right]], ancestral=ancestor)
        tops[left] = ancestor
    demography.sort_events()
    names, missing = [f"i{number}" for number in range(100)], random.uniform(0.02, 0.25, 100)
    assert files.species_map
    files.species_map.write_text("".join(f"{name}\tsp{number // 10}\n" for number, name in enumerate(names)))
    loci = msprime.sim_ancestry(
        dict.fromkeys(range(10), 10),
        demography=demography,
        sequence_length=2000,
        recombination_rate=1e-9,
        num_replicates=1000,
        random_seed=1,
    )
    calls = np.array([*(f"{first}/{second}" for first in range(4) for second in range(4)), "./."])
    with files.markers.open("w") as file:
        print("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names, sep="\t", file=file)
        for number, locus in enumerate(loci, start=1):
            for site in msprime.sim_mutations(locus, 1e-8, random_seed=number).variants():
                codes = np.where(random.random(100) < missing, -1, 4 * site.genotypes[::2] + site.genotypes[1::2])
                start = f"{number}\t{site.position + 1:.0f}\t.\t{site.alleles[0]}\t{','.join(site.alleles[1:]) or '.'}"
                file.write(f"{start}\t.\t.\t.\tGT\t" + "\t".join(calls[codes].tolist()) + "\n")


CASES: dict[str, Callable[[], None]] = {case.__name__: case for case in (pi0, draws, vcf)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; by default, all")
    logging.disable()
    for name in parser.parse_args().cases or CASES:
        CASES[name]()
