"""Saving figures."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from phyloacc_gpu.files import replacing

_MOST_PIXELS = 30_000


def save_figure(figure: Figure, path: Path, dpi: float = 300) -> None:
    """Text stays text in PDF and SVG, so that it can be edited."""
    with mpl.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}), replacing(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=min(dpi, _MOST_PIXELS / figure.get_figheight()))
