"""What decides a search's results, besides the markers."""

from collections.abc import Sequence
from dataclasses import dataclass

from phyloacc_gpu.common.options import option, seed_option
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.network import THETA_RANGE, Network

MAX_RETICULATIONS = 30
_RUNS = (0, 100_000)


@dataclass(frozen=True)
class SearchSettings:
    likelihood: str | None = None
    max_reticulations: int = option(3, "the most that a network may have", (0, MAX_RETICULATIONS), from_file=True)
    theta: float | None = option(None, "one theta for all edges of the paper's model, held fixed", THETA_RANGE)
    start: Network | None = None
    seed: int = seed_option(bits=63, from_file=True)
    networks: int = option(5, "how many of the best to report", (1, 1000), key="search.networks", from_file=True)
    restarts: int | None = option(
        None, "annealing runs; by default 4 up to 50 species, or 16 for a likelihood", _RUNS, key="search.restarts"
    )
    exact_restarts: int | None = option(
        None, "runs on the likelihood itself; by default 4 if it is cheap, or 2", _RUNS, key="search.exact_restarts"
    )
    steps: int = option(100, "topologies proposed and fitted in each run", _RUNS, key="search.steps")
    max_seconds: float = option(5.0, "a network whose full likelihood would take longer is passed over")
    replicates: int = option(0, "how many to search, for support values", _RUNS, key="bootstrap.replicates")
    block_sites: int | None = option(
        None, "sites resampled together; by default a 50th", (1, 2**31), key="bootstrap.block_sites"
    )
    min_gain: float | None = option(None, "choose by this gain in score for each reticulation, and not by the test")
    outgroup: Sequence[str] = option((), "species that fix the root, and receive no gene flow")
    significance: float = option(0.01, "the largest p-value of a reticulation that is chosen", (0, 1))

    def likelihood_for(self, model: MarkerModel) -> str:
        """Theta and max_copies belong to the paper's model, so they ask for its pseudo-likelihood."""
        return self.likelihood or ("pseudo" if self.theta or model.max_copies else "distances")
