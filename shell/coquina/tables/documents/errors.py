"""The limits on documents, and how a file that cannot be read is reported."""

from collections.abc import Iterator
from contextlib import contextmanager

from coquina.tables.errors import TableError

MAX_FILE_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 200_000_000
MAX_PAGES = 2_000
MAX_PIXELS = 80_000_000
MAX_NESTING = 50


class OcrError(TableError):
    """The OCR engine cannot be used. This stops a folder, as every later scan would fail too."""


class Unreadable(Exception):
    """One file or message cannot be read. The message gives cause and fix, but no name."""


def check_limit(amount: int, limit: int, unit: str, fix: str) -> None:
    if amount > limit:
        raise Unreadable(f"it is over the limit of {limit:,} {unit}. {fix}")


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Replace a parser's errors, which are of many types and may quote the document."""
    try:
        yield
    except (Unreadable, TableError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno and error.filename:
            raise Unreadable(f"{error.strerror}.") from None
        raise Unreadable(
            f"it is damaged, encrypted or not {kind}. Save a new copy without a password."
        ) from None


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Turn a fault in the file called `name` into the error that callers see."""
    try:
        yield
    except Unreadable as error:
        raise TableError(f"Cannot read {name}: {error}") from None
