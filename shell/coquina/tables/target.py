"""Writing an output so that it appears whole or not at all, and never over the input."""

import os
import secrets
import shutil
import stat
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from coquina.tables.errors import TableError
from coquina.tables.source import regular_file_status

if TYPE_CHECKING:
    from coquina.tables.table import Table

STANDARD_OUTPUT = "standard output"
_OWNER_ONLY = 0o600


class Sink(ABC):
    """What a format's `Writer` is. `name` is the output's, and `like` is the input."""

    # Records have no place for further header rows or a footer.
    has_margins = False

    @abstractmethod
    def __init__(self, stream: BinaryIO, name: str, header: Sequence[str], like: "Table") -> None:
        """Start the file. What cannot be written is best refused here, before any work."""

    @abstractmethod
    def write(self, row: list[str]) -> None:
        """Take a data row that is as wide as the header."""

    def as_text(self, cells: Sequence[str]) -> Sequence[str]:
        """Keep added cells from starting a formula, in a format that cannot mark them as text."""
        return cells

    def finish(self) -> None:  # noqa: B027 - optional
        """Complete the file. Not called after a failure."""

    def close(self) -> None:  # noqa: B027 - optional
        """Free what is held. Always called."""


class TableWriter:
    """Writes rows under a header. It is made by `write_table`, and works only inside that block.

    Attributes:
        footer: The rows that will end the file. They are the input's, unless you replace them.
    """

    def __init__(self, sink: Sink, name: str, width: int) -> None:
        self._sink, self._name, self._width = sink, name, width
        self.footer: list[list[str]] = []

    def write(self, original: Sequence[str], added: Sequence[str] = ()) -> None:
        """Write `original` as it is, and `added` in the last columns, unable to start a formula.

        Empty cells fill any gap between them. A row wider than the header raises `ValueError`.
        """
        missing = self._width - len(original) - len(added)
        if missing < 0:
            raise ValueError(f"The row has {-missing} more cells than the header.")
        try:
            self._sink.write([*original, *[""] * missing, *self._sink.as_text(added)])
        except OSError as error:
            raise _write_error(self._name, error) from None


def write_atomically(
    path: Path, content: bytes | BinaryIO, *, overwrite: bool = True, mode: int | None = None
) -> None:
    """Put a file on disk whole or not at all. Its folder must exist. Raises `OSError`.

    Without `overwrite`, a name that is taken raises `FileExistsError`, even in a race. Without
    `mode`, a replaced file keeps its permissions, and a new one is for its owner alone.
    """
    draft = path.with_name(f".{path.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode or _OWNER_ONLY)) as stream:
            shutil.copyfileobj(BytesIO(content) if isinstance(content, bytes) else content, stream)
            stream.flush()
            os.fsync(stream.fileno())
        if overwrite:
            if mode is None:
                with suppress(FileNotFoundError):
                    shutil.copymode(path, draft)
            draft.replace(path)
        else:
            # Unlike a rename, this fails if another writer came first.
            path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)
    # The new name must outlast a power cut too. Not every system can flush a folder.
    with suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def reporting(name: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _write_error(name, error) from None


def open_target(
    path: str | Path, input_status: os.stat_result | None
) -> AbstractContextManager[BinaryIO]:
    """Open `path`, or standard output for "-"."""
    if str(path) == "-":
        _refuse_input(STANDARD_OUTPUT, regular_file_status(sys.stdout), input_status)
        return _standard_output()
    existing = None
    with reporting(path), suppress(FileNotFoundError):
        existing = Path(path).stat()
    _refuse_input(path, existing, input_status)
    if str(path).endswith(("/", os.sep)) or (existing and stat.S_ISDIR(existing.st_mode)):
        raise TableError(f"Cannot write {path}: it is a folder. Name a file with `output`.")
    if existing and not stat.S_ISREG(existing.st_mode):
        return _device(Path(path))
    if not Path(path).resolve().parent.is_dir():
        raise TableError(
            f"Cannot write {path}: its folder does not exist. Create it, or change `output`."
        )
    mode = input_status.st_mode if input_status else _OWNER_ONLY
    if existing:
        mode &= existing.st_mode
    return _replacement(Path(path), mode & 0o666 | _OWNER_ONLY)


def _write_error(name: str | Path, error: OSError) -> Exception:
    """What to raise for a failed write. A closed pipe stays one: `| head` is no mistake."""
    if isinstance(error, BrokenPipeError):
        return error
    return TableError(
        f"Cannot write {name}: {error.strerror}. Fix that, or choose another `output`."
    )


def _refuse_input(
    name: str | Path, output: os.stat_result | None, input_status: os.stat_result | None
) -> None:
    if output and input_status and os.path.samestat(output, input_status):
        raise TableError(f"Cannot write {name}: it is the input file. Name another with `output`.")


@contextmanager
def _standard_output() -> Iterator[BinaryIO]:
    sys.stdout.flush()
    yield sys.stdout.buffer
    with reporting(STANDARD_OUTPUT):
        sys.stdout.buffer.flush()


@contextmanager
def _device(path: Path) -> Iterator[BinaryIO]:
    """A named pipe or /dev/null must be written to, not replaced."""
    with reporting(path):
        stream = path.open("wb")
    try:
        yield stream
        with reporting(path):
            stream.flush()
    finally:
        with suppress(OSError):
            stream.close()


@contextmanager
def _replacement(path: Path, mode: int) -> Iterator[BinaryIO]:
    target = path.resolve()
    with reporting(path):
        # Nameless until it is whole, so that a killed process leaves no copy of people's data.
        draft = cast(BinaryIO, tempfile.TemporaryFile(dir=target.parent))  # noqa: SIM115
    try:
        yield draft
        with reporting(path):
            draft.seek(0)
            write_atomically(target, draft, mode=mode)
    finally:
        with suppress(OSError):
            draft.close()
