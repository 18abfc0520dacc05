"""TIFF in its many kinds: plain, OME, ImageJ and GeoTIFF."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from imgfeat import limits
from imgfeat.errors import ImgfeatError
from imgfeat.images.axes import UNSTATED, ArrayPixels, settle_axes
from imgfeat.images.readers.georeferencing import no_data_value, read_georeference
from imgfeat.images.readers.ome_tiff import read_ome_set
from imgfeat.images.readers.series import choose_series
from imgfeat.images.readers.stored import ReopenedPixels, StoredImage
from imgfeat.images.readers.tiff_metadata import (
    ome_page_count,
    read_calibration,
    read_channel_names,
    read_data_rows,
    read_spacing,
)
from imgfeat.images.readers.tiff_pixels import Page, TiffArray
from imgfeat.windows import Window

GDAL_NO_DATA = 42113
_ORIENTATION = 274
_JPEG = COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.APERIO_JP2000_YCBC
_MOST_PAGES = 10 * limits.MOST_PLANES
_ALPHA_SAMPLE_REACH, _LEAST_OPAQUE_SHARE = 128, 0.1
_LARGEST_PREVIEW_SIDE = 512
_SLIDE_EXTRAS = "thumbnail", "label", "macro", "overview", "map"

# Pages appended one by one, and the positions of a plate, are series of one layout.
_AlikeSeries = list[tifffile.TiffPageSeries]


def open_file(path: Path, axes: str | None, series: int | None) -> StoredImage:
    """Describe one series of a TIFF."""
    return ReopenedPixels.wrap(_parse, path, axes, series)


def count_series(path: Path) -> int:
    """How many separate images a TIFF, or its set of OME files, holds."""
    if images := read_ome_set(path).images:
        return len(images)
    with tifffile.TiffFile(path) as tiff:
        return 1 if tiff.is_imagej else len(_pictures(tiff))


@contextmanager
def _open_series(
    path: Path, series: int | None
) -> Iterator[tuple[tifffile.TiffFile, _AlikeSeries]]:
    images, xml = read_ome_set(path).images, None
    _check_page_count(path, sum(one.page_count for one in images))  # before tifffile lists them
    is_whole = series is None and len({(one.layout, one.files) for one in images}) == 1
    if images and not (is_whole and len(images) > 1):  # opened whole, alike positions are a stack
        image = images[choose_series(path, len(images), series)]
        path, xml, series = image.opened_from, ElementTree.tostring(image.element, "unicode"), None
    # Micro-Manager's own index would bring in the other positions of its set.
    flags: dict[str, Any] = {"omexml": xml, "is_mmstack": False} if xml else {}
    with tifffile.TiffFile(path, **flags) as tiff:
        if not tiff.pages:
            raise ValueError("it has no pages")
        _check_page_count(path, ome_page_count(tiff))
        pictures = _pictures(tiff)
        yield tiff, pictures[choose_series(path, len(pictures), series)]


def _pictures(tiff: tifffile.TiffFile) -> list[_AlikeSeries]:
    """The images of a file, without its thumbnails and masks, and a slide's label and overview."""
    if _has_stale_shape(tiff.pages.first):
        tiff.is_shaped = False  # type: ignore[attr-defined]
    alike: dict[Any, _AlikeSeries] = {}
    for series in tiff.series:
        alike.setdefault((series.shape, series.keyframe.hash), []).append(series)
    pictures = [
        picture
        for picture in alike.values()
        if not (picture[0].keyframe.is_mask or picture[0].keyframe.is_reduced)
        and (picture[0].name or "").lower() not in _SLIDE_EXTRAS
    ] or list(alike.values())[:1]
    first = pictures[0][0].keyframe
    return pictures[:1] + [one for one in pictures[1:] if not _is_preview(one[0].keyframe, first)]


def _is_preview(page: tifffile.TiffPage, first: tifffile.TiffPage) -> bool:
    """Cameras and electron microscopes append a small copy without marking it as one."""
    down, across = page.imagelength / first.imagelength, page.imagewidth / first.imagewidth
    is_small = max(page.imagelength, page.imagewidth) <= _LARGEST_PREVIEW_SIDE
    is_copy = across <= 0.5 and math.isclose(down, across, rel_tol=0.02)
    return (
        is_small
        and (is_copy or max(down, across) <= 0.25)
        and first.imagewidth > _LARGEST_PREVIEW_SIDE // 2
    )


