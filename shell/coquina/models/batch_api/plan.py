"""Decides, from what is known of a pack's items, what to reply and what to ask."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from more_itertools import chunked

from coquina.errors import FailureKind
from coquina.models.batch_api.packs import join
from coquina.models.batch_api.records import Item
from coquina.models.protocol import ModelError, Reply, Text
from coquina.outcome import NO_USAGE

# The loop counts retries within a run. Runs that do not wait would otherwise ask for ever.
MOST_TRIES = 5
_SHRINK = 4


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
    text = join({at: item.entries for at, item in items.items()})
    return Reply((Text(text),), "length" if first.kind else "stop", usage)
