"""An image whose channels or slices lie in files of their own."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images.file_sets import FileSet
from imgfeat.images.planes import PlaneRaster
from imgfeat.images.readers.headers import read_header
from imgfeat.images.readers.stored import Samples, StoredImage
from imgfeat.windows import Window


def _kind(raster: PlaneRaster) -> str:
    """What the files of one channel must have in common."""
    stack = "".join(f"{axis}={size}, " for axis, size in raster.stored.geometry.stack.items())
    holes = " with transparency" * raster.stored.marks_holes
    rows, cols = raster.shape
    return f"{stack}{cols} x {rows} pixels, {raster.channel_count} x {raster.dtype}{holes}"


@dataclass(frozen=True)
class _AssembledPixels:
    """Opens a file only when its pixels are wanted, as a volume may have thousands."""

    folder: Path
    names: tuple[tuple[str, ...], ...]
    axes: str | None
    kinds: tuple[str, ...]  # of the first slice's files
    counts: tuple[int, ...]  # their channels
    dtype: np.dtype[Any]
    is_coverage: bool = False

    def read(self, plane: int, window: Window, samples: Samples) -> NDArray[Any]:
        owners = [(at, own) for at, count in enumerate(self.counts) for own in range(count)]
        wanted = owners if samples is None else [owners[sample] for sample in samples]
        patches = {at: self._raster(plane, at).read(window) for at in dict(wanted)}
        if self.is_coverage:
            full = np.ones(window.shape, np.bool_)
            return np.dstack([full if valid is None else valid for _, valid in patches.values()])
        channels = [patches[at].values[..., own] for at, own in wanted]
        return np.stack(channels, axis=2, dtype=self.dtype)

    def _raster(self, plane: int, channel: int) -> PlaneRaster:
        is_stack = len(self.names) > 1
        path = self.folder / self.names[plane if is_stack else 0][channel]
        raster = PlaneRaster(read_header(path, self.axes), None)
        if _kind(raster) != self.kinds[channel]:
            raise ImgfeatError(
                f"{path} has {_kind(raster)}, but {self.names[0][channel]} has "
                f"{self.kinds[channel]}. Save all slices of a volume alike."
            )
        return raster if is_stack else raster.at(plane)


def assemble(path: Path, folder: Path, files: FileSet, axes: str | None) -> StoredImage:
    """The first file gives the spacing and the place on a map."""
    if files.fault:
        raise ImgfeatError(f"{path} {files.fault}")
    depth = None
    if len(files.names) > 1:
        depth = "T" if axes and "T" in axes else "Z"
        axes = axes and axes.replace(depth, "")
    rasters = [PlaneRaster(read_header(folder / name, axes), None) for name in files.names[0]]
    geometry = rasters[0].stored.upright
    for raster in rasters:
        if (raster.shape, raster.stored.geometry.stack) != (geometry.shape, geometry.stack):
            raise ImgfeatError(
                f"{raster.name} has {_kind(raster)}, but {rasters[0].name} has "
                f"{_kind(rasters[0])}. The channels of an image need one size; correct --join."
            )
    if depth:
        if geometry.stack:
            raise ImgfeatError(f"{rasters[0].stored.name} is a stack itself. Leave out --stack.")
        step = {"Z": files.step_um} if files.step_um else {}
        geometry = replace(
            geometry, stack={depth: len(files.names)}, spacing=geometry.spacing | step
        )
    counts = tuple(raster.channel_count for raster in rasters)
    dtype = np.result_type(*(raster.dtype for raster in rasters))
    pixels = _AssembledPixels(
        folder.absolute(), files.names, axes, tuple(map(_kind, rasters)), counts, dtype
    )
    names = tuple(
        name if count == 1 else f"{name}.{own + 1}"
        for name, count in zip(files.channel_names, counts, strict=False)
        for own in range(count)
    )
    has_holes = any(raster.stored.marks_holes for raster in rasters)
    return StoredImage(
        str(path),
        pixels,
        geometry,
        dtype,
        sum(counts),
        by_window=all(raster.stored.by_window for raster in rasters),
        coverage=replace(pixels, is_coverage=True) if has_holes else None,
        channel_names=names or rasters[0].channel_names,
    )
