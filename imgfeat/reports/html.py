"""Self-contained HTML pages, in which users' text stays text."""

from base64 import b64encode
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["today"] = date.today


def inline_picture(rgb: NDArray[np.uint8]) -> str:
    """A JPEG ``data:`` address for an ``<img>``."""
    _, encoded = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])
    return "data:image/jpeg;base64," + b64encode(encoded.tobytes()).decode()


def run_facts(model: object, fingerprint: str, images: object) -> dict[str, object]:
    """For the head of a page, as its ``facts``. A model or images given as paths are named."""
    name = f"{Path(model).name}, " if isinstance(model, str | PathLike) else ""
    folder = Path(images).resolve() if isinstance(images, str | PathLike) else None
    return {"Model": name + fingerprint[:12], "Images": folder}


def check_page_name(target: str | PathLike[str] | None) -> None:
    """Refuse a name for a page that could be that of an image, a model or a table."""
    if target is not None and Path(target).suffix.lower() not in (".html", ".htm"):
        raise ImgfeatError(f"{target} is no name for a page. End it with .html.")


def write_page(target: Path, template: str, **values: Any) -> None:
    """Fill a template with values, which are escaped, and write it whole or not at all."""
    page = _TEMPLATES.get_template(template).render(values)
    with replacing(target) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
