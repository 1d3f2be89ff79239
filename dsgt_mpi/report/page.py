"""Results as HTML: a page that needs no other file, or a fragment for a notebook."""

import base64
import io
import warnings
from typing import TYPE_CHECKING, Any

import jinja2

from dsgt_mpi.regions.region import Region
from dsgt_mpi.report.tables import coefficients

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dsgt_mpi.report.result import Result

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dsgt_mpi.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def page(result: "Result") -> str:
    from dsgt_mpi.report import command, figures

    drawn, layout = result.figures(), result.layout
    if layout.edges:
        drawn["Graph of the first study" if result.kind == "sweep" else "Graph"] = figures.graph(layout.edges)
    return _TEMPLATES.get_template("page.html").render(
        _content(result, drawn), command=command.command(result), objects=command.python_objects(result)
    )


def fragment(result: "Result") -> str:
    return _TEMPLATES.get_template("fragment.html").render(_content(result, result.figures()))


def region_fragment(region: Region) -> str:
    table = coefficients(f"A {100 * region.level:g}% confidence region", region)
    note = f"Each interval holds on its own. The joint region has the cut-off {region.cutoff:.4g}."
    return _TEMPLATES.get_template("fragment.html").render(sections=[table._replace(note=note)], images={})


def _content(result: "Result", figures: dict[str, "Figure"]) -> dict[str, Any]:
    images = {title: _image(figure) for title, figure in figures.items()}
    return {"result": result, "sections": result.sections(), "images": images}


def _image(figure: "Figure") -> str:
    """SVG as an address. Its labels stay text, so the browser finds the letters that Matplotlib's font lacks."""
    import matplotlib

    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dsgt"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
