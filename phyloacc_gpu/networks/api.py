"""The network commands, from Python. Each takes its command's options, by the last part of their keys."""

import dataclasses
import os
from typing import Any

from phyloacc_gpu.common.options import from_keywords
from phyloacc_gpu.networks.jobs.score import score
from phyloacc_gpu.networks.jobs.search import search
from phyloacc_gpu.networks.jobs.simulate import SimulatedMarkers, simulate
from phyloacc_gpu.networks.options import NetworkScoreOptions, NetworkSearchOptions, NetworkSimulateOptions
from phyloacc_gpu.networks.search.result import SearchResult
from phyloacc_gpu.networks.search.settings import SearchSettings

AnyPath = str | os.PathLike[str]


def score_network(markers: AnyPath, network: AnyPath | None = None, **options: Any) -> float:
    """`phyloacc-gpu network-score`. The `options` are the fields of `NetworkScoreOptions`."""
    return score(from_keywords(NetworkScoreOptions, markers=markers, network=network, **options))


def search_network(markers: AnyPath, **options: Any) -> SearchResult:
    """`phyloacc-gpu network-search`. The `options` are the fields of `NetworkSearchOptions` and `SearchSettings`."""
    declared = [field for field in dataclasses.fields(SearchSettings) if field.metadata]
    unset: dict[str, Any] = {field.name: None for field in declared if field.metadata["option"].get("from_file")}
    given = {field.name: value for field in declared if (value := options.pop(field.name, None)) is not None}
    settings = SearchSettings(**unset | given)
    return search(from_keywords(NetworkSearchOptions, markers=markers, search=settings, **options))


def simulate_network(network: AnyPath, **options: Any) -> SimulatedMarkers:
    """`phyloacc-gpu network-simulate`. The `options` are the fields of `NetworkSimulateOptions`."""
    return simulate(from_keywords(NetworkSimulateOptions, network=network, **options))
