"""`phyloacc-gpu report`."""

from omegaconf import DictConfig

from phyloacc_gpu.api import open_results
from phyloacc_gpu.commands.calls import read_cutoffs
from phyloacc_gpu.commands.options import Options


def main(config: DictConfig) -> None:
    options = Options(config)
    out, cutoffs, overwrite = options.path("out"), read_cutoffs(options), options.flag("overwrite")
    options.refuse_unread()
    with open_results(out, cutoffs) as results:
        results.report(overwrite)
