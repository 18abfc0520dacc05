"""The requests that show an image, which both pages make."""

from typing import Any, Protocol

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from starlette.responses import Response

from imgfeat.images import encode_png
from imgfeat.images.thumbnails import MOST_SHOWN_CHANNELS, Rgb
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.labelling.viewing import TILE_SIDE, USUALLY_SHOWN_CHANNELS, Viewer
from imgfeat.studio import messages

_SMALL_SIDE = 256
_KEPT_BY_THE_BROWSER = {"Cache-Control": "private, max-age=86400"}  # each run has its own token

VIEW_SETTINGS = {
    "tileSide": TILE_SIDE,
    "coarsestLevel": messages.COARSEST_LEVEL,
    "usuallyShown": USUALLY_SHOWN_CHANNELS,
    "mostShown": MOST_SHOWN_CHANNELS,
}


class ViewingSession(Protocol):
    collection: ImageCollection
    viewer: Viewer


def picture_response(rgb: Rgb) -> Response:
    """A PNG that the browser may keep."""
    return Response(encode_png(rgb), headers=_KEPT_BY_THE_BROWSER, media_type="image/png")


def bytes_response(values: NDArray[np.uint8]) -> Response:
    """One byte a pixel, which the page colours itself."""
    packed = imagecodecs.deflate_encode(values.tobytes(), level=1)
    headers = {"Content-Encoding": "deflate", "X-Width": str(values.shape[-1])}
    return Response(bytes(packed), headers=headers, media_type="application/octet-stream")


class Pictures:
    def __init__(self, session: ViewingSession) -> None:
        self._session = session

    def image(self, asked: messages.ImageRequest) -> dict[str, Any]:
        file = self._session.collection.file(asked.image)
        depth, _, width = file.geometry.voxel_size_um or (1, 1, 1)
        channels = self._session.viewer.channels(asked.image, asked.plane)
        return {
            "height": file.shape[0],
            "width": file.shape[1],
            "stack": file.stack,
            "depthRatio": depth / width,
            "type": file.planes[0].dtype.name,
            "channels": [each._asdict() for each in channels],
        }

    def thumbnail(self, asked: messages.ImageRequest) -> Response:
        """By default of a stack's middle plane, as the first is often empty."""
        middle = len(self._session.collection.file(asked.image).planes) // 2
        place = PlaneId(asked.image, middle if asked.plane is None else asked.plane)
        return picture_response(self._session.viewer.thumbnail(place, _SMALL_SIDE))

    def tile(self, asked: messages.Picture) -> Response:
        at = asked.level, asked.row, asked.col
        return picture_response(self._session.viewer.tile(asked.place, asked.display, *at))

    def crop(self, box: messages.BoxRequest) -> Response:
        return picture_response(self._session.viewer.crop(box.place, box.window, _SMALL_SIDE // 2))
