"""Labels that were drawn on a photograph's stored pixels, before its EXIF turn."""

from dataclasses import dataclass, replace

import numpy as np

from imgfeat.annotations.drawing import Canvas, Codes, Drawing, check_size
from imgfeat.annotations.evidence import edge_fit
from imgfeat.images import Geometry, ImageFile
from imgfeat.images.planes import PlaneRaster
from imgfeat.images.readers.stored import Samples, StoredImage
from imgfeat.windows import Window

_CLEARLY_BETTER = 1.2


@dataclass(frozen=True)
class _AsPixels:
    canvas: Canvas

    def read(self, plane: int, window: Window, samples: Samples) -> Codes:
        return self.canvas.read(window)


@dataclass(frozen=True)
class _TurnedCanvas:
    """Turned by the same code that turns the image."""

    stored: StoredImage

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.upright.shape

    def read(self, window: Window) -> Codes:
        return np.ascontiguousarray(self.stored.read(0, window))


def stored_shape(image: ImageFile) -> tuple[int, int]:
    """The (rows, cols) that programs see which ignore the EXIF turn."""
    raster = image.planes[0]
    return raster.stored.geometry.shape if isinstance(raster, PlaneRaster) else image.shape


def turn_upright(
    drawing: Drawing, source: object, image: ImageFile, *, as_stored: bool = False
) -> Drawing:
    """The drawing as it lies on the upright image, whose size it must have.

    Labels are taken to be upright, unless their program is known to ignore EXIF (``as_stored``),
    or their size or their fit to the image's edges shows that they are not.
    """
    shape, raster = drawing.canvas.shape, image.planes[0]
    if (
        isinstance(raster, PlaneRaster)
        and raster.stored.orientation > 1
        and shape == stored_shape(image)
    ):

        def turn(canvas: Canvas) -> Canvas:
            codes, size = _AsPixels(canvas), Geometry(shape)
            return _TurnedCanvas(
                replace(raster.stored, name=str(source), pixels=codes, geometry=size)
            )

        turned = replace(
            drawing, canvas=turn(drawing.canvas), objects=drawing.objects and turn(drawing.objects)
        )
        if as_stored or shape != image.shape:
            return turned
        if edge_fit(turned.canvas, raster) > _CLEARLY_BETTER * max(
            edge_fit(drawing.canvas, raster), 1
        ):
            return turned
    check_size(source, shape, image.path, image.shape)
    return drawing
