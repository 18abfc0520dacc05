"""TIFF in its many kinds: plain, OME, ImageJ and GeoTIFF."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from imgfeat import limits
from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import stamp
from imgfeat.images.axes import UNSTATED, ArrayPixels, settle_axes
from imgfeat.images.readers.decode_errors import decoding
from imgfeat.images.readers.georeferencing import read_georeference
from imgfeat.images.readers.stored import Samples, StoredImage
from imgfeat.images.readers.tiff_metadata import ome_page_count, read_channel_names, read_spacing
from imgfeat.images.readers.tiff_pixels import Page, TiffArray
from imgfeat.windows import Window

GDAL_NO_DATA = 42113
_ORIENTATION = 274
_JPEG = COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.APERIO_JP2000_YCBC
_MOST_PAGES = 10 * limits.MOST_PLANES
_ALPHA_SAMPLE_REACH = 128


@dataclass(frozen=True)
class _TiffPixels:
    """Pickles as a path; each process parses the file once for all the windows that it reads."""

    path: Path
    axes: str | None
    shape: tuple[int, int]
    is_coverage: bool = False

    def read(self, plane: int, window: Window, samples: Samples) -> NDArray[Any]:
        stored = _parse(self.path, stamp(self.path, is_input=True), self.axes)
        source = stored.coverage if self.is_coverage else stored.pixels
        if source is None or stored.geometry.shape != self.shape:
            raise ImgfeatError(f"{self.path} changed while it was being read. Run again.")
        return source.read(plane, window, samples)


def open_file(path: Path, axes: str | None) -> StoredImage:
    stored = _parse(path.absolute(), stamp(path, is_input=True), axes)
    pixels = _TiffPixels(path.absolute(), axes, stored.geometry.shape)
    coverage = replace(pixels, is_coverage=True) if stored.coverage else None
    return replace(stored, name=str(path), pixels=pixels, coverage=coverage)


def companions(path: Path) -> set[Path]:
    """The other files that an OME-TIFF's pixels are read from; none if it cannot be read."""
    with suppress(ImgfeatError), decoding(path):
        description = str(tifffile.tiffcomment(path))
        named = set(re.findall(r'(?:FileName|MetadataFile)="([^"]*)"', description))
        if named - {path.name}:
            pixels = _parse(path.absolute(), stamp(path, is_input=True), None).pixels
            assert isinstance(pixels, ArrayPixels)
            return {home.resolve() for home in pixels.array.paths} - {path.resolve()}
    return set()


def _overview(path: Path, axes: str | None, fill: float, level: int) -> ArrayPixels:
    with tifffile.TiffFile(path) as tiff:
        return _pixels(tiff, path, axes, fill, level)


