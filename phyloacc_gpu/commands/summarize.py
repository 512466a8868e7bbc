"""`phyloacc-gpu summarize`."""

from omegaconf import DictConfig

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.problem import input_options
from phyloacc_gpu.common.hardware import BACKENDS
from phyloacc_gpu.formats.text import read_text
from phyloacc_gpu.jobs.summarize import summarize
from phyloacc_gpu.jobs.trial import Trial
from phyloacc_gpu.sampler.settings import Settings


def main(config: DictConfig) -> None:
    options = Options(config)
    inputs = input_options(options)
    seconds, backend = options.number("trial_seconds", 0, 86400), options.choice("backend", BACKENDS)
    trial = Trial(seconds, options.record(Settings, "sampler"), backend, options.limited("threads"))
    out, cache, overwrite = options.path("out"), options.optional_path("cache"), options.flag("overwrite")
    options.refuse_unread()
    print(read_text(summarize(inputs, out, trial if seconds else None, cache, overwrite).text), end="")
