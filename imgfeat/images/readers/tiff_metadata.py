"""Pixel spacing and channel names, as programs and instruments state them in a TIFF."""

import html
import math
import re
from typing import Any
from xml.etree import ElementTree

import tifffile

from imgfeat.images.geometry import spacing_from

GDAL_METADATA = 42112
_X_RESOLUTION, _Y_RESOLUTION = 282, 283
_ZEISS_SCREEN_WIDTH = 1024
_UNITS_UM = {2: 25400.0, 3: 10000.0, 4: 1000.0, 5: 1.0}
_COARSEST_MEASURED_UM = 25400 / 601  # up to 600 dpi is a setting for printers and screens


def read_spacing(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> dict[str, float]:
    """The steps that a TIFF states by axis, in micrometres or seconds."""
    if (pixels := _ome_pixels(tiff)) is not None:
        stated = {
            axis: (pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um"))
            for axis in "XYZ"
        }
        interval = pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
        return spacing_from({**stated, "T": interval})
    steps = _resolution_steps(page)
    imagej = tiff.imagej_metadata or {}
    unit = imagej.get("unit")
    spacing = spacing_from(
        {
            "X": (steps.get("X"), unit),
            "Y": (steps.get("Y"), imagej.get("yunit", unit)),
            "Z": (imagej.get("spacing"), imagej.get("zunit", unit)),
            "T": (imagej.get("finterval"), imagej.get("tunit", "s")),
        }
    )
    if "X" in spacing:
        return spacing
    if stated_by_maker := spacing_from(_makers_steps(tiff, page)):
        return spacing | stated_by_maker
    sizes = {axis: step * _UNITS_UM.get(page.resolutionunit, 0) for axis, step in steps.items()}
    if all(0 < size < _COARSEST_MEASURED_UM for size in sizes.values()):
        spacing.update(sizes)
    return spacing


def _makers_steps(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> dict[str, tuple[Any, Any]]:
    if aperio := re.search(r"^Aperio.*\|MPP = (\d*\.?\d+)", page.description, re.DOTALL):
        return dict.fromkeys("XY", (aperio[1], "um"))
    if scan := _fei(tiff, page).get("Scan"):
        return {"X": (scan.get("PixelWidth"), "m"), "Y": (scan.get("PixelHeight"), "m")}
    if lsm := tiff.lsm_metadata:
        return {axis: (lsm.get(f"VoxelSize{axis}"), "m") for axis in "XYZ"}
    match tiff.sem_metadata:
        case {"ap_image_pixel_size": (_, size, unit)}:
            return dict.fromkeys("XY", (size, unit))
        case {"ap_width": (_, width, unit)}:  # Zeiss's plain "pixel size" is that of its screen
            return dict.fromkeys("XY", (width / page.imagewidth, unit))
        case {"ap_pixel_size": (_, size, unit)}:
            return dict.fromkeys("XY", (size * _ZEISS_SCREEN_WIDTH / page.imagewidth, unit))
    return {}


def _fei(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> dict[str, Any]:
    """An FEI microscope's notes, unless the picture has been cut or resized since."""
    notes = tiff.fei_metadata or {}
    width = notes.get("Image", {}).get("ResolutionX", page.imagewidth)
    return notes if width == page.imagewidth else {}


def read_data_rows(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> int | None:
    """How many rows were scanned, if a data bar was added below them."""
    notes = _fei(tiff, page)
    bar = notes.get("PrivateFei", {}).get("DatabarHeight") or 0
    rows = notes.get("Image", {}).get("ResolutionY") or page.imagelength - bar
    return int(rows) if 0 < rows < page.imagelength else None


def _resolution_steps(page: tifffile.TiffPage) -> dict[str, float]:
    steps = {}
    for axis, code in ("X", _X_RESOLUTION), ("Y", _Y_RESOLUTION):
        match page.tags.valueof(code):
            case (pixels, units) if pixels > 0:
                steps[axis] = units / pixels
    return steps


def read_channel_names(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> list[Any]:
    """A name or None for each channel, as far as the file lists them."""
    if (pixels := _ome_pixels(tiff)) is not None:
        return [channel.get("Name") for channel in pixels.iterfind("{*}Channel")]
    if imagej := tiff.imagej_metadata:
        # ImageJ labels slices, not channels: labels name channels if every plane repeats them.
        labels, count = imagej.get("Labels"), imagej.get("channels", 1)
        if count == 1 or not isinstance(labels, list):
            return []
        titles = [label.partition("\n")[0] for label in labels]
        is_numbering = any(re.match(r"c:\d+/\d+|.*\.\w{3,4}$", title) for title in titles)
        repeats = titles == titles[:count] * (len(titles) // count)
        return titles[:count] if repeats and not is_numbering else []
    if tiff.is_qpi:
        notes = [ElementTree.fromstring(one.aspage().description) for one in series if one]
        markers, dyes = ([note.findtext(key) for note in notes] for key in ("Biomarker", "Name"))
        return markers if all(markers) and len(set(markers)) == len(markers) else dyes
    names, colours = (_gdal_items(series.keyframe, role) for role in ("description", "colorinterp"))
    is_colour = {"Red", "Green", "Blue"} <= set(colours)  # perhaps in another order
    return colours if is_colour and not any(names) else names


def read_calibration(page: tifffile.TiffPage) -> tuple[tuple[float, float], ...]:
    """GDAL's scale and offset for each band."""
    pairs = zip(_gdal_items(page, "scale"), _gdal_items(page, "offset"), strict=True)
    return tuple((float(gain or 1), float(offset or 0)) for gain, offset in pairs)


def _gdal_items(page: tifffile.TiffPage, role: str) -> list[str]:
    if GDAL_METADATA not in page.tags:
        return []
    items = ElementTree.fromstring(page.tags.valueof(GDAL_METADATA))
    texts = {item.get("sample"): item.text or "" for item in items if item.get("role") == role}
    return [html.unescape(texts.get(str(band), "")) for band in range(page.samplesperpixel)]


def ome_page_count(tiff: tifffile.TiffFile) -> int:
    """The pages that the OME description promises, over all its images; 0 without one."""
    images = ElementTree.fromstring(tiff.ome_metadata or "<none/>").iterfind("{*}Image/{*}Pixels")
    return sum(
        abs(math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "TZC")) for pixels in images
    )


def _ome_pixels(tiff: tifffile.TiffFile) -> ElementTree.Element | None:
    xml = tiff.ome_metadata
    return ElementTree.fromstring(xml).find("{*}Image/{*}Pixels") if xml else None
