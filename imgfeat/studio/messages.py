"""What the page may ask for."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, Json, model_validator

from imgfeat.annotations.shapes import Area, Shape, Stroke
from imgfeat.images.thumbnails import MOST_SHOWN_CHANNELS
from imgfeat.labelling.collection import PlaneId
from imgfeat.labelling.viewing import DisplaySettings
from imgfeat.limits import MOST_CHANNELS, MOST_CLASSES
from imgfeat.pipelines.studio_session.session import Which

COARSEST_LEVEL = 8
_MOST_TILES_A_SIDE = 16
_FARTHEST = 2**30

_Position = Annotated[int, Field(ge=0, le=_FARTHEST)]
_Length = Annotated[int, Field(ge=1, le=_FARTHEST)]
_TileCount = Annotated[int, Field(ge=1, le=_MOST_TILES_A_SIDE)]
_PixelCoordinate = Annotated[FiniteFloat, Field(ge=-_FARTHEST, le=_FARTHEST)]
_ChannelLevels = tuple[Annotated[int, Field(ge=0, lt=MOST_CHANNELS)], FiniteFloat, FiniteFloat]


class Since(BaseModel):
    after: int = -1


class PlaneRequest(BaseModel):
    image: str
    plane: _Position = 0

    @property
    def place(self) -> PlaneId:
        return PlaneId(self.image, self.plane)


class TileRequest(PlaneRequest):
    level: Annotated[int, Field(ge=0, le=COARSEST_LEVEL)]
    row: _Position
    col: _Position


class Picture(TileRequest):
    shown: Json[
        Annotated[list[_ChannelLevels], Field(min_length=1, max_length=MOST_SHOWN_CHANNELS)]
    ]

    @property
    def display(self) -> DisplaySettings:
        ranges = tuple((black, white) for _, black, white in self.shown)
        return DisplaySettings(tuple(channel for channel, *_ in self.shown), ranges)


class OverlayRequest(TileRequest):
    """So many tiles down and across from the first."""

    kind: Literal["labels", "prediction", "uncertainty"]
    rows: _TileCount
    cols: _TileCount
    model: Which = "live"


class BoxRequest(PlaneRequest):
    x: _Position
    y: _Position
    width: _Length
    height: _Length


class Paint(PlaneRequest):
    """Coordinates, never pixels: a canvas's soft edges would invent label values."""

    key: Annotated[str, Field(max_length=64)]
    label: Annotated[int, Field(ge=0, le=MOST_CLASSES)]
    points: Annotated[list[tuple[_PixelCoordinate, _PixelCoordinate]], Field(min_length=1)]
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
