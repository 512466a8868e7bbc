"""The options of `theta`."""

from dataclasses import dataclass
from pathlib import Path

from phyloacc_gpu.common.options import cache_option, option, out_option, overwrite_option, threads_option
from phyloacc_gpu.inputs.options import InputOptions, alignment_files


@dataclass(frozen=True, kw_only=True)
class ThetaOptions(InputOptions):
    alignment: Path | None = option(  # type: ignore[assignment]
        None, "FASTA or MAF, if there are no gene trees", key="input.alignment", folder=True, files=alignment_files
    )
    threads: int | None = threads_option()
    cache: Path | None = cache_option()
    out: Path = out_option("theta")
    overwrite: bool = overwrite_option()
