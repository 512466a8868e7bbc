"""`phyloacc-gpu report`."""

from omegaconf import DictConfig

from phyloacc_gpu.api import open_results
from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.results.calls import Cutoffs


def main(config: DictConfig) -> None:
    options = Options(config)
    out, cutoffs, overwrite = options.path("out"), options.record(Cutoffs, "calls"), options.flag("overwrite")
    options.refuse_unread()
    with open_results(out, cutoffs) as results:
        results.report(overwrite)
