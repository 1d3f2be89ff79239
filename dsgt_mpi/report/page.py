"""Results as HTML: a page that needs no other file, or a fragment for a notebook. The templates read the result."""

import base64
from collections.abc import Mapping

import jinja2
from matplotlib.figure import Figure

from dsgt_mpi.report import canvas

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dsgt_mpi.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def page(result: object, figures: Mapping[str, Figure]) -> str:
    return _TEMPLATES.get_template("page.html").render(result=result, images=_images(figures))


def fragment(result: object, figures: Mapping[str, Figure]) -> str:
    return _TEMPLATES.get_template("fragment.html").render(result=result, images=_images(figures))


def _images(figures: Mapping[str, Figure]) -> dict[str, str]:
    """Each figure as an address."""
    encoded = {title: base64.b64encode(canvas.render(figure, "svg")).decode() for title, figure in figures.items()}
    return {title: f"data:image/svg+xml;base64,{text}" for title, text in encoded.items()}
