"""The page's requests, translated into calls on a session."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import imagecodecs
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from imgfeat.annotations.shapes import overlap
from imgfeat.errors import ImgfeatError
from imgfeat.images import encode_png
from imgfeat.images.display import Rgb
from imgfeat.labelling.labels_folder import SaveError
from imgfeat.labelling.painting import LabelPlane, Painting
from imgfeat.labelling.viewing import TILE_SIDE
from imgfeat.model.file import to_bytes
from imgfeat.pipelines.studio_session.session import MODEL_SUFFIX, StudioSession
from imgfeat.studio import messages, state
from imgfeat.studio.guard import Guard
from imgfeat.windows import Window

_LONGEST_WAIT_SECONDS = 10
_SMALL_SIDE = 256
_KEPT_BY_THE_BROWSER = {"Cache-Control": "private, max-age=86400"}  # each run has its own token

_Message = TypeVar("_Message", bound=BaseModel)


def application(bench: StudioSession, token: str) -> ASGIApp:
    api = _Api(bench)
    routes: list[BaseRoute] = [
        _route("GET", "project", messages.Nothing, lambda _: state.project(bench)),
        _route("GET", "state", messages.Since, api.state),
        _route("GET", "image", messages.PlaneRequest, api.image),
        _route("GET", "thumbnail", messages.PlaneRequest, api.thumbnail),
        _route("GET", "tile", messages.Picture, api.tile),
        _route("GET", "crop", messages.BoxRequest, api.crop),
        _route("GET", "layer", messages.OverlayRequest, api.layer),
        _route("GET", "model", messages.ModelChoice, api.download),
        _route("POST", "paint", messages.Paint, api.paint),
        _route("POST", "undo", messages.Nothing, lambda _: bench.undo()),
        _route("POST", "redo", messages.Nothing, lambda _: bench.undo(forwards=True)),
        _route(
            "POST", "add-class", messages.Nothing, lambda _: bench.edit(Painting.with_new_class)
        ),
        _route("POST", "change-class", messages.ClassChange, api.change_class),
        _route("POST", "remove-class", messages.ClassChange, api.remove_class),
        _route("POST", "train", messages.Nothing, lambda _: bench.train()),
        _route(
            "POST", "save", messages.ModelChoice, lambda m: str(bench.save_model(m.model, m.name))
        ),
        _route("POST", "segment", messages.ModelChoice, lambda asked: bench.segment(asked.model)),
        _route("POST", "cancel", messages.Nothing, lambda _: bench.errands.cancel()),
        _route("POST", "search", messages.BoxRequest, api.search),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Guard(Starlette(routes=[Mount(f"/{token}", routes=routes)]), token)


def _route(
    method: str, name: str, kind: type[_Message], answer: Callable[[_Message], Any]
) -> Route:
    """400 is a request that can never succeed; 503 is an edit that should be sent again."""

    async def endpoint(request: Request) -> Response:
        try:
            if method == "POST":
                message = kind.model_validate_json(await request.body())
            else:
                message = kind.model_validate(dict(request.query_params))
        except ValidationError as error:
            first = error.errors()[0]
            return _json({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 400)
        try:
            result = await run_in_threadpool(answer, message)
        except (ImgfeatError, OSError) as error:
            return _json({"error": str(error)}, 503 if isinstance(error, SaveError) else 400)
        return result if isinstance(result, Response) else _json(result)

    return Route(f"/api/{name}", endpoint, methods=[method])


def _json(value: Any, status: int = 200) -> Response:
    # Escaped to ASCII, which also carries file names that are not valid Unicode.
    return Response(json.dumps(value), status, media_type="application/json")


def _picture(rgb: Rgb) -> Response:
    return Response(encode_png(rgb), headers=_KEPT_BY_THE_BROWSER, media_type="image/png")


class _Api:
    def __init__(self, bench: StudioSession) -> None:
        self._bench = bench

    def state(self, since: messages.Since) -> dict[str, Any]:
        changes = self._bench.changes
        changes.wait(lambda: changes.count != since.after, _LONGEST_WAIT_SECONDS)
        return state.state(self._bench)

    def image(self, asked: messages.PlaneRequest) -> dict[str, Any]:
        file = self._bench.collection.file(asked.image)
        return {
            "height": file.shape[0],
            "width": file.shape[1],
            "stack": file.stack,
            "type": file.planes[0].dtype.name,
            "channels": [each._asdict() for each in self._bench.viewer.channels(asked.place)],
        }

    def thumbnail(self, asked: messages.PlaneRequest) -> Response:
        return _picture(self._bench.viewer.thumbnail(asked.image, _SMALL_SIDE))

    def tile(self, asked: messages.Picture) -> Response:
        viewer = self._bench.viewer
        return _picture(viewer.tile(asked.place, asked.look, asked.level, asked.row, asked.col))

    def crop(self, box: messages.BoxRequest) -> Response:
        window = Window(box.y, box.x, box.y + box.height, box.x + box.width)
        return _picture(self._bench.viewer.crop(box.place, window, _SMALL_SIDE // 2))

    def layer(self, asked: messages.OverlayRequest) -> Response:
        """One byte a pixel, which the page colours itself."""
        bench, step = self._bench, 1 << asked.level
        shape = bench.collection.raster(asked.place).shape
        span = asked.row, asked.col, asked.row + asked.rows, asked.col + asked.cols
        window = overlap(Window(*(at * TILE_SIDE * step for at in span)), Window.whole(shape))
        if window is None:
            raise ImgfeatError("That window lies outside the image.")
        if asked.kind == "labels":
            sheets = bench.editor.edition.painting.sheets
            values = sheets.get(asked.place, LabelPlane(shape)).read(window, step)
        else:
            model = bench.model(asked.model)
            values = bench.overlays.read(model, asked.place, asked.kind, window, step)
        packed = imagecodecs.deflate_encode(values.tobytes(), level=1)
        headers = {"Content-Encoding": "deflate", "X-Width": str(values.shape[1])}
        return Response(bytes(packed), headers=headers, media_type="application/octet-stream")

    def download(self, asked: messages.ModelChoice) -> Response:
        headers = {"Content-Disposition": f'attachment; filename="model{MODEL_SUFFIX}"'}
        content = to_bytes(self._bench.named_model(asked.model))
        return Response(content, headers=headers, media_type="application/octet-stream")

    def paint(self, stroke: messages.Paint) -> int:
        self._bench.paint(stroke.place, stroke.shape, stroke.label, stroke.key)
        return self._bench.editor.edition.number

    def change_class(self, change: messages.ClassChange) -> None:
        red, green, blue = bytes.fromhex((change.colour or "#000000")[1:])
        colour = (red, green, blue) if change.colour else None
        self._bench.change_class(change.number, change.name, colour)

    def remove_class(self, change: messages.ClassChange) -> None:
        self._bench.edit(lambda painting: painting.without_class(change.number))

    def search(self, asked: messages.BoxRequest) -> dict[str, Any] | None:
        box = asked.x, asked.y, asked.width, asked.height
        hits = self._bench.search(asked.place, box)
        return None if hits is None else state.found(self._bench, asked.place, box, hits)