@lru_cache(maxsize=32)
def _parse(path: Path, version: str, given_axes: str | None) -> StoredImage:
    """``version`` only tells the cache that the file has changed."""
    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise ValueError("it has no pages")
        _check_page_count(path, ome_page_count(tiff))  # before tifffile makes a list that long
        if _has_stale_shape(tiff.pages.first):
            tiff.is_shaped = False  # type: ignore[attr-defined]
        page = tiff.series[0].keyframe
        no_data = _no_data(page)
        pixels = _pixels(tiff, path, given_axes, no_data or 0)
        if tiff.is_ome and not any(map(path.samefile, pixels.array.paths)):
            raise ImgfeatError(
                f"{path} is one of several images of different sizes in an OME-TIFF set. "
                "Export it on its own."
            )
        place = read_georeference(page.tags, pixels.shape)
        palette = _palette(page)
        return pixels.as_image(
            path,
            read_spacing(tiff, page, place),
            place,
            alpha=_alpha(page, pixels),
            orientation=1 if place else int(page.tags.valueof(_ORIENTATION, 1)),
            bits=page.bitspersample if page.bitspersample in range(1, 16) else None,
            model=_model(tiff, page, pixels, palette),
            palette=palette,
            no_data=no_data,
            coverage=_coverage(tiff, path, pixels),
            channel_names=tuple(name or "" for name in read_channel_names(tiff, page)),
            overviews=tuple(
                partial(_overview, path, given_axes, no_data or 0, level)
                for level in range(1, len(tiff.series[0].levels))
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
    tiff: tifffile.TiffFile, path: Path, given: str | None, fill: float, level: int = 0
) -> ArrayPixels:
    at_level = [series.levels[level] for series in tiff.series if level < len(series.levels)]
    first = at_level[0]
    page = first.keyframe
    if first.kind == "generic" and (ome_page_count(tiff) or tiff.is_imagej):
        raise ValueError("its pages do not match its description")
    # Pages appended one by one, and the positions of a plate, are series of one layout.
    alike = [one for one in at_level if one.shape == first.shape and one.keyframe.hash == page.hash]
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
    return [_page(page, path) for page in series]


def _page(page: tifffile.TiffPage | tifffile.TiffFrame | None, path: Path) -> Page:
    if page is None:
        raise ValueError("some of its pages, or the files that hold them, are missing")
    home = Path(page.parent.filehandle.path) if page.parent.is_ome else path
    return Page(home, page.dataoffsets, page.databytecounts, page.jpegtables)


def _no_data(page: tifffile.TiffPage) -> float | None:
    text = page.tags.valueof(GDAL_NO_DATA)
    if not text or page.dtype is None:
        return None
    value = float(text.replace(",", "."))
    if page.dtype.kind == "f":
        largest = float(np.finfo(page.dtype).max)
        return float(np.clip(value, -largest, largest))
    span = np.iinfo(np.uint8 if page.dtype.kind == "b" else page.dtype)
    return int(value) if value.is_integer() and span.min <= value <= span.max else None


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
    if palette is not None:
        # A microscopy program stores the colour ramp that it showed intensities in as a palette.
        is_ramp = np.abs(np.diff(palette.astype(int), axis=0)).max() <= 32
        is_display = is_ramp and (tiff.is_imagej or tiff.is_ome)
        return "plain" if is_display or pixels.sample_count > 1 else "palette"
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return "min-is-white"
    if page.photometric == PHOTOMETRIC.SEPARATED and pixels.sample_count >= 4:
        return "cmyk"
    is_plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
    if is_plain or (page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG):
        return "plain"
    kind = getattr(page.photometric, "name", page.photometric)
    raise ImgfeatError(f"{tiff.filehandle.path} holds {kind} colour. Save it as RGB or grey.")


def _alpha(page: tifffile.TiffPage, pixels: ArrayPixels) -> int | None:
    """The sample that is tagged as alpha, unless it plainly holds measurements.

    GDAL and tifffile tag the fourth of four bands as alpha by default, even if it is infrared or
    a stain. True alpha is opaque nearly everywhere that it is not clear.
    """
    tagged = [at for at, kind in enumerate(page.extrasamples) if kind != EXTRASAMPLE.UNSPECIFIED]
    if not tagged or "S" not in pixels.axes or pixels.sample_count != page.samplesperpixel:
        return None
    alpha = page.samplesperpixel - len(page.extrasamples) + tagged[0]
    for down, across in (2, 2), (1, 1), (1, 3), (3, 1), (3, 3):
        spot = Window(*(pixels.shape[0] * down // 4, pixels.shape[1] * across // 4) * 2)
        values = pixels.read(0, spot.with_margin(_ALPHA_SAMPLE_REACH, pixels.shape), (alpha,))
        if (shown := values[values != 0]).size:
            return alpha if 2 * np.sum(shown == shown.max()) > shown.size else None
    return alpha


def _coverage(tiff: tifffile.TiffFile, path: Path, pixels: ArrayPixels) -> ArrayPixels | None:
    """GDAL's internal mask."""
    if pixels.stack:
        return None
    for series in tiff.series[1:]:
        page = series.keyframe
        if page.is_mask and page.shape == pixels.shape:
            return ArrayPixels(TiffArray(page, [_page(page, path)], (), 0), "YX")
    return None
