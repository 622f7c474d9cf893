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
            query: A question or a few words.
        """
        if not query.strip():
            raise ToolError("Give something to search for.")
        folder = folder_of(context)
        index = indexes.setdefault((context.client, folder), _Index(folder, model or LocalModel()))
        ranked, skipped = index.search(query)
        return {"passages": first(ranked, max_passages)[0], "skipped": skipped[:MOST_SKIPPED]}

    return tool(search, name=name, timeout=timeout)


@dataclass(frozen=True, eq=False)
class _Entry:
    version: Version
    passages: list[str] = field(default_factory=list, repr=False)
    problem: str = ""
    vectors: dict[Encoder, list[NDArray[np.float32]]] = field(default_factory=dict, repr=False)


class _Index:
    def __init__(self, folder: Folder, model: LocalModel) -> None:
        self._folder, self._model = folder, model
        self._entries: dict[str, _Entry] = {}
        self._is_foreign = False
        self._lock = threading.Lock()

    def search(self, query: str) -> tuple[Iterator[dict[str, str]], list[dict[str, str]]]:
        """Return all passages, best first, and the files that could not be read."""
        from coquina.models.embedded.encoder import read
        from coquina.models.embedded.languages import is_foreign

        with self._lock:
            entries = self._refreshed()
            encoder = self._model.encoder(multilingual=self._is_foreign or is_foreign(query))
            for entry in entries.values():
                if encoder not in entry.vectors:
                    readings = read(encoder, entry.passages, ignore_progress)
                    entry.vectors[encoder] = [rows.astype("float32") for rows in readings]
        wanted = encoder.encode(query)
        scored = sorted(
            (-float((vectors @ wanted).max()), name, text)
            for name, entry in entries.items()
            for text, vectors in zip(entry.passages, entry.vectors[encoder], strict=True)
        )
        skipped = [{"file": n, "problem": e.problem} for n, e in entries.items() if e.problem]
        return ({"file": name, "passage": text} for _, name, text in scored), skipped

    def _refreshed(self) -> dict[str, _Entry]:
        from coquina.models.embedded.languages import Language, language_of

        entries = {}
        for name, path in self._folder.files():
            with suppress(FileNotFoundError):
                status, known = path.stat(), self._entries.get(name := printable(name))
                version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                is_current = known and known.version == version
                entries[name] = known if known and is_current else _read(path, version)
        if entries != self._entries:
            texts = (text for entry in entries.values() for text in entry.passages)
            self._is_foreign = language_of(texts) is not Language.ENGLISH
        self._entries = entries
        return entries


def _read(path: Path, version: Version) -> _Entry:
    try:
        texts = list(dict.fromkeys(_passages(document_text(path))))
    except (ToolError, ImportError) as error:
        return _Entry(version, problem=str(error))
    return _Entry(version, texts, "" if texts else "No text was found in it.")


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
