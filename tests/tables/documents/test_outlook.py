import struct

import pytest
from compressed_rtf import compress

from coquina.tables import TableError
from paper import items

END, FREE = 0xFFFFFFFE, 0xFFFFFFFF
BODY = "Die Gebühr für März wurde doppelt abgebucht."


def compound_file(tree):
    """Folders of streams that are each under 4,096 bytes, so that all lie in the mini stream."""
    entries, mini, mini_table = [], bytearray(), []

    def chain(table, count):
        start = len(table)
        table += [*range(start + 1, start + count), END]
        return start

    def add(name, content, right=FREE):
        child, start, size = FREE, END, 0
        if isinstance(content, dict):
            for inner in content.items():
                child = add(*inner, right=child)
        elif size := len(content):
            start = chain(mini_table, -(-size // 64))
            mini.extend(content + bytes(-size % 64))
        entries.append([name, 1 if isinstance(content, dict) else 2, right, child, start, size])
        return len(entries)

    def stored(data):
        sectors.extend(data + bytes(-len(data) % 512))
        return chain(table, -(-len(data) // 512))

    add("Root Entry", tree)
    table, sectors = [0xFFFFFFFD], bytearray()
    entries.insert(0, ["Root Entry", 5, FREE, entries.pop()[3], stored(mini), len(mini)])
    small = stored(struct.pack(f"<{len(mini_table)}I", *mini_table))
    entry = struct.Struct("<64sHBxIII36xIQ")
    listing = b"".join(
        entry.pack(name.encode("utf-16-le"), 2 * len(name) + 2, kind, FREE, *rest)
        for name, kind, *rest in entries
    )
    layout = (1, stored(listing), 0, 4096, small, -(-len(mini_table) // 128), END, 0, 0)
    head = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9I", 62, 3, 65534, 9, 6, *layout
    )
    numbers = struct.pack(f"<{len(table)}I", *table)
    return head.ljust(512, b"\xff") + numbers.ljust(512, b"\xff") + sectors


def item(streams, numbers=()):
    fixed = b"".join(struct.pack("<2xH4xQ", *pair) for pair in numbers)
    return {"__properties_version1.0": bytes(32) + fixed} | {
        f"__substg1.0_{tag}": value.encode("utf-16-le") if isinstance(value, str) else value
        for tag, value in streams.items()
    }


@pytest.fixture
def read(tmp_path):
    def cells(tree):
        (tmp_path / "in.msg").write_bytes(compound_file(tree))
        return items(tmp_path / "in.msg")[1][1:]

    return cells


def test_headers_and_body(read):
    streams = {
        "0037001F": "Rückfrage\0",
        "1000001F": f"{BODY}\r\nDanke",
        "0C1A001F": "Varga, Jörg",
        "0C1F001F": "/O=EXCHANGE/CN=JV",
        "5D01001F": "jv@example.com",
    }
    assert read(item(streams, [(0x0039, 116_444_736_000_000_000)])) == [
        "1970-01-01T00:00:00+00:00",
        '"Varga, Jörg" <jv@example.com>',
        "Rückfrage",
        f"Rückfrage\n\n{BODY}\nDanke",
    ]


RTF = rb"{\rtf1\ansi\ansicpg1252 %s}"
WORDS = rb"Die Geb\'fchr f\'fcr M\u228?rz wurde doppelt abgebucht."
WRAPPED = (
    rb"\fromhtml1{\*\htmltag64 <p>}\htmlrtf {\htmlrtf0 %s\htmlrtf }\htmlrtf0{\*\htmltag72 </p>}"
)
LINK = rb'{\field{\*\fldinst{HYPERLINK "https://example.com"}}{\fldrslt Konto}} \u-10179?\u-8704?'


@pytest.mark.parametrize(
    ("streams", "numbers", "text"),
    [
        ({"1000001E": BODY.encode("cp1252") + b"\0"}, [], BODY),
        ({"1000001E": "Opłata".encode("cp1250")}, [(0x3FFD, 1250), (0x3FDE, 65001)], "Opłata"),
        ({"10130102": "<p>Opłata</p>".encode("iso8859-2")}, [(0x3FDE, 28592)], "Opłata"),
        ({"10130102": f"<p>{BODY}</p>".encode()}, [], BODY),
        ({"1013001F": f"<p>{BODY}</p>", "1000001F": " "}, [], BODY),
        ({"10090102": compress(RTF % WORDS)}, [], BODY),
        ({"10090102": compress(RTF % (WRAPPED % WORDS))}, [], BODY),
        ({"10090102": compress(RTF % LINK, compressed=False)}, [], "Konto 😀"),
    ],
)
def test_each_form_of_body(read, streams, numbers, text):
    assert read(item(streams, numbers))[-1] == text


def test_an_attached_message_reads_as_a_forward(read):
    inner = item({"0037001F": "Gebühr", "1000001F": BODY})
    attachments = {
        "__attach_version1.0_#00000000": item({"3701000D": inner}),
        "__attach_version1.0_#00000001": item({"37010102": b"words", "3707001F": "log.txt"}),
    }
    assert read(item({"1000001F": "See attached."}) | attachments)[-1] == (
        f"See attached.\n\n---------- Forwarded message ----------\nSubject: Gebühr\n\n{BODY}"
    )


def test_a_signed_message(read):
    signed = b"Content-Type: multipart/signed; boundary=B\n\n--B\n\nHello\n--B--\n"
    attachment = {"__attach_version1.0_#00000000": item({"37010102": signed})}
    assert read(item({"001A001F": "IPM.Note.SMIME.MultipartSigned"}) | attachment)[-1] == "Hello"


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        (item({"001A001F": "IPM.Note.SMIME"}), "it is encrypted"),
        ({"Workbook": b"cells"}, "no Outlook message"),
    ],
)
def test_a_refusal_names_its_cause(read, tree, cause):
    with pytest.raises(TableError, match=cause):
        read(tree)
