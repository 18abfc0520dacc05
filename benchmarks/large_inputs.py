"""Time and memory of `imgfeat segment` on a gigapixel TIFF and on 20,000 small files."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import psutil
import tifffile
from PIL import Image

import imgfeat
from imgfeat.images import open_mask, open_raster
from imgfeat.windows import Window, tiles

_TIFF_TILE = 512
_IMGFEAT = [sys.executable, "-m", "imgfeat"]


class _Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    first_output_seconds: float


def run(data: Path, scratch: Path, *, side: int = 32768, files: int = 20_000) -> dict[str, float]:
    scenes, model = data / "tasks/scenes", scratch / "model.imgfeat"
    training = [scenes / "train/images", scenes / "train/labels", "-o", model]
    subprocess.run([*_IMGFEAT, "train", *training], check=True, stdout=subprocess.DEVNULL)
    photographs = sorted((scenes / "test/images").iterdir())
    _segment(model, photographs[0], scratch / "warm-up")
    figures = {"one_small_image_s": _segment(model, photographs[0], scratch / "one").seconds}

    for count in (files // 10, files):
        pixels = _link_folder(photographs, count, folder := scratch / f"{count}-files")
        cost = _segment(model, folder, scratch / f"{count}-out")
        figures |= {
            f"{count}_files_s": cost.seconds,
            f"{count}_files_peak_mb": cost.peak_mb,
            f"{count}_files_first_output_s": cost.first_output_seconds,
        }
    figures["time_ratio_for_ten_times_the_files"] = cost.seconds / figures[f"{files // 10}_files_s"]
    figures["folder_mpx_per_s"] = pixels / 1e6 / cost.seconds
    figures["folder_mpx_per_cpu_s"] = pixels / 1e6 / cost.cpu_seconds
    figures["folder_again_unchanged_s"] = _segment(model, folder, scratch / f"{files}-out").seconds

    _write_mosaic(data / "photos/holland", side, mosaic := scratch / "mosaic.tif")
    cost = _segment(model, mosaic, scratch / "mosaic-out")
    rate = side**2 / 1e6 / cost.seconds
    return figures | {
        "large_tiff_mpx_per_s": rate,
        "large_tiff_mpx_per_cpu_s": side**2 / 1e6 / cost.cpu_seconds,
        "large_tiff_share_of_folder_rate": rate / figures["folder_mpx_per_s"],
        "large_tiff_peak_mb": cost.peak_mb,
        "large_tiff_crop_differing_px": _differences(model, mosaic, scratch / "mosaic-out"),
    }


def _segment(model: Path, images: Path, out: Path) -> _Cost:
    """Memory is sampled, as a child's own high-water mark starts at its parent's."""
    start, cpu_start, peak, first = time.perf_counter(), sum(os.times()[2:4]), 0, None
    command = [*_IMGFEAT, "segment", model, images, "-o", out]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            if first is None and any(out.glob("labels/[!.]*")):
                first = time.perf_counter() - start
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = time.perf_counter() - start
    return _Cost(seconds, sum(os.times()[2:4]) - cpu_start, peak / 1e6, first or seconds)


def _link_folder(photographs: list[Path], count: int, folder: Path) -> int:
    """Fill a folder with links to the photographs, and give the pixels in it."""
    folder.mkdir()
    sizes = {path: np.prod(open_raster(path).shape) for path in photographs}
    chosen = [photographs[number % len(photographs)] for number in range(count)]
    for number, path in enumerate(chosen):
        (folder / f"{number:05}.jpg").symlink_to(path.resolve())
    return int(sum(sizes[path] for path in chosen))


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
    expected = loaded.predict(raster, crop, loaded.survey(raster)).labels
    (labels,) = (out / "labels").iterdir()
    return int((open_mask(labels).read(crop) != expected).sum())
