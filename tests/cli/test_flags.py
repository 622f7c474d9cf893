import pytest
from typer.testing import CliRunner

from coquina.cli.commands import app
from coquina.cli.terminal import with_flags


@pytest.mark.parametrize(
    ("command", "written", "printed"),
    [
        ("classify", "Choose one with `sheet`.", "Choose one with --sheet."),
        ("classify", "Raise `max_output_tokens`.", "Raise --max-output-tokens."),
        ("classify", 'Try `ocr="local"`.', "Try --ocr local."),
        ("classify", "Add `fresh=True`.", "Add --fresh."),
        ("classify", "Pass `batch_api=False`.", "Pass --no-batch-api."),
        ("run", "Give `variables` or `tool_pool`.", "Give --var or --tools."),
        ("run", 'Pass `variables={"tone": ...}`.', "Pass --var tone=VALUE."),
        ("vault forget", "Give `columns`, `kind` or `ask`.", "Give --column, --kind or `ask`."),
        ("usage", "Choose one with `sheet`.", "Choose one with `sheet`."),
        ("run", "Its `folder` is an argument.", "Its `folder` is an argument."),
        ("mask", 'No sheet "`keep`". Give `sheet`.', 'No sheet "`keep`". Give --sheet.'),
    ],
)
def test_a_keyword_becomes_the_flag_of_the_running_command(command, written, printed):
    CliRunner().invoke(app, [*command.split(), "--help"])
    assert with_flags(written) == printed
