"""A user's file, or standard input, as bytes or text, kept so that every pass sees the same."""

import codecs
import io
import marshal
import os
import pickle
import re
import shutil
import stat
import sys
import tempfile
import threading
from bisect import bisect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, BinaryIO, TextIO, cast

from coquina.tables.errors import TableError

_BATCH_CHARACTERS = 25_000  # Larger batches keep the garbage collector busy.
_PLAIN = b"m"  # No pickle starts so.


@contextmanager
def using_temporary_folder() -> Iterator[None]:
    """Keep a full temporary folder from being blamed on the file that is being read."""
    try:
        yield
    except OSError as error:
        raise TableError(
            f"Cannot use the temporary folder {tempfile.tempdir or 'for a copy of the input'}: "
            f"{error.strerror}. Make room there, or name another in TMPDIR."
        ) from None


class RowSpool:
    """Append, `flush`, then iterate any number of times, from any thread.

    The file has no name and vanishes with the process, so no input text is left behind.
    """

    def __init__(self) -> None:
        with using_temporary_folder():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        self._lock = threading.Lock()
        # Where each batch starts, in bytes and in rows, and where the next will.
        self._offsets, self._firsts = [0], [0]
        self._pending: list[list[str]] = []
        self._pending_characters = self.longest_row = 0
        self._latest: tuple[int, list[list[str]]] = -1, []

    def append(self, row: list[str]) -> None:
        self._pending.append(row)
        self._pending_characters += (size := len(row) + sum(map(len, row)))
        if size > self.longest_row:
            self.longest_row = size
        if self._pending_characters > _BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        try:
            batch = _PLAIN + marshal.dumps(self._pending)
        except ValueError:  # Marshal is the faster, but refuses typed cells.
            batch = pickle.dumps(self._pending)
        with using_temporary_folder():
            self._offsets.append(self._offsets[-1] + self._file.write(batch))
            self._file.flush()
        self._firsts.append(self._firsts[-1] + len(self._pending))
        self._pending = []
        self._pending_characters = 0

    def __iter__(self) -> Iterator[list[str]]:
        for number in range(len(self._offsets) - 1):
            yield from self._batch(number)

    def __getitem__(self, index: int) -> list[str]:
        number, (latest, rows) = bisect(self._firsts, index) - 1, self._latest
        if number != latest:
            self._latest = number, (rows := self._batch(number))
        return list(rows[index - self._firsts[number]])

    def _batch(self, number: int) -> list[list[str]]:
        start, end = self._offsets[number : number + 2]
        with self._lock:
            self._file.seek(start)
            batch = self._file.read(end - start)
        rows = marshal.loads(batch[1:]) if batch[:1] == _PLAIN else pickle.loads(batch)
        return cast("list[list[str]]", rows)

    def close(self) -> None:
        with suppress(OSError):  # After a failed write, closing tries it again.
            self._file.close()


_BLOCK_BYTES = 1024
_SAMPLE_BLOCKS = 256
# Pasted terminal output brings these, and chardet would take a short file with them for binary.
_PASTED_CONTROLS = b"\a\b\x1b"
# Stands for bytes that do not fit. U+FFFD would not do, since a sound file may hold one.
_MISFIT = "\udfff"
codecs.register_error("coquina-mark", lambda error: (_MISFIT, cast(UnicodeDecodeError, error).end))
# Legacy text makes valid UTF-8 by chance now and then, but hardly ever these.
_ACCENT_OR_PUNCTUATION = re.compile("[\xc0-\u017f\u2010-\u20ac£«»]")


@dataclass(frozen=True)
class Source:
    """An open, seekable input. `status` is `None` unless it is a regular file."""

    name: str
    suffix: str
    stream: BinaryIO
    status: os.stat_result | None


@contextmanager
def open_source(path: str | Path) -> Iterator[Source]:
    """Open `path`, or standard input for "-"."""
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    if not piped and os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        raise TableError(f"{name} is a folder. Name a file.")
    try:
        with ExitStack() as stack:
            stream = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
            status = regular_file_status(stream)
            if piped or status is None:
                with using_temporary_folder(), ExitStack() as unfinished:
                    copy = unfinished.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(stream, copy)
                    copy.seek(0)
                    stack.push(unfinished.pop_all())
                stream = cast(BinaryIO, copy)
            yield Source(name, Path(path).suffix.lower(), stream, status)
    except OSError as error:
        raise TableError(f"Cannot read {name}: {error.strerror}.") from None


def regular_file_status(stream: IO[bytes] | IO[str]) -> os.stat_result | None:
    """The identity and permissions of the file behind `stream`, if there is one."""
    with suppress(OSError):
        status = os.fstat(stream.fileno())
        if stat.S_ISREG(status.st_mode):
            return status
    return None


@dataclass(frozen=True)
class Text:
    """A decoded source, with its line ends as they are. `encoding` is a Python codec name."""

    stream: TextIO
    encoding: str


@contextmanager
def open_text(source: Source, encoding: str | None = None) -> Iterator[Text]:
    """Decode `source` strictly: a byte that does not fit is an error, never a substitute."""
    fix = "Save it as UTF-8 text, or name its encoding with --encoding."
    encoding = encoding or _detect_encoding(source.stream)
    if encoding is None:
        raise TableError(f"{source.name} is not a text file. {fix}")
    try:
        stream = io.TextIOWrapper(source.stream, encoding, newline="")
    except LookupError:
        raise TableError(
            f"Cannot read {source.name}: --encoding {encoding} is unknown. Try utf-8 or cp1252."
        ) from None
    try:
        stream.seek(0)
        if stream.read(4).lstrip("\ufeff").startswith("```"):
            raise TableError(
                f"{source.name}, line 1: this is a Markdown code fence. Delete the ``` lines."
            )
        stream.seek(0)
        yield Text(stream, codecs.lookup(encoding).name)
    except UnicodeError:
        line = _first_undecodable_line(stream)
        raise TableError(
            f"{source.name}, line {line}: a byte is not valid {encoding}. Mend that line, or name "
            "the file's encoding with --encoding."
        ) from None
    finally:
        stream.detach()


def _detect_encoding(stream: BinaryIO) -> str | None:
    import chardet

    # A large export can be plain ASCII for megabytes, which says nothing about its encoding.
    blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
    sample = next(blocks, b"")
    sample += b"".join(islice((block for block in blocks if not block.isascii()), _SAMPLE_BLOCKS))
    if is_damaged_utf8(sample):
        return "utf-8"
    return chardet.detect(
        sample if b"\0" in sample else sample.translate(None, _PASTED_CONTROLS),
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC,
        exclude_encodings=["utf-7"],
        prefer_superset=not sample.isascii(),
        compat_names=False,
    )["encoding"]


def is_damaged_utf8(data: bytes) -> bool:
    """chardet takes such text for a legacy encoding, which garbles all of its sound accents."""
    text = data.decode(errors="coquina-mark")
    if not (misfits := text.count(_MISFIT)):
        return False
    sound = len(text) - len(text.encode("ascii", "ignore")) - misfits
    return sound + 11 * len(_ACCENT_OR_PUNCTUATION.findall(text)) >= 4 * misfits


def _first_undecodable_line(stream: io.TextIOWrapper) -> int:
    stream.seek(0)
    stream.reconfigure(errors="coquina-mark")
    with suppress(UnicodeError):  # UTF-16 without a byte-order mark fails even so
        return next((number for number, line in enumerate(stream, 1) if _MISFIT in line), 1)
    return 1
