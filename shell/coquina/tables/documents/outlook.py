"""Outlook's .msg files, turned into the messages that they stand for."""

import io
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from email.message import Message
from email.parser import HeaderParser
from email.utils import format_datetime, quote
from typing import TYPE_CHECKING

from coquina.tables.documents.document import MAX_NESTING, Unreadable, check_limit, encoding_of

if TYPE_CHECKING:
    from olefile.olefile import OleDirectoryEntry, OleFileIO

OUTLOOK_SIGNATURE = b"\xd0\xcf\x11\xe0"

# The numbers of properties, and of their types, in [MS-OXPROPS].
_CLASS, _SUBJECT, _HEADERS = 0x001A, 0x0037, 0x007D
_SENDER_NAME, _SENDER_ADDRESSES = 0x0C1A, (0x5D01, 0x0C1F)
_PLAIN, _RTF, _HTML = 0x1000, 0x1009, 0x1013
_SENT, _DELIVERED = 0x0039, 0x0E06
_HTML_CODE_PAGE, _CODE_PAGE = 0x3FDE, 0x3FFD
_ATTACHED, _ATTACHED_NAME, _ATTACHED_KIND = 0x3701, 0x3707, 0x370E
_UNICODE, _ANSI, _BINARY, _OBJECT = 0x001F, 0x001E, 0x0102, 0x000D

_FIXED_PROPERTY = struct.Struct("<2xH4xQ")
_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)
# The code pages that Python does not know as "cp" and their number.
_CODECS = {
    20866: "koi8-r",
    21866: "koi8-u",
    50220: "iso2022-jp",
    51932: "euc-jp",
    51949: "euc-kr",
    54936: "gb18030",
    **{28590 + part: f"iso8859-{part}" for part in range(1, 16)},
}


def outlook_message(data: bytes) -> Message:
    from olefile import OleFileIO

    with OleFileIO(io.BytesIO(data)) as file:
        if not any(entry.name.startswith("__substg1.0_") for entry in file.root.kids):
            raise Unreadable("it is an Office file, but no Outlook message. Correct its suffix.")
        return _Item(file, file.root, path=[]).message()


