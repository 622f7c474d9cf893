"""The command line: one thin module per command."""

import os
import sys
from typing import Annotated

import typer

from coquina.cli import (
    chat,
    classify,
    correct,
    credentials,
    decisions,
    mask,
    prompts,
    review,
    run,
    runs,
    usage,
    vault,
)
from coquina.cli.evaluate import evaluate
from coquina.cli.terminal import complain
from coquina.errors import ConfigurationError
from coquina.tables import TableError
from coquina_privacy import VaultError
from coquina_prompts import PromptError, PromptsUnavailable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # A decorated traceback would print local variables, and with them people's data.
    pretty_exceptions_enable=False,
)
app.command()(classify.classify)
app.command()(correct.correct)
app.command()(decisions.decisions)
app.command("eval")(evaluate)
app.command()(mask.mask)
app.command()(review.review)
app.command()(chat.chat)
app.command()(run.run)
for command in (runs.status, runs.approve, runs.reject, runs.resume, runs.cancel):
    app.command()(command)
app.command()(usage.usage)
app.add_typer(credentials.app, name="credentials")
app.add_typer(prompts.app, name="prompts")
app.add_typer(vault.app, name="vault")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"coquina {version('coquina')}")
        raise typer.Exit


@app.callback()
def coquina(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Label text with a language model, without showing it personal data."""


def main() -> None:
    try:
        app(prog_name="coquina")
    except (ConfigurationError, TableError, VaultError, PromptError, PromptsUnavailable) as error:
        complain(str(error))
        sys.exit(2)
    except BrokenPipeError:
        # The reader has gone, as after `| head`; Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
