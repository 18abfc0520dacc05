"""The contact sheet of a query."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions
from imgfeat.images.thumbnails import thumbnail
from imgfeat.index.query import Hit, Region
from imgfeat.index.query_vector import bounds_of, marks_of, raster_of
from imgfeat.reports.html import inline_picture, write_page
from imgfeat.windows import Window

_PICTURE_SIDE = 360
_LEAST_VIEW = 640  # a larger image is cut down around its box, which would else be a dot
_VIEW_PER_BOX = 6
_MOST_MASK_PIXELS = 2**26


class Card(NamedTuple):
    name: str
    path: str
    place: str
    picture: str | None  # None if the file can no longer be read
    frame: tuple[float, ...] | None  # left, top, width and height in percent of the picture
    remark: str = ""


def write_sheet(
    target: Path,
    hits: Sequence[Hit],
    like: Sequence[Region],
    unlike: Sequence[Region],
    where: str | None,
    given: ReadOptions,
    options_for: Callable[[Any, ReadOptions], ReadOptions],
) -> None:
    if target.suffix.lower() not in (".html", ".htm"):
        raise ImgfeatError(f"{target} is no name for a web page. Give one that ends in .html.")
    found = [Region(hit.path, hit.box, plane=hit.plane) for hit in hits]
    cards = [_card(each, options_for(each.image, ReadOptions())) for each in found]
    write_page(
        target,
        "hits.html",
        like=[_card(each, options_for(each.image, given)) for each in like],
        unlike=[_card(each, options_for(each.image, given)) for each in unlike],
        where=where,
        hits=list(zip(hits, cards, strict=True)),
    )


def _card(region: Region, options: ReadOptions) -> Card:
    path = os.fspath(region.image) if isinstance(region.image, str | os.PathLike) else "An array"
    box = [] if region.box is None else ["box " + ",".join(map(str, region.box))]
    place = ", ".join([*(f"{axis}={at}" for axis, at in (region.plane or {}).items()), *box])
    try:
        raster = raster_of(region.image, region.plane, options)
        bounds = bounds_of(region, raster)
        view = _view(bounds, raster.shape)
        picture = thumbnail(raster, _PICTURE_SIDE, view)
    except (ImgfeatError, OSError) as error:
        return Card(Path(path).name, path, place, None, None, str(error))
    if region.mask is not None and view.shape[0] * view.shape[1] <= _MOST_MASK_PIXELS:
        marks = marks_of(region, raster)(view).astype(np.uint8) * np.uint8(255)
        inside = cv2.resize(marks, picture.shape[1::-1], interpolation=cv2.INTER_AREA)
        picture = np.where(inside[..., None] > 0, picture, picture // 3)
    inner, (rows, cols) = bounds.relative_to(view), view.shape
    frame = inner.left / cols, inner.top / rows, inner.shape[1] / cols, inner.shape[0] / rows
    percents = None if region.box is None else tuple(round(100 * share, 2) for share in frame)
    remark = "Part of a larger image." * (view.shape != raster.shape)
    return Card(Path(path).name, path, place, inline_picture(picture), percents, remark)


def _view(bounds: Window, shape: tuple[int, int]) -> Window:
    side = max(_LEAST_VIEW, _VIEW_PER_BOX * max(bounds.shape))
    top, left = (
        max(min((span.start + span.stop - side) // 2, length - side), 0)
        for span, length in zip(bounds.slices, shape, strict=True)
    )
    return Window(top, left, min(top + side, shape[0]), min(left + side, shape[1]))
