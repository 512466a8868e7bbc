"""`phyloacc-gpu simulate`."""

from omegaconf import DictConfig

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.problem import model_options
from phyloacc_gpu.formats.bed import MAX_LOCI
from phyloacc_gpu.jobs.simulate import STATES, Design, simulate


def main(config: DictConfig) -> None:
    options = Options(config)
    model = model_options(options)
    design = Design(
        loci=options.whole("loci", 1, MAX_LOCI),
        sites=options.get("sites"),
        states=options.choice("states", STATES),
        accelerated_share=options.number("accelerated_share", 0, 1),
    )
    out, overwrite = options.path("out"), options.flag("overwrite")
    options.refuse_unread()
    simulate(model, design, out, overwrite)
