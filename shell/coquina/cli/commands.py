"""The list of commands."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from coquina.cli.terminal import use_flags

# By name: where each command is, and its line in --help. Only the one that runs is imported.
_COMMANDS = {
    "classify": ("classify.classify", "Give each row of a table a label."),
    "eval": ("evaluate.evaluate", "Score a job's labels against known ones, or report an audit."),
    "review": ("review.review", "Decide an output's doubtful rows in your browser."),
    "correct": ("decisions.correct", "Keep the labels that a person edited in an output."),
    "decisions": ("decisions.decisions", "Export what people decided."),
    "mask": ("mask.mask", "Show what would be hidden from a model."),
    "prompts": ("prompts.app", "See, change and serve stored prompts."),
    "vault": ("vault.app", "Swap personal data for tokens, erase it, change the key."),
    "usage": ("usage.usage", "Report tokens and cost by run, model and client."),
    "credentials": ("credentials.app", "Give a client its own key or endpoint."),
    "chat": ("chat.chat", "Talk to an agent that is declared in files."),
    "run": ("runs.run", "Run an agent or a team that is declared in files."),
    "status": ("runs.status", "Show how a team's run stands."),
    "approve": ("runs.approve", "Let a waiting run through its gate."),
    "reject": ("runs.reject", "Turn a waiting run down."),
    "resume": ("runs.resume", "Go on with a run that was interrupted or failed."),
    "cancel": ("runs.cancel", "Stop a run for good."),
}


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        use_flags(self.params)
        # Of an option that is given twice, typer would keep the last value in silence.
        given = self.make_parser(ctx).parse_args(args=list(args))[2]
        for option in given:
            is_single = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if is_single and given.count(option) > 1:
                ctx.fail(f"{max(option.opts, key=len)} takes one value, so give it once.")
        return super().parse_args(ctx, args)


class _Commands(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (_, summary) in _COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, listed, rest = super().resolve_command(ctx, args)
        if name is None:
            return name, listed, rest
        module, _, member = _COMMANDS[name][0].partition(".")
        found, holder = getattr(import_module(f"coquina.cli.{module}"), member), _new_app()
        if isinstance(found, typer.Typer):
            for command in found.registered_commands:
                command.cls = _Command
            holder.add_typer(found, name=name)
        else:
            holder.command(name, cls=_Command)(found)
        return name, typer.main.get_group(holder).commands[name], rest


def _new_app(**options: Any) -> typer.Typer:
    # A decorated traceback would print local variables, and with them people's data.
    return typer.Typer(
        add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, **options
    )


app = _new_app(cls=_Commands, no_args_is_help=True)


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
