"""The numbers of a table as text, one at a time or by the million.

Python's own formatting takes four times as long and holds its lock, which slows a whole `st` run on a GPU.
"""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import entry_point, inlined

_POWERS = 10.0 ** np.arange(300)
_LARGEST, _SMALLEST, _NEAR_TIE = 1e7, 1e-290, 1e-4
"""Beyond these, a product of doubles could round the last digit wrongly, so Python writes the number."""
_CELL_BYTES = 16
_N, _A, _PERCENT, _S, _MINUS, _POINT, _ZERO, _E, _TAB, _LINE_END = b"NA%s-.0e\t\n"


def number_text(value: float) -> str:
    return "NA" if math.isnan(value) else f"{value:.4g}" if -1 < value < 1 else f"{value:.4f}"


def number_rows(values: Doubles) -> list[str]:
    """Each row's `number_text`, parted by tabs."""
    text, is_left = np.empty(values.size * _CELL_BYTES, np.uint8), np.zeros(values.shape, bool)
    rows = str(text[: _write_rows(np.ascontiguousarray(values), text, is_left)], "ascii")
    return (rows % tuple(map(number_text, values[is_left].tolist()))).splitlines()


@entry_point
def _write_rows(values: Doubles, text: NDArray[np.uint8], is_left: NDArray[np.bool_]) -> int:
    """A number that it leaves to Python becomes %s. Returns the length of the text."""
    end = 0
    for row in range(len(values)):
        for column in range(values.shape[1]):
            after = _write_number(values[row, column], text, end)
            if after == end:
                text[end], text[end + 1], is_left[row, column] = _PERCENT, _S, True
                after += 2
            text[after], end = _TAB, after + 1
        text[end - 1] = _LINE_END
    return end


@inlined
def _write_number(value: float, text: NDArray[np.uint8], end: int) -> int:
    """Returns the new end. If it is in doubt, it writes nothing."""
    if math.isnan(value):
        text[end], text[end + 1] = _N, _A
        return end + 2
    size, decimals, exponent = abs(value), 4, 0
    if size > _LARGEST or 0 < size < _SMALLEST:
        return end
    while 0 < size * _POWERS[decimals] < 1000:
        decimals += 1
    scaled = size * _POWERS[decimals]
    units = int(scaled + 0.5)
    if abs(scaled - units) > 0.5 - _NEAR_TIE:
        return end
    if size < 1:
        if units == 10_000:
            units, decimals = 1000, decimals - 1
        if decimals > 7:
            exponent, decimals = decimals - 3, 3
        while decimals and units % 10 == 0:
            units, decimals = units // 10, decimals - 1
    text[end], end = _MINUS, end + (math.copysign(1, value) < 0)
    unit = int(_POWERS[decimals])
    end = _write_digits(units // unit, 1, text, end)
    if decimals:
        text[end] = _POINT
        end = _write_digits(units % unit, decimals, text, end + 1)
    if exponent:
        text[end], text[end + 1] = _E, _MINUS
        end = _write_digits(exponent, 2, text, end + 2)
    return end


@inlined
def _write_digits(number: int, fewest: int, text: NDArray[np.uint8], end: int) -> int:
    digits = fewest
    while number >= _POWERS[digits]:
        digits += 1
    for place in range(end + digits - 1, end - 1, -1):
        text[place], number = _ZERO + number % 10, number // 10
    return end + digits
