"""From a command's config to the options of the model and of the inputs."""

from typing import Any

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.errors import InputError
from phyloacc_gpu.inputs.options import MODES, Filters, InputOptions, ModelOptions, Routing
from phyloacc_gpu.inputs.thetas import MIN_LOCI
from phyloacc_gpu.model.priors import Beta, CutGamma, Priors

MAX_SEED = 2**64 - 1
_MANY = 10**9


def model_options(options: Options) -> ModelOptions:
    """The keys of conf/model.yaml, but for `overwrite`."""
    return ModelOptions(
        model=options.file("input.model"),
        coalescent_tree=options.optional_file("input.coalescent_tree"),
        gene_trees=None if options.get("input.gene_trees") is None else options.file_or_folder("input.gene_trees"),
        theta_value=options.optional_number("theta.value", 1e-9, 1),
        theta_scale=options.number("theta.scale", 1e-3, 1e3),
        theta_loci=options.whole("theta.loci", MIN_LOCI, 100_000),
        targets=options.names("species.targets"),
        target_branches=options.names("species.target_branches"),
        outgroup=options.names("species.outgroup"),
        mode=options.choice("mode", MODES),
        priors=_priors(options),
        seed=options.whole("seed", 0, MAX_SEED),
    )


def input_options(options: Options) -> InputOptions:
    """Those and the keys of conf/input."""
    model, alignment = model_options(options), options.file_or_folder("input.alignment")
    return InputOptions(**vars(model), alignment=alignment, **alignment_options(options))


def alignment_options(options: Options) -> dict[str, Any]:
    """How to read the alignment."""
    counts = ("min_sites", "min_species", "min_informative_sites")
    shares = ("gappy_columns", "gappy_species", "conserved_deleted", "trim_columns")
    filters: dict[str, Any] = {name: options.whole(f"filter.{name}", 0, _MANY) for name in counts}
    filters |= {name: options.optional_number(f"filter.{name}", 0, 1) for name in shares}
    return {
        "bed": options.optional_file("input.bed"),
        "ids": None if options.get("input.ids") is None else options.names("input.ids"),
        "reference": None if options.get("input.reference") is None else str(options.get("input.reference")),
        "softmask": options.flag("input.softmask"),
        "deleted_share": options.number("input.deleted_share", 0, 1),
        "filters": Filters(**filters),
        "routing": Routing(
            scf_cutoff=options.number("adaptive.scf_cutoff", 0, 1),
            low_share=options.optional_number("adaptive.low_share", 0, 1),
            quartets=options.whole("adaptive.quartets", 1, 10_000),
        ),
    }


def _priors(options: Options) -> Priors:
    alpha, beta, beta2, pi = (
        Beta(*(options.number(f"prior.{name}.{shape}", 1e-3, 1e6) for shape in "ab"))
        for name in ("alpha", "beta", "beta2", "pi")
    )
    r1, r2 = (_cut_gamma(options, f"prior.{name}") for name in ("r1", "r2"))
    deleted = options.number("prior.deleted_weight", 1e-9, 1)
    return Priors(alpha, beta, beta2, r1, r2, pi, options.flag("prior.reversal"), deleted)


def _cut_gamma(options: Options, key: str) -> CutGamma:
    prior = CutGamma(
        options.number(f"{key}.shape", 0.1, 1e6),
        options.number(f"{key}.scale", 1e-9, 1e3),
        options.number(f"{key}.lower"),
        options.number(f"{key}.upper"),
    )
    if prior.kept_mass() < 1e-6:
        raise InputError(
            f"{key}: a gamma with mean {prior.shape * prior.scale:g} has next to no mass from {prior.lower:g} to "
            f"{prior.upper:g}. Check that {key}.scale is a scale and not a rate, or move {key}.lower or {key}.upper."
        )
    return prior
