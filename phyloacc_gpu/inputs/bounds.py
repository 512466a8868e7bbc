"""The numbers that an option may take."""

import math
from typing import Any, NamedTuple

from phyloacc_gpu.common.errors import InputError


class Bounds(NamedTuple):
    lowest: float = 0
    highest: float = math.inf
    is_whole: bool = False
    is_optional: bool = False

    def checked(self, key: str, value: Any) -> Any:
        if value is None and self.is_optional:
            return None
        is_number = isinstance(value, int if self.is_whole else int | float) and not isinstance(value, bool)
        if is_number and self.lowest <= value <= self.highest:
            return value if self.is_whole else float(value)
        kind, style = ("a whole number", ",") if self.is_whole else ("a number", "g")
        raise InputError(f"{key}={value}: expected {kind} from {self.lowest:{style}} to {self.highest:{style}}.")
