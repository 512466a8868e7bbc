"""What decides a search's results, besides the markers."""

from dataclasses import dataclass

from phyloacc_gpu.networks.network import Network


@dataclass(frozen=True)
class SearchSettings:
    """conf/network-search.yaml documents these."""

    likelihood: str = "pseudo"
    max_reticulations: int = 3
    theta: float | None = None
    start: Network | None = None
    seed: int = 1
    networks: int = 5
    restarts: int = 16
    exact_restarts: int | None = None
    steps: int = 100
    max_seconds: float = 5.0
    replicates: int = 0
    block_sites: int | None = None
    min_gain: float | None = None
