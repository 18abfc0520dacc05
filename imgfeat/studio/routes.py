"""The page's requests, translated into calls on a session."""

import time
from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from imgfeat.errors import ImgfeatError
from imgfeat.labelling.collection import PlaneId, short_hash
from imgfeat.labelling.corrections import Corrector
from imgfeat.labelling.label_files import check_names, colour_of
from imgfeat.labelling.painting import Painting
from imgfeat.labelling.viewing import TILE_SIDE
from imgfeat.model.file import to_bytes
from imgfeat.pipelines.studio_session.cuts import read_cut
from imgfeat.pipelines.studio_session.results import read_figures
from imgfeat.pipelines.studio_session.session import StudioSession
from imgfeat.studio import messages, state
from imgfeat.studio.endpoints import guarded_application
from imgfeat.studio.pictures import Pictures, bytes_response, picture_response
from imgfeat.windows import Window

_LONGEST_WAIT_SECONDS = 10
_MOST_TABLE_ROWS = 1000
# A report has its style and pictures inside it, and needs no script.
_REPORT_POLICY = "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'"


def application(session: StudioSession, token: str) -> ASGIApp:
    """The painting page and its requests, served under a token."""
    views, edits, pictures = _Views(session), _Edits(session), Pictures(session)
    gets: list[Callable[..., Any]] = [views.project, views.state, views.layer, views.cut]
    gets += views.model, views.figures, pictures.image, pictures.thumbnail, pictures.tile
    gets += [pictures.crop]
    posts: list[Callable[..., Any]] = [edits.paint, edits.correct, session.editor.undo]
    posts += session.editor.redo, edits.add_class, edits.change_class, edits.remove_class
    posts += edits.open_model, edits.save, session.train, edits.segment, session.jobs.cancel
    posts += [edits.search]
    maps = Route("/maps/{path:path}", views.result_file)
    return guarded_application(token, "index.html", gets, posts, [maps])


class _Views:
    def __init__(self, session: StudioSession) -> None:
        self._session = session

    def project(self) -> dict[str, Any]:
        self._session.refresh()
        return state.project(self._session)

    def state(self, since: messages.Since) -> dict[str, Any]:
        changes = self._session.changes
        changes.wait(lambda: changes.count != since.after, _LONGEST_WAIT_SECONDS)
        return state.state(self._session)

    def layer(self, asked: messages.OverlayRequest) -> Response:
        session, step = self._session, 1 << asked.level
        shape = session.collection.raster(asked.place).shape
        span = asked.row, asked.col, asked.row + asked.rows, asked.col + asked.cols
        window = Window(*(at * TILE_SIDE * step for at in span)).intersection(Window.whole(shape))
        if window is None:
            raise ImgfeatError("That window lies outside the image.")
        if asked.kind == "labels":
            shown = session.painting.at(asked.place, shape).read_marked(window, step)
            return bytes_response(shown if asked.marks else shown[0])
        model = session.model(asked.model)
        return bytes_response(session.overlays.read(model, asked.place, asked.kind, window, step))

    def cut(self, asked: messages.CutRequest) -> Response:
        session, line = self._session, asked.window
        collection, shape = session.collection, session.collection.raster(asked.place).shape

        def read(place: PlaneId) -> Any:
            if asked.kind == "picture":
                return session.viewer.picture(place, asked.display, line)
            if asked.kind == "labels":
                return session.painting.at(place, shape).read(line).classes
            return session.model(asked.model).prepare(collection.raster(place)).predict(line).labels

        values = read_cut(collection, asked.place, asked.depth, line, read)
        return picture_response(values) if asked.kind == "picture" else bytes_response(values)

    def model(self, asked: messages.ModelChoice) -> Response:
        """The page's link gives the file its name."""
        content = to_bytes(self._session.finished_model(asked.model))
        return Response(content, media_type="application/octet-stream")

    def figures(self, asked: messages.FiguresRequest) -> dict[str, Any]:
        session, names = self._session, self._session.collection.names
        if not (opened := session.models.opened):
            raise ImgfeatError("There are no results yet. Segment all first.")
        wanted = [names.get(asked.image, "")] if asked.image else names.values()
        rows = list(read_figures(session.maps_of(opened), opened.model, wanted).items())
        return {
            "classes": opened.model.legend.names,
            "total": len(rows),
            "rows": [
                {"image": short_hash(name), "name": name} | row._asdict()
                for name, row in rows[:_MOST_TABLE_ROWS]
            ],
        }

    async def result_file(self, request: Request) -> Response:
        """A file of the open model's maps folder, such as its report."""
        if not (opened := self._session.models.opened):
            return PlainTextResponse("There are no results yet.", 404)
        files = StaticFiles(directory=self._session.maps_of(opened), check_dir=False)
        response = await files.get_response(request.path_params["path"], request.scope)
        response.headers["Content-Security-Policy"] = _REPORT_POLICY
        return response


