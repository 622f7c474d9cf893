"""Takes a pack and its reply apart by item, since a later run may pack the items differently."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

from coquina.errors import FailureKind
from coquina.models.protocol import Message, ModelError, Request, is_miscounted

_ANSWERS = re.compile(r'[^{<]*\{\s*"answers"\s*:\s*(?=\[)')
_ENTRY = re.compile(r"\s*[\[,]\s*")
_ID = re.compile(r"[0-9]{1,6}")
_read = json.JSONDecoder().raw_decode


@dataclass(frozen=True, repr=False)
class Pack:
    """`items` are JSON texts. `system` is without the complaint that a retry adds to it."""

    request: Request
    system: str
    items: list[str]
    keys: list[str]

    @property
    def is_retry(self) -> bool:
        return self.request.messages[0].text != self.system

    def part(self, places: Sequence[int]) -> Request:
        """Return a request for some of the items."""
        if len(places) == len(self.items):
            return self.request
        members = ",".join(f'"{n}":{self.items[at]}' for n, at in enumerate(places, 1))
        # A complaint names ids, which no longer hold.
        messages = Message("system", self.system), Message("user", f"{{{members}}}")
        return replace(
            self.request, messages=messages, items=tuple(self.items[at] for at in places)
        )


class PackReader:
    """Gives each item a key that depends on neither its neighbours nor the attempt."""

    def __init__(self, endpoint: str, name: str) -> None:
        self._model = endpoint, name
        self._systems: set[str] = set()

    def read(self, request: Request) -> Pack:
        items = list(request.items)
        if not items or request.schema is None:
            message = "The Batch API takes packs only. Use a BatchAgent or a Classifier."
            raise ModelError(FailureKind.BAD_REQUEST, message, lasting=True)
        # A retry follows its first attempt, and appends to that one's system message.
        text = request.messages[0].text
        system = next((s for s in self._systems if text.startswith(f"{s}\n\n")), text)
        self._systems.add(system)
        basis = [self._model, system, list(_outline(request.schema.schema)), request.temperature]
        digest = blake2b(json.dumps(basis).encode(), digest_size=32).digest()
        keys = [
            blake2b(item.encode(errors="surrogatepass"), digest_size=16, key=digest).hexdigest()
            for item in items
        ]
        return Pack(request, system, items, keys)


def _outline(schema: Any) -> Iterator[Any]:
    """Yield what a schema asks for, but not its types: one masked number in a pack widens them."""
    if isinstance(schema, list):
        for member in schema:
            yield from _outline(member)
    elif isinstance(schema, Mapping):
        for word, value in sorted(schema.items()):
            if word in ("properties", "$defs"):
                for name, member in value.items():
                    yield name
                    yield from _outline(member)
            elif word in ("enum", "const", "description"):
                yield value
            else:
                yield from _outline(value)


def divide(text: str, count: int, *, is_finished: bool) -> list[list[dict[str, Any]]]:
    """Return each item's complete entries, without their ids. The loop judges them."""
    found: dict[int, list[dict[str, Any]]] = {}
    for entry in _entries(text):
        if isinstance(entry, dict) and _ID.fullmatch(number := str(entry.pop("id", ""))):
            found.setdefault(int(number), []).append(entry)
    if is_miscounted(found, count, is_finished=is_finished):
        found = {}
    return [found.get(number, []) for number in range(1, count + 1)]


def _entries(text: str) -> Iterator[Any]:
    if not (opening := _ANSWERS.match(text)):
        return
    end = opening.end()
    while gap := _ENTRY.match(text, end):
        try:
            entry, end = _read(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield entry


def join(answers: Mapping[int, list[dict[str, Any]]]) -> str:
    """Write a reply from the entries of the items at these places."""
    entries = [{"id": at + 1, **entry} for at, own in answers.items() for entry in own]
    return json.dumps({"answers": entries}, ensure_ascii=False)
