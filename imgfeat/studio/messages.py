"""What the page may ask for."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, Json, model_validator

from imgfeat.annotations.shapes import Area, Shape, Stroke
from imgfeat.labelling.collection import Place
from imgfeat.labelling.viewing import MOST_SHOWN_CHANNELS, Look
from imgfeat.limits import MOST_CHANNELS, MOST_CLASSES
from imgfeat.pipelines.studio_session.session import Which

COARSEST_LEVEL = 8
_MOST_TILES_A_SIDE = 16
_FARTHEST = 2**30

_Index = Annotated[int, Field(ge=0, le=_FARTHEST)]
_Length = Annotated[int, Field(ge=1, le=_FARTHEST)]
_Span = Annotated[int, Field(ge=1, le=_MOST_TILES_A_SIDE)]
_Coordinate = Annotated[FiniteFloat, Field(ge=-_FARTHEST, le=_FARTHEST)]
_Channel = tuple[Annotated[int, Field(ge=0, lt=MOST_CHANNELS)], FiniteFloat, FiniteFloat]


class Nothing(BaseModel):
    pass


class Since(BaseModel):
    after: int = -1


class Plane(BaseModel):
    image: str
    plane: _Index = 0

    @property
    def place(self) -> Place:
        return Place(self.image, self.plane)


class Tile(Plane):
    level: Annotated[int, Field(ge=0, le=COARSEST_LEVEL)]
    row: _Index
    col: _Index


class Picture(Tile):
    shown: Json[Annotated[list[_Channel], Field(min_length=1, max_length=MOST_SHOWN_CHANNELS)]]

    @property
    def look(self) -> Look:
        ranges = tuple((black, white) for _, black, white in self.shown)
        return Look(tuple(channel for channel, *_ in self.shown), ranges)


class Layer(Tile):
    """So many tiles down and across from the first."""

    kind: Literal["labels", "prediction", "uncertainty"]
    rows: _Span
    cols: _Span
    model: Which = "live"


class Box(Plane):
    x: _Index
    y: _Index
    width: _Length
    height: _Length


class Paint(Plane):
    """Coordinates, never pixels: a canvas's soft edges would invent label values."""

    key: Annotated[str, Field(max_length=64)]
    label: Annotated[int, Field(ge=0, le=MOST_CLASSES)]
    points: Annotated[list[tuple[_Coordinate, _Coordinate]], Field(min_length=1)]
    width: Annotated[FiniteFloat, Field(ge=1, le=4096)] | None = None  # None for a polygon

    @model_validator(mode="after")
    def _polygon_has_corners(self) -> Self:
        if self.width is None and len(self.points) < 3:
            raise ValueError("a polygon needs three corners")
        return self

    @property
    def shape(self) -> Shape:
        points = np.array(self.points)
        return Area((points,)) if self.width is None else Stroke(points, self.width)


class ClassChange(BaseModel):
    number: int
    name: Annotated[str, Field(max_length=200)] | None = None
    colour: Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")] | None = None


class ModelChoice(BaseModel):
    model: Which
    name: str | None = None