class _Edits:
    def __init__(self, session: StudioSession) -> None:
        self._session, self._edit = session, session.editor.edit

    def paint(self, stroke: messages.Paint) -> int:
        collection, place = self._session.collection, stroke.place
        size = collection.raster(place).shape

        def change(painting: Painting) -> Painting:
            plane = Corrector(painting, place, size)
            if stroke.width is not None:
                return plane.brush(stroke.line(stroke.width), stroke.label)
            if stroke.is_object:
                return plane.outline(stroke.area, stroke.label, collection.planes_beside(place))
            return painting.with_shape(place, size, stroke.area, stroke.label)

        self._edit(change, stroke.key, stroke.made or time.time())
        return self._session.editor.revision.number

    def correct(self, asked: messages.Correction) -> None:
        size = self._session.collection.raster(asked.place).shape
        seen = asked.seen if asked.action in ("accept", "fill") else None
        shown = self._session.shown_map(asked.place, seen) if seen else None

        def change(painting: Painting) -> Painting:
            plane = Corrector(painting, asked.place, size)
            match asked.action:
                case "accept" if shown and asked.window:
                    return plane.accept(asked.window, shown.classes, shown.objects)
                case "accept" if shown:
                    return plane.accept_region(asked.points[0], shown.classes, shown.objects)
                case "fill":
                    return plane.fill(
                        asked.points[0], asked.label, shown.classes if shown else None
                    )
                case "split" | "merge" | "delete":
                    edits = {"split": plane.split, "merge": plane.merge, "delete": plane.delete}
                    return edits[asked.action](asked.line(messages.CUTTING_WIDTH))
                case "review" | "reopen":
                    return plane.review(asked.action == "review")
                case "discard":
                    return plane.discard_accepted()
            raise ImgfeatError("There is no prediction to accept. Paint two classes.")

        self._edit(change, made=asked.made or time.time())

    def add_class(self) -> None:
        self._edit(lambda now: now.with_new_class(self._session.folder.store.used_numbers))

    def change_class(self, asked: messages.ClassChange) -> None:
        def change(painting: Painting) -> Painting:
            if asked.countable is not None:
                return painting.with_counting(asked.number, asked.countable)
            colour = colour_of(asked.colour) if asked.colour else None
            changed = painting.with_changed_class(asked.number, asked.name, colour)
            check_names(changed.legend)
            return changed

        self._edit(change)

    def remove_class(self, asked: messages.ClassChange) -> None:
        self._edit(lambda painting: painting.without_class(asked.number))

    def open_model(self, asked: messages.ListedModel) -> None:
        listed = {short_hash(path): path for path in self._session.models.paths()}
        if asked.id not in listed:
            raise ImgfeatError("That model is gone. Choose another from the list.")
        self._session.open_model(listed[asked.id])

    def save(self, asked: messages.ModelChoice) -> str:
        return str(self._session.save_model(asked.model, asked.name))

    def segment(self, asked: messages.ModelChoice) -> None:
        self._session.segment(asked.model)

    def search(self, asked: messages.BoxRequest) -> dict[str, Any] | None:
        box = asked.x, asked.y, asked.width, asked.height
        self._session.refresh()
        hits = self._session.search.find(asked.place, box)
        return None if hits is None else state.search_results(self._session, asked.place, box, hits)
