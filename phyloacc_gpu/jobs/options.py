"""The options of the commands that sample or simulate loci."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.idle import refuse_idle
from phyloacc_gpu.common.options import (
    backend_option,
    cache_option,
    option,
    out_option,
    overwrite_option,
    seed_option,
    threads_option,
)
from phyloacc_gpu.formats.bed import MAX_LOCI
from phyloacc_gpu.inputs.options import SHARE, THETA_LIMITS, InputOptions, ModelOptions
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results.calls import Cutoffs
from phyloacc_gpu.results.options import finished_run_option
from phyloacc_gpu.sampler.settings import Settings

MAX_SHARDS, MAX_SIMULATED_SITES, MAX_TWINS = 10_000, 10**6, 10**6
HAZARDS = (
    *("patch", "patch_elsewhere", "inversion", "contamination", "paralog"),
    *("gbgc", "weak_gbgc", "site_rates", "branch_noise", "double_hits", "cpg"),
)


def gpu_sampler_option() -> Any:
    return option("host", "on a GPU, where the chains' moves are proposed", choices=("host", "device"), decides=False)


@dataclass(frozen=True, kw_only=True)
class RunOptions(InputOptions):
    sampler: Settings = option(Settings(), "")
    cutoffs: Cutoffs = option(Cutoffs(), "", key="calls", decides=False)
    backend: str = backend_option()
    gpu_sampler: str = gpu_sampler_option()
    threads: int | None = threads_option()
    shards: int = option(1, "the number of parts to cut the run into", (1, MAX_SHARDS), decides=False)
    shard: int | None = option(None, "the part to run, counted from 0; by default, all", (0, MAX_SHARDS), decides=False)
    cache: Path | None = cache_option()
    out: Path = out_option("results")
    overwrite: bool = overwrite_option()

    def check(self, prefix: str) -> None:
        super().check(prefix)
        if self.mode == "st":
            refuse_idle(self, ["sampler.site_blocks", "gpu_sampler"], "with mode=st, which moves no gene trees")
        if self.backend == "cpu":
            refuse_idle(self, ["gpu_sampler"], "with backend=cpu")
        if self.shard is not None and self.shard >= self.shards:
            raise InputError(
                f"shard={self.shard} shards={self.shards}: shards are counted from 0, so the last is {self.shards - 1}."
            )


@dataclass(frozen=True, kw_only=True)
class MergeOptions:
    out: Path = out_option("results", "the folder that the shards, or the runs of a sweep, wrote to")


@dataclass(frozen=True, kw_only=True)
class SummarizeOptions(InputOptions):
    sampler: Settings = option(Settings(), "")
    trial_seconds: float = option(10.0, "how long to fit loci, to estimate the run's time; 0 for no trial", (0, 86400))
    backend: str = backend_option()
    threads: int | None = threads_option()
    cache: Path | None = cache_option()
    out: Path = out_option("summary")
    overwrite: bool = overwrite_option()

    def check(self, prefix: str) -> None:
        super().check(prefix)
        if not self.trial_seconds:
            refuse_idle(self, ["sampler"], "with trial_seconds=0")
        elif self.mode == "st":
            refuse_idle(self, ["sampler.site_blocks"], "with mode=st, which moves no gene trees")


@dataclass(frozen=True, kw_only=True)
class SimulateOptions(ModelOptions):
    mode: str = option("gt", "gene trees vary under the coalescent, or are the species tree", choices=("gt", "st"))
    loci: int = option(100, "how many to simulate", (1, MAX_LOCI))
    sites: int | tuple[int, int] = option(
        200, "a length, or [shortest,longest] for lengths spread evenly on a log scale", (1, MAX_SIMULATED_SITES)
    )
    states: str = option(
        "scenario", "accelerate the targets, or draw from a model's prior", choices=("scenario", *MODEL_NAMES)
    )
    accelerated_share: float = option(0.05, "in a scenario, the share of loci with all targets accelerated", SHARE)
    hazards: Sequence[str] = option((), "departures from the model; a locus draws one of them", choices=HAZARDS)
    hazard_share: float = option(1.0, "the share of loci that have one", SHARE)
    out: Path = out_option("simulated")
    overwrite: bool = overwrite_option()

    def check(self, prefix: str) -> None:
        super().check(prefix)
        if self.states != "scenario":
            refuse_idle(self, ["accelerated_share"], f"with states={self.states}, which draws them from a prior")
        if not self.hazards:
            refuse_idle(self, ["hazard_share"], "without hazards")
        if not isinstance(self.sites, int) and (len(self.sites) != 2 or self.sites[0] > self.sites[1]):
            raise InputError(f"sites={self.sites}: expected a whole number, or [shortest,longest].")


@dataclass(frozen=True)
class CalibrationDesign:
    null_loci: int | None = option(
        None, "null loci to simulate; by default 20 for each of yours, up to 10,000 or a fifth of yours", (0, MAX_TWINS)
    )
    power_loci: int = option(
        40, "accelerated loci for each rate and each third of the lengths", (0, MAX_TWINS), key="power.loci"
    )
    rates: Sequence[float] = option((0.6, 1.0, 2.0, 4.0), "the accelerated rates", (1e-9, 1000), key="power.rates")
    coalescent_tree: Path | None = option(
        None, "a coalescent tree, for a run without thetas", key="input.coalescent_tree"
    )
    theta_value: float | None = option(None, "or one theta for all branches", THETA_LIMITS, key="theta.value")
    seed: int = seed_option()


@dataclass(frozen=True, kw_only=True)
class CalibrateOptions(CalibrationDesign):
    backend: str = backend_option()
    threads: int | None = threads_option()
    out: Path = finished_run_option()
    overwrite: bool = overwrite_option()

    def check(self, _: str) -> None:
        if self.theta_value:
            refuse_idle(self, ["input.coalescent_tree"], "beside theta.value")
        if not self.power_loci:
            refuse_idle(self, ["power.rates"], "with power.loci=0")
