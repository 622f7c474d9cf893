"""`coquina mask`: what masking hides in a file."""

import sys
from collections import Counter
from typing import Annotated
from zlib import crc32

import typer

from coquina.cli import options
from coquina.cli.terminal import harmless, say
from coquina.errors import counted
from coquina.masking import FileOptions, make_masker, mask_file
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
    how = FileOptions(encoding=encoding, separator=separator, sheet=sheet, ocr=ocr)
    vault = Workspace().vault if ocr == "azure" else None
    for each in mask_file(source, masker, column=column, vault=vault, notify=say, **how):
        kinds.update(span.kind for span in each.spans)
        # Whoever redirects `mask` to a file expects that file to be masked.
        if show or sys.stdout.isatty():
            print(_highlighted(each.text, each.spans))
        else:
            print(harmless(each.masked))
    say(f"\n{counted(kinds.total(), 'value')} hidden.")
    for kind, count in kinds.most_common():
        say(f"  {kind:<12}{count:>9,}")


def _highlighted(text: str, spans: list[Span]) -> str:
    pieces, position = [], 0
    for start, end, kind in spans:
        colour = _COLOURS[crc32(kind.encode()) % len(_COLOURS)]
        value = typer.style(harmless(text[start:end]), fg=colour, reverse=True)
        pieces += [harmless(text[position:start]), value, typer.style(f"[{kind}]", fg=colour)]
        position = end
    return "".join(pieces) + harmless(text[position:])
