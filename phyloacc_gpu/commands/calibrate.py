"""`phyloacc-gpu calibrate`."""

from omegaconf import DictConfig

from phyloacc_gpu.api import open_results
from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.problem import MAX_SEED
from phyloacc_gpu.jobs.twins import CalibrationDesign
from phyloacc_gpu.pipeline.backends import BACKENDS

MAX_LOCI = 1_000_000


def main(config: DictConfig) -> None:
    options = Options(config)
    rates = options.get("power.rates")
    design = CalibrationDesign(
        null_loci=options.optional_whole("null_loci", 0, MAX_LOCI),
        power_loci=options.whole("power.loci", 0, MAX_LOCI),
        rates=rates if isinstance(rates, list) else [rates],
        coalescent_tree=options.optional_file("input.coalescent_tree"),
        theta_value=options.optional_number("theta.value", 1e-9, 1),
        seed=options.whole("seed", 0, MAX_SEED),
    )
    out, backend, overwrite = options.path("out"), options.choice("backend", BACKENDS), options.flag("overwrite")
    threads = options.threads()
    options.refuse_unread()
    with open_results(out) as results:
        results.calibrate(design, backend=backend, threads=threads, overwrite=overwrite)
