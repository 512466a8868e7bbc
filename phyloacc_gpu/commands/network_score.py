"""`phyloacc-gpu network-score`."""

import json
import logging
from pathlib import Path

from omegaconf import DictConfig

from phyloacc_gpu.commands.markers import marker_settings
from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.output import identity
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.figures import FIGURE_FORMATS
from phyloacc_gpu.common.provenance import require_same
from phyloacc_gpu.common.record import is_finished, recording
from phyloacc_gpu.formats.rich_newick import parse_network
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.inputs.markers import MarkerInput, MarkerSettings, load_markers
from phyloacc_gpu.networks.network import THETA_RANGE, Network
from phyloacc_gpu.networks.requirements import complete_network, require_species
from phyloacc_gpu.networks.results.outputs import optional_paths, output_paths, write_network_outputs

log = logging.getLogger(__name__)


def main(config: DictConfig) -> None:
    options = Options(config)
    settings, path = marker_settings(options), options.optional_file("input.network")
    theta, max_seconds = options.optional_number("theta", *THETA_RANGE), options.number("max_seconds")
    out, overwrite = options.optional_path("out"), options.flag("overwrite")
    figure_format = options.choice("figure_format", FIGURE_FORMATS)
    options.refuse_unread()

    if out is not None:
        record, wanted = out / "score.json", identity(options)
        del wanted["max_seconds"]
        outputs = output_paths(out, figure_format)
        if record.exists() and not overwrite:  # one that does not name max_copies took all copies
            require_same({"max_copies": None} | json.loads(read_text(record)), wanted, record)
        if is_finished(record, wanted, outputs, overwrite, optional_paths(out, figure_format)):
            log.info("%s holds this score already.", out)
            print(json.loads(read_text(record))["loglik"])
            return
    data, network = _inputs(settings, path, theta)
    loglik = _loglik(data, network, max_seconds)
    if out is not None:
        with recording(record, {**wanted, "loglik": loglik}):
            write_network_outputs(out, network, {}, data.markers, data.model, True, figure_format=figure_format)
        log.info("Wrote the figures and tables to %s", out)
    log.info("The log %slikelihood is:", "pseudo-" if data.likelihood == "pseudo" else "")
    print(loglik)


def _inputs(settings: MarkerSettings, path: Path | None, theta: float | None) -> tuple[MarkerInput, Network]:
    # The network comes first, since its faults should not wait for a large file of markers.
    source = str(path or f"{settings.markers}, PhyloNet's -truenet")
    network = complete_network(parse_network(read_text(path), source), theta, source) if path else None
    data = load_markers(settings, allow_absent_species=True)
    if network is None:
        if data.phylonet.true_network is None:
            raise InputError("input.network is not set. Add input.network=... to the command.")
        network = complete_network(data.phylonet.true_network, theta, source)
    require_species(network, data.markers.species, source, "the markers")
    return data, network


def _loglik(data: MarkerInput, network: Network, max_seconds: float) -> float:
    if data.likelihood == "full":
        from phyloacc_gpu.networks.full import FullLikelihood

        return FullLikelihood(data.markers, data.model, max_seconds).loglik(network)
    from phyloacc_gpu.networks.pseudo import PseudoLikelihood

    return float(PseudoLikelihood(data.markers, data.model).loglik(network))
