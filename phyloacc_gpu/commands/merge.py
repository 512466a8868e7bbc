"""`phyloacc-gpu merge`."""

from omegaconf import DictConfig

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.jobs.merge import merge


def main(config: DictConfig) -> None:
    options = Options(config)
    out = options.path("out")
    options.refuse_unread()
    merge(out)
