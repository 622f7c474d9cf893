"""Reading, listing and searching the text files under a root."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from coquina.tables.errors import printable
from coquina.tools.functions import tool
from coquina.tools.protocol import Tool, ToolContext, ToolError
from coquina.tools.ready.contents import plain_text
from coquina.tools.ready.cutting import LINE, MOST_CHARACTERS, page_of, split, whole_or_omitted
from coquina.tools.ready.limits import MOST_SKIPPED, check_positive
from coquina.tools.ready.root import Root, folder_finder
from coquina.tools.ready.rows import first


def read_file(root: Root, *, name: str = "read_file", hidden: bool = False) -> Tool:
    """Let the model read text files under `root`, a page at a time."""
    folder_of = folder_finder(root, hidden)

    def read(context: ToolContext, path: str, page: int = 1) -> str:
        """Read a text file. A long one comes in numbered pages.

        Args:
            path: Relative to the folder, as in notes/today.txt.
        """
        content = plain_text(folder_of(context).file(path))
        shown = page_of(content, page)
        if page > 1:
            context._surroundings.append(next(split(content, LINE))[:MOST_CHARACTERS] + shown)
        return shown

    return tool(read, name=name)


def list_files(root: Root, *, name: str = "list_files", hidden: bool = False) -> Tool:
    """Let the model list the files under `root`."""
    folder_of = folder_finder(root, hidden)

    def list_all(context: ToolContext, folder: str = ".", page: int = 1) -> str:
        """List the files in a folder and below it, one path a line, in numbered pages."""
        names = (printable(each) for each, _ in folder_of(context).files(folder))
        return page_of("\n".join(names) or "There are no files.", page)

    return tool(list_all, name=name)


def search_files(
    root: Root, *, name: str = "search_files", hidden: bool = False, max_matches: int = 50
) -> Tool:
    """Let the model find the lines that hold a text, in the files under `root`."""
    check_positive(max_matches=max_matches)
    folder_of = folder_finder(root, hidden)

    def search(context: ToolContext, text: str, path: str = ".") -> dict[str, object]:
        """Find the lines of text files that hold a text, whatever its letter case.

        Args:
            text: Taken literally. It is not a pattern.
            path: The folder or file to search.
        """
        if not text.strip():
            raise ToolError("Give a text to search for.")
        skipped: list[str] = []
        found = _matches(folder_of(context).files(path), text.casefold(), skipped, context)
        matches, more = first(found, max_matches)
        return {"matches": matches, "more": more, "skipped": skipped[:MOST_SKIPPED]}

    return tool(search, name=name)


def _matches(
    files: Iterable[tuple[str, Path]], wanted: str, skipped: list[str], context: ToolContext
) -> Iterator[dict[str, object]]:
    for name, path in files:
        try:
            content = plain_text(path)
        except ToolError:
            skipped.append(printable(name))
            continue
        number, lines = 1, list(split(content, LINE)) if wanted in content.casefold() else []
        for place, line in enumerate(lines):
            if wanted in line.casefold():
                # A name may be wrapped over two lines, and a cell is known by the file's header.
                around = lines[:1] + lines[max(place - 1, 1) : place + 2]
                context._surroundings.append("".join(map(whole_or_omitted, around)))
                text = whole_or_omitted(line).rstrip()
                yield {"file": printable(name), "line": number, "text": text}
            number += line.count("\n")
