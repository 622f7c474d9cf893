"""Tools that read, search and write the files under a root, and reach nothing outside it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from coquina.errors import ConfigurationError
from coquina.tables.errors import TableError, printable
from coquina.tables.target import write_atomically
from coquina.tools.functions import tool
from coquina.tools.protocol import Tool, ToolContext, ToolError
from coquina.tools.ready.limits import (
    LINE,
    MOST_CHARACTERS,
    MOST_SKIPPED,
    check_positive,
    first,
    keyed,
    page_of,
    split,
    whole_or_omitted,
)

Root = str | Path | Callable[[ToolContext], str | Path]

MAX_TEXT_BYTES = 20_000_000
_CLIENT = "{client}"
# Windows drops a trailing dot, which would give two clients one folder.
_FOLDER_NAME = re.compile(r"(?!\.)[^/\\:\x00]+(?<!\.)")


@dataclass(frozen=True)
class Folder:
    """A root as one run sees it. `hidden` puts names that start with a dot within reach."""

    path: Path
    hidden: bool

    def file(self, given: str) -> Path:
        # Opening a named pipe would block, and a device has no end.
        if not (path := self._existing(given)).is_file():
            raise ToolError("That is not a regular file.")
        return path

    def files(self, given: str = ".") -> Iterator[tuple[str, Path]]:
        """Yield the name and real path of each file within reach, at or below `given`."""
        if not self.path.exists() and not self._parts(given):
            return
        if (start := self._existing(given)).is_file():
            yield self.name_of(start), start
        for parent, folders, names in os.walk(start):
            folders[:] = sorted(filter(self._is_shown, folders))
            for name in (self.name_of(Path(parent, each)) for each in sorted(names)):
                try:
                    yield name, self.file(name)
                except ToolError:
                    continue

    def target(self, given: str) -> Path:
        """Return a path to write to. It passes through no link, as a link may dangle."""
        path = self.path
        for part in self._parts(given):
            if (path := path / part).is_symlink():
                raise ToolError("Nothing is written through a symbolic link.")
        if path == self.path or (path.exists() and not path.is_file()):
            raise ToolError("That is not a regular file.")
        return path

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _existing(self, given: str) -> Path:
        try:
            # Strictly, since a loop of links would otherwise leave later links unresolved.
            path = Path(os.path.realpath(self.path.joinpath(*self._parts(given)), strict=True))
            if all(map(self._is_shown, path.relative_to(self.path).parts)):
                return path
        except (OSError, ValueError):
            pass
        # One answer for all, which tells nothing of what lies outside.
        raise ToolError("There is no such file or folder within reach.")

    def _parts(self, given: str) -> tuple[str, ...]:
        path = Path(given)
        if "\0" in given or path.anchor or ".." in path.parts:
            raise ToolError("Give a path relative to the folder, without `..`.")
        if not all(map(self._is_shown, path.parts)):
            raise ToolError("Hidden files and folders are out of reach.")
        return path.parts

    def _is_shown(self, name: str) -> bool:
        return self.hidden or not name.startswith(".")


def folder_finder(root: Root, hidden: bool) -> Callable[[ToolContext], Folder]:
    """Check the root now, and return what gives each run its folder."""
    if callable(root):
        return lambda context: Folder(Path(root(context)).resolve(), hidden)
    template = str(Path(root).expanduser().absolute())
    if _CLIENT not in template and not Path(template).is_dir():
        raise ConfigurationError(f"The tool's root, {root}, is not a folder. Create it first.")

    def find(context: ToolContext) -> Folder:
        client = context.client or ""
        if _CLIENT in template and not _FOLDER_NAME.fullmatch(client):
            raise ToolError("These files are kept by client. The run needs one with a plain name.")
        return Folder(Path(template.replace(_CLIENT, client)).resolve(), hidden)

    return find


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from coquina.tables.documents.document import naming

    try:
        with naming(path):
            yield
    except TableError as error:
        raise ToolError(str(error).replace(printable(str(path)), "the file")) from None
    except OSError as error:
        raise ToolError(f"Cannot read the file: {error.strerror}.") from None


def _plain_text(path: Path) -> str:
    from coquina.tables.documents.document import check_limit, decode, parsing

    with _reading(path), parsing("text"):
        check_limit(path.stat().st_size, MAX_TEXT_BYTES, "bytes", "Split it.")
        data = path.read_bytes()
        if b"\0" not in data:
            with suppress(UnicodeDecodeError):
                return data.decode("utf-8-sig")
        return decode(data)


def document_text(path: Path) -> str:
    from coquina.tables.documents import read_document

    with _reading(path):
        return read_document(path).text


def read_file(root: Root, *, name: str = "read_file", hidden: bool = False) -> Tool:
    """Let the model read text files under `root`, a page at a time.

    `root` is a folder, a path with `{client}` in it, or a function of the `ToolContext`. Nothing
    outside it can be reached, not even through a link. Names that start with a dot are out of reach
    unless `hidden`.
    """
    folder_of = folder_finder(root, hidden)

    def read(context: ToolContext, path: str, page: int = 1) -> str:
        """Read a text file. A long one comes in numbered pages.

        Args:
            path: Relative to the folder, as in notes/today.txt.
        """
        content = _plain_text(folder_of(context).file(path))
        shown = page_of(content, page)
        if page > 1:
            context.surroundings.append(next(split(content, LINE))[:MOST_CHARACTERS] + shown)
        return shown

    return tool(read, name=name)


def list_files(root: Root, *, name: str = "list_files", hidden: bool = False) -> Tool:
    """Let the model list the files under `root`. `root` and `hidden` are as for `read_file`."""
    folder_of = folder_finder(root, hidden)

    def list_all(context: ToolContext, folder: str = ".", page: int = 1) -> str:
        """List the files in a folder and below it, one path a line, in numbered pages."""
        names = (printable(each) for each, _ in folder_of(context).files(folder))
        return page_of("\n".join(names) or "There are no files.", page)

    return tool(list_all, name=name)


def search_files(
    root: Root, *, name: str = "search_files", hidden: bool = False, max_matches: int = 50
) -> Tool:
    """Let the model find the lines that hold a text, in the files under `root`.

    The text is taken literally, in any letter case. `root` and `hidden` are as for `read_file`.
    """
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
            content = _plain_text(path)
        except ToolError:
            skipped.append(printable(name))
            continue
        number, lines = 1, list(split(content, LINE)) if wanted in content.casefold() else []
        for place, line in enumerate(lines):
            if wanted in line.casefold():
                # A name may be wrapped over two lines, and a cell is known by the file's header.
                around = lines[:1] + lines[max(place - 1, 1) : place + 2]
                context.surroundings.append("".join(map(whole_or_omitted, around)))
                text = whole_or_omitted(line).rstrip()
                yield {"file": printable(name), "line": number, "text": text}
            number += line.count("\n")


def write_file(
    root: Root,
    *,
    name: str = "write_file",
    hidden: bool = False,
    overwrite: bool = False,
    approval: bool = False,
    max_bytes: int = 1_000_000,
) -> Tool:
    """Let the model create text files under `root`, and with `overwrite`, replace them.

    A file appears whole or not at all, and never through a link. It holds real values, not
    pseudonyms. `root` and `hidden` are as for `read_file`.
    """
    check_positive(max_bytes=max_bytes)
    folder_of = folder_finder(root, hidden)

    def write(context: ToolContext, path: str, text: str) -> str:
        """Write a text file, and any folders that it needs.

        Args:
            path: Relative to the folder, as in notes/today.txt.
            text: All of its content.
        """
        if len(data := text.encode()) > max_bytes:
            raise ToolError(f"The text is over {max_bytes:,} bytes.")
        try:
            target = folder_of(context).target(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(target, data, overwrite=overwrite)
        except FileExistsError:
            raise ToolError("That name is taken, and may not be replaced. Use another.") from None
        except OSError as error:
            raise ToolError(f"Cannot write the file: {error.strerror}.") from None
        return "The file was written."

    return tool(write, name=name, approval=approval)


def read_table(
    root: Root, *, name: str = "read_table", hidden: bool = False, max_rows: int = 100
) -> Tool:
    """Let the model read the rows of CSV, spreadsheet, JSON and Parquet files under `root`.

    A call returns at most `max_rows`. `root` and `hidden` are as for `read_file`.
    """
    check_positive(max_rows=max_rows)
    folder_of = folder_finder(root, hidden)

    def read(
        context: ToolContext, path: str, skip: int = 0, sheet: str | None = None
    ) -> dict[str, object]:
        """Read rows of a CSV, spreadsheet, JSON or Parquet file.

        Args:
            path: Relative to the folder.
            skip: How many rows to pass over, to read on where `more` was true.
            sheet: A sheet's name or number.
        """
        from coquina import tables
        from coquina.tables.documents import is_documents

        if is_documents(file := folder_of(context).file(path)):
            raise ToolError("That is a document, not a table.")
        with _reading(file), tables.read_table(file, sheet=sheet) as table:
            rest = islice(table.rows(), max(skip, 0), None)
            cells = ((whole_or_omitted(str(cell)) for cell in row) for row in rest)
            rows, more = first((keyed(table.header, row) for row in cells), max_rows)
            return {"rows": rows, "more": more, "total": len(table)}

    return tool(read, name=name)


def read_document(
    root: Root, *, name: str = "read_document", hidden: bool = False, timeout: float = 300
) -> Tool:
    """Let the model read the PDFs, Word files, mail and scans under `root`.

    Scans are read on this machine, and need the `ocr` extra. `root` and `hidden` are as for
    `read_file`.
    """
    folder_of = folder_finder(root, hidden)

    def read(context: ToolContext, path: str, page: int = 1) -> str:
        """Read the text of a PDF, Word file, mail message or scan.

        Args:
            path: Relative to the folder.
            page: A long text comes in numbered pages, which are not its printed ones.
        """
        text = document_text(folder_of(context).file(path))
        return page_of(text or "No text was found in it.", page)

    return tool(read, name=name, timeout=timeout)
