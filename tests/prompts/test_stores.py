import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from coquina_prompts import FolderPrompts, Prompt, PromptError, PromptsUnavailable, SqlPrompts
from coquina_prompts.cache import CachedSource

KEY = "ticket.triage"


def test_a_client_inherits_what_it_leaves_out(database_url):
    store = SqlPrompts(database_url)
    assert store.get(KEY, client="acme") is None
    store.save(KEY, "Shared {json}", labels=["a", "b"], model="openai:x")
    store.save(KEY, client=" ACME ", labels={"c": "Sea", "d": None})
    store.save(KEY, "Own", client="globex", labels=["e", "f"], model="openai:y")
    acme = store.get(KEY, client="Acme")
    assert (acme.text, acme.labels, acme.model) == (
        "Shared {json}",
        {"c": "Sea", "d": ""},
        "openai:x",
    )
    labels = [store.get(KEY, client=name).version_label for name in ("acme", "globex", "new")]
    assert labels == ["acme@1+shared@1", "globex@1", "shared@1"]
    SqlPrompts(database_url).save(KEY, "Newer")
    assert store.get(KEY, client="acme").text == "Newer"


def test_history_diff_rollback_and_reset(database_url):
    superseded = []
    store = SqlPrompts(database_url, on_superseded=lambda *pair: superseded.append(pair))
    store.save(KEY, "Shared")
    store.save(KEY, "One", client="acme", note="first")
    store.save(KEY, "Two", client="acme")
    assert store.diff(KEY, client="acme").splitlines()[-2:] == ["-One", "+Two"]
    assert store.rollback(KEY, version=1, client="acme").version == 3
    assert store.get(KEY, client="acme").text == "One"
    store.reset(KEY, client="acme")
    assert store.get(KEY, client="acme").text == "Shared"
    assert [prompt.client for prompt in store.current()] == [None]
    history = store.history(KEY, client="acme")
    assert [(p.version, p.text) for p in history] == [(1, "One"), (2, "Two"), (3, "One"), (4, "")]
    assert (history[0].note, history[0].saved_at <= history[1].saved_at) == ("first", True)
    assert [(old.version, new.version) for old, new in superseded] == [(1, 2), (2, 3), (3, 4)]
    with pytest.raises(PromptError, match="versions 1 to 4"):
        store.rollback(KEY, version=9, client="acme")


def test_concurrent_saves_lose_nothing(database_url):
    def save_some(worker):
        store = SqlPrompts(database_url)
        return [store.save(KEY, f"{worker}-{n}") for n in range(5)]

    with ThreadPoolExecutor(6) as pool:
        saved = [prompt for prompts in pool.map(save_some, range(6)) for prompt in prompts]
    assert SqlPrompts(database_url).history(KEY) == sorted(saved, key=lambda p: p.version)
    assert len(saved) == 30


class Flaky(CachedSource):
    """A store that does whatever `answer` does."""

    def __init__(self, cache_seconds=0):
        super().__init__("flaky", cache_seconds, None)
        self.answer, self.fetches = lambda: Prompt(KEY, "Good"), 0

    def _fetch(self, key, client):
        self.fetches += 1
        return self.answer()


def refuse():
    raise ConnectionRefusedError


def test_a_cached_look_up_does_not_ask_the_store():
    store = Flaky(cache_seconds=60)
    assert [store.get(KEY).text for _ in range(3)] == ["Good"] * 3
    assert store.fetches == 1


def test_an_outage_serves_the_last_good_copy_with_one_warning(caplog):
    store = Flaky()
    store.get(KEY)
    store.answer = refuse
    assert [store.get(KEY).text for _ in range(3)] == ["Good"] * 3
    with pytest.raises(PromptsUnavailable):
        store.get(KEY, client="never seen")
    assert len(caplog.records) == 1


def test_not_found_is_not_an_outage():
    store = Flaky()
    store.get(KEY)
    store.answer = lambda: None
    assert store.get(KEY) is None
    store.answer = refuse
    assert store.get(KEY) is None


@pytest.mark.slow
def test_a_hanging_store_is_waited_for_once_and_then_recovers():
    store, release = Flaky(), threading.Event()
    store.answer = lambda: release.wait() and Prompt(KEY, "Back")
    with pytest.raises(PromptsUnavailable):
        store.get(KEY)
    # Any wait at all would now see this answer.
    store.answer = lambda: time.sleep(1) or Prompt(KEY, "Back")
    with pytest.raises(PromptsUnavailable):
        store.get(KEY, client="acme")
    release.set()
    time.sleep(1.5)
    assert store.get(KEY, client="acme").text == "Back"


@pytest.mark.slow
def test_recovery_from_a_slow_failure_is_noticed_unasked():
    store = Flaky()
    store.answer = lambda: time.sleep(0.3) or refuse()
    with pytest.raises(PromptsUnavailable):
        store.get(KEY)
    store.answer = lambda: time.sleep(0.02) or Prompt(KEY, "Back")
    time.sleep(2.5)
    assert store.get(KEY, client="never seen").text == "Back"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, newline="")


def test_a_folders_version_follows_its_content(tmp_path):
    write(
        tmp_path, {"t/system-prompt.md": "A\nB", "t/clients/Acme/agent.yaml": "labels: [no, 007]"}
    )
    store = FolderPrompts(tmp_path, cache_seconds=0)
    first = store.get("t", client="ACME")
    assert (first.text, list(first.labels)) == ("A\nB", ["no", "007"])
    write(tmp_path, {"t/system-prompt.md": "\ufeffA\r\nB\r\n"})
    assert store.get("t", client="acme") == first
    write(tmp_path, {"t/system-prompt.md": "C"})
    edited = store.get("t", client="acme")
    assert (edited.text, edited.version_label != first.version_label) == ("C", True)
    write(tmp_path, {"t/agent.yaml": "labels: [unclosed"})
    assert store.get("t", client="acme") == edited


def test_no_name_or_link_reaches_outside_the_folder(tmp_path):
    write(tmp_path, {"root/t/system-prompt.md": "In", "out/system-prompt.md": "Out"})
    write(tmp_path, {"root/file/agent.yaml": "prompt_file: ../../out/system-prompt.md"})
    (tmp_path / "root/link").symlink_to(tmp_path / "out")
    store = FolderPrompts(tmp_path / "root")
    assert [store.get(key) for key in ("../out", str(tmp_path / "out"), "..", "")] == [None] * 4
    assert store.get("t", client="../../../out").text == "In"
    for key in ("link", "file"):
        with pytest.raises(PromptError, match="outside"):
            store.get(key)


def test_a_key_with_a_stray_space_is_refused_since_no_agent_would_find_it():
    with pytest.raises(PromptError, match="A key is a name"):
        SqlPrompts("sqlite://").save(f"{KEY} ", "Text")


def test_erased_prompts_are_gone_from_the_file(tmp_path):
    def as_most_builds_of_sqlite(connection, _):
        connection.execute("PRAGMA secure_delete = OFF")

    sa.event.listen(sa.Engine, "connect", as_most_builds_of_sqlite, once=True)
    store = SqlPrompts(f"sqlite:///{tmp_path / 'p.db'}")
    store.save(KEY, "Their wording. " * 2000, client="acme")
    store.erase(client="acme")
    assert b"Their wording" not in (tmp_path / "p.db").read_bytes()
