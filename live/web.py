"""The live page, its JSON and /metrics, served from a thread."""

import errno
import secrets
import socket
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from importlib.resources import files
from ipaddress import ip_address
from typing import Any, Protocol

import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from ..support.errors import InputError
from ..support.system import Closable
from .metrics import metrics_text
from .status import DEFAULT_PORT
from .supervisor import Supervisor

_TREND_POINTS = 120
_CLOSING_S = 5.0
_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/charts.js": ("charts.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Fleet(Protocol):
    """What the page shows. It is asked from the page's threads."""

    def figures(self) -> dict[str, Any]: ...

    def supervising(self) -> AbstractContextManager[Supervisor]:
        """The supervisor, with other threads kept out."""


class WebPage(Closable):
    """Holds its port from the start, so that a clash shows before anything else is begun.

    With no `port` it takes the default one or, if that is in use, any. `names` are further host names by
    which browsers may ask for it.
    """

    def __init__(self, host: str = "127.0.0.1", port: int | None = None, names: Sequence[str] = ()) -> None:
        self.token = secrets.token_urlsafe(18)
        self._socket = _listen(host, port)
        address, self.port = self._socket.getsockname()[:2]
        bound = ip_address(address)
        self._is_local = bound.is_loopback
        own = () if self._is_local else (socket.gethostname(), f"{socket.gethostname()}.local")
        self._names = {name.lower() for name in ("localhost", host, *own, *names)}
        shown = socket.gethostname() if bound.is_unspecified else f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{self.port}/"
        self._serving: tuple[uvicorn.Server, threading.Thread] | None = None

    def show(self, fleet: Fleet) -> None:
        app = make_app(fleet, self.token, self._names, self._is_local)
        config = uvicorn.Config(
            app, log_config=None, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), daemon=True)
        self._serving = server, thread
        thread.start()

    def close(self) -> None:
        if self._serving:
            self._serving[0].should_exit = True
            self._serving[1].join(_CLOSING_S)
        self._socket.close()


def _listen(host: str, port: int | None) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except (OSError, TypeError) as error:
        if port is None and getattr(error, "errno", None) == errno.EADDRINUSE:
            return _listen(host, 0)
        why = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            f"cannot serve the page on {host}, port {port or DEFAULT_PORT}: {why}; see --host and --port"
        ) from None


def _is_own_host(header: str, names: Collection[str], is_local: bool) -> bool:
    """Another site's name could be pointed at this machine, and its scripts then read the page."""
    host = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
    try:
        return ip_address(host).is_loopback or not is_local
    except ValueError:
        return host.lower() in names


def make_app(fleet: Fleet, token: str, names: Collection[str], is_local: bool) -> Starlette:
    async def guard(request: Request, answer: RequestResponseEndpoint) -> Response:
        given = request.headers.get("authorization", "").encode()
        response: Response
        if not _is_own_host(request.headers.get("host", ""), names, is_local):
            response = PlainTextResponse("This server does not go by that name; see --host-name.", 400)
        elif request.method in ("GET", "HEAD") or secrets.compare_digest(given, f"Bearer {token}".encode()):
            response = await answer(request)
        else:
            text = "This needs the token. Open the link that the server printed."
            response = PlainTextResponse(text, 401, {"WWW-Authenticate": "Bearer"})
        response.headers.update(_HEADERS)
        return response

    def file(request: Request) -> Response:
        name, media_type = _FILES[request.scope["path"]]
        return Response((files(__package__) / "page" / name).read_bytes(), media_type=media_type)

    def trends(_: Request) -> Response:
        with fleet.supervising() as supervisor:
            views = supervisor.sites.values()
            powers_dbm = [[point[1] for point in list(view.recent)[-_TREND_POINTS::2]] for view in views]
        return JSONResponse(powers_dbm)

    def site(request: Request) -> Response:
        with fleet.supervising() as supervisor:
            view = supervisor.sites[_site_named(request, supervisor)]
            surface, recent = view.health.surface, list(view.recent)
        return JSONResponse({"surface": surface and surface.model_dump(), "recent": recent})

    def changing(change: Callable[[Request, Supervisor], None]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            try:
                with fleet.supervising() as supervisor:
                    change(request, supervisor)
            except InputError as error:
                return PlainTextResponse(str(error), 409)
            return Response(status_code=202)

        return endpoint

    train = changing(lambda _, supervisor: supervisor.ask_for_training())
    roll_back = changing(lambda request, each: each.ask_to_roll_back(_site_named(request, each)))
    routes = [
        *(Route(path, file) for path in _FILES),
        Route(
            "/metrics", lambda _: Response(metrics_text(fleet.figures()), media_type=CONTENT_TYPE_PLAIN_0_0_4)
        ),
        Route("/api/status", lambda _: JSONResponse(fleet.figures())),
        Route("/api/trends", trends),
        Route("/api/sites/{name}", site),
        Route("/api/sites/{name}/rollback", roll_back, methods=["POST"]),
        Route("/api/train", train, methods=["POST"]),
    ]
    middleware = [Middleware(BaseHTTPMiddleware, dispatch=guard), Middleware(GZipMiddleware, compresslevel=1)]
    return Starlette(routes=routes, middleware=middleware)


def _site_named(request: Request, supervisor: Supervisor) -> str:
    name: str = request.path_params["name"]
    if name not in supervisor.sites:
        raise HTTPException(404, "The fleet has no such site.")
    return name
