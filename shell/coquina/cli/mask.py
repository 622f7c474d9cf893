"""`coquina mask`: what masking hides in a file."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import Annotated
from zlib import crc32

import typer

from coquina.cli import options
from coquina.cli.terminal import counted, harmless, say
from coquina.labelling.rows import SavedOcr, choose_columns, text_of
from coquina.masking import make_masker
from coquina.tables import is_plain_text, read_table, read_text
from coquina.workspace import Workspace
from coquina_privacy import Span

_COLOURS = ("red", "green", "yellow", "blue", "magenta", "cyan")


def mask(
    source: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A table, text, documents, or - for standard input."),
    ],
    column: options.Columns = None,
    keep: options.Keep = None,
    allow: options.Allow = None,
    ner: options.Ner = False,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    ocr: options.Ocr = None,
    show: Annotated[
        bool, typer.Option("--show", help="Show the real values even when the output is piped.")
    ] = False,
) -> None:
    """Show what would be hidden from a model."""
    masker = make_masker(keep, allow, ner)
    kinds: Counter[str] = Counter()
    engine = SavedOcr(Workspace().vault, None, masker, is_owned=False) if ocr == "azure" else ocr
    for text in _texts(source, column or [], encoding, separator, sheet, engine):
        spans = masker.find(text)
        kinds.update(span.kind for span in spans)
        # Whoever redirects `mask` to a file expects that file to be masked.
        if show or sys.stdout.isatty():
            print(_highlighted(text, spans))
        else:
            print(harmless(masker.session().mask(text)))
    say(f"\n{counted(kinds.total(), 'value')} hidden.")
    for kind, count in kinds.most_common():
        say(f"  {kind:<12}{count:>9,}")


def _texts(
    source: str,
    names: list[str],
    encoding: str | None,
    separator: str | None,
    sheet: str | None,
    ocr: SavedOcr | str | None,
) -> Iterator[str]:
    if not (names or separator) and is_plain_text(source):
        yield read_text(source, encoding=encoding).rstrip("\r\n")
        return
    with read_table(
        source, columns=names, encoding=encoding, separator=separator, sheet=sheet, ocr=ocr
    ) as table:
        if names:
            columns = choose_columns(table, names, say)
            yield from (text_of(row, columns) for row in table.rows())
        else:
            yield from (" | ".join(row) for row in table.rows())


def _highlighted(text: str, spans: list[Span]) -> str:
    pieces, position = [], 0
    for start, end, kind in spans:
        colour = _COLOURS[crc32(kind.encode()) % len(_COLOURS)]
        value = typer.style(harmless(text[start:end]), fg=colour, reverse=True)
        pieces += [harmless(text[position:start]), value, typer.style(f"[{kind}]", fg=colour)]
        position = end
    return "".join(pieces) + harmless(text[position:])
