"""Lets through only this machine's browser, from the studio's own page, with the token."""

import re
from secrets import compare_digest

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BODY_BYTES = 2**22

# Any port will do, as an SSH tunnel may have another at its near end.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.A | re.I)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """The token is the first part of every path. A cookie would go to every other local port."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "http":
            await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        host, length = headers.get("host", ""), headers.get("content-length", "")
        token = scope["path"].removeprefix("/").partition("/")[0]
        if not _LOOPBACK.fullmatch(host):
            return PlainTextResponse("The studio answers only as 127.0.0.1 or localhost.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("The studio answers only its own page.", 403)
        if not compare_digest(token.encode(errors="replace"), self._token):
            return PlainTextResponse("Open the whole address that `imgfeat studio` printed.", 403)
        if scope["method"] == "POST" and not (
            length.isdecimal() and int(length) <= MOST_BODY_BYTES
        ):
            return PlainTextResponse("That request is too large.", 413)
        return None
