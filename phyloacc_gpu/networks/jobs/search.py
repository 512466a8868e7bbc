"""A network search, from the input files to the results. Called again, it carries on where it stopped.

networks.h5             appears last, once all other outputs are there
unfinished/networks/    the identity of the search that is under way, and journals of its finished stages
"""

import dataclasses
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.device import Device
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.figures import FIGURE_FORMATS
from phyloacc_gpu.common.files import locked, remove_partials, require_absent
from phyloacc_gpu.common.hardware import choose_devices, usable_cores
from phyloacc_gpu.common.journal import JournalWriter, read_journals
from phyloacc_gpu.common.provenance import Identity, require_same, versions
from phyloacc_gpu.common.unfinished import discard, take_up
from phyloacc_gpu.inputs.markers import MarkerInput
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.results.outputs import optional_paths, output_paths, write_network_outputs
from phyloacc_gpu.networks.results.store import TABLES, read_model, read_search, write_search, write_search_tables
from phyloacc_gpu.networks.search.result import SearchResult
from phyloacc_gpu.networks.search.runner import Progress
from phyloacc_gpu.networks.search.search import search_networks
from phyloacc_gpu.networks.search.settings import SearchSettings

log = logging.getLogger(__name__)

STORE = "networks.h5"
GPU_SPECIES = 100
"""With fewer, the sum over triples is too little of the work for backend=auto to use a GPU."""


@dataclass(frozen=True)
class SearchJob:
    """`load` reads the inputs, and is not called if there is nothing to do. `config` is stored."""

    load: Callable[[], tuple[MarkerInput, SearchSettings]]
    identity: Identity
    config: Any
    out: Path
    backend: str
    threads: int | None
    overwrite: bool
    figure_format: str


def run_search(job: SearchJob) -> SearchResult:
    store, work = job.out / STORE, job.out / "unfinished" / "networks"
    result = _finished(job, store)
    if result and all(path.exists() for path in (job.out / TABLES[0], *output_paths(job.out, job.figure_format))):
        log.info("%s holds this search already.", store)
        return result
    data, settings = job.load()
    with locked(job.out / ".networks.lock", f"Another search is working in {job.out}. Let it finish."):
        if result := _finished(job, store):
            _write_outputs(job, dataclasses.replace(data, model=read_model(store)), result)
            return result
        device = _device(job.backend, len(data.markers.species))
        done = _begin(job, data.model, work)
        try:
            with JournalWriter(work, "stages") as journal:
                progress = Progress(done, journal.append)
                threads = job.threads or min(data.phylonet.threads or usable_cores(), usable_cores())
                result = search_networks(data.markers, data.model, settings, threads, device, progress)
        except InputError:
            if not any(read_journals(work.glob("*.journal"))):  # so that the corrected command is not refused
                discard(work)
            raise
        _remove_outputs(job.out)
        _write_outputs(job, data, result)
        provenance = {"identity": job.identity, "config": job.config, "versions": versions()}
        facts = {"device": device.name if device else "cpu", "likelihood": data.likelihood, "model": vars(data.model)}
        write_search(store, result, provenance | facts)
        discard(work)
    return result


def _finished(job: SearchJob, store: Path) -> SearchResult | None:
    if not store.exists():
        return None
    try:
        result, stored = read_search(store)
        if "max_copies" not in stored:  # such a store took all copies, and blocks of one site by default
            stored["max_copies"] = None
            if stored["bootstrap.block_sites"] == 1 and job.identity["bootstrap.block_sites"] is None:
                stored["bootstrap.block_sites"] = None
        require_same(stored, job.identity, store)
    except InputError:
        if job.overwrite:
            return None
        raise
    return result


def _all_outputs(out: Path) -> list[Path]:
    described = [path for form in FIGURE_FORMATS for path in (*output_paths(out, form), *optional_paths(out, form))]
    return [out / STORE, *(out / name for name in TABLES), *described]


def _begin(job: SearchJob, model: MarkerModel, work: Path) -> dict[int, bytes]:
    """Returns the stages that an earlier attempt finished. Their scores hold only under the same model."""
    record = work / "identity.json"
    if record.exists() and "model" not in json.loads(record.read_bytes()):
        log.info("The unfinished search in %s does not state its model, so it starts again.", job.out)
        record.unlink()
    elif not record.exists() and not job.overwrite:
        require_absent(*_all_outputs(job.out))
    if done := take_up(work, {**job.identity, "model": vars(model)}, job.overwrite):
        log.info("Carrying on: %d stages are done already.", len(done))
    return done


def _remove_outputs(out: Path) -> None:
    """Those of a search that is overwritten, and what a killed job left half written."""
    for path in _all_outputs(out):
        path.unlink(missing_ok=True)
        remove_partials(path)


def _device(backend: str, species: int) -> Device | None:
    if backend == "cpu" or (backend == "auto" and species < GPU_SPECIES):
        return None
    if device := next(iter(choose_devices(backend)), None):
        log.info("Backend: cuda, on %s", device.name)
    return device


def _write_outputs(job: SearchJob, data: MarkerInput, result: SearchResult) -> None:
    write_search_tables(job.out, result)
    chosen, scores = result.chosen, {solution.reticulations: solution.loglik for solution in result.by_size}
    edges = support.edges if (support := result.support(chosen)) else None
    is_known = result.coalescent_units_are_known
    write_network_outputs(job.out, chosen.network, scores, data.markers, data.model, is_known, edges, job.figure_format)
