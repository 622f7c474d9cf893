import subprocess

from support import coquina, forked_command

TEXT = "Hello, this is Dana Whitlock.\nWrite to dw@example.com or kim@example.org \x1b[2J\n"


def test_piped_output_is_masked_and_counted_by_kind():
    ran = coquina("mask", "-", input=TEXT)
    assert ran.stdout == "Hello, this is [PERSON_1].\nWrite to [EMAIL_1] or [EMAIL_2] \\x1b[2J\n"
    assert ran.stderr.split() == ["3", "values", "hidden.", "EMAIL", "2", "PERSON", "1"]


def test_show_colours_the_values_of_a_column(tmp_path):
    table = tmp_path / "tickets.csv"
    table.write_text("owner,text\nkim@example.org,mail dw@example.com now\n")
    ran = coquina("mask", table, "--column", "text", "--show")
    assert "\x1b[7mdw@example.com\x1b[0m" in ran.stdout
    assert "kim@" not in ran.stdout


RECURRING = (
    "text\nmail help@example.com now\nmail HELP@example.com or kim@example.org\n"
    + "my card is 4111 1111 1111 1111\n" * 3
)


def listed(ran):
    return [line.split() for line in ran.stderr.partition("--keep:\n")[2].splitlines()]


def test_the_commonest_values_are_listed_beside_the_masked_text(tmp_path):
    (table := tmp_path / "tickets.csv").write_text(RECURRING)
    ran = coquina("mask", table)
    assert listed(ran) == [["EMAIL", "2", "help@example.com"]]
    assert (len(ran.stdout.splitlines()), "@" in ran.stdout) == (5, False)
    shown = listed(coquina("mask", table, "--show"))
    assert [line[:2] for line in shown] == [["CARD", "3"], ["EMAIL", "2"], ["EMAIL", "1"]]
    assert "@" not in coquina("mask", table, "--top", "0").stderr


def test_a_file_that_takes_both_streams_has_no_real_value(tmp_path):
    (table := tmp_path / "tickets.csv").write_text(RECURRING)
    with (out := tmp_path / "out.txt").open("w") as file:
        subprocess.run(forked_command("mask", table), stdout=file, stderr=file, check=True)
    assert "[EMAIL_1]" in out.read_text()
    assert "@" not in out.read_text()
