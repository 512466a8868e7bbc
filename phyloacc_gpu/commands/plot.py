"""`phyloacc-gpu plot`."""

from omegaconf import DictConfig

from phyloacc_gpu.api import open_results
from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.common.figures import FIGURE_FORMATS
from phyloacc_gpu.model.hypotheses import MODEL_NAMES
from phyloacc_gpu.results.export import file_stem


def main(config: DictConfig) -> None:
    options = Options(config)
    out, locus, kind = options.path("out"), str(options.get("locus")), options.choice("format", FIGURE_FORMATS)
    model = None if options.get("model") is None else options.choice("model", MODEL_NAMES)
    file, overwrite = options.optional_path("file"), options.flag("overwrite")
    options.refuse_unread()
    with open_results(out) as results:
        name = file_stem(locus) + (f".{model}" if model else "")
        results.plot(locus, file or results.out / "plots" / f"{name}.{kind}", model=model, overwrite=overwrite)
