"""The cutoffs, which `run`, `merge`, `report` and `calibrate` share."""

from phyloacc_gpu.commands.options import Options
from phyloacc_gpu.results.calls import Cutoffs


def read_cutoffs(options: Options) -> Cutoffs:
    bf1, bf2, bf3 = (options.number(f"calls.log_bf{number}", -1e9, 1e9) for number in (1, 2, 3))
    return Cutoffs(bf1, bf2, bf3, options.number("calls.q_value", 0, 1))
