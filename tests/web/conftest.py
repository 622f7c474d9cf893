import csv
import http.client
import json
import os
import signal
import subprocess
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from coquina.batch.columns import RESULT_COLUMNS
from coquina.batch.decisions import Decisions
from coquina.labelling.ledger import Ledger, Mark, Marks, Output, row_digest
from coquina.tables import read_table, write_table
from coquina.tables.formats import table_of
from coquina.workspace import Workspace
from support import LABELS, forked_command

# Text, label, status, confidence.
ROWS = [
    ("sure of this", "other", "ok", "0.990"),
    ("charged twice", "technical", "review", "0.400"),
    ("less sure", "billing", "ok", "0.700"),
    ("no answer came", "", "failed", ""),
    ("Charged  twice", "technical", "review", "0.400"),
    ("hard to say", "other", "review", "0.100"),
]


class Labelled:
    """An output with chosen confidences, recorded as `classify` records it."""

    def __init__(self, path, rows, labels, multi, whole_text):
        self.path, self.vault = path, Workspace().vault
        self.labels = labels if isinstance(labels, dict) else {None: labels}
        header, marks = ["client", "text", *RESULT_COLUMNS], {c: Marks() for c in self.labels}
        with table_of(header, []) as like, write_table(path, header, like=like) as writer:
            for text, label, status, confidence, *client in rows:
                note = "" if status == "ok" else "doubtful"
                cells = [label, status, confidence, "model", "v1", note]
                writer.write([*(client or [""]), text], cells)
                mark = Mark(label, status, "model", "v1")
                marks[client[0] if client else None].add(row_digest(text), mark)
        results, parts = {name: name for name in RESULT_COLUMNS}, []
        for client, names in self.labels.items():
            named = dict.fromkeys(names, "")
            part = Output(client, client and "client", ["text"], results, named, None, multi)
            parts.append((replace(part, whole_text=whole_text), marks[client]))
        Ledger(self.vault).record(path, parts)

    def rows(self):
        with read_table(self.path) as table:
            return [dict(zip(table.header, row, strict=True)) for row in table.rows()]

    def decisions(self, client=None):
        saved = Decisions(self.vault, labels=self.labels[client], client=client).export()
        return {decision.text: decision.labels for decision in saved}

    def edit(self, number, label):
        rows = self.rows()
        rows[number - 1]["label"] = label
        with self.path.open("w", newline="") as stream:
            csv.writer(stream).writerows([rows[0], *(row.values() for row in rows)])


class Review:
    """The real command, running."""

    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            forked_command("review", "--no-browser", *arguments),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "HF_HUB_OFFLINE": "1"},
        )
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.process.stderr.read()
        self.address, self.sitting = urlsplit(self.link), None

    def request(self, method, path, body=None, headers=None, query=None):
        connection = http.client.HTTPConnection(self.address.netloc, timeout=60)
        query = self.address.query if query is None else query
        connection.request(method, f"{path}?{query}", body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def call(self, name, **body):
        response = self.send(name, **body)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def send(self, name, **body):
        """Make a call in a sitting under the name that the page offers."""
        if self.sitting is None and "sitting" not in body:
            offered = self.call("overview", sitting=None)["reviewer"] or "anna"
            self.sitting = self.call("start", sitting=None, reviewer=offered)["sitting"]
        return self.request("POST", f"/api/{name}", json.dumps({"sitting": self.sitting, **body}))

    def item(self, position=0):
        return self.call("open", position=position)["item"]

    def decide(self, position, label):
        """Open a row and decide it. Returns the progress."""
        self.item(position)
        return self.call("decide", positions=[position], labels=[label])

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.output = "".join(self.process.communicate(timeout=60))
        return self.process.returncode


@pytest.fixture
def labelled(tmp_path):
    def make(rows=ROWS, *, name="out.csv", labels=LABELS, multi=False, padding=0, whole_text=False):
        filler = [(f"filler {n}", "other", "ok", "0.999") for n in range(padding)]
        return Labelled(tmp_path / name, [*rows, *filler], labels, multi, whole_text)

    return make


@pytest.fixture
def review():
    pytest.importorskip("uvicorn")
    started = []

    def start(*arguments):
        started.append(Review(*arguments))
        return started[-1]

    yield start
    for running in started:
        if running.process.returncode is None:
            running.stop(signal.SIGKILL)
