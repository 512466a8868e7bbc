"""The options of `theta`."""

from dataclasses import dataclass
from pathlib import Path

from phyloacc_gpu.common.options import cache_option, out_option, overwrite_option, threads_option
from phyloacc_gpu.inputs.options import InputOptions, alignment_option


@dataclass(frozen=True, kw_only=True)
class ThetaOptions(InputOptions):
    alignment: Path | None = alignment_option(None)  # type: ignore[assignment]
    threads: int | None = threads_option()
    cache: Path | None = cache_option()
    out: Path = out_option("theta")
    overwrite: bool = overwrite_option()

    def needs_thetas(self) -> bool:
        return True
