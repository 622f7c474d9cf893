"""Options that several commands share, and the objects that they describe."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coquina.errors import ConfigurationError
from coquina.loop.prompts import checked_client
from coquina.tables import read_text
from coquina_privacy.spans import kind_name


def _checked_kind(kind: str | None) -> str | None:
    try:
        return None if kind is None else kind_name(kind)
    except ValueError as error:
        raise ConfigurationError(str(error)) from None


Input = Annotated[
    str, Argument(metavar="IN", help="A table, a folder of documents, or - for standard input.")
]
AgentFolder = Annotated[
    Path, Argument(metavar="FOLDER", help="A folder that declares an agent or a team.")
]
Tools = Annotated[
    str | None, Option(metavar="MODULE|FILE", help="Python code with the tools that it lists.")
]
User = Annotated[str | None, Option(metavar="ID", help="Who is asking. Tools can read it.")]
Reviewer = Annotated[
    str | None, Option(metavar="NAME", help="Who decides. Default: your login name.")
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="NAME", help="The column with the text. Repeat it to join several."),
]
Labels = Annotated[
    str | None, Option(metavar="A,B|FILE", help="The labels, or a YAML file of label: description.")
]
Key = Annotated[str | None, Option(metavar="K", help="The key of the stored prompt.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The input's text encoding.")]
Separator = Annotated[str | None, Option(metavar="NAME", help="comma, semicolon, tab or pipe.")]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The sheet to read, if several have data.")
]
Ocr = Annotated[
    str | None,
    Option(
        metavar="ENGINE", help="Read scans with local, or with azure, which sees them unmasked."
    ),
]
Client = Annotated[
    str | None, Option(metavar="NAME", help="Whose data this is.", callback=checked_client)
]
Model = Annotated[
    str | None,
    Option(
        metavar="SPEC",
        help="openai:NAME, azure:DEPLOYMENT, anthropic:NAME, google:NAME, ollama:NAME, local or "
        "local:FOLDER. Commas make a fallback chain.",
    ),
]
Dollars = Annotated[
    float | None, Option(metavar="USD", min=0, help="Stop before spending more US dollars.")
]
Pace = Annotated[
    float | None, Option(metavar="N", min=1, help="Default: learned from the provider.")
]
Timeout = Annotated[
    float | None,
    Option(metavar="SECONDS", min=1, help="How long to wait for a model's reply. Default: 120."),
]
Keep = Annotated[
    list[str] | None, Option(metavar="A,B", help="Words and phrases that are never masked.")
]
Allow = Annotated[
    list[str] | None, Option(metavar="KIND", help="Kinds of value to send unmasked, such as EMAIL.")
]
Ner = Annotated[
    bool, Option("--ner", help="Also find names with a transformer: slower, with fewer leaks.")
]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
Tokenise = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Write tokens in place of this column's personal data."),
]
Fresh = Annotated[bool, Option("--fresh", help="Ask again, whatever the journal holds.")]
Prompts = Annotated[
    str | None,
    Option(metavar="FOLDER|URL", help="Where prompts are. Default: Coquina's own database."),
]
Variables = Annotated[
    list[str] | None,
    Option("--var", metavar="NAME=VALUE", help="A value for {{NAME}} in the prompt."),
]
Values = Annotated[
    list[str] | None,
    Argument(help="Leave these out to read standard input, which keeps them out of your history."),
]
Kind = Annotated[
    str | None,
    Option(metavar="KIND", help="Such as EMAIL or PERSON.", callback=_checked_kind),
]


def _refuse_audit_share(share: str | None) -> None:
    if share is not None:
        raise ConfigurationError(
            "--audit-share belongs to `coquina review OUT`, which draws the sample from an output. "
            "Afterwards, `coquina eval OUT` gives the true accuracy."
        )


MisplacedAuditShare = Annotated[str | None, Option(hidden=True, callback=_refuse_audit_share)]


def assignments(written: list[str] | None, option: str) -> dict[str, str]:
    pairs = [text.partition("=") for text in written or ()]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise ConfigurationError(f"{option} takes NAME=VALUE.")
    values: dict[str, str] = {}
    for name, _, value in pairs:
        if values.setdefault(name.strip(), value) != value:
            raise ConfigurationError(f"{option} gives {name.strip()} two values. Keep one.")
    return values


def given_or_piped(values: list[str] | None) -> list[str]:
    return values or re.split(r"\r?\n", read_text("-").rstrip("\r\n"))


def whose(client: str | None) -> str:
    return f"client {client}" if client else "the data stored with no --client"
