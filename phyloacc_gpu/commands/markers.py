"""The options that the network commands share."""

import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.errors import InputError, nearest
from phyloacc_gpu.files import require_absent
from phyloacc_gpu.formats.markers.species_map import listing
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.inputs.markers import MarkerSettings
from phyloacc_gpu.networks.network import Network
from phyloacc_gpu.provenance import Identity, require_same

log = logging.getLogger(__name__)

Value = TypeVar("Value")

PI0_RANGE = (1e-6, 1 - 1e-6)
THETA_RANGE = (1e-9, 10.0)
SATURATED_LENGTH, MAX_LENGTH = 0.5, 1000.0


def optional(options: Options, read: Callable[..., Value], key: str, *limits: Any) -> Value | None:
    """`read` is one of the methods of `options`."""
    return None if options.get(key) is None else read(key, *limits)


def marker_settings(options: Options) -> MarkerSettings:
    """Checks the keys of conf/markers.yaml, and reads no file."""
    return MarkerSettings(
        options.file("input.markers"),
        options.optional_file("input.species_map"),
        optional(options, options.choice, "likelihood", ("pseudo", "full")),
        optional(options, options.number, "pi0", *PI0_RANGE),
        optional(options, options.whole, "ploidy", 1, 2),
        optional(options, options.whole, "dominant", 0, 1),
        optional(options, options.flag, "polymorphic_only"),
        options.flag("drop_incomplete_sites"),
    )


def complete_network(network: Network, theta: float | None, source: str) -> Network:
    """With `theta` on every edge if it is given, and checked to lack no value."""
    network = network if theta is None else network.with_theta(theta)
    if np.isnan(network.lengths).any():
        node = int(np.isnan(network.lengths).any(axis=1).argmax())
        edge = f"the edge above {network.names[node]}" if node < len(network.names) else "an inner edge"
        raise InputError(f"{source}: {edge} has no length. Give every edge one, in mutations per site.")
    if np.isnan(network.gammas).any():
        raise InputError(f"{source}: a reticulation has no inheritance probability. Write it as #H1:length::gamma.")
    if np.isnan(network.thetas).any():
        raise InputError(f"{source}: the network has no theta. Start it with one, as in [0.01](...), or set theta.")
    if not THETA_RANGE[0] <= network.thetas.min() <= network.thetas.max() <= THETA_RANGE[1]:
        raise InputError(f"{source}: each theta must be from {THETA_RANGE[0]:g} to {THETA_RANGE[1]:g}, per site.")
    if network.lengths.max() > MAX_LENGTH:
        raise InputError(f"{source}: an edge is {network.lengths.max():g} long. Give lengths in mutations per site.")
    if np.median(network.lengths[:-1, 0]) >= SATURATED_LENGTH:
        log.warning("Warning: the edges of %s are long. Give mutations per site, not coalescent units.", source)
    return network


def require_species(network: Network, species: Sequence[str], source: str, other: str) -> None:
    unknown = [name for name in network.names if name not in species]
    absent = [name for name in species if name not in network.names]
    if unknown:
        raise InputError(
            f"{source}: {other} lack the species {listing(unknown)}. The names nearest to {unknown[0]} are "
            f"{nearest(unknown[0], absent or species)}. Use the same names, or link them with input.species_map."
        )
    if absent:
        raise InputError(f"{source}: the network lacks {listing(absent)}. Leave them out with input.species_map.")


def is_finished(
    record: Path, wanted: Identity, outputs: Sequence[Path], overwrite: bool, extras: Sequence[Path] = ()
) -> bool:
    """Whether the same command has written these outputs.

    `record` holds its identity, and is written last. `extras` are outputs that not every run has.
    """
    if not overwrite and record.exists():
        require_same(json.loads(read_text(record)), wanted, record)
        return all(path.exists() for path in outputs)
    if not overwrite:
        require_absent(*outputs, *extras)
    record.unlink(missing_ok=True)
    return False
