"""Serving a session to this machine alone."""

import socket
from collections.abc import Callable
from secrets import token_hex

import uvicorn
from starlette.types import ASGIApp

from imgfeat.errors import ImgfeatError

USUAL_PORT = 8377  # the same from run to run, so that a tunnel and unsent strokes find it again
_HOST = "127.0.0.1"
_SHUTDOWN_SECONDS = 3


class Server(uvicorn.Server):
    """Listens at `address` as soon as it is made; `serve_until_stopped` answers.

    ``application`` is made from the token. ``on_stop`` releases the pages that wait for a change,
    which would hold the server open.
    """

    def __init__(
        self,
        application: Callable[[str], ASGIApp],
        port: int | None = None,
        on_stop: Callable[[], object] = list,
    ) -> None:
        self._on_stop, self._socket, token = on_stop, _open_listener(port), token_hex(16)
        self.port: int = self._socket.getsockname()[1]
        self.address = f"http://{_HOST}:{self.port}/{token}/"
        config = uvicorn.Config(
            application(token),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        super().__init__(config)

    def serve_until_stopped(self) -> None:
        with self._socket:
            self.run([self._socket])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._on_stop()
        await super().shutdown(sockets)


def _open_listener(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _open_listener(0)
        raise ImgfeatError(f"Port {port} cannot be used ({error}). Give another --port.") from None
    # Connections inherit this; without it each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
