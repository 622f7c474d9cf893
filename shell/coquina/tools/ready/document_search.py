"""Searching a folder's documents by meaning, with the embedded model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from coquina.tools.functions import tool
from coquina.tools.protocol import Tool, ToolContext, ToolError
from coquina.tools.ready.files import Folder, Root, folder_finder
from coquina.tools.ready.limits import MOST_SKIPPED, check_positive, first

if TYPE_CHECKING:
    from coquina.models.embedded import LocalModel
    from coquina.tools.ready.index import Index


def search_documents(
    root: Root,
    *,
    name: str = "search_documents",
    hidden: bool = False,
    max_passages: int = 5,
    model: LocalModel | None = None,
    timeout: float = 300,
) -> Tool:
    """Let the model find passages of the documents under `root`. The index stays in memory."""
    check_positive(max_passages=max_passages)
    folder_of = folder_finder(root, hidden)
    indexes: dict[tuple[str | None, Folder], Index] = {}

    def search(context: ToolContext, query: str) -> dict[str, object]:
        """Find the passages of the documents that are nearest in meaning, best first.

        Args:
            query: A question or a few words, in English.
        """
        from coquina.models.embedded import LocalModel
        from coquina.tools.ready.index import Index

        if not query.strip():
            raise ToolError("Give something to search for.")
        folder, encoder = folder_of(context), (model or LocalModel()).encoder()
        index = indexes.setdefault((context.client, folder), Index(folder, encoder))
        ranked, skipped = index.search(query)
        return {"passages": first(ranked, max_passages)[0], "skipped": skipped[:MOST_SKIPPED]}

    return tool(search, name=name, timeout=timeout)
