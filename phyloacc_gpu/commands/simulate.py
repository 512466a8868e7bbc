"""`phyloacc-gpu simulate`."""

from omegaconf import DictConfig

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.commands.problem import model_options
from phyloacc_gpu.jobs.simulate import STATES, Design, simulate


def main(config: DictConfig) -> None:
    options = Options(config)
    model = model_options(options)
    design = Design(
        loci=options.limited("loci"),
        sites=options.get("sites"),
        states=options.choice("states", STATES),
        accelerated_share=options.limited("accelerated_share"),
    )
    out, overwrite = options.path("out"), options.flag("overwrite")
    options.refuse_unread()
    simulate(model, design, out, overwrite)
