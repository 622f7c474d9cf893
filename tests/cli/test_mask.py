from support import coquina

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
