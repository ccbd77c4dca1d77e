"""One HTML file that needs no other: no network, and its pictures and any script inside it."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from mmseg_crops import __version__
from mmseg_crops.core.console import listed
from mmseg_crops.imaging.overlay import shrunk
from mmseg_crops.report import charts


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {
        "figure": charts.figure,
        "percent": charts.percent,
        "colour": _hex,
        "listed": listed,
    }
    templates.globals |= {
        "version": __version__,
        "frame": (charts.LEFT, charts.RIGHT, charts.TOP, charts.BOTTOM),
    }
    return templates


def _hex(colour: Sequence[int]) -> str:
    return "#" + bytes(colour).hex()


def embedded(rgb: np.ndarray, longest: int) -> str:
    """Return a picture as a ``data:`` address."""
    buffer = BytesIO()
    Image.fromarray(shrunk(rgb, longest)).save(buffer, "JPEG", quality=78)
    return as_address(buffer.getvalue())


def as_address(jpeg: bytes) -> str:
    """Return a JPEG file's bytes as a ``data:`` address."""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def write_page(draft: Path, template: str, script: str | None = None, **content: Any) -> None:
    """Fill a template and write it. The page may run the ``script`` among the templates, and no other."""
    code = (Path(__file__).parent / "templates" / script).read_text(encoding="utf-8") if script else ""
    allowed = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    text = _templates().get_template(template).render(content, script=code, script_hash=allowed)
    draft.write_text(text, encoding="utf-8", errors="replace")
