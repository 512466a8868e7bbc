"""`phyloacc-gpu run`."""

from typing import Any

from omegaconf import DictConfig

from phyloacc_gpu.commands.from_phyloacc import with_phyloacc_file
from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.problem import input_options
from phyloacc_gpu.common.hardware import BACKENDS
from phyloacc_gpu.common.provenance import nested
from phyloacc_gpu.drivers.backends import GPU_SAMPLERS
from phyloacc_gpu.jobs.run import Job, run
from phyloacc_gpu.jobs.shards import MAX_SHARDS
from phyloacc_gpu.results.calls import Cutoffs
from phyloacc_gpu.sampler.settings import Settings

_LAUNCHER_COUNTS = {"cpus": 1, "memory_gb": 1, "minutes": 1, "requeues": 0, "jobs": 1}
"""With the least that each may be."""


def main(config: DictConfig) -> None:
    run(*read_job(config))


def read_job(config: DictConfig) -> tuple[Job, dict[str, Any]]:
    """The job, and the resolved config."""
    options = Options(with_phyloacc_file(config))
    _check_launcher(options)
    job = Job(
        inputs=input_options(options),
        out=options.path("out"),
        sampler=options.record(Settings, "sampler"),
        cutoffs=options.record(Cutoffs, "calls"),
        backend=options.choice("backend", BACKENDS),
        gpu_sampler=options.choice("gpu_sampler", GPU_SAMPLERS),
        threads=options.limited("threads"),
        shard=options.optional_whole("shard", 0, MAX_SHARDS),
        shards=options.whole("shards", 1, MAX_SHARDS),
        cache=options.optional_path("cache"),
        overwrite=options.flag("overwrite"),
    )
    options.refuse_unread()
    return job, nested(options.values)


def _check_launcher(options: Options) -> None:
    """Hydra reads these keys."""
    for name in ("name", "account", "partition", "qos", "setup", "gpus", *_LAUNCHER_COUNTS):
        key = f"launcher.{name}"
        if key in options.values and options.get(key) is not None and name in _LAUNCHER_COUNTS:
            options.whole(key, _LAUNCHER_COUNTS[name], 10**6)
