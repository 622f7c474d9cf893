"""One mail message: its headers, and its body as text."""

import codecs
import email
import email.header
import email.policy
import email.utils
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.message import Message
from typing import NamedTuple, cast

from coquina.mail.markup import html_text
from coquina.tables.documents.document import (
    MAX_FILE_BYTES,
    MAX_NESTING,
    Unreadable,
    check_limit,
    encoding_of,
    parsing,
)
from coquina.tables.documents.outlook import OUTLOOK_SIGNATURE, outlook_message

MESSAGE_SUFFIXES = (".eml", ".emlx", ".msg")

_SEALED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_MESSAGES = ("message/rfc822", "message/global", "application/vnd.ms-outlook")
_FORWARDED = "---------- Forwarded message ----------"
# Apple Mail puts the message's length before it, and its own notes after it.
_APPLE_LENGTH = re.compile(rb"(\d{1,12}) *\r?\n")
_BOUNDARY = re.compile(rb"^--(\S{1,200})[ \t]*\r?\n(?=content-)", re.MULTILINE | re.IGNORECASE)
_ENCODED_WORD = r"=\?[^?\s]*+\?[bqBQ]\?[ ->@-~]*+\?="
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s*+{_ENCODED_WORD})*+")
_BROKEN_HEADER = re.compile(rb"\n(?![!-9;-~]++:|\s)")
_HTML_START = re.compile(r"\s*<(!doctype html|html)\b", re.IGNORECASE)
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")
_LONGEST_HEADER = 10_000  # Decoding one takes more than linear time.
# A plain part that has this share of the HTML part's words says the same.
_SAME_WORDS = 0.9


class Mail(NamedTuple):
    """`text` holds the subject and the body."""

    date: str = ""
    sender: str = ""
    subject: str = ""
    text: str = ""


def parse_mail(data: bytes) -> Mail:
    """Read a message as it is sent, or as Apple Mail or Outlook saves it."""
    check_limit(len(data), MAX_FILE_BYTES, "bytes", "Remove its attachments.")
    with parsing("a mail message"):
        message = _message(data)
        date, sender, subject = _headers(message)
        with suppress(ValueError, OverflowError):
            date = email.utils.parsedate_to_datetime(date).isoformat()
        return Mail(date, sender, subject, f"{subject}\n\n{_content(message, depth=0)}".strip())


def _message(data: bytes) -> Message:
    if data.startswith(OUTLOOK_SIGNATURE):
        return outlook_message(data)
    if length := _APPLE_LENGTH.match(data):
        data = data[length.end() : length.end() + int(length[1])]
    data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    head = re.split(rb"\n\r?\n", data, maxsplit=1)[0]
    # A long header that was wrapped without an indent would hide those that follow it.
    if (last := head.lower().rfind(b"\ncontent-")) > 0:
        data = _BROKEN_HEADER.sub(b"\n ", head[:last]) + data[last:]
    # Unlike `email.policy.default`, this parser takes a boundary that lacks its quotes.
    message = email.message_from_bytes(data)
    if not message.keys():
        raise Unreadable("it has no mail headers. Export the message again.")
    return message


def _headers(message: Message) -> tuple[str, str, str]:
    """The date, the sender and the subject."""
    raw = {name.lower(): value for name, value in reversed(list(message.raw_items()))}
    date, sender, subject = (
        "".join(re.split("[\r\n]", raw.get(name, "")[:_LONGEST_HEADER]))
        for name in ("date", "from", "subject")
    )
    charset = message.get_content_charset()
    name = _header_text(sender, charset)
    # The address parser quotes names as they should be, but fails in many ways on bad ones.
    with suppress(Exception):
        tidy = str(email.policy.default.header_factory("from", sender))
        name = tidy if "@" in tidy and "\ufffd" not in tidy else name
    return _header_text(date, charset), name, _header_text(subject, charset)


def _header_text(raw: str, charset: str | None) -> str:
    if not raw.isascii() or "\x1b" in raw:
        raw = _decoded(raw.encode(errors="surrogateescape"), charset)
    return _ENCODED_WORDS.sub(_decoded_words, raw).strip()


def _decoded_words(words: re.Match[str]) -> str:
    with suppress(HeaderParseError, Unreadable):
        return "".join(_decoded(*piece) for piece in email.header.decode_header(words[0]))
    return words[0]


def _content(message: Message, depth: int) -> str:
    """The message's own words, and below them each message that is attached to it."""
    texts = [_body(message, depth)]
    for part, level in _attached_messages(message, depth):
        try:
            inner = _unpacked(part)
        except Unreadable:
            continue  # It is left out, as any other attachment is.
        date, sender, subject = _headers(inner)
        fields = {"From": sender, "Date": date, "Subject": subject}
        lines = [_FORWARDED, *(f"{name}: {value}" for name, value in fields.items() if value)]
        is_sealed = inner.get_content_type() in _SEALED
        texts += ["\n".join(lines), "" if is_sealed else _content(inner, level + 1)]
    return "\n\n".join(filter(None, texts))


