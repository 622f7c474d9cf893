"""A read-only web application that serves a source of prompts. It needs the `web` extra."""

import json
from collections.abc import Mapping
from hashlib import sha256

try:
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import PlainTextResponse, Response
    from starlette.routing import Route
except ImportError:
    raise ImportError("Serving needs an extra: pip install 'coquina[web]'") from None

from coquina_prompts.cache import log
from coquina_prompts.prompt import (
    KnownUnreadable,
    PromptError,
    PromptSource,
    PromptsUnavailable,
    client_name,
    stored_name,
)

_LONGEST_NAME = 500


def prompt_app(source: PromptSource, tokens: Mapping[str, str | None]) -> Starlette:
    """`tokens` maps each bearer token to the one client that it may read, or to None for all."""
    if not tokens or not all(token.strip() for token in tokens):
        raise PromptError("The prompt server needs a token, and none may be blank.")
    # By hash, so that the time a look-up takes says nothing about a token.
    grants = {_hashed(token): client_name(client) for token, client in tokens.items()}

    def serve(request: Request) -> Response:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or _hashed(token) not in grants:
            return PlainTextResponse("A token is needed.", 401, {"WWW-Authenticate": "Bearer"})
        key, named = request.query_params.get("key", ""), request.query_params.get("client", "")
        if not key or len(key + named) > _LONGEST_NAME or "\0" in key + named:
            return PlainTextResponse("Ask for /prompt?key=KEY&client=CLIENT.", 400)
        # Readers send an id in lower case, and check its spelling against the prompt's.
        client, granted = stored_name(named.strip()), grants[_hashed(token)]
        if client and granted not in (None, client):
            return PlainTextResponse("This token is for another client.", 403)
        try:
            prompt = source.get(key, client=client and (granted or client))
        except (PromptError, PromptsUnavailable) as error:
            log.error("%s", error)
            why = {"Coquina-Prompt": "sealed"} if isinstance(error, KnownUnreadable) else {}
            return PlainTextResponse("The prompts cannot be read.", 503, why)
        headers = {"Cache-Control": "no-store" if prompt and prompt.known else "private, no-cache"}
        if prompt is None:
            return PlainTextResponse("No such prompt.", 404, {"Coquina-Prompt": "none", **headers})
        body = json.dumps(prompt.to_json(), default=str)
        headers["ETag"] = f'"{_hashed(body)[:32]}"'
        if headers["ETag"] in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type="application/json")

    return Starlette(routes=[Route("/prompt", serve)])


def _hashed(text: str) -> str:
    return sha256(text.strip().encode()).hexdigest()
