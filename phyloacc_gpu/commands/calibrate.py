"""`phyloacc-gpu calibrate`."""

from omegaconf import DictConfig

from phyloacc_gpu.api import open_results
from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.common.hardware import BACKENDS
from phyloacc_gpu.jobs.twins import CalibrationDesign


def main(config: DictConfig) -> None:
    options = Options(config)
    rates = options.get("power.rates")
    design = CalibrationDesign(
        null_loci=options.limited("null_loci"),
        power_loci=options.limited("power.loci"),
        rates=rates if isinstance(rates, list) else [rates],
        coalescent_tree=options.optional_file("input.coalescent_tree"),
        theta_value=options.limited("theta.value"),
        seed=options.limited("seed"),
    )
    out, backend, overwrite = options.path("out"), options.choice("backend", BACKENDS), options.flag("overwrite")
    threads = options.limited("threads")
    options.refuse_unread()
    with open_results(out) as results:
        results.calibrate(design, backend=backend, threads=threads, overwrite=overwrite)
