"""The page's requests, translated into calls on a session."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_type_hints

import imagecodecs
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from imgfeat.errors import ImgfeatError
from imgfeat.images import encode_png
from imgfeat.images.thumbnails import Rgb
from imgfeat.labelling.label_files import check_names, colour_of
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


def application(session: StudioSession, token: str) -> ASGIApp:
    api, editor = _Api(session), session.editor
    gets = (
        api.project,
        api.state,
        api.image,
        api.thumbnail,
        api.tile,
        api.crop,
        api.layer,
        api.model,
    )
    edits = api.paint, editor.undo, editor.redo, api.add_class, api.change_class, api.remove_class
    jobs = session.train, api.save, api.segment, session.jobs.cancel, api.search
    routes = [_route("GET", answer) for answer in gets]
    routes += [_route("POST", answer) for answer in (*edits, *jobs)]
    page = Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return Guard(Starlette(routes=[Mount(f"/{token}", routes=[*routes, page])]), token)


def _route(method: str, answer: Callable[..., Any]) -> Route:
    """A route of the function's name, which takes the message that the function does, if any.

    400 is a request that can never succeed; 503 is an edit that should be sent again.
    """
    kinds = [kind for name, kind in get_type_hints(answer).items() if name != "return"]

    async def endpoint(request: Request) -> Response:
        try:
            body = await request.body() or json.dumps(dict(request.query_params))
            asked = [kind.model_validate_json(body) for kind in kinds]
        except ValidationError as error:
            first = error.errors()[0]
            return _json({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 400)
        try:
            result = await run_in_threadpool(answer, *asked)
        except (ImgfeatError, OSError) as error:
            return _json({"error": str(error)}, 503 if isinstance(error, SaveError) else 400)
        return result if isinstance(result, Response) else _json(result)

    return Route(f"/api/{answer.__name__.replace('_', '-')}", endpoint, methods=[method])


def _json(value: Any, status: int = 200) -> Response:
    # Escaped to ASCII, which also carries file names that are not valid Unicode.
    return Response(json.dumps(value), status, media_type="application/json")


def _picture(rgb: Rgb) -> Response:
    return Response(encode_png(rgb), headers=_KEPT_BY_THE_BROWSER, media_type="image/png")


class _Api:
    def __init__(self, session: StudioSession) -> None:
        self._session, self._edit = session, session.editor.edit

    def project(self) -> dict[str, Any]:
        return state.project(self._session)

    def state(self, since: messages.Since) -> dict[str, Any]:
        changes = self._session.changes
        changes.wait(lambda: changes.count != since.after, _LONGEST_WAIT_SECONDS)
        return state.state(self._session)

    def image(self, asked: messages.PlaneRequest) -> dict[str, Any]:
        file = self._session.collection.file(asked.image)
        return {
            "height": file.shape[0],
            "width": file.shape[1],
            "stack": file.stack,
            "type": file.planes[0].dtype.name,
            "channels": [each._asdict() for each in self._session.viewer.channels(asked.place)],
        }

    def thumbnail(self, asked: messages.PlaneRequest) -> Response:
        return _picture(self._session.viewer.thumbnail(asked.image, _SMALL_SIDE))

    def tile(self, asked: messages.Picture) -> Response:
        viewer = self._session.viewer
        return _picture(viewer.tile(asked.place, asked.display, asked.level, asked.row, asked.col))

    def crop(self, box: messages.BoxRequest) -> Response:
        window = Window(box.y, box.x, box.y + box.height, box.x + box.width)
        return _picture(self._session.viewer.crop(box.place, window, _SMALL_SIDE // 2))

    def layer(self, asked: messages.OverlayRequest) -> Response:
        """One byte a pixel, which the page colours itself."""
        session, step = self._session, 1 << asked.level
        shape = session.collection.raster(asked.place).shape
        span = asked.row, asked.col, asked.row + asked.rows, asked.col + asked.cols
        window = Window(*(at * TILE_SIDE * step for at in span)).intersection(Window.whole(shape))
        if window is None:
            raise ImgfeatError("That window lies outside the image.")
        if asked.kind == "labels":
            planes = session.editor.revision.painting.planes
            values = planes.get(asked.place, LabelPlane(shape)).read(window, step)
        else:
            model = session.model(asked.model)
            values = session.overlays.read(model, asked.place, asked.kind, window, step)
        packed = imagecodecs.deflate_encode(values.tobytes(), level=1)
        headers = {"Content-Encoding": "deflate", "X-Width": str(values.shape[1])}
        return Response(bytes(packed), headers=headers, media_type="application/octet-stream")

    def model(self, asked: messages.ModelChoice) -> Response:
        headers = {"Content-Disposition": f'attachment; filename="model{MODEL_SUFFIX}"'}
        content = to_bytes(self._session.named_model(asked.model))
        return Response(content, headers=headers, media_type="application/octet-stream")

    def paint(self, stroke: messages.Paint) -> int:
        place, size = stroke.place, self._session.collection.raster(stroke.place).shape
        self._edit(lambda now: now.with_shape(place, size, stroke.shape, stroke.label), stroke.key)
        return self._session.editor.revision.number

    def add_class(self) -> None:
        self._edit(Painting.with_new_class)

    def change_class(self, asked: messages.ClassChange) -> None:
        def change(painting: Painting) -> Painting:
            colour = colour_of(asked.colour) if asked.colour else None
            changed = painting.with_changed_class(asked.number, asked.name, colour)
            check_names(changed.legend)
            return changed

        self._edit(change)

    def remove_class(self, asked: messages.ClassChange) -> None:
        self._edit(lambda painting: painting.without_class(asked.number))

    def save(self, asked: messages.ModelChoice) -> str:
        return str(self._session.save_model(asked.model, asked.name))

    def segment(self, asked: messages.ModelChoice) -> None:
        self._session.segment(asked.model)

    def search(self, asked: messages.BoxRequest) -> dict[str, Any] | None:
        box = asked.x, asked.y, asked.width, asked.height
        hits = self._session.search(asked.place, box)
        return None if hits is None else state.found(self._session, asked.place, box, hits)
