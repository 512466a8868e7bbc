"""From a command's config to the options of the model and of the inputs."""

from typing import Any

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.inputs.options import MODES, Filters, InputOptions, ModelOptions, Routing
from phyloacc_gpu.model.priors import Beta, CutGamma, Priors


def model_options(options: Options) -> ModelOptions:
    """The keys of conf/model.yaml, but for `overwrite`."""
    return ModelOptions(
        model=options.file("input.model"),
        coalescent_tree=options.optional_file("input.coalescent_tree"),
        gene_trees=None if options.get("input.gene_trees") is None else options.file_or_folder("input.gene_trees"),
        theta_value=options.limited("theta.value"),
        theta_scale=options.limited("theta.scale"),
        theta_loci=options.limited("theta.loci"),
        targets=options.names("species.targets"),
        target_branches=options.names("species.target_branches"),
        outgroup=options.names("species.outgroup"),
        mode=options.choice("mode", MODES),
        priors=_priors(options),
        seed=options.limited("seed"),
    )


def input_options(options: Options) -> InputOptions:
    """Those and the keys of conf/input."""
    model, alignment = model_options(options), options.file_or_folder("input.alignment")
    return InputOptions(**vars(model), alignment=alignment, **alignment_options(options))


def alignment_options(options: Options) -> dict[str, Any]:
    """How to read the alignment."""
    return {
        "bed": options.optional_file("input.bed"),
        "ids": None if options.get("input.ids") is None else options.names("input.ids"),
        "reference": None if options.get("input.reference") is None else str(options.get("input.reference")),
        "softmask": options.flag("input.softmask"),
        "deleted_share": options.limited("input.deleted_share"),
        "filters": options.record(Filters, "filter"),
        "routing": options.record(Routing, "adaptive"),
    }


def _priors(options: Options) -> Priors:
    alpha, beta, beta2, pi = (options.record(Beta, f"prior.{name}") for name in ("alpha", "beta", "beta2", "pi"))
    r1, r2 = (options.record(CutGamma, f"prior.{name}") for name in ("r1", "r2"))
    deleted = options.limited("prior.deleted_weight")
    return Priors(alpha, beta, beta2, r1, r2, pi, options.flag("prior.reversal"), deleted)
