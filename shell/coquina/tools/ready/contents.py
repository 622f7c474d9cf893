"""A checked file's text, with errors that do not show where the root is."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from coquina.tools.protocol import ToolError

MAX_TEXT_BYTES = 20_000_000


@contextmanager
def reading(path: Path) -> Iterator[None]:
    from coquina.tables import TableError, printable
    from coquina.tables.documents.errors import naming

    try:
        with naming(path):
            yield
    except TableError as error:
        raise ToolError(str(error).replace(printable(str(path)), "the file")) from None
    except OSError as error:
        raise ToolError(f"Cannot read the file: {error.strerror}.") from None


def plain_text(path: Path) -> str:
    from coquina.tables.documents.errors import check_limit, parsing
    from coquina.tables.documents.plain import decode

    with reading(path), parsing("text"):
        check_limit(path.stat().st_size, MAX_TEXT_BYTES, "bytes", "Split it.")
        data = path.read_bytes()
        if b"\0" not in data:
            with suppress(UnicodeDecodeError):
                return data.decode("utf-8-sig")
        return decode(data)


def document_text(path: Path) -> str:
    from coquina.tables.documents import read_document

    with reading(path):
        return read_document(path).text
