"""The page on which people work through a review."""

import json
import os
import secrets
import socket
from collections.abc import Callable
from hmac import compare_digest
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, TypeVar

import uvicorn
from pydantic import AwareDatetime, BaseModel, Field, StrictInt, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coquina.errors import ConfigurationError
from coquina.labelling.review import Review
from coquina.labelling.review_items import State
from coquina.web.sittings import SittingEnded, Sittings, View, listed
from coquina_privacy import VaultError

_MOST_BYTES = 64_000
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class _Call(BaseModel):
    sitting: str | None = None


class _Start(_Call):
    reviewer: Annotated[str, Field(max_length=200)]


class _AtRow(_Call):
    position: StrictInt


class _Decision(_Call):
    positions: Annotated[list[StrictInt], Field(min_length=1)]
    labels: list[str] | None
    """None accepts the labels that each row was shown with."""
    id: str = ""


class _Search(BaseModel):
    text: Annotated[str, Field(max_length=500)] = ""
    label: str | None = None
    status: State | None = None
    client: str | None = None
    reviewer: str | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    offset: StrictInt = 0
    limit: Annotated[StrictInt, Field(le=200)] = 50


_Shape = TypeVar("_Shape", bound=BaseModel)


def listen(port: int) -> socket.socket:
    """Open a port on loopback. 0 takes any that is free."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ConfigurationError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another `port`."
        ) from None
    # Else each answer's body waits some 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class ReviewPage:
    """Serves a review on a socket from `listen`, to whoever holds its `link`."""

    def __init__(self, review: Review, listener: socket.socket) -> None:
        token, port = secrets.token_urlsafe(32), listener.getsockname()[1]
        self.link = f"http://127.0.0.1:{port}/?token={token}"
        self._review, self._listener = review, listener
        self._sittings = Sittings(review)
        static, tab = (files(__package__) / "static").iterdir(), self._sittings.get
        routes = [
            *(_file(file, token) for file in static if Path(file.name).suffix in _MEDIA_TYPES),
            _call("overview", _Call, lambda _: self._overview()),
            _call("accuracy", _Call, lambda _: self._accuracy()),
            _call("find", _Search, self._find),
            _call("start", _Start, lambda c: self._sittings.start(c.reviewer, c.sitting)),
            _call("next", _Call, lambda c: tab(c.sitting).next()),
            _call("again", _Call, lambda c: tab(c.sitting).again()),
            _call("skip", _AtRow, lambda c: tab(c.sitting).skip(c.position)),
            _call("open", _AtRow, lambda c: tab(c.sitting).open(c.position)),
            _call("similar", _AtRow, lambda c: tab(c.sitting).similar(c.position)),
            _call(
                "decide", _Decision, lambda c: tab(c.sitting).decide(c.positions, c.labels, c.id)
            ),
            _call("undo", _Call, lambda c: tab(c.sitting).undo()),
            _call("stay", _Call, lambda c: tab(c.sitting).stay()),
            _call("leave", _Call, lambda c: tab(c.sitting).leave()),
        ]
        config = uvicorn.Config(
            _LinkHolderOnly(Starlette(routes=routes), token, port),
            # An access log would hold the token.
            access_log=False,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        """Answer the page until `stop` is called or, in the main thread, until Ctrl-C."""
        # Asked for now, so that the model is loaded while the browser opens.
        for item in self._review.items[:1]:
            self._review.suggestions(item)
        self._server.run([self._listener])

    def stop(self) -> None:
        """Make `serve` return. Any thread or signal handler may call it."""
        self._server.should_exit = True

    @property
    def decisions_made(self) -> int:
        """How many items were decided in all the tabs, less those undone."""
        return self._sittings.decisions_made

    def _overview(self) -> View:
        review = self._review
        return {
            "file": Path(review.path).name,
            "reviewer": review.reviewer,
            "labels": sorted(review.labels, key=str.casefold),
            "clients": list(filter(None, review.clients)),
            "reviewers": review.reviewers,
        }

    def _accuracy(self) -> View:
        found = self._review.accuracy().items()
        return {"clients": [{"client": client, **own.to_json()} for client, own in found]}

    def _find(self, search: _Search) -> View:
        # Not in a tab's sitting, where a line of the list would count as having seen the row.
        found = self._review.find(**search.model_dump())
        return {"total": found.total, "rows": [listed(item) for item in found.items]}


def _file(file: Traversable, token: str) -> Route:
    content = file.read_text("utf-8").replace("{token}", token)

    async def respond(request: Request) -> Response:
        return Response(content, media_type=_MEDIA_TYPES[Path(file.name).suffix])

    return Route("/" + file.name.removesuffix("index.html"), respond)


def _call(name: str, shape: type[_Shape], act: Callable[[_Shape], View]) -> Route:
    async def respond(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MOST_BYTES:
                return PlainTextResponse("The request is too large.", 413)
        try:
            view = await run_in_threadpool(act, shape.model_validate_json(body))
        except ValidationError:
            return PlainTextResponse("The request is malformed. Reload the page.", 400)
        except ConfigurationError as error:
            return PlainTextResponse(str(error), 400)
        except SittingEnded as error:
            return PlainTextResponse(str(error), 410)
        except VaultError as error:
            return PlainTextResponse(str(error), 503)
        # As ASCII, since a cell may hold half a surrogate pair.
        return Response(json.dumps(view), media_type="application/json")

    return Route(f"/api/{name}", respond, methods=["POST"])


class _LinkHolderOnly:
    """Lets in only the holder of the link, and only from the page itself.

    There is no cookie, since a browser would send it to every other port of this machine.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(Request(scope))
        app = PlainTextResponse(refusal, 403) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> str | None:
        host = request.headers.get("host")
        if host not in self._hosts or request.headers.get("origin") not in (None, f"http://{host}"):
            return "This page answers only at its own address, and only to itself."
        given = request.query_params.get("token", "").encode(errors="replace")
        if not compare_digest(given, self._token):
            return "Open the whole link that `coquina review` printed. It is new at each start."
        return None