class _Item:
    """A message or an attachment: one folder of the file, with a stream for each long property."""

    def __init__(self, file: "OleFileIO", entry: "OleDirectoryEntry", path: list[str]) -> None:
        check_limit(len(path), MAX_NESTING, "nested parts", "Save its text alone.")
        self._file, self._path = file, path
        self._entries = {inner.name.lower(): inner for inner in entry.kids}
        is_attachment = len(path) % 2
        fixed = self._stream("__properties_version1.0")[
            8 if is_attachment else 24 if path else 32 :
        ]
        whole = len(fixed) - len(fixed) % _FIXED_PROPERTY.size
        self._numbers: dict[int, int] = dict(_FIXED_PROPERTY.iter_unpack(fixed[:whole]))

    def message(self) -> Message:
        attachments = [self._inner(name) for name in self._entries if name.startswith("__attach")]
        bodies = self._bodies()
        kind = self._text(_CLASS).lower()
        if kind.endswith(".smime.multipartsigned") and attachments and not bodies:
            # The signed text is kept as it was sent, in the one attachment.
            bodies = [message_from_bytes(attachments[0]._bytes(_ATTACHED, _BINARY))]
        elif kind.endswith(".smime") and not bodies:
            bodies = [_part("application/pkcs7-mime", b"")]
        parts = [_holder("multipart/alternative", bodies)]
        message = _holder("multipart/mixed", parts + [one._attachment() for one in attachments])
        sent = HeaderParser().parsestr(self._text(_HEADERS))
        message["Subject"] = self._text(_SUBJECT)
        message["From"] = self._sender(sent)
        message["Date"] = sent.get("date") or self._date()
        return message

    def _bodies(self) -> list[Message]:
        bodies = []
        if (plain := self._text(_PLAIN)).strip():
            bodies.append(_part("text/plain; charset=utf-8", plain.encode()))
        if html := self._bytes(_HTML, _BINARY):
            bodies.append(_part(f"text/html; charset={self._codec(_HTML_CODE_PAGE)}", html))
        elif markup := self._text(_HTML):
            bodies.append(_part("text/html; charset=utf-8", markup.encode()))
        if not bodies and (rtf := self._bytes(_RTF, _BINARY)):
            bodies.append(_part("text/plain; charset=utf-8", _rtf_text(rtf).encode()))
        return bodies

    def _attachment(self) -> Message:
        if (name := _stream_name(_ATTACHED, _OBJECT)) in self._entries:
            inner = self._inner(name)
            if inner._text(_CLASS) or inner._text(_SUBJECT):  # or else a picture or a sheet
                return _holder("message/rfc822", [inner.message()])
        part = _part("application/octet-stream", b"")
        name = self._text(_ATTACHED_NAME).lower()
        if name.endswith((".eml", ".msg")) or self._text(_ATTACHED_KIND) == "message/rfc822":
            part = _part("application/vnd.ms-outlook", self._bytes(_ATTACHED, _BINARY))
        return part

    def _sender(self, sent: Message) -> str:
        name = self._text(_SENDER_NAME)
        # Inside a company, the address may be a path in Exchange's directory.
        address = next((one for one in map(self._text, _SENDER_ADDRESSES) if "@" in one), "")
        if not address:
            return sent.get("from", name)
        return f'"{quote(name)}" <{address}>' if name and name != address else address

    def _date(self) -> str:
        with suppress(OverflowError):
            if ticks := self._numbers.get(_SENT) or self._numbers.get(_DELIVERED):
                return format_datetime(_EPOCH + timedelta(microseconds=ticks // 10))
        return ""

    def _text(self, number: int) -> str:
        if data := self._bytes(number, _UNICODE):
            return data.decode("utf-16-le", "replace").rstrip("\0")
        data = self._bytes(number, _ANSI).rstrip(b"\0")
        with suppress(UnicodeError, LookupError):
            return data.decode("ascii" if data.isascii() else self._codec(_CODE_PAGE))
        # The subject alone is too short to tell its character set by.
        sample = (self._bytes(one, _ANSI).rstrip(b"\0") for one in {number, _SUBJECT, _PLAIN})
        return data.decode(encoding_of(b"\n".join(sample), is_mail=True), "replace")

    def _codec(self, number: int) -> str:
        page = self._numbers.get(number, 0) & 0xFFFFFFFF
        return _CODECS.get(page, f"cp{page}")

    def _inner(self, name: str) -> "_Item":
        return _Item(self._file, self._entries[name], [*self._path, name])

    def _bytes(self, number: int, kind: int) -> bytes:
        return self._stream(_stream_name(number, kind))

    def _stream(self, name: str) -> bytes:
        return self._file.openstream([*self._path, name]).read() if name in self._entries else b""


def _stream_name(number: int, kind: int) -> str:
    return f"__substg1.0_{number:04x}{kind:04x}"


def _part(kind: str, data: bytes) -> Message:
    part = Message()
    part["Content-Type"] = kind
    part.set_payload(data)
    return part


def _holder(kind: str, parts: list[Message]) -> Message:
    holder = Message()
    holder["Content-Type"] = kind
    holder.set_payload(list(parts))
    return holder


def _rtf_text(packed: bytes) -> str:
    from compressed_rtf import decompress
    from striprtf.striprtf import rtf_to_text

    # RTF ignores a line break. This one keeps striprtf's slow search for links from starting.
    rtf = decompress(packed).decode("latin-1").replace("{\\field{", "{\\field\n{")
    text: str = rtf_to_text(rtf, errors="replace")  # type: ignore[no-untyped-call]
    # RTF writes an emoji as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
