"""Saving figures."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from phyloacc_gpu.common.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_FORMATS = ("pdf", "svg", "png")
_MOST_PIXELS = 30_000


def figure_bytes(figure: "Figure", kind: str) -> bytes:
    """Text stays text in PDF and SVG, so that it can be edited. The same figure gives the same bytes."""
    import matplotlib as mpl

    buffer, dpi = io.BytesIO(), min(300, _MOST_PIXELS / figure.get_figheight())
    undated: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    with mpl.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "phyloacc-gpu"}):
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=undated.get(kind))
    return buffer.getvalue()


def save_figure(figure: "Figure", path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(figure_bytes(figure, path.suffix[1:]))
