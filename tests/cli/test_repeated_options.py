import pytest
from typer.testing import CliRunner

from coquina import ConfigurationError
from coquina.cli.commands import app


@pytest.mark.parametrize(
    ("call", "option"),
    [
        ("classify in.csv --labels a,b --labels c,d", "--labels"),
        ("classify in.csv -o a.csv --output=b.csv", "--output"),
        ("eval in.csv --model local --model openai:x", "--model"),
        ("approve 12ab --gate one --gate two", "--gate"),
        ("vault erase --client acme --client globex --yes", "--client"),
        ("prompts show k --client acme --client globex", "--client"),
        ("credentials list --client acme --client globex", "--client"),
    ],
)
def test_an_option_with_one_value_cannot_be_given_twice(call, option):
    result = CliRunner().invoke(app, call.split())
    assert result.exit_code == 2
    assert f"{option} takes one value" in result.stderr


def test_lists_and_flags_can_be_repeated():
    call = ["mask", "-", "--keep", "Dana", "--keep", "Kim", "--show", "--show"]
    result = CliRunner().invoke(app, call, input="Ask Dana or Kim.")
    assert (result.exit_code, result.stdout) == (0, "Ask Dana or Kim.\n")


def test_a_variable_cannot_have_two_values():
    call = "classify samples/tickets.csv --labels a,b --dry-run --var tone=warm --var tone=cold"
    with pytest.raises(ConfigurationError, match="gives tone two values"):
        CliRunner().invoke(app, call.split(), catch_exceptions=False)
