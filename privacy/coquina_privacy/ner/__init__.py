"""A transformer that finds names the default tagger misses. It needs the `ner` extra."""

from __future__ import annotations

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from coquina_privacy.spans import Span

if TYPE_CHECKING:
    from coquina_privacy.ner.network import Network


__all__ = ["TransformerNames"]


_TOKEN = re.compile(r"[^\W_]+|[^\s\ud800-\udfff]")
_JOINERS = frozenset({" ", "-", "'", "’", ". "})
# A miss is a leak and a false alarm only a pseudonym, so the bar is low.
_LEAST_CHANCE = 0.1


class TransformerNames:
    """Finds names with dslim/bert-base-NER. Pass it in `Masker(detectors=[...])`.

    The model is fetched and converted once, or read from `folder`. That happens here, and not at
    the first text. No text leaves the process. It is far slower than the default tagger.
    """

    def __init__(self, folder: str | Path | None = None) -> None:
        if not find_spec("ctranslate2"):
            raise ImportError("The transformer needs an extra: pip install 'coquina[ner]'")
        self._folder = None if folder is None else Path(folder)
        _network(self._folder)

    def __call__(self, text: str) -> list[Span]:
        tokens = list(_TOKEN.finditer(text))
        chances = _network(self._folder).name_chances([token[0] for token in tokens])
        spans: list[Span] = []
        for token, chance in zip(tokens, chances, strict=True):
            if chance < _LEAST_CHANCE or not token[0][0].isalpha():
                continue
            start, end = token.span()
            if spans and text[spans[-1].end : start] in _JOINERS:
                if token[0] == "s":
                    continue
                start = spans.pop().start
            spans.append(Span(start, end, "PERSON"))
        return spans


@cache
def _network(folder: Path | None) -> Network:
    from coquina_privacy.ner.network import Network

    return Network(folder)
