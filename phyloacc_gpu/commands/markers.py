"""The options that the network commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.inputs.markers import MarkerInput, MarkerSettings, load_markers

Value = TypeVar("Value")

PI0_RANGE = (1e-6, 1 - 1e-6)
THETA_RANGE = (1e-9, 10.0)


def optional(options: Options, read: Callable[..., Value], key: str, *limits: Any) -> Value | None:
    """`read` is one of the methods of `options`."""
    return None if options.get(key) is None else read(key, *limits)


def marker_settings(options: Options) -> MarkerSettings:
    """Checks the keys of conf/markers.yaml, and reads no file."""
    return MarkerSettings(
        options.file("input.markers"),
        options.optional_file("input.species_map"),
        optional(options, options.choice, "likelihood", ("pseudo", "full")),
        optional(options, options.number, "pi0", *PI0_RANGE),
        optional(options, options.whole, "ploidy", 1, 2),
        optional(options, options.whole, "dominant", 0, 1),
        optional(options, options.flag, "polymorphic_only"),
        options.flag("drop_incomplete_sites"),
    )


def read_markers(options: Options) -> MarkerInput:
    return load_markers(marker_settings(options))
