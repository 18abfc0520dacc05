"""The contact sheet of a query."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions
from imgfeat.images.thumbnails import thumbnail
from imgfeat.index.manifest import IndexManifest
from imgfeat.index.query import Hit, Query, Region, plane_text
from imgfeat.index.query_vector import bounds_of, marks_of, raster_of
from imgfeat.reports.html import check_page_name, inline_picture, write_page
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
    query: Query,
    index: Path,
    manifest: IndexManifest,
    options_for: Callable[[Any, ReadOptions], ReadOptions],
) -> None:
    """Write a page that shows a query's examples and its hits, with their boxes drawn."""
    check_page_name(target)

    def cards(regions: Sequence[Region], given: ReadOptions) -> list[Card]:
        return [_card(each, options_for(each.image, given), folder) for each in regions]

    sources, folder = [manifest.locate(name) for name in manifest.roots], None
    with suppress(ValueError):  # none, or on several drives
        folder = Path(os.path.commonpath([p if p.is_dir() else p.parent for p in sources]))
    found = [Region(hit.path, hit.box, plane=hit.plane) for hit in hits]
    write_page(
        target,
        "hits.html",
        facts={"Index": index, "Images": folder, "Model": manifest.model[:12] or "none"},
        like=cards(query.like, query.options),
        unlike=cards(query.unlike, query.options),
        where=query.where,
        hits=list(zip(hits, cards(found, ReadOptions()), strict=True)),
    )


def _card(region: Region, options: ReadOptions, folder: Path | None) -> Card:
    """Its name is its path within ``folder``, or its whole path if it lies elsewhere."""
    name = path = "An array"
    if isinstance(region.image, str | os.PathLike):
        name = path = os.fspath(region.image)
        if folder and Path(path).absolute().is_relative_to(folder):
            name = Path(path).absolute().relative_to(folder).as_posix()
    box = "" if region.box is None else "box " + ",".join(map(str, region.box))
    place = ", ".join(filter(None, [plane_text(region.plane or {}), box]))
    try:
        raster = raster_of(region.image, region.plane, options)
        bounds = bounds_of(region, raster)
        view = _view(bounds, raster.shape)
        picture = thumbnail(raster, _PICTURE_SIDE, view)
    except (ImgfeatError, OSError) as error:
        return Card(name, path, place, None, None, str(error))
    if region.mask is not None and view.shape[0] * view.shape[1] <= _MOST_MASK_PIXELS:
        marks = marks_of(region, raster)(view).astype(np.uint8) * np.uint8(255)
        inside = cv2.resize(marks, picture.shape[1::-1], interpolation=cv2.INTER_AREA)
        picture = np.where(inside[..., None] > 0, picture, picture // 3)
    inner, (rows, cols) = bounds.relative_to(view), view.shape
    frame = inner.left / cols, inner.top / rows, inner.shape[1] / cols, inner.shape[0] / rows
    percents = None if region.box is None else tuple(round(100 * share, 2) for share in frame)
    remark = "Part of a larger image." * (view.shape != raster.shape)
    return Card(name, path, place, inline_picture(picture), percents, remark)


def _view(bounds: Window, shape: tuple[int, int]) -> Window:
    side = max(_LEAST_VIEW, _VIEW_PER_BOX * max(bounds.shape))
    top, left = (
        max(min((span.start + span.stop - side) // 2, length - side), 0)
        for span, length in zip(bounds.slices, shape, strict=True)
    )
    return Window(top, left, min(top + side, shape[0]), min(left + side, shape[1]))
