"""The page's files, and the calls that it makes."""

import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from pydantic import BaseModel, StrictInt, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from coquina.cli.review.session import BadRequest, Session, View
from coquina_privacy import VaultError

_MOST_BYTES = 64_000
_FILES = {
    "/": ("index.html", "text/html"),
    "/review.css": ("review.css", "text/css"),
    "/drawing.js": ("drawing.js", "text/javascript"),
    "/review.js": ("review.js", "text/javascript"),
}


class _Call(BaseModel):
    position: StrictInt = 0


class _Decision(BaseModel):
    position: StrictInt
    labels: tuple[str, ...]


def review_app(session: Session, token: str) -> Starlette:
    return Starlette(
        routes=[
            *(_file(path, name, kind, token) for path, (name, kind) in _FILES.items()),
            _call("view", _Call, lambda call: session.view(call.position)),
            _call("next", _Call, lambda call: session.next_undecided(max(call.position, 0))),
            _call("decide", _Decision, lambda call: session.decide(call.position, call.labels)),
            _call("undo", _Call, lambda _: session.undo()),
            _call("progress", _Call, lambda _: session.progress()),
        ]
    )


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
        except BadRequest as error:
            return PlainTextResponse(str(error), 400)
        except VaultError as error:
            return PlainTextResponse(str(error), 503)
        # As ASCII, since a cell may hold half a surrogate pair.
        return Response(json.dumps(view), media_type="application/json")

    return Route(f"/api/{name}", respond, methods=["POST"])
