"""Markers simulated on a network, written as inputs for a search."""

import logging
from pathlib import Path
from typing import NamedTuple

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.outputs import Outputs, recorded_in, write_record
from phyloacc_gpu.common.provenance import identity_of
from phyloacc_gpu.formats.rich_newick import parse_network, rich_newick
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.networks.formats.nexus import write_nexus
from phyloacc_gpu.networks.formats.phylonet import format_phylonet
from phyloacc_gpu.networks.formats.rows import MAX_CELLS
from phyloacc_gpu.networks.formats.species_map import Members, format_species_map, read_species_map
from phyloacc_gpu.networks.genotypes import MAX_COPIES
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.networks.options import NetworkSimulateOptions
from phyloacc_gpu.networks.requirements import complete_network, require_species
from phyloacc_gpu.networks.simulation import named_individuals, simulate_genotypes

log = logging.getLogger(__name__)

MAX_INDIVIDUALS = 10_000
_MARKERS, _MAP, _TRUTH, _RECORD = "markers.nex", "species_map.tsv", "truth.enewick", "markers.json"


class SimulatedMarkers(NamedTuple):
    markers: Path
    species_map: Path
    truth: Path


def simulate(options: NetworkSimulateOptions) -> SimulatedMarkers:
    path, out, sites = options.network, options.out, options.sites
    network = complete_network(parse_network(read_text(path), str(path)), options.theta, str(path))
    ploidy = options.ploidy or (1 if options.dominant is None else 2)
    model = MarkerModel(options.pi0, ploidy, options.dominant, options.polymorphic_only)
    members = _members(options, network, ploidy)
    individuals = sum(map(len, members.values()))
    if individuals > MAX_INDIVIDUALS or sites * individuals > MAX_CELLS:
        raise InputError(
            f"sites={sites} for {individuals:,} individuals: the limits are {MAX_CELLS:,} genotypes and "
            f"{MAX_INDIVIDUALS:,} individuals. Simulate it in parts, with different seeds."
        )

    texts = {_MAP: format_species_map(members).encode(), _TRUTH: f"{rich_newick(network)}\n".encode()}
    for name, given in ((_MAP, options.species_map), (_TRUTH, path)):
        if given and (out / name).exists() and given.samefile(out / name):  # it needs no copy
            texts[name] = given.read_bytes()
    identity, written = identity_of(options, "networks"), SimulatedMarkers(out / _MARKERS, out / _MAP, out / _TRUTH)
    outputs = Outputs(out, "network-simulate", options, lambda: recorded_in(out / _RECORD, [_MARKERS, *texts]))
    if outputs.is_done(identity, {_MARKERS: None, _RECORD: None, **texts}, options.overwrite):
        log.info("%s holds this simulation already.", out)
        return written
    with outputs.writing(identity, options.overwrite) as drafts:
        genotypes = simulate_genotypes(network, model, members, sites, options.seed, options.sites_per_tree)
        write_nexus(drafts / _MARKERS, genotypes, format_phylonet(model, members))
        for name, text in texts.items():
            (drafts / name).write_bytes(text)
        write_record(drafts / _RECORD, identity)
    log.info("Wrote %s sites of %d individuals to %s", f"{sites:,}", individuals, out / _MARKERS)
    return written


def _members(options: NetworkSimulateOptions, network: Network, ploidy: int) -> Members:
    if (path := options.species_map) is None:
        if options.individuals > (most := MAX_COPIES // ploidy):
            raise InputError(f"individuals={options.individuals}: expected a whole number from 1 to {most}.")
        return named_individuals(network, options.individuals)
    members = read_species_map(path, [])
    require_species(network, list(members), str(options.network), f"the lines of {path}")
    return members
