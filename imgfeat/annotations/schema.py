"""Checking JSON label files, so that their readers can trust what they get."""

import json
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from imgfeat.annotations.documents import read_text
from imgfeat.errors import ImgfeatError

Byte = Annotated[int, Field(ge=0, le=255)]
Side = Annotated[int, Field(ge=1, lt=2**31)]
Coordinate = Annotated[float, Field(allow_inf_nan=False, gt=-1e9, lt=1e9)]
Position = Annotated[list[Coordinate], Field(min_length=2), AfterValidator(lambda xy: xy[:2])]
Name = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(lambda name: " ".join(name.split()) if isinstance(name, str) else name),
]


class Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)


_Checked = TypeVar("_Checked", bound=Record)


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ImgfeatError:
        raise
    except (ValueError, RecursionError) as error:
        raise ImgfeatError(f"{path} is not valid JSON ({error}). Export it again.") from None


def checked(path: Path, document: Any, kind: type[_Checked], title: str) -> _Checked:
    try:
        return kind.model_validate(document)
    except ValidationError as errors:
        error = errors.errors(include_input=False)[0]
        place = ".".join(map(str, error["loc"][:8]))
        raise ImgfeatError(
            f"{path} is not valid {title}: at {place!r}, {error['msg']}. Export it again."
        ) from None
