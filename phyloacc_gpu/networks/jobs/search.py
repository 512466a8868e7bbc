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
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.hardware import choose_devices, usable_cores
from phyloacc_gpu.common.options import values_of
from phyloacc_gpu.common.outputs import Outputs, UnfinishedWork, Written, refuse, vouching
from phyloacc_gpu.common.provenance import Identity, identity_of, nested, versions
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.inputs.markers import MarkerInput, load_markers
from phyloacc_gpu.networks.genotypes import is_polymorphic
from phyloacc_gpu.networks.options import NetworkSearchOptions
from phyloacc_gpu.networks.requirements import require_species
from phyloacc_gpu.networks.results.outputs import optional_names, output_names, write_network_outputs
from phyloacc_gpu.networks.results.store import (
    TABLES,
    read_attribute,
    read_model,
    read_search,
    write_search,
    write_search_tables,
)
from phyloacc_gpu.networks.search.copies import with_default_copies
from phyloacc_gpu.networks.search.result import SearchResult
from phyloacc_gpu.networks.search.runner import Progress
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import MAX_RETICULATIONS, SearchSettings

log = logging.getLogger(__name__)

STORE = "networks.h5"
FEWEST_BLOCKS = 10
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
    _report(result, options.out)
    return result


def _names(figure_format: str, has_support: bool) -> list[str]:
    tables = TABLES if has_support else TABLES[:-1]
    return [*tables, *output_names(figure_format), *optional_names(figure_format), f"scores.{figure_format}", STORE]


def _stored(store: Path) -> Written | None:
    with contextlib.suppress(InputError):
        result, identity = read_search(store)
        names = _names(read_attribute(store, "config")["figure_format"], has_support=bool(result.replicates))
        unwritten = () if result.coalescent_units_are_known else ("coalescent.tre", "patterns.tsv")
        return vouching(identity, [name for name in names if name not in unwritten])
    return None


def _search(options: NetworkSearchOptions, identity: Identity, work: UnfinishedWork, drafts: Path) -> SearchResult:
    data, settings = _load(options)
    device = _device(options.backend, len(data.markers.species))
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
    facts = {"device": device.name if device else "cpu", "likelihood": data.likelihood, "model": vars(data.model)}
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
    sources: list[dict[str, Any]] = [from_file, vars(options.search), {"likelihood": data.likelihood}]
    settings = SearchSettings(
        **{key: value for source in sources for key, value in source.items() if value is not None}
    )
    if settings.max_reticulations > MAX_RETICULATIONS:
        raise InputError(f"{markers}: -mr may be up to {MAX_RETICULATIONS}. Set max_reticulations.")
    if len(species) < 3:
        raise InputError(f"{markers}: a search needs at least three species, and there are {len(species)}.")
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
    return dataclasses.replace(data, model=with_default_copies(data.markers, data.model, settings)), settings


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
    is_known = result.coalescent_units_are_known
    write_network_outputs(
        drafts, chosen.network, scores, data.markers, data.model, is_known, edges, options.figure_format
    )


def _report(result: SearchResult, out: Path) -> None:
    log.info("Reticulations  Best log-likelihood")
    for solution in result.by_size:
        log.info("%13d  %.4f%s", solution.reticulations, solution.loglik, "  chosen" * (solution is result.chosen))
    if (tied := result.ranks.count(1)) > 1:
        log.warning("The first %d networks tie: these data cannot tell them apart.", tied)
    if not result.chosen.theta_is_known:
        log.warning(
            "Theta is not determined by these data, and nor are the absolute heights. The [theta] in networks.tsv is "
            "no estimate: it only lets a row be scored again. Set theta if you know it."
        )
    elif not result.coalescent_units_are_known:
        log.warning(
            "With polymorphic sites alone and one gene copy per species, the scale of lengths is not determined."
        )
    log.info(
        "The best networks are in %s. The figures and trees beside it show the chosen one, whose reticulations each "
        "raise the score by more than noise would (min_gain).",
        out / "networks.tsv",
    )
