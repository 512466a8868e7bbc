"""`phyloacc-gpu export`."""

from omegaconf import DictConfig

from phyloacc_gpu.api import open_results
from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.model.hypotheses import MODEL_NAMES


def main(config: DictConfig) -> None:
    options = Options(config)
    out, formats, prefix = options.path("out"), options.names("formats"), str(options.get("prefix"))
    folder = options.optional_path("folder")
    loci = None if options.get("loci") is None else options.names("loci")
    model = None if options.get("model") is None else options.choice("model", MODEL_NAMES)
    draws, overwrite = options.limited("draws"), options.flag("overwrite")
    options.refuse_unread()
    with open_results(out) as results:
        results.export(formats, folder, prefix=prefix, loci=loci, model=model, draws=draws, overwrite=overwrite)
