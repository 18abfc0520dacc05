"""Checking JSON label files, so that their readers can trust what they get."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from imgfeat.annotations.documents import read_text
from imgfeat.annotations.shapes import Vertices
from imgfeat.errors import ImgfeatError

_FARTHEST = 1e9
_GAPS = re.compile(r"[\s\x00-\x1f]+")

Byte = Annotated[int, Field(ge=0, le=255)]
Side = Annotated[int, Field(ge=1, lt=2**31)]
Coordinate = Annotated[float, Field(allow_inf_nan=False, gt=-_FARTHEST, lt=_FARTHEST)]
Name = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(lambda name: _GAPS.sub(" ", name).strip() if isinstance(name, str) else name),
]


def _points(positions: Any) -> Vertices:
    """One array for a whole line, as a model for each vertex would take ten times the memory."""
    if not isinstance(positions, list):
        raise ValueError("a list of points is expected")
    try:
        points = np.array([position[:2] for position in positions], float)
    except (TypeError, ValueError, KeyError, OverflowError):
        points = np.empty(1)
    if len(points) and (points.shape[1:] != (2,) or not (np.abs(points) < _FARTHEST).all()):
        raise ValueError("each point must be two finite numbers")
    return points.reshape(-1, 2)


Line = Annotated[Vertices, PlainValidator(_points)]
Vertex = Annotated[Vertices, PlainValidator(lambda position: _points([position]))]


class JsonRecord(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)


_Checked = TypeVar("_Checked", bound=JsonRecord)


def read_json(path: Path) -> Any:
    """Parse a label file; an error names it."""
    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ImgfeatError(f"{path} is not valid JSON ({error}). Export it again.") from None


def validate_document(path: Path, document: Any, kind: type[_Checked], title: str) -> _Checked:
    """Check parsed JSON against a format's model; an error names the file and the place in it."""
    try:
        return kind.model_validate(document)
    except ValidationError as errors:
        error = errors.errors(include_input=False)[0]
        place = ".".join(map(str, error["loc"][:8]))
        raise ImgfeatError(
            f"{path} is not valid {title}: at {place!r}, {error['msg']}. Export it again."
        ) from None
