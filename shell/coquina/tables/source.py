"""A user's file, or standard input, as bytes or as text."""

import codecs
import io
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, BinaryIO, TextIO, cast

from coquina.tables.cells import MAX_ROW_CHARACTERS
from coquina.tables.errors import TableError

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
class ReadOptions:
    """What the caller of `read_table` said of the file. `columns` are names that it expects."""

    columns: Sequence[str]
    separator: str | None
    sheet: str | None


class Source:
    """An open, seekable input. Read either `stream` or `text`.

    Attributes:
        status: The file's identity and permissions; `None` unless it is a regular file.
        encoding: The name of the Python codec, once `text` has been used.
    """

    def __init__(self, path: str | Path, encoding: str | None, stack: ExitStack) -> None:
        piped = str(path) == "-"
        self.name, self.suffix = _name_of(path), Path(path).suffix.lower()
        self.stream = sys.stdin.buffer
        if not piped:
            self.stream = stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
        self.status = regular_file_status(self.stream)
        self.encoding: str | None = None
        self._given_encoding, self._stack = encoding, stack
        if piped or self.status is None:
            with using_temporary_folder(), ExitStack() as unfinished:
                copy = unfinished.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(self.stream, copy)
                copy.seek(0)
                stack.push(unfinished.pop_all())
            self.stream = cast(BinaryIO, copy)

    @cached_property
    def text(self) -> TextIO:
        """The input decoded, with its line ends as they are."""
        text = self._stack.enter_context(_decoding(self.stream, self.name, self._given_encoding))
        self.encoding = codecs.lookup(text.encoding).name
        return text

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line of the text with its number, from the first."""
        self.text.seek(0)
        lines = iter(partial(self.text.readline, MAX_ROW_CHARACTERS + 1), "")
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise TableError(
                    f"{self.name}, line {number} is over the limit of "
                    f"{MAX_ROW_CHARACTERS:,} characters."
                )
            yield number, line


@contextmanager
def open_source(path: str | Path, encoding: str | None = None) -> Iterator[Source]:
    """Open `path`, or standard input for "-". A fault in reading it becomes a `TableError`."""
    if str(path) != "-" and os.path.isdir(path):  # noqa: PTH112 - Path.is_dir can raise
        raise TableError(f"{path} is a folder. Name a file.")
    try:
        with ExitStack() as stack:
            yield Source(path, encoding, stack)
    except OSError as error:
        raise TableError(f"Cannot read {_name_of(path)}: {error.strerror}.") from None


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


def is_damaged_utf8(data: bytes) -> bool:
    """chardet takes such text for a legacy encoding, which garbles all of its sound accents."""
    text = data.decode(errors="coquina-mark")
    if not (misfits := text.count(_MISFIT)):
        return False
    sound = len(text) - len(text.encode("ascii", "ignore")) - misfits
    return sound + 11 * len(_ACCENT_OR_PUNCTUATION.findall(text)) >= 4 * misfits


def regular_file_status(stream: IO[bytes] | IO[str]) -> os.stat_result | None:
    """The identity and permissions of the file behind `stream`, if there is one."""
    with suppress(OSError):
        status = os.fstat(stream.fileno())
        if stat.S_ISREG(status.st_mode):
            return status
    return None


@contextmanager
def _decoding(raw: BinaryIO, name: str, encoding: str | None) -> Iterator[TextIO]:
    """Decode strictly: a byte that does not fit is an error, never a substitute."""
    fix = "Save it as UTF-8 text, or name its encoding with `encoding`."
    encoding = encoding or _detect_encoding(raw)
    if encoding is None:
        raise TableError(f"{name} is not a text file. {fix}")
    try:
        stream = io.TextIOWrapper(raw, encoding, newline="")
    except LookupError:
        raise TableError(
            f"Cannot read {name}: `encoding` {encoding} is unknown. Try utf-8 or cp1252."
        ) from None
    try:
        stream.seek(0)
        if stream.read(4).lstrip("\ufeff").startswith("```"):
            raise TableError(
                f"{name}, line 1: this is a Markdown code fence. Delete the ``` lines."
            )
        stream.seek(0)
        yield stream
    except UnicodeError:
        line = _first_undecodable_line(stream)
        raise TableError(
            f"{name}, line {line}: a byte is not valid {encoding}. Mend that line, or name "
            "the file's encoding with `encoding`."
        ) from None
    finally:
        stream.detach()


def _name_of(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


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


def _first_undecodable_line(stream: io.TextIOWrapper) -> int:
    stream.seek(0)
    stream.reconfigure(errors="coquina-mark")
    with suppress(UnicodeError):  # UTF-16 without a byte-order mark fails even so
        return next((number for number, line in enumerate(stream, 1) if _MISFIT in line), 1)
    return 1
