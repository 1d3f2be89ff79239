"""What all figures share: panels, the legend, and files. They are plain Matplotlib figures, made without pyplot."""

import io
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from dsgt_mpi.core.text import visible

FORMATS: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
"""With the metadata that leaves out the date, so that the same result gives the same file."""
FILE_STYLE: dict[Any, Any] = {
    "pdf.fonttype": 42,  # journals refuse Matplotlib's default, Type 3
    "svg.fonttype": "none",  # labels stay text, so a browser finds the letters that Matplotlib's font lacks
    "svg.hashsalt": "dsgt",
}


def plain(text: str) -> str:
    """Users' names, safe from Matplotlib's mathtext."""
    return visible(text).replace("$", r"\$")


def panels(columns: int, width: float = 3.4, height: float = 3.4, shared: bool = False) -> tuple[Figure, Any]:
    """A row of panels. Sizes are in inches, for each."""
    figure = Figure(figsize=(max(width * columns, 5), height), layout="constrained")
    axes = figure.subplots(1, columns, squeeze=False, sharex=shared, sharey=shared)[0]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.locator_params(nbins=5)
    return figure, axes


def with_legend(figure: Figure) -> Figure:
    """One legend for all panels, below them. It makes the figure taller, and the panels no smaller."""
    entries: dict[str, Any] = {}
    for axis in figure.axes:
        handles, labels = axis.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        entry_width, row_height = 0.65 + 0.075 * max(map(len, entries)), 0.21  # inches, at the default font size
        columns = max(int(figure.get_figwidth() / entry_width), 1)
        rows = -(-len(entries) // columns)
        figure.set_figheight(figure.get_figheight() + row_height * rows)
        figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=-(-len(entries) // rows), frameon=False
        )
    return figure


def render(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    with matplotlib.rc_context(FILE_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=format, dpi=200, metadata=FORMATS[format])
    return file.getvalue()
