"""The options that only the command line has."""

from dataclasses import dataclass
from pathlib import Path

from phyloacc_gpu.common.idle import refuse_idle
from phyloacc_gpu.common.options import backend_option, option
from phyloacc_gpu.jobs.options import RunOptions, SimulateOptions, SummarizeOptions, gpu_sampler_option
from phyloacc_gpu.theta.options import ThetaOptions

_COUNT = (1, 10**6)


@dataclass(frozen=True, kw_only=True)
class Launcher:
    """Hydra reads these, and the presets in conf/launcher have their defaults."""

    name: str | None = option(None, "the name of the preset")
    jobs: int | None = option(None, "the most jobs that run at once", _COUNT)
    account: str | None = option(None, "the Slurm account")
    partition: str | None = option(None, "the Slurm partition")
    qos: str | None = option(None, "the Slurm quality of service")
    cpus: int | None = option(None, "cores per job", _COUNT)
    gpus: str | None = option(None, "GPUs per job, as in 1 or a100:2")
    memory_gb: int | None = option(None, "memory per job", _COUNT)
    minutes: int | None = option(None, "shortly before this time is up, a job puts itself back in the queue", _COUNT)
    requeues: int | None = option(None, "how often it may do that", (0, 10**6))
    setup: str | None = option(None, "shell commands that each job starts with, such as 'module load cuda'")


@dataclass(frozen=True, kw_only=True)
class FromPhyloAcc:
    from_phyloacc: Path | None = option(None, "a PhyloAcc parameter file or YAML file", decides=False)


@dataclass(frozen=True, kw_only=True)
class RunCommandOptions(FromPhyloAcc, RunOptions):
    launcher: Launcher = option(Launcher(), "with a launcher", decides=False)


@dataclass(frozen=True, kw_only=True)
class SummarizeCommandOptions(FromPhyloAcc, SummarizeOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class ThetaCommandOptions(FromPhyloAcc, ThetaOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class SimulateCommandOptions(FromPhyloAcc, SimulateOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class DoctorOptions:
    backend: str = backend_option()
    gpu_sampler: str = gpu_sampler_option()

    def check(self, _: str) -> None:
        if self.backend == "cpu":
            refuse_idle(self, ["gpu_sampler"], "with backend=cpu")
