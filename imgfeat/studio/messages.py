"""What the page may ask for."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, Json, model_validator

from imgfeat.annotations.shapes import Area, Stroke
from imgfeat.images.thumbnails import MOST_SHOWN_CHANNELS
from imgfeat.labelling.collection import PlaneId
from imgfeat.labelling.viewing import DisplaySettings
from imgfeat.limits import MOST_CHANNELS, MOST_CLASSES
from imgfeat.pipelines.studio_session.session import Which
from imgfeat.windows import Window

COARSEST_LEVEL = 8
CUTTING_WIDTH = 1.5  # a thinner line would leave two pieces touching at their corners
_MOST_TILES_A_SIDE = 16
_FARTHEST = 2**30

_Position = Annotated[int, Field(ge=0, le=_FARTHEST)]
_Length = Annotated[int, Field(ge=1, le=_FARTHEST)]
_TileCount = Annotated[int, Field(ge=1, le=_MOST_TILES_A_SIDE)]
_PixelCoordinate = Annotated[FiniteFloat, Field(ge=-_FARTHEST, le=_FARTHEST)]
_ChannelLevels = tuple[Annotated[int, Field(ge=0, lt=MOST_CHANNELS)], FiniteFloat, FiniteFloat]


class Since(BaseModel):
    after: int = -1


class ImageRequest(BaseModel):
    image: str
    plane: _Position | None = None  # None for the whole of a stack


class FiguresRequest(BaseModel):
    image: str = ""  # by default all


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


class _DisplayFields(BaseModel):
    shown: Json[
        Annotated[list[_ChannelLevels], Field(min_length=1, max_length=MOST_SHOWN_CHANNELS)]
    ] = [(0, 0, 255)]

    @property
    def display(self) -> DisplaySettings:
        ranges = tuple((black, white) for _, black, white in self.shown)
        return DisplaySettings(tuple(channel for channel, *_ in self.shown), ranges)


class Picture(TileRequest, _DisplayFields):
    pass


class OverlayRequest(TileRequest):
    """So many tiles down and across from the first."""

    kind: Literal["labels", "prediction", "uncertainty"]
    rows: _TileCount
    cols: _TileCount
    model: Which = "live"
    marks: bool = False  # whether the labels are followed by their marks


class BoxRequest(PlaneRequest):
    x: _Position
    y: _Position
    width: _Length
    height: _Length

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width).shift(self.y, self.x)


class CutRequest(BoxRequest, _DisplayFields):
    """A line of pixels, in so many planes along Z from the first."""

    kind: Literal["picture", "labels", "prediction"]
    depth: _Length
    model: Which = "live"


class _Gesture(PlaneRequest):
    """Coordinates, never pixels: a canvas's soft edges would invent label values."""

    label: Annotated[int, Field(ge=0, le=MOST_CLASSES)] = 0
    points: Annotated[list[tuple[_PixelCoordinate, _PixelCoordinate]], Field(min_length=1)]
    made: FiniteFloat | None = None  # by the server's clock; by default now

    def line(self, width: float) -> Stroke:
        return Stroke(np.array(self.points), width)


class Paint(_Gesture):
    key: Annotated[str, Field(max_length=64)]
    width: Annotated[FiniteFloat, Field(ge=1, le=4096)] | None = None  # None for a polygon
    is_object: bool = Field(False, alias="isObject")

    @model_validator(mode="after")
    def _polygon_has_corners(self) -> Self:
        if self.width is None and len(self.points) < 3:
            raise ValueError("a polygon needs three corners")
        return self

    @property
    def area(self) -> Area:
        return Area((np.array(self.points),))


class Correction(_Gesture):
    action: Literal["accept", "fill", "split", "merge", "delete", "review", "reopen", "discard"]
    points: Annotated[list[tuple[_PixelCoordinate, _PixelCoordinate]], Field(min_length=1)] = [
        (0, 0)
    ]
    box: tuple[_Position, _Position, _Length, _Length] | None = None  # x, y, width and height
    seen: str | None = None  # the version of the map on screen

    @property
    def window(self) -> Window | None:
        return self.box and Window(0, 0, self.box[3], self.box[2]).shift(self.box[1], self.box[0])


class ClassChange(BaseModel):
    number: int
    name: Annotated[str, Field(max_length=200)] | None = None
    colour: Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")] | None = None
    countable: bool | None = None


class ListedModel(BaseModel):
    id: str


class PointAnswer(BaseModel):
    number: int
    answer: str


class ModelChoice(BaseModel):
    model: Which
    name: str | None = None
