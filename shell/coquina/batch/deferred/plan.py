"""Takes a pack apart by item, and decides from their records what to reply and what to ask.

A later run may pack the same items differently, so nothing is kept by pack.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

from more_itertools import chunked

from coquina.batch.deferred.records import Item
from coquina.batch.packs import pack_text
from coquina.errors import FailureKind
from coquina.models.protocol import Message, ModelError, Reply, Request
from coquina.outcome import NO_USAGE

# The loop counts retries within a run. Runs that do not wait would otherwise ask for ever.
MOST_TRIES = 5
_SHRINK = 4


class Pack:
    """A request whose items have keys that depend on neither their neighbours nor the attempt."""

    def __init__(self, request: Request, endpoint: str, name: str) -> None:
        if not request.items or request.schema is None:
            message = "The Batch API takes packs only. Use a BatchAgent or a Classifier."
            raise ModelError(FailureKind.BAD_REQUEST, message, lasting=True)
        self.request = request
        self._system = request.messages[0].text.removesuffix(request.complaint)
        outline = list(_outline(request.schema.schema))
        basis = [(endpoint, name), self._system, outline, request.temperature]
        digest = blake2b(json.dumps(basis).encode(), digest_size=32).digest()
        self.keys = [
            blake2b(item.encode(errors="surrogatepass"), digest_size=16, key=digest).hexdigest()
            for item in request.items
        ]

    def part(self, places: Sequence[int]) -> Request:
        """Return a request for some of the items."""
        if len(places) == len(self.keys):
            return self.request
        items = tuple(self.request.items[at] for at in places)
        # A complaint names ids, which no longer hold.
        messages = Message("system", self._system), Message("user", pack_text(items))
        return replace(self.request, messages=messages, items=items, complaint="")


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


@dataclass(repr=False)
class Plan:
    """`serve` and the packs in `ask` are places in the pack. With neither, wait."""

    serve: list[int] = field(default_factory=list)
    ask: list[list[int]] = field(default_factory=list)


def renewed(item: Item, since: float, fresh: bool) -> Item:
    """Let go of the failures that an earlier, finished job reported."""
    if item.served_at is None:
        return item
    is_old = item.served_at < since
    if item.state == "stopped" or (is_old and (fresh or item.state != "answered")):
        return Item()
    if is_old:
        item.tries = 0
    return item


def plan(items: Sequence[Item], is_retry: bool) -> Plan:
    """Serve what is known first, and only then ask for the rest."""
    good, failed, wanted, spent = [], [], [], []
    for at, item in enumerate(items):
        # The loop retries what it found invalid, so an answer that it has seen will not do.
        if item.state == "answered" and not (is_retry and item.served_at):
            good.append(at)
        elif item.state == "stopped" or (item.state == "rejected" and item.size <= len(items)):
            failed.append(at)
        elif item.state == "rejected" or (item.state != "sent" and item.tries < MOST_TRIES):
            wanted.append(at)
        elif item.state != "sent":
            spent.append(at)
    if good or failed:
        return Plan(serve=good or failed)
    if wanted:
        size = min(_next_size(items[at], len(wanted)) for at in wanted)
        return Plan(ask=list(chunked(wanted, size)))
    return Plan(serve=spent if len(spent) == len(items) else [])


def _next_size(item: Item, most: int) -> int:
    # The loop halves after several quick failures, but here each one takes a batch.
    return math.ceil(item.size / _SHRINK) if item.state == "crashed" and item.tries > 1 else most


def response(items: dict[int, Item]) -> Reply | ModelError:
    """Return what the loop would have got for the items at these places."""
    usage = sum((item.usage for item in items.values()), NO_USAGE)
    first = next(iter(items.values()))
    if first.message:
        lasting = first.state != "rejected"
        return ModelError(FailureKind(first.kind), first.message, lasting=lasting)
    if first.kind == FailureKind.REFUSED:
        return Reply((), "refusal", usage)
    entries = {at + 1: (item.number, item.entries) for at, item in items.items() if item.entries}
    return Reply((), "length" if first.kind else "stop", usage, entries=entries)
