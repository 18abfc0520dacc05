"""Turning functions into the routes of a guarded application."""

import json
import mimetypes
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from imgfeat.errors import ImgfeatError
from imgfeat.labelling.editing import ConflictError
from imgfeat.labelling.label_store import SaveError
from imgfeat.studio.guard import Guard

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".html": "text/html",
}
_STATUSES: dict[type, int] = {ConflictError: 409, SaveError: 503}

Answers = Iterable[Callable[..., Any]]


def guarded_application(
    token: str, page: str, gets: Answers, posts: Answers, others: Iterable[Route] = ()
) -> ASGIApp:
    """Serve ``page`` at the token, and each function at ``api/`` and its name."""
    for suffix, kind in _TYPES.items():  # the Windows registry may call a script plain text
        mimetypes.add_type(kind, suffix)
    routes = [
        *(_route("GET", answer) for answer in gets),
        *(_route("POST", answer) for answer in posts),
        *others,
        Route("/", lambda _: FileResponse(_STATIC / page)),
        Mount("/", StaticFiles(directory=_STATIC)),
    ]
    return Guard(Starlette(routes=[Mount(f"/{token}", routes=routes)]), token)


def _route(method: str, answer: Callable[..., Any]) -> Route:
    """A route that takes the message that the function does, if any.

    400 is a request that can never succeed, 409 an edit that the user must decide on, and 503
    one that should be sent again.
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
            return _json({"error": str(error)}, _STATUSES.get(type(error), 400))
        return result if isinstance(result, Response) else _json(result)

    return Route(f"/api/{answer.__name__.replace('_', '-')}", endpoint, methods=[method])


def _json(value: Any, status: int = 200) -> Response:
    # Escaped to ASCII, which also carries file names that are not valid Unicode.
    return Response(json.dumps(value), status, media_type="application/json")
