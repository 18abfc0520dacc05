"""Serving a session to this machine alone."""

import socket
from secrets import token_hex

import uvicorn

from imgfeat.errors import ImgfeatError
from imgfeat.pipelines.studio_session.session import StudioSession
from imgfeat.studio.routes import application

USUAL_PORT = 8377  # the same from run to run, so that a tunnel and unsent strokes find it again
_HOST = "127.0.0.1"
_SHUTDOWN_SECONDS = 3


class Server(uvicorn.Server):
    """Listens at `address` as soon as it is made; `serve_until_stopped` answers."""

    def __init__(self, session: StudioSession, port: int | None = None) -> None:
        self._session, self._socket, token = session, _listening(port), token_hex(16)
        self.port: int = self._socket.getsockname()[1]
        self.address = f"http://{_HOST}:{self.port}/{token}/"
        config = uvicorn.Config(
            application(session, token),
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
        self._session.changes.close()  # pages that wait for a change would hold the server open
        await super().shutdown(sockets)


def _listening(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise ImgfeatError(f"Port {port} cannot be used ({error}). Give another --port.") from None
    # Connections inherit this; without it each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