def _overview(
    path: Path, axes: str | None, series: int | None, fill: float, level: int
) -> ArrayPixels:
    with _open_series(path, series) as (tiff, picture):
        return _pixels(tiff, picture, axes, fill, level)


@lru_cache(maxsize=64)
def _parse(path: Path, version: str, given_axes: str | None, series: int | None) -> StoredImage:
    """``version`` only tells the cache that the file has changed."""
    with _open_series(path, series) as (tiff, picture):
        page = picture[0].keyframe
        text = page.tags.valueof(GDAL_NO_DATA)
        stated = float(text.replace(",", ".")) if text else None
        no_data = None if page.dtype is None else no_data_value(stated, page.dtype)
        pixels = _pixels(tiff, picture, given_axes, no_data or 0)
        place = read_georeference(page.tags, pixels.shape)
        palette, names = _palette(page), read_channel_names(tiff, picture[0])
        alpha = _alpha(page, pixels, names, given_axes)
        return pixels.as_image(
            path,
            place.spacing if place else read_spacing(tiff, page),
            place,
            alpha=alpha,
            is_alpha_doubtful=alpha is not None and _holds_measurements(pixels, alpha),
            orientation=1 if place else int(page.tags.valueof(_ORIENTATION, 1)),
            bits=page.bitspersample if page.bitspersample in range(1, 16) else None,
            model=_model(tiff, page, pixels, palette),
            palette=palette,
            no_data=no_data,
            data_rows=read_data_rows(tiff, page),
            calibration=read_calibration(page),
            coverage=_coverage(tiff, pixels),
            channel_names=tuple(name or "" for name in names),
            overviews=tuple(
                partial(_overview, path, given_axes, series, no_data or 0, level)
                for level in range(1, len(picture[0].levels))
            ),
        )


def _has_stale_shape(page: tifffile.TiffPage) -> bool:
    """Programs that crop a file copy its description, in which tifffile had noted the old shape."""
    noted = set(map(int, re.findall(r"\d+", page.shaped_description or "")))
    return bool(noted) and not set(page.shape) - {1} <= noted


def _check_page_count(path: Path, count: int) -> None:
    if count > _MOST_PAGES:
        raise ImgfeatError(
            f"{path} declares {count:,} pages; the limit is {_MOST_PAGES:,}. Split it."
        )


def _pixels(
    tiff: tifffile.TiffFile, picture: _AlikeSeries, given: str | None, fill: float, level: int = 0
) -> ArrayPixels:
    path = Path(tiff.filehandle.path)
    alike = [series.levels[level] for series in picture if level < len(series.levels)]
    first = alike[0]
    page = first.keyframe
    if first.kind == "generic" and (ome_page_count(tiff) or tiff.is_imagej):
        raise ValueError("its pages do not match its description")
    sizes = [len(alike), *first.shape]
    letters = UNSTATED + "".join(axis if axis in "TZCSYX" else UNSTATED for axis in first.axes)
    long_axes = [(axis, size) for axis, size in zip(letters, sizes, strict=True) if size != 1]
    in_page = [
        long_axes.pop()[0] if size != 1 else axis
        for axis, size in zip(page.axes[::-1], page.shape[::-1], strict=True)
    ]
    axes = "".join(axis for axis, _ in long_axes) + "".join(in_page[::-1])
    leading = tuple(size for _, size in long_axes)
    if not {"Y", "X"} <= set(axes):
        axes = UNSTATED * len(leading) + page.axes
    _check_page_count(path, math.prod(leading))
    array = TiffArray(
        page, [one for series in alike for one in _pages(series, path)], leading, fill
    )
    # ImageJ calls any pile of pages "slices", and tifffile any three or four planes "RGB".
    is_guess = UNSTATED in axes or axes[0] == "S" or (tiff.is_imagej and axes == "ZYX")
    if is_guess and not (tiff.is_ome or page.is_geotiff):
        notes = tiff.imagej_metadata or {}
        if axes == "ZYX" and "finterval" in notes and "spacing" not in notes:
            axes = "TYX"
        axes = settle_axes(str(path), array.shape, axes, given)
    in_plane = (size for size, axis in zip(leading, axes, strict=False) if axis in "CSYX")
    array.pages_per_plane = math.prod(in_plane)
    return ArrayPixels(array, axes)


