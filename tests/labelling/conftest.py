import csv

import pytest

from coquina import Workspace

TICKETS = """id,account,body
1,acme,billing mail to kim@example.com
2,zeta,technical trouble with logging in
3,acme,
4,acme,other matters of the day
"""


class Sheet:
    """A CSV file that a person reads and edits."""

    def __init__(self, path):
        self.path = path

    def column(self, name):
        return [row[name] for row in self._rows()]

    def edit(self, number, **cells):
        rows = self._rows()
        rows = [row | {name: row.get(name, "") for name in cells} for row in rows]
        rows[number - 1] |= cells
        with self.path.open("w", newline="") as stream:
            csv.writer(stream).writerows([rows[0], *(row.values() for row in rows)])

    def copy(self, name):
        self.path.with_name(name).write_bytes(self.path.read_bytes())
        return Sheet(self.path.with_name(name))

    def _rows(self):
        return list(csv.DictReader(self.path.read_text("utf-8-sig").splitlines()))


@pytest.fixture
def workspace():
    return Workspace()


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.csv").write_text(TICKETS)
    return tmp_path / "in.csv"


@pytest.fixture
def labelled(tmp_path):
    """The default output of `source`."""
    return Sheet(tmp_path / "in.labelled.csv")
