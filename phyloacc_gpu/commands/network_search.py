"""`phyloacc-gpu network-search`."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from phyloacc_gpu.commands.markers import marker_settings
from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.output import identity
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.figures import FIGURE_FORMATS
from phyloacc_gpu.common.hardware import BACKENDS
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.inputs.markers import MarkerInput, MarkerSettings, load_markers
from phyloacc_gpu.networks.genotypes import is_polymorphic
from phyloacc_gpu.networks.jobs.search import SearchJob, run_search
from phyloacc_gpu.networks.network import THETA_RANGE
from phyloacc_gpu.networks.requirements import require_species
from phyloacc_gpu.networks.search.copies import with_default_copies
from phyloacc_gpu.networks.search.result import SearchResult
from phyloacc_gpu.networks.search.settings import SearchSettings

log = logging.getLogger(__name__)

MAX_RETICULATIONS, MAX_NETWORKS, MAX_RUNS = 30, 1000, 100_000
FEWEST_BLOCKS = 10


def main(config: DictConfig) -> None:
    options = Options(config)
    markers, start = marker_settings(options), options.optional_file("input.start")
    given = {
        "max_reticulations": options.optional_whole("max_reticulations", 0, MAX_RETICULATIONS),
        "theta": options.optional_number("theta", *THETA_RANGE),
        "seed": options.optional_whole("seed", 0, 2**63 - 1),
        "networks": options.optional_whole("search.networks", 1, MAX_NETWORKS),
        "restarts": options.optional_whole("search.restarts", 0, MAX_RUNS),
        "exact_restarts": options.optional_whole("search.exact_restarts", 0, MAX_RUNS),
        "steps": options.whole("search.steps", 0, MAX_RUNS),
        "replicates": options.whole("bootstrap.replicates", 0, MAX_RUNS),
        "block_sites": options.optional_whole("bootstrap.block_sites", 1, 2**31),
        "min_gain": options.optional_number("min_gain"),
        "max_seconds": options.number("max_seconds"),
    }
    out, overwrite = options.path("out"), options.flag("overwrite")
    backend, threads = options.choice("backend", BACKENDS), options.optional_whole("threads", 1, 4096)
    figure_format = options.choice("figure_format", FIGURE_FORMATS)
    options.refuse_unread()

    wanted = identity(options)
    del wanted["figure_format"]
    job = SearchJob(
        lambda: _load(markers, start, given), wanted, options.nested, out, backend, threads, overwrite, figure_format
    )
    _report(run_search(job), out)


def _load(markers: MarkerSettings, path: Path | None, given: dict[str, Any]) -> tuple[MarkerInput, SearchSettings]:
    start = parse_network(read_text(path), str(path)) if path else None
    data = load_markers(markers)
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
    values = {key: value for source in (from_file, given) for key, value in source.items() if value is not None}
    settings = SearchSettings(data.likelihood, **values)
    if settings.max_reticulations > MAX_RETICULATIONS:
        raise InputError(f"{markers.markers}: -mr may be up to {MAX_RETICULATIONS}. Set max_reticulations.")
    if len(species) < 3:
        raise InputError(f"{markers.markers}: a search needs at least three species, and there are {len(species)}.")
    if not is_polymorphic(data.markers).any():
        raise InputError(f"{markers.markers}: no site is polymorphic, so there is nothing to infer. Check the file.")
    if settings.replicates and data.markers.sites < FEWEST_BLOCKS * (settings.block_sites or 1):
        raise InputError(
            f"bootstrap.block_sites={settings.block_sites or 1} leaves under {FEWEST_BLOCKS} blocks of the "
            f"{data.markers.sites:,} sites. Make the blocks shorter."
        )
    if start := start or block.starting_network:
        source = str(path or f"{markers.markers}, PhyloNet's -snet")
        require_species(start, species, source, "the markers")
        if len(start.reticulations) > settings.max_reticulations:
            raise InputError(f"{source} has {len(start.reticulations)} reticulations. Raise max_reticulations.")
        settings = dataclasses.replace(settings, start=start)
    return dataclasses.replace(data, model=with_default_copies(data.markers, data.model, settings)), settings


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
