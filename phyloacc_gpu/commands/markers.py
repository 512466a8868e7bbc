"""The options that the network commands share."""

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.inputs.markers import MarkerSettings
from phyloacc_gpu.networks.genotypes import MAX_COPIES
from phyloacc_gpu.networks.markers import PI0_RANGE


def marker_settings(options: Options) -> MarkerSettings:
    """Checks the keys of conf/markers.yaml, and reads no file."""
    return MarkerSettings(
        options.file("input.markers"),
        options.optional_file("input.species_map"),
        None if options.get("likelihood") is None else options.choice("likelihood", ("pseudo", "full")),
        options.optional_number("pi0", *PI0_RANGE),
        options.optional_whole("ploidy", 1, 2),
        options.optional_whole("dominant", 0, 1),
        None if options.get("polymorphic_only") is None else options.flag("polymorphic_only"),
        options.flag("drop_incomplete_sites"),
        options.optional_whole("max_copies", 1, MAX_COPIES),
    )
