"""Finding a run's prompt, and filling in its variables."""

import asyncio
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.loop.items import as_text
from coquina.models import ModelError, Reply, Request
from coquina_privacy import ClientError, Masker, Session
from coquina_prompts import Prompt, PromptError, PromptSource, PromptsUnavailable, client_name
from coquina_prompts.prompt import fill, variable_names

STORE_DOWN = "The prompt store was unavailable, so the fallback prompt answered."
STORE_NEEDED = Failure(
    FailureKind.UNAVAILABLE,
    "The prompt store is unavailable, and the prompt, labels or model were to come from it; "
    "nothing was sent.",
)


@dataclass(frozen=True)
class NoModel:
    """The model of a run that may send nothing."""

    failure: Failure
    name: str = ""

    async def complete(self, request: Request) -> Reply:
        raise ModelError(self.failure.kind, self.failure.message, lasting=True)


@contextmanager
def as_configuration_error() -> Iterator[None]:
    """Give callers one exception for their mistakes, whichever package notices."""
    try:
        yield
    except (PromptError, ClientError) as error:
        raise ConfigurationError(str(error)) from None


def checked_client(client: str | None) -> str | None:
    if client is None:
        return None
    with as_configuration_error():
        return client_name(client)


async def look_up(source: PromptSource, key: str, client: str | None) -> Prompt | None:
    if (cached := getattr(source, "cached", None)) and (found := cached(key, client=client)):
        prompt: Prompt | None = found.prompt
        return prompt
    try:
        with as_configuration_error():
            prompt = await asyncio.to_thread(source.get, key, client=client)
    except OSError as error:
        # Our own stores sort their faults; a user's lets its network's through.
        raise PromptsUnavailable(type(error).__name__) from None
    if not isinstance(prompt, Prompt | None):
        raise ConfigurationError(f"{type(source).__name__}.get must return a Prompt, or None.")
    if prompt and checked_client(prompt.client or None) not in (None, client):
        raise ConfigurationError(f"{type(source).__name__}.get returned another client's prompt.")
    return prompt


class Maskers:
    """An agent's masker with what each client's prompt adds. A long list is read in only once."""

    def __init__(self) -> None:
        self._latest: dict[str | None, tuple[object, Masker]] = {}

    def of(self, own: Masker, prompt: Prompt | None) -> Masker:
        if prompt is None or not (prompt.keep or prompt.known):
            return own
        lists, latest = (prompt.keep, prompt.known), self._latest.get(prompt.client)
        if latest is None or latest[0] != lists:
            try:
                latest = lists, own.adding(keep=prompt.keep, known=prompt.known)
            except (TypeError, ValueError) as error:
                raise ConfigurationError(f"The prompt {prompt.key}: {error}") from None
            self._latest[prompt.client] = latest
        return latest[1]


def filled_text(text: str, variables: Mapping[str, object], session: Session) -> str:
    """Return a stored prompt's text with its variables in it, masked."""
    used = {name: variables[name] for name in variable_names(text) if name in variables}
    session.declare(used)
    # As one object, so that a variable's name is a cue and its value is masked in the others.
    masked = session.mask_data(json.loads(as_text(used)))
    values = dict(zip(used, map(as_text, masked.values()), strict=True))
    with as_configuration_error():
        return fill(text, values)
