"""A network search, from the input files to the results. Called again, it carries on where it stopped.

networks.h5             the results, from which all other outputs can be made again
unfinished/networks/    the identity of the search that is under way, and journals of its finished stages
"""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.device import Device
from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.hardware import choose_devices, usable_cores
from phyloacc_gpu.common.idle import refuse_idle
from phyloacc_gpu.common.options import values_of
from phyloacc_gpu.common.outputs import Outputs, Written, refuse, vouching
from phyloacc_gpu.common.provenance import Identity, identity_of, nested, versions
from phyloacc_gpu.common.unfinished import UnfinishedWork
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.formats.text import read_text, split_names
from phyloacc_gpu.inputs.markers import MarkerInput, load_markers
from phyloacc_gpu.networks.blocks import FEWEST_BLOCKS
from phyloacc_gpu.networks.genotypes import is_polymorphic
from phyloacc_gpu.networks.network import plain_name
from phyloacc_gpu.networks.options import NetworkSearchOptions
from phyloacc_gpu.networks.pseudo.counts import MAX_SPECIES
from phyloacc_gpu.networks.requirements import require_species
from phyloacc_gpu.networks.results.outputs import Known, optional_names, output_names, write_network_outputs
from phyloacc_gpu.networks.results.report import report
from phyloacc_gpu.networks.results.store import (
    TABLES,
    read_attribute,
    read_model,
    read_search,
    write_search,
    write_search_tables,
)
from phyloacc_gpu.networks.search.dated import dated_from, is_rooted_on
from phyloacc_gpu.networks.search.result import SearchResult
from phyloacc_gpu.networks.search.runner import Progress
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import MAX_RETICULATIONS, SearchSettings

log = logging.getLogger(__name__)

STORE = "networks.h5"
GPU_SPECIES = 100
"""With fewer, the sum over triples is too little of the work for backend=auto to use a GPU."""


def search(options: NetworkSearchOptions) -> SearchResult:
    store, identity = options.out / STORE, identity_of(options, "networks")
    outputs = Outputs(options.out, "network-search", options, lambda: _stored(store))
    if outputs.holds(identity, options.overwrite) and _stored(store):
        log.info("%s holds this search already.", store)
        result, _ = read_search(store)
        if not outputs.is_whole(output_names(options.figure_format)):
            data = dataclasses.replace(_load(options)[0], model=read_model(store))
            with outputs.writing(identity, overwrite=False, adding=True) as drafts:
                _write_outputs(drafts, options, data, result)
    else:
        names = _names(options.figure_format, has_support=options.search.replicates > 0)
        refuse(outputs.obstacles(dict.fromkeys(names), identity))
        work = UnfinishedWork(options.out, "networks")
        with outputs.writing(identity, options.overwrite) as drafts:
            result = _search(options, identity, work, drafts)
        work.discard()
    report(result, options.search, options.out)
    return result


def _names(figure_format: str, has_support: bool) -> list[str]:
    tables = TABLES if has_support else TABLES[:-1]
    return [*tables, *output_names(figure_format), *optional_names(figure_format), f"scores.{figure_format}", STORE]


def _stored(store: Path) -> Written | None:
    with contextlib.suppress(InputError):
        result, identity = read_search(store)
        names = _names(read_attribute(store, "config")["figure_format"], has_support=bool(result.replicates))
        unwritten: tuple[str, ...] = () if result.coalescent_units_are_known else ("coalescent.tre", "patterns.tsv")
        unwritten += ("reticulations.tsv",) * (not result.tests)
        return vouching(identity, [name for name in names if name not in unwritten])
    return None


def _search(options: NetworkSearchOptions, identity: Identity, work: UnfinishedWork, drafts: Path) -> SearchResult:
    data, settings = _load(options)
    device = None if settings.likelihood == "distances" else _device(options.backend, len(data.markers.species))
    threads = options.threads or min(data.phylonet.threads or usable_cores(), usable_cores())
    # The stages' scores hold only under the same model.
    done, journal = work.take_up({**identity, "model": vars(data.model)}, options.overwrite)
    if done:
        log.info("Carrying on: %d stages are done already.", len(done))
    try:
        with journal:
            result = search_networks(
                data.markers, data.model, settings, threads, device, Progress(done, journal.append)
            )
    except InputError:
        if work.is_empty():  # so that the corrected command is not refused
            work.discard()
        raise
    _write_outputs(drafts, options, data, result)
    provenance = {"identity": identity, "config": nested(values_of(options)), "versions": versions()}
    facts = {"device": device.name if device else "cpu", "likelihood": settings.likelihood, "model": vars(data.model)}
    write_search(drafts / STORE, result, provenance | facts)
    return result


