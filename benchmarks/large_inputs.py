"""Time and memory of `imgfeat segment` on a gigapixel TIFF and on 20,000 small files."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

import imgfeat
from benchmarks.measuring import Cost, Workspace, command, linked
from imgfeat.images import open_mask, open_raster
from imgfeat.windows import Window, tiles

_TIFF_TILE = 512
_SIDE, _FILES = 32768, 20_000


def run(workspace: Workspace) -> dict[str, float]:
    model, photographs, scratch = (
        workspace.model("scenes"),
        workspace.test_images("scenes"),
        workspace.scratch,
    )
    _segment(model, photographs[0], scratch / "warm-up")
    figures = {}
    for count in (_FILES // 10, _FILES):
        megapixels = linked(photographs, count, folder := scratch / f"{count}-files")
        cost = _segment(model, folder, scratch / f"{count}-out")
        figures |= {
            f"{count}_files_s": cost.seconds,
            f"{count}_files_peak_mb": cost.peak_mb,
            f"{count}_files_first_output_s": cost.first_output_seconds,
        }
    figures["time_ratio_for_ten_times_the_files"] = (
        cost.seconds / figures[f"{_FILES // 10}_files_s"]
    )
    figures["folder_mpx_per_s"] = megapixels / cost.seconds
    figures["folder_again_unchanged_s"] = _segment(model, folder, scratch / f"{_FILES}-out").seconds

    _write_mosaic(workspace.data / "photos/holland", _SIDE, mosaic := scratch / "mosaic.tif")
    cost = _segment(model, mosaic, scratch / "mosaic-out")
    rate = _SIDE**2 / 1e6 / cost.seconds
    return figures | {
        "large_tiff_mpx_per_s": rate,
        "large_tiff_share_of_folder_rate": rate / figures["folder_mpx_per_s"],
        "large_tiff_peak_mb": cost.peak_mb,
        "large_tiff_crop_differing_px": _differences(model, mosaic, scratch / "mosaic-out"),
    }


def _segment(model: Path, images: Path, out: Path) -> Cost:
    return command("segment", model, images, "-o", out, watch=out / "labels")


def _write_mosaic(photographs: Path, side: int, path: Path) -> None:
    """JPEG tiles, as slide scanners and orthomosaics have."""

    def encoded() -> Iterator[bytes]:
        for photograph in sorted(photographs.glob("*.jpg")):
            pixels = np.asarray(Image.open(photograph).convert("RGB"))
            for window in tiles(pixels.shape, _TIFF_TILE):
                if window.shape == (_TIFF_TILE, _TIFF_TILE):
                    yield imagecodecs.jpeg8_encode(pixels[window.slices].copy(), level=90)

    layout = {"shape": (side, side, 3), "dtype": np.uint8, "tile": (_TIFF_TILE, _TIFF_TILE)}
    tifffile.imwrite(path, cycle(encoded()), **layout, compression="jpeg", bigtiff=True)


def _differences(model: Path, mosaic: Path, out: Path) -> int:
    """Against one prediction of a window across nine tiles, which has no tile borders in it."""
    loaded, raster, crop = imgfeat.load(model), open_raster(mosaic), Window(1700, 1800, 3300, 3400)
    expected = loaded.predict(raster, crop, loaded.normalisation_for(raster)).labels
    (labels,) = (out / "labels").iterdir()
    return int((open_mask(labels).read(crop) != expected).sum())
