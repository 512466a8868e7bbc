"""What the plots share."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = {"gt": "#0072b2", "st": "#e69f00", "phyloP": "#009e73", "paper": "#555555"}


def panels(rows: int, columns: int, width: float = 2.7) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure(figsize=(max(width * columns, 4), 2.6 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid.tolist()
