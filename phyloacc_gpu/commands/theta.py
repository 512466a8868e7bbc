"""`phyloacc-gpu theta`."""

from omegaconf import DictConfig

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.problem import alignment_options, input_options, model_options
from phyloacc_gpu.common.hardware import usable_cores
from phyloacc_gpu.theta.job import write_thetas


def main(config: DictConfig) -> None:
    options = Options(config)
    inputs = model_options(options) if options.get("input.alignment") is None else input_options(options)
    alignment_options(options)  # checked, with or without an alignment
    threads = options.limited("threads") or usable_cores()
    out, cache, overwrite = options.path("out"), options.optional_path("cache"), options.flag("overwrite")
    options.refuse_unread()
    write_thetas(inputs, out, threads, cache, overwrite)
