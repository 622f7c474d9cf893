"""Searching a folder's documents by meaning, with the embedded model."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from coquina.models.embedded import LocalModel
from coquina.models.embedded.protocol import ignore_progress
from coquina.tables.errors import printable
from coquina.tools.functions import tool
from coquina.tools.protocol import Tool, ToolContext, ToolError
from coquina.tools.ready.files import Folder, Root, document_text, folder_finder
from coquina.tools.ready.limits import (
    LINE,
    MOST_SKIPPED,
    PAGE_CHARACTERS,
    PARAGRAPH,
    SENTENCE,
    check_positive,
    first,
    pieces,
    split,
)

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from coquina.models.embedded.encoder import Encoder

_PASSAGE_CHARACTERS = 1_000
_HEADING_CHARACTERS = 80

Version = tuple[int, ...]


def search_documents(
    root: Root,
    *,
    name: str = "search_documents",
    hidden: bool = False,
    max_passages: int = 5,
    model: LocalModel | None = None,
    timeout: float = 300,
) -> Tool:
    """Let the model find passages of the documents under `root` by their meaning.

    The index is kept in memory and follows the files, so the first search in a process reads them
    all. `root` and `hidden` are as for `read_file`.
    """
    check_positive(max_passages=max_passages)
    folder_of = folder_finder(root, hidden)
    indexes: dict[tuple[str | None, Folder], _Index] = {}

    def search(context: ToolContext, query: str) -> dict[str, object]:
        """Find the passages of the documents that are nearest in meaning, best first.

        Args:
            query: A question or a few words, in English.
        """
        if not query.strip():
            raise ToolError("Give something to search for.")
        folder, encoder = folder_of(context), (model or LocalModel()).encoder()
        index = indexes.setdefault((context.client, folder), _Index(folder, encoder))
        ranked, skipped = index.search(query)
        return {"passages": first(ranked, max_passages)[0], "skipped": skipped[:MOST_SKIPPED]}

    return tool(search, name=name, timeout=timeout)


@dataclass(frozen=True)
class _Entry:
    version: Version
    passages: list[tuple[str, NDArray[np.float32]]] = field(default_factory=list, repr=False)
    problem: str = ""


class _Index:
    def __init__(self, folder: Folder, encoder: Encoder) -> None:
        self._folder, self._encoder = folder, encoder
        self._entries: dict[str, _Entry] = {}
        self._lock = threading.Lock()

    def search(self, query: str) -> tuple[Iterator[dict[str, str]], list[dict[str, str]]]:
        """Return all passages, best first, and the files that could not be read."""
        entries, wanted = self._refreshed(), self._encoder.encode(query)
        scored = sorted(
            (-float((vectors @ wanted).max()), name, text)
            for name, entry in entries.items()
            for text, vectors in entry.passages
        )
        skipped = [{"file": n, "problem": e.problem} for n, e in entries.items() if e.problem]
        return ({"file": name, "passage": text} for _, name, text in scored), skipped

    def _refreshed(self) -> dict[str, _Entry]:
        with self._lock:
            entries = {}
            for name, path in self._folder.files():
                with suppress(FileNotFoundError):
                    status, known = path.stat(), self._entries.get(name := printable(name))
                    version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                    is_current = known and known.version == version
                    entries[name] = known if known and is_current else self._read(path, version)
            self._entries = entries
            return entries

    def _read(self, path: Path, version: Version) -> _Entry:
        from coquina.models.embedded.encoder import read

        try:
            texts = list(dict.fromkeys(_passages(document_text(path))))
        except (ToolError, ImportError) as error:
            return _Entry(version, problem=str(error))
        vectors = [rows.astype("float32") for rows in read(self._encoder, texts, ignore_progress)]
        passages = list(zip(texts, vectors, strict=True))
        return _Entry(version, passages, "" if texts else "No text was found in it.")


def _passages(text: str) -> Iterator[str]:
    """Whole paragraphs, or whole sentences of a long one. A heading joins what follows it."""
    held = ""
    for paragraph in split(text, PARAGRAPH):
        held += paragraph
        if len(held) <= _HEADING_CHARACTERS and not held.rstrip().endswith((".", "!", "?")):
            continue
        # Lines are the last resort, as a name may be wrapped across two.
        for part in pieces(held, PAGE_CHARACTERS, SENTENCE, LINE):
            yield from filter(None, map(str.strip, pieces(part, _PASSAGE_CHARACTERS, SENTENCE)))
        held = ""
    if held.strip():
        yield held.strip()
