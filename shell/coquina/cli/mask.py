"""`coquina mask`: what masking hides in a file."""

import os
import sys
from contextlib import suppress
from typing import Annotated
from zlib import crc32

import typer

from coquina.cli import options
from coquina.cli.terminal import harmless, quote, say
from coquina.errors import ConfigurationError, counted
from coquina.masking import FileOptions, Tally, make_masker, mask_file
from coquina.workspace import Workspace
from coquina_privacy import Span

_COLOURS = ("red", "green", "yellow", "blue", "magenta", "cyan")
_NEVER_WORTH_KEEPING = ("SECRET", "CARD", "IBAN", "NATIONAL_ID", "BIRTH_DATE")
_LONGEST_VALUE = 80


def mask(
    source: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A table, text, documents, or - for standard input."),
    ],
    column: options.Columns = None,
    keep: options.Keep = None,
    allow: options.Allow = None,
    ner: options.Ner = False,
    key: options.Key = None,
    client: options.Client = None,
    prompts: options.Prompts = None,
    top: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many of the commonest values to list.")
    ] = 20,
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
    if key:
        if (prompt := Workspace().open_prompts(prompts).get(key, client=client)) is None:
            raise ConfigurationError(
                f"There is no prompt {key}. `coquina prompts list` has the keys."
            )
        masker = masker.adding(keep=prompt.keep, known=prompt.known)
    elif client or prompts:
        raise ConfigurationError(
            "--client and --prompts need --key, the name of the prompt to use."
        )
    tally = Tally()
    how = FileOptions(encoding=encoding, separator=separator, sheet=sheet, ocr=ocr)
    vault = Workspace().vault if ocr == "azure" else None
    for each in mask_file(source, masker, column=column, vault=vault, notify=say, **how):
        tally.add(each)
        # Whoever redirects `mask` to a file expects that file to be masked.
        if show or sys.stdout.isatty():
            print(_highlighted(each.text, each.spans))
        else:
            print(harmless(each.masked))
    say(f"\n{counted(tally.kinds.total(), 'value')} hidden.")
    for kind, count in tally.kinds.most_common():
        say(f"  {kind:<12}{count:>9,}")
    _list_commonest(tally, top, is_watched=show or sys.stderr.isatty())


def _list_commonest(tally: Tally, top: int, *, is_watched: bool) -> None:
    """Where it may end up in a log, it lists no more than could be worth keeping."""
    values = tally.commonest()
    if not is_watched:
        values = [v for v in values if v.times > 1 and v.kind not in _NEVER_WORTH_KEEPING]
    if not (values := values[:top]):
        return
    if not is_watched and _goes_with_the_masked_text():
        say("--show lists the commonest values.")
        return
    say("\nThe commonest values. List those that are not personal in --keep:")
    for value, kind, times in values:
        quote(f"  {kind:<12}{times:>9,}  {value[:_LONGEST_VALUE]}")


def _goes_with_the_masked_text() -> bool:
    with suppress(OSError):  # A stream that is no file.
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    return False


def _highlighted(text: str, spans: list[Span]) -> str:
    pieces, position = [], 0
    for start, end, kind in spans:
        colour = _COLOURS[crc32(kind.encode()) % len(_COLOURS)]
        value = typer.style(harmless(text[start:end]), fg=colour, reverse=True)
        pieces += [harmless(text[position:start]), value, typer.style(f"[{kind}]", fg=colour)]
        position = end
    return "".join(pieces) + harmless(text[position:])
