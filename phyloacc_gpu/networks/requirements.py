"""What a network must have to be scored or simulated."""

import logging
from collections.abc import Sequence

import numpy as np

from phyloacc_gpu.common.errors import InputError, nearest
from phyloacc_gpu.common.messages import some
from phyloacc_gpu.networks.network import THETA_RANGE, Network

log = logging.getLogger(__name__)

SATURATED_LENGTH, MAX_LENGTH = 0.5, 1000.0


class TooCostly(InputError):
    """This network's score would take too much time or memory. A search passes over it."""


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
            f"{source}: {other} lack the species {some(unknown)}. The names nearest to {unknown[0]} are "
            f"{nearest(unknown[0], absent or species)}. Use the same names, or link them with input.species_map."
        )
    if absent:
        raise InputError(f"{source}: the network lacks {some(absent)}. Leave them out with input.species_map.")
