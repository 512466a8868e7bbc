"""`phyloacc-gpu network-simulate`."""

import logging

from omegaconf import DictConfig

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.output import identity
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.files import replacing, write_text
from phyloacc_gpu.common.record import is_finished, recording
from phyloacc_gpu.formats.rich_newick import parse_network, rich_newick
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.networks.formats.nexus import write_nexus
from phyloacc_gpu.networks.formats.phylonet import format_phylonet
from phyloacc_gpu.networks.formats.rows import MAX_CELLS
from phyloacc_gpu.networks.formats.species_map import Members, format_species_map, read_species_map
from phyloacc_gpu.networks.genotypes import MAX_COPIES
from phyloacc_gpu.networks.markers import PI0_RANGE, MarkerModel
from phyloacc_gpu.networks.network import THETA_RANGE, Network
from phyloacc_gpu.networks.requirements import complete_network, require_species
from phyloacc_gpu.networks.simulation import named_individuals, simulate_genotypes

log = logging.getLogger(__name__)

MAX_INDIVIDUALS = 10_000


def main(config: DictConfig) -> None:
    options = Options(config)
    path, theta = options.file("input.network"), options.optional_number("theta", *THETA_RANGE)
    network = complete_network(parse_network(read_text(path), str(path)), theta, str(path))
    model = _model(options)
    members = _members(options, network, model)
    sites, sites_per_tree = options.whole("sites", 1, MAX_CELLS), options.whole("sites_per_tree", 1, MAX_CELLS)
    seed, out, overwrite = options.whole("seed", 0, 2**63 - 1), options.path("out"), options.flag("overwrite")
    options.refuse_unread()
    individuals = sum(map(len, members.values()))
    if individuals > MAX_INDIVIDUALS or sites * individuals > MAX_CELLS:
        raise InputError(
            f"sites={sites} for {individuals:,} individuals: the limits are {MAX_CELLS:,} genotypes and "
            f"{MAX_INDIVIDUALS:,} individuals. Simulate it in parts, with different seeds."
        )

    markers, record, wanted = out / "markers.nex", out / "markers.json", identity(options)
    texts = {out / "species_map.tsv": format_species_map(members), out / "truth.enewick": rich_newick(network) + "\n"}
    given = {file.resolve() for key in ("input.network", "input.species_map") if (file := options.optional_file(key))}
    texts = {file: text for file, text in texts.items() if file.resolve() not in given}
    if is_finished(record, wanted, [markers, *texts], overwrite):
        log.info("%s holds this simulation already.", out)
        return
    genotypes = simulate_genotypes(network, model, members, sites, seed, sites_per_tree)
    with recording(record, wanted):
        with replacing(markers) as partial:
            write_nexus(partial, genotypes, format_phylonet(model, members))
        for file, text in texts.items():
            write_text(file, text)
    log.info("Wrote %s sites of %d individuals to %s", f"{sites:,}", individuals, markers)


def _model(options: Options) -> MarkerModel:
    dominant = options.optional_whole("dominant", 0, 1)
    ploidy = options.optional_whole("ploidy", 1, 2) or (1 if dominant is None else 2)
    if dominant is not None and ploidy == 1:
        raise InputError(f"dominant={dominant} is for diploids. Set ploidy=2, or dominant=null.")
    return MarkerModel(options.number("pi0", *PI0_RANGE), ploidy, dominant, options.flag("polymorphic_only"))


def _members(options: Options, network: Network, model: MarkerModel) -> Members:
    path, count = (
        options.optional_file("input.species_map"),
        options.whole("individuals", 1, MAX_COPIES // model.ploidy),
    )
    if path is None:
        return named_individuals(network, count)
    members = read_species_map(path, [])
    require_species(network, list(members), str(options.file("input.network")), f"the lines of {path}")
    return members