def _pages(series: tifffile.TiffPageSeries, path: Path) -> list[Page]:
    first = series.keyframe
    count = series.size // first.size
    if count > 1 and not series.is_multifile and series.dataoffset is not None:
        # The pages follow one another; ImageJ describes only the first of a large stack.
        offsets = np.array(first.dataoffsets) - first.dataoffsets[0] + series.dataoffset
        if series.dataoffset + series.nbytes > path.stat().st_size:
            raise ValueError("the file ends before the stack does")
        return [
            Page(path, (offsets + number * first.nbytes).tolist(), first.databytecounts)
            for number in range(count)
        ]
    return [_page(page) for page in series]


def _page(page: tifffile.TiffPage | tifffile.TiffFrame | None) -> Page:
    if page is None:
        raise ValueError("some of its pages, or the files that hold them, are missing")
    home = Path(page.parent.filehandle.path)
    return Page(home, page.dataoffsets, page.databytecounts, page.jpegtables)


def _palette(page: tifffile.TiffPage) -> NDArray[np.uint8] | None:
    colours = page.colormap
    if page.photometric != PHOTOMETRIC.PALETTE or colours is None:
        return None
    if colours.ndim != 2:
        raise ValueError("its palette is incomplete")
    # The standard asks for 16 bits, but some programs write 8.
    return np.ascontiguousarray(colours.T >> (8 if colours.max() > 255 else 0), np.uint8)


def _model(
    tiff: tifffile.TiffFile,
    page: tifffile.TiffPage,
    pixels: ArrayPixels,
    palette: NDArray[np.uint8] | None,
) -> Any:
    # A microscopy program stores the colours that it showed intensities in as a palette.
    keeps_display = tiff.is_imagej or tiff.is_ome
    if palette is not None:
        is_display = keeps_display and _is_lookup_table(palette)
        return "plain" if is_display or pixels.sample_count > 1 else "palette"
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return "plain" if tiff.is_imagej else "min-is-white"
    if page.photometric == PHOTOMETRIC.SEPARATED and pixels.sample_count >= 4:
        return "cmyk"
    is_plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
    if is_plain or (page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG):
        return "plain"
    kind = getattr(page.photometric, "name", page.photometric)
    raise ImgfeatError(f"{tiff.filehandle.path} holds {kind} colour. Save it as RGB or grey.")


def _is_lookup_table(palette: NDArray[np.uint8]) -> bool:
    """Whether it is a ramp, but for a few jumps, and not the colours of a photograph."""
    steps = np.abs(np.diff(palette.astype(int), axis=0)).max(axis=1)
    is_padded = not steps[len(steps) // 2 :].any()
    return bool(np.mean(steps > 32) <= (0 if is_padded else 0.1))


def _alpha(
    page: tifffile.TiffPage, pixels: ArrayPixels, names: list[Any], given_axes: str | None
) -> int | None:
    """The sample that is tagged as alpha, unless the file or the user says what else it is.

    GDAL and tifffile tag the fourth of four bands as alpha by default, even if it is infrared or
    a stain. Pixel values have no say, so that all files of one kind are read alike.
    """
    tagged = [at for at, kind in enumerate(page.extrasamples) if kind != EXTRASAMPLE.UNSPECIFIED]
    if not tagged or "S" not in pixels.axes or pixels.sample_count != page.samplesperpixel:
        return None
    alpha = page.samplesperpixel - len(page.extrasamples) + tagged[0]
    name = names[alpha] if len(names) == page.samplesperpixel else None
    is_named = name and not re.search("(?i)alpha|mask|opacity|transp|^a$|^band", name)
    is_array = page.is_shaped and page.axes[0] == "S" and not page.is_geotiff
    return None if is_named or is_array or (given_axes or "").endswith("C") else alpha


def _holds_measurements(pixels: ArrayPixels, alpha: int) -> bool:
    """True alpha is opaque in much of what is not clear."""
    spots = []
    for down, across in (2, 2), (1, 1), (1, 3), (3, 1), (3, 3):
        spot = Window(*(pixels.shape[0] * down // 4, pixels.shape[1] * across // 4) * 2)
        values = pixels.read(0, spot.with_margin(_ALPHA_SAMPLE_REACH, pixels.shape), (alpha,))
        spots.append(values[values != 0])
    shown = np.concatenate(spots)
    return bool(shown.size and np.mean(shown == shown.max()) < _LEAST_OPAQUE_SHARE)


def _coverage(tiff: tifffile.TiffFile, pixels: ArrayPixels) -> ArrayPixels | None:
    """GDAL's internal mask."""
    if pixels.stack:
        return None
    for series in tiff.series[1:]:
        page = series.keyframe
        if page.is_mask and page.shape == pixels.shape:
            return ArrayPixels(TiffArray(page, [_page(page)], (), 0), "YX")
    return None
