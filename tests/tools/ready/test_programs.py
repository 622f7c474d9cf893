import os
import select

import pytest

from coquina.errors import ConfigurationError
from coquina.tools.ready import command
from tools.ready.support import call


def run(tool, program, *arguments, **options):
    return call(tool, approve=lambda _: True, program=program, arguments=arguments, **options)


def test_arguments_are_restored_and_meet_no_shell():
    used = run(command(["echo"]), "echo", "[EMAIL_1]", "$HOME; *", item="dana@example.com")
    assert used.result["output"] == "dana@example.com $HOME; *\n"
    assert "dana" not in used.sent


def test_only_allowed_and_approved_programs_run(tmp_path):
    tool = command(["touch"], folder=tmp_path)
    with pytest.raises(ConfigurationError):
        call(tool, program="touch")
    assert call(tool, approve=lambda _: False, program="touch", arguments=["a"]).status == "refused"
    for program in ("mkdir", "./touch", "touch a"):
        assert "allowed programs" in run(tool, program, "a").error
    assert not list(tmp_path.iterdir())
    with pytest.raises(ConfigurationError, match="no program"):
        command(["no-such-program"])


def test_it_gets_no_keys_and_no_input(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    tool = command(["env", "cat"], env={"MODE": "test"})
    lines = run(tool, "env").result["output"].splitlines()
    assert {line.partition("=")[0] for line in lines} == {"PATH", "LANG", "MODE"}
    assert run(tool, "cat").result["exit_code"] == 0


def test_endless_output_is_stopped_at_a_whole_line():
    result = run(command(["yes"], max_bytes=40), "yes", "dana@example.com").result
    assert result["output"] == "dana@example.com\n" * 2
    assert result["stopped_for_too_much_output"]


@pytest.mark.parametrize(
    ("ending", "timeout", "status"), [("wait", 1, "timeout"), ("true", 30, "ok")]
)
def test_no_child_outlives_the_call(tmp_path, ending, timeout, status):
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    tool = command(["sh"], folder=tmp_path, timeout=timeout)
    assert run(tool, "sh", "-c", f"exec 3>held; sleep 90 & {ending}").status == status
    # The pipe ends when the last process that holds it does.
    assert select.select([held], [], [], 30)[0] and os.read(held, 1) == b""
    os.close(held)