def _load(options: NetworkSearchOptions) -> tuple[MarkerInput, SearchSettings]:
    path, markers = options.start, options.markers
    start = parse_network(read_text(path), str(path)) if path else None
    data = load_markers(options)
    block, species = data.phylonet, data.markers.species
    from_file: dict[str, Any] = {
        "max_reticulations": block.max_reticulations,
        "theta": block.fixed_theta,
        "seed": None if block.seed is None else block.seed % 2**63,
        "networks": block.networks_reported,
        "restarts": block.runs,
    }
    if block.states_per_run or block.max_rejections or block.starting_theta:
        log.info("PhyloNet's -mec, -mf and -ptheta are not used: every topology is fitted, from the data's own theta.")
    asked = options.likelihood or (block.likelihood if block.asks_for_its_search else None)
    sources: list[dict[str, Any]] = [from_file, vars(options.search), {"likelihood": asked}]
    settings = SearchSettings(
        **{key: value for source in sources for key, value in source.items() if value is not None}
    )
    settings = dataclasses.replace(settings, likelihood=settings.likelihood_for(data.model))
    _refuse_idle_options(options, settings)
    if settings.max_reticulations > MAX_RETICULATIONS:
        raise InputError(f"{markers}: -mr may be up to {MAX_RETICULATIONS}. Set max_reticulations.")
    if not 3 <= len(species) <= MAX_SPECIES:
        raise InputError(f"{markers}: a search takes three to {MAX_SPECIES} species, and there are {len(species):,}.")
    if not is_polymorphic(data.markers).any():
        raise InputError(f"{markers}: no site is polymorphic, so there is nothing to infer. Check the file.")
    if settings.replicates and data.markers.sites < FEWEST_BLOCKS * (settings.block_sites or 1):
        raise InputError(
            f"bootstrap.block_sites={settings.block_sites or 1} leaves under {FEWEST_BLOCKS} blocks of the "
            f"{data.markers.sites:,} sites. Make the blocks shorter."
        )
    if start := start or block.starting_network:
        source = str(path or f"{markers}, PhyloNet's -snet")
        require_species(start, species, source, "the markers")
        if len(start.reticulations) > settings.max_reticulations:
            raise InputError(f"{source} has {len(start.reticulations)} reticulations. Raise max_reticulations.")
        settings = dataclasses.replace(settings, start=start)
    return data, _with_outgroup(settings, species)


def _refuse_idle_options(options: NetworkSearchOptions, settings: SearchSettings) -> None:
    idle = [] if settings.likelihood == "full" else ["max_seconds"]
    if settings.likelihood == "distances":
        idle += ["theta", "max_copies"]
        idle += ["search.exact_restarts"] * bool(settings.exact_restarts) + ["backend"] * (options.backend == "cuda")
    refuse_idle(options, idle, f"with likelihood={settings.likelihood}")
    if settings.restarts == 0 and (settings.exact_restarts == 0 or settings.likelihood == "distances"):
        refuse_idle(options, ["search.steps"], "without restarts")


def _with_outgroup(settings: SearchSettings, species: tuple[str, ...]) -> SearchSettings:
    outgroup = [
        plain_name(name)
        for names in settings.outgroup
        for name in ([names] if names in species else split_names(names))
    ]
    for name in outgroup:
        if name not in species:
            raise InputError(f"outgroup: there is no species '{name}'. The nearest are {nearest(name, species)}.")
    if set(outgroup) == set(species):
        raise InputError("outgroup names all the species. Name only those outside the group that you study.")
    if outgroup and settings.start:
        start = dated_from(settings.start.with_leaf_order(species), 1.0)
        if not is_rooted_on(start, frozenset(map(species.index, outgroup))):
            raise InputError("The starting network is not rooted on the outgroup, or has gene flow into it. Mend it.")
    return dataclasses.replace(settings, outgroup=outgroup)


def _device(backend: str, species: int) -> Device | None:
    if backend == "cpu" or (backend == "auto" and species < GPU_SPECIES):
        return None
    if device := next(iter(choose_devices(backend)), None):
        log.info("Backend: cuda, on %s", device.name)
    return device


def _write_outputs(drafts: Path, options: NetworkSearchOptions, data: MarkerInput, result: SearchResult) -> None:
    write_search_tables(drafts, result)
    chosen, scores = result.chosen, {solution.reticulations: solution.loglik for solution in result.by_size}
    edges = support.edges if (support := result.support(chosen)) else None
    known = Known(chosen.theta_is_known, result.coalescent_units_are_known)
    write_network_outputs(drafts, chosen.network, scores, data.markers, data.model, known, edges, options.figure_format)
