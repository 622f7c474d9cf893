"""Where mail programs keep messages: in one file, or in a folder among files of their own."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from coquina.tables.documents.document import MAX_FILE_BYTES, Unreadable, parsing

_LONGEST_ENVELOPE = 300
_LOOK_AHEAD = 16_384
_LONGEST_READ = 1 << 20
# Not every program escapes a "From " that starts a line of the body, so those words are not enough.
_USUAL_ENVELOPE = re.compile(
    rb'From +(\S+|"[^"]*"\S*)? +[A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? +\d\d?:\d\d(:\d\d)?'
    rb"( +[-+A-Z\d]{1,9})? +\d{4}( +[-+A-Z\d]{1,9})?\s*"
)
_ODD_ENVELOPE = re.compile(rb"From (\S*[^\s:]|.*\d:\d\d.*[^\s:]|.*\d:\d\d)?\s*")
_HEADER_LINES = re.compile(rb"(?:[!-9;-~]++:.*+\n?(?:[ \t].*+\n?)*+)*+")
_MAIL_HEADER = re.compile(
    rb"^(from|subject|date|received|message-id|content-type|x-mozilla-status|x-gm-thrid):",
    re.IGNORECASE | re.MULTILINE,
)
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
_FLAGS = re.compile(rb"^X-Mozilla-Status(2?): *([0-9a-fA-F]{4,8})\s*?$", re.MULTILINE)
# Thunderbird's bits for a message that was deleted here, and for one deleted on the server.
_DELETED_BITS = {b"": 0x0008, b"2": 0x0020_0000}
_APPLE_FILES = {"table_of_contents", "Info.plist"}
_THUNDERBIRD_FILES = {"msgFilterRules.dat", "popstate.dat", "filterlog.html", "junklog.html"}
_MAILDIR_FOLDERS = ("cur", "new")


def mailbox_file(path: Path) -> Path | None:
    """The file of messages that `path` is, whatever its name, or that Apple Mail put in it."""
    with suppress(OSError, ValueError):
        if path.is_dir():
            names = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")}
            inner = path / "mbox"
            is_export = names - _APPLE_FILES == {"mbox"} and not inner.is_symlink()
            return inner if is_export and inner.is_file() else None
        if path.is_file():  # To look into a pipe would empty it.
            with path.open("rb") as stream:
                if starts_mailbox(stream):
                    return path
    return path if path.suffix.lower() == ".mbox" and not os.path.isdir(path) else None  # noqa: PTH112


def starts_mailbox(stream: BinaryIO) -> bool:
    """Whether a stream, which is left at its start, opens with an envelope and mail headers."""
    line = _first_line(stream)
    found = line.startswith(b"From ") and _has_headers_next(stream) and _is_envelope(line, stream)
    stream.seek(0)
    return found


def split_mailbox(stream: BinaryIO) -> Iterator[bytes]:
    """Each message. Of one that is over the limit, just enough is kept to show that it is."""
    with parsing("a mailbox"):
        if not (line := _first_line(stream)):
            return
        if not line.startswith(b"From "):
            raise Unreadable('it does not start with a "From " line. Export it as mbox again.')
        message = bytearray()
        for following in iter(partial(stream.readline, _LONGEST_READ), b""):
            starts = following.startswith(b"From ") and line.endswith(b"\n")
            line = following
            if starts and _is_envelope(line, stream):
                yield _unescaped(message)
                message.clear()
            elif len(message) <= MAX_FILE_BYTES:
                message += line
        yield _unescaped(message)


def is_deleted(message: bytes) -> bool:
    """Thunderbird only marks what is deleted or moved, until the folder is compacted."""
    flags = dict(reversed(_FLAGS.findall(_header_lines(message[:_LOOK_AHEAD]))))
    return any(int(bits, 16) & _DELETED_BITS[which] for which, bits in flags.items())


def is_maildir_message(path: Path) -> bool:
    return path.parent.name in _MAILDIR_FOLDERS and _is_maildir(path.parent.parent)


def without_bookkeeping(folder: Path, names: list[str]) -> list[str]:
    """The names in a folder, less a mail program's indexes, settings and deleted messages."""
    present = set(names)
    if _is_maildir(folder):
        own = {name for name in names if name.startswith(("dovecot", "courier", "maildir"))}
        own |= {"tmp", "subscriptions"}
    elif folder.name in _MAILDIR_FOLDERS and _is_maildir(folder.parent):
        own = {name for name in names if re.search(r"[:;!]2,[A-S]*T[A-Za-z]*$", name)}
    elif indexes := {name for name in names if name.endswith(".msf")}:
        own = indexes | _THUNDERBIRD_FILES
    elif any(part.endswith(".mbox") for part in folder.absolute().parts) or "mbox" in present:
        own = _APPLE_FILES | ({"Attachments"} if "Messages" in present else set())
    else:
        return names
    return [name for name in names if name not in own]


def _is_maildir(folder: Path) -> bool:
    cur, new, tmp = (os.path.isdir(folder / name) for name in ("cur", "new", "tmp"))  # noqa: PTH112
    return cur and (new or tmp)


def _unescaped(message: bytearray) -> bytes:
    data = bytes(message)
    return data if len(data) > MAX_FILE_BYTES else _ESCAPED_FROM.sub(rb"\1", data)


def _first_line(stream: BinaryIO) -> bytes:
    start = stream.read(_LONGEST_ENVELOPE)
    stream.seek(len(start) - len(start.removeprefix(codecs.BOM_UTF8).lstrip()))
    return stream.readline(_LONGEST_ENVELOPE)


def _is_envelope(line: bytes, stream: BinaryIO) -> bool:
    if len(line) > _LONGEST_ENVELOPE:
        return False
    return bool(
        _USUAL_ENVELOPE.fullmatch(line)
        or (_ODD_ENVELOPE.fullmatch(line) and _has_headers_next(stream))
    )


def _has_headers_next(stream: BinaryIO) -> bool:
    ahead = stream.read(_LOOK_AHEAD)
    stream.seek(-len(ahead), os.SEEK_CUR)
    return bool(_MAIL_HEADER.search(_header_lines(ahead)))


def _header_lines(data: bytes) -> bytes:
    return found[0] if (found := _HEADER_LINES.match(data)) else b""