def _attached_messages(part: Message, depth: int) -> Iterator[tuple[Message, int]]:
    check_limit(depth, MAX_NESTING, "nested parts", "Save its text alone.")
    name = (part.get_filename() or "").lower()
    if part.get_content_type() in _MESSAGES or name.endswith(MESSAGE_SUFFIXES):
        yield part, depth
    elif part.get_content_maintype() == "multipart":
        for inner in _parts(part):
            yield from _attached_messages(inner, depth + 1)


def _unpacked(attachment: Message) -> Message:
    with parsing("a mail message"):
        if attachment.is_multipart():
            inner = cast(Message, attachment.get_payload(0))
            if inner.keys():
                return inner
            # A message in base64 is against the rules, so the parser has left it encoded.
            attachment.set_payload(inner.get_payload())
        return _message(_bytes(attachment))


def _body(part: Message, depth: int) -> str:
    check_limit(depth, MAX_NESTING, "nested parts", "Save its text alone.")
    kind = part.get_content_type()
    if kind in _SEALED:
        if part.get_param("smime-type") == "signed-data":
            raise Unreadable("its text is packed inside an S/MIME signature. Save its text alone.")
        raise Unreadable("it is encrypted. Save a decrypted copy.")
    if part.get_content_disposition() == "attachment" or (depth and part.get_filename()):
        return ""
    if part.get_content_maintype() == "multipart":
        texts = [text for inner in _parts(part) if (text := _body(inner, depth + 1))]
        if kind == "multipart/alternative" and len(texts) > 1:
            return _fuller(plain=texts[0], rich=texts[-1])
        return "\n\n".join(texts)
    if kind not in ("text/plain", "text/html"):
        return ""
    text = re.sub(r"\r\n?", "\n", _decoded(_bytes(part), part.get_content_charset()))
    if kind == "text/html" or _HTML_START.match(text):
        text = html_text(text)
    elif str(part.get_param("format")).lower() == "flowed":
        text = _unflowed(text, delete_space=str(part.get_param("delsp")).lower() == "yes")
    return text.strip()


def _parts(multipart: Message) -> list[Message]:
    if not multipart.is_multipart():
        # Its header names no boundary, or another than the one that the body uses.
        data, head = _bytes(multipart), b"Content-Type: text/plain"
        if boundary := _BOUNDARY.search(data):
            head = b'Content-Type: multipart/mixed; boundary="%s"' % boundary[1]
        mended = email.message_from_bytes(head + b"\n\n" + data)
        if boundary and not mended.is_multipart():
            raise Unreadable("its parts are damaged. Export the message again.")
        multipart.set_payload(mended.get_payload() if boundary else [mended])
    return cast(list[Message], multipart.get_payload())


def _fuller(*, plain: str, rich: str) -> str:
    """Choose between a message's two forms, either of which may be a mere stub."""
    plain_words, rich_words = (set(re.findall(r"\w+", text.casefold())) for text in (plain, rich))
    shared = len(plain_words & rich_words)
    if shared >= _SAME_WORDS * len(rich_words):
        return plain
    if 2 * shared < len(rich_words) < len(plain_words) / 2:
        return f"{rich}\n\n{plain}"  # A short request and a wordy stub, or the other way round.
    return rich


def _unflowed(text: str, *, delete_space: bool) -> str:
    """Join the lines that the sender's program wrapped (RFC 3676), and keep their quote marks."""
    pieces: list[str] = []
    open_depth = None
    for line in text.split("\n"):
        words = line.lstrip(">")
        depth, words = len(line) - len(words), words.removeprefix(" ")
        starts_signature = words == "-- "
        if depth != open_depth or starts_signature:
            pieces.append("\n" + ">" * depth + (" " if depth and words else ""))
        flows = words.endswith(" ") and not starts_signature
        pieces.append(words[:-1] if flows and delete_space else words)
        open_depth = depth if flows else None
    return "".join(pieces)


def _bytes(part: Message) -> bytes:
    # The parser knows an encoding only by its bare name.
    if names := re.findall(r"[\w-]+", str(part.get("content-transfer-encoding", ""))):
        part.replace_header("content-transfer-encoding", names[0])
    return cast(bytes, part.get_payload(decode=True))


def _decoded(data: bytes, declared: str | None) -> str:
    """Mail often names the wrong character set, and nobody can mend a message that has come."""
    with suppress(UnicodeError):
        if not data.isascii():
            return data.decode("utf-8-sig")  # Hardly any other text is valid UTF-8 by chance.
    with suppress(ValueError, LookupError):
        if declared:
            # What is called Latin-1 has the euro sign and the quotes of Windows.
            return data.decode(
                "cp1252" if codecs.lookup(declared).name == "iso8859-1" else declared
            )
    # A gateway may add its footer in a character set of its own.
    text = data.decode(encoding_of(data, is_mail=True), "surrogateescape").removeprefix("\ufeff")
    return _STRAY_BYTES.sub(
        lambda stray: stray[0].encode(errors="surrogateescape").decode("cp1252", "replace"), text
    )
