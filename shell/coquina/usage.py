"""Token counts, and how a call's bill is shared among its items."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens as the provider reported them.

    `input_tokens` includes those read from the provider's cache and those written to it.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )

    def __radd__(self, zero: int) -> Usage:
        """Let `sum` start from its default."""
        return self if zero == 0 else NotImplemented

    def split(self, count: int) -> list[Usage]:
        """Return `count` near-equal shares that add up to this exactly."""
        totals = self.input_tokens, self.output_tokens, self.cached_tokens, self.cache_write_tokens
        # A share changes only where a remainder begins, so a pack needs five objects at most.
        edges = sorted({0, count, *(count - total % count for total in totals)})
        shares: list[Usage] = []
        for start, end in pairwise(edges):
            shares += [Usage(*((total + start) // count for total in totals))] * (end - start)
        return shares


NO_USAGE = Usage()


def estimate_tokens(text: str) -> int:
    """Guess a text's tokens without a tokenizer: four ASCII characters each, others dearer."""
    if text.isascii():
        return len(text) // 4 + 1
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return len(text) // 4 + extra_bytes // 3 + 1
