"""The page on which a person works through a review."""

import json
import os
import secrets
import socket
from collections.abc import Callable
from hmac import compare_digest
from importlib.resources import files
from pathlib import Path
from typing import Any

import uvicorn
from pydantic import BaseModel, StrictInt, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coquina.errors import ConfigurationError
from coquina.labelling import Review, ReviewItem
from coquina_privacy import VaultError

View = dict[str, Any]

_MOST_BYTES = 64_000
_FILES = {
    "/": ("index.html", "text/html"),
    "/review.css": ("review.css", "text/css"),
    "/drawing.js": ("drawing.js", "text/javascript"),
    "/review.js": ("review.js", "text/javascript"),
}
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
    position: StrictInt = 0


class _Decision(BaseModel):
    position: StrictInt
    labels: tuple[str, ...]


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
        routes = [
            *(_file(path, name, kind, token) for path, (name, kind) in _FILES.items()),
            _call("view", _Call, lambda call: self._view(call.position)),
            _call("next", _Call, lambda call: self._next(call.position)),
            _call("decide", _Decision, self._decide),
            _call("undo", _Call, lambda _: self._undo()),
            _call("progress", _Call, lambda _: self._progress()),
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
        # Asked for now, so that they are being ranked while the browser opens.
        self._view(0)
        self._server.run([self._listener])

    def stop(self) -> None:
        """Make `serve` return. Any thread or signal handler may call it."""
        self._server.should_exit = True

    def _progress(self) -> View:
        review = self._review
        return {
            "file": Path(review.path).name,
            **review.progress._asdict(),
            "flagged": review.progress.decided + review.progress.doubtful,
            "flagged_decided": review.progress.decided,
            "can_undo": bool(review.decisions_made),
            "writing": review.is_behind,
            "problem": review.problem,
        }

    def _view(self, position: int) -> View:
        """Past the last item, `item` is `None`."""
        items = self._review.items
        position = max(0, min(position, len(items)))
        item = self._described(self._review.open(position)) if position < len(items) else None
        return {"position": position, "item": item, "progress": self._progress()}

    def _described(self, item: ReviewItem) -> View:
        is_open = item.decided is None
        return {
            "text": item.text,
            "row": item.rows[0],
            "copies": len(item.rows) - 1,
            "client": item.client,
            "status": item.status if is_open else "decided",
            "confidence": item.confidence if is_open else None,
            "note": item.note if is_open else "",
            "current": item.labels,
            "suggested": self._review.suggestions(item),
            "labels": list(item.choices.items()),
            "multi": item.multi,
        }

    def _next(self, start: int) -> View:
        item = next((one for one in self._review.items[start:] if one.decided is None), None)
        return self._view(item.position if item else len(self._review.items))

    def _decide(self, call: _Decision) -> View:
        if not 0 <= call.position < len(self._review.items):
            raise ConfigurationError("There is no such row. Reload the page.")
        self._review.decide(self._review.items[call.position], call.labels)
        return self._next(call.position + 1)

    def _undo(self) -> View:
        if (item := self._review.undo()) is None:
            raise ConfigurationError("There is nothing to undo.")
        return self._view(item.position)


def _file(path: str, name: str, kind: str, token: str) -> Route:
    content = (files(__package__) / "static" / name).read_text("utf-8").replace("{token}", token)

    async def respond(request: Request) -> Response:
        return Response(content, media_type=kind)

    return Route(path, respond)


def _call(name: str, shape: type[BaseModel], act: Callable[[Any], View]) -> Route:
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
