import sqlite3
import threading
import time
import uuid
from contextlib import closing

import pytest

from coquina.errors import ConfigurationError
from coquina.tools.ready import sql
from coquina_privacy import Masker
from tools.ready.support import call

SETUP = """
CREATE TABLE customers (id integer, name text, phone text);
INSERT INTO customers VALUES (1, 'Pat O''Brien', '5550101'), (2, 'Dana Whitlock', '5550102');
CREATE TABLE salaries (id integer, amount integer);
INSERT INTO salaries VALUES (1, 100);
"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture
def url(database_url):
    """On PostgreSQL, a role that may change `customers`, so that grants are not what stops it."""
    if database_url.startswith("sqlite"):
        with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(SETUP)
        yield database_url
        return
    import psycopg

    role = f"role_{uuid.uuid4().hex}"
    with psycopg.connect(database_url, autocommit=True) as admin:
        admin.execute(f"{SETUP} CREATE ROLE {role} LOGIN PASSWORD 'hunter2'")
        admin.execute(f"GRANT ALL ON customers TO {role}")
        yield f"postgresql://{role}:hunter2@{database_url.partition('@')[2]}"
        admin.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_a_restored_value_is_bound_and_rows_are_masked(url):
    about = {"item": "Find Pat O'Brien", "masker": Masker(known={"PERSON": ["Pat O'Brien"]})}
    query = "SELECT * FROM customers WHERE name = $1 AND id < $2 AND phone LIKE '5%';"
    used = call(sql(url), query=query, parameters=["[PERSON_1]", 5], **about)
    assert used.result["rows"] == [{"id": 1, "name": "Pat O'Brien", "phone": "5550101"}]
    assert used.sent == '{"rows":[{"id":1,"name":"[PERSON_1]","phone":"[PHONE_1]"}],"more":false}'
    inline = call(sql(url), query="SELECT 1 FROM customers WHERE name = '[PERSON_1]'", **about)
    assert "parameters" in inline.error
    assert "Brien" not in inline.error


def test_nothing_can_be_changed(url, tmp_path):
    for query in [
        "DELETE FROM customers",
        "UPDATE customers SET id = 5 RETURNING id",
        "SELECT 1; DELETE FROM customers",
        "COMMIT; BEGIN READ WRITE; DELETE FROM customers; COMMIT",
        "WITH gone AS (DELETE FROM customers RETURNING id) SELECT * FROM gone",
        "SELECT * FROM customers FOR UPDATE",
        "SELECT set_config('transaction_read_only', 'off', true)",
        "SELECT * INTO TEMP copied FROM customers",
        "CREATE TEMP TABLE t (a integer)",
        "PRAGMA user_version = 3",
        f"ATTACH '{tmp_path}/made.db' AS other",
        f"VACUUM INTO '{tmp_path}/made.db'",
        f"COPY customers TO '{tmp_path}/made.db'",
    ]:
        assert call(sql(url), query=query).status == "error", query
    assert not (tmp_path / "made.db").exists()
    total = call(sql(url), query="SELECT sum(id) AS total FROM customers")
    assert total.result["rows"] == [{"total": 3}]


def test_the_model_learns_and_reads_only_the_listed_tables(url):
    tool = sql(url, tables=["customers"])
    assert call(tool).sent.splitlines()[1:] == ["customers(id integer, name text, phone text)"]
    for query in [
        "SELECT count(*) FROM customers",
        "SELECT value FROM json_each('{\"a\": 1}')",
        "WITH mine AS (SELECT id FROM customers) SELECT count(*) FROM mine",
    ]:
        assert call(tool, query=query).error == ""
    for query in [
        "SELECT amount FROM salaries",
        "SELECT count(*) FROM SALARIES",
        "SELECT name FROM customers JOIN salaries USING (id)",
        "WITH customers AS (SELECT * FROM salaries) SELECT * FROM customers",
        "SELECT sql FROM sqlite_master",
    ]:
        assert call(tool, query=query).status == "error", query
    assert call(sql(url, tables=["salaries"]), query="SELECT id FROM customers").status == "error"


def test_rows_and_size_are_limited(url):
    used = call(sql(url, max_rows=2), query=ENDLESS.format("i"))
    assert used.result == {"rows": [{"i": 1}, {"i": 2}], "more": True}
    wide = "hex(zeroblob(100000))" if url.startswith("sqlite") else "repeat('x', 200000)"
    assert "Ask for less" in call(sql(url), query=f"SELECT {wide}").error
    blob = "x'00'" if url.startswith("sqlite") else "'a'::bytea"
    assert call(sql(url), query=f"SELECT {blob} AS b").result["rows"] == [{"b": "[binary data]"}]


def test_the_time_limit_stops_the_query(url):
    call(sql(url))
    threads = set(threading.enumerate())
    assert call(sql(url, timeout=0.3), query=ENDLESS.format("count(*)")).status == "timeout"
    time.sleep(0.2)
    if url.startswith("sqlite"):
        assert not [each for each in set(threading.enumerate()) - threads if "work" in each.name]
    else:
        running = "SELECT pid FROM pg_stat_activity WHERE usename = user AND state = 'active'"
        assert len(call(sql(url), query=running).result["rows"]) == 1


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_privileged_role_is_refused_and_no_error_shows_the_password(database_url, url):
    assert "allow_privileged" in call(sql(database_url), query="SELECT 1").error
    assert call(sql(database_url, allow_privileged=True), query="SELECT 1").status == "ok"
    for wrong in (f"{url}_missing", url.replace("hunter2", "hunter2%zz")):
        assert call(sql(wrong)).error == "The database cannot be reached, or refused the login."


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_resetting_the_read_only_flag_changes_nothing(database_url, url):
    import psycopg

    reset = "SELECT set_config('transaction_read_only', NULL, true)"
    with psycopg.connect(database_url, autocommit=True) as admin:
        admin.execute("CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM customers'")
        call(sql(url), query=f"{reset}, wipe()")
        assert admin.execute("SELECT count(*) FROM customers").fetchone() == (2,)
        admin.execute("CREATE SEQUENCE numbers; GRANT ALL ON numbers TO PUBLIC")
        assert call(sql(url), query=f"{reset}, nextval('numbers')").status == "error"
        assert admin.execute("SELECT is_called FROM numbers").fetchone() == (False,)


def test_a_wrong_url_fails_early_and_creates_nothing(tmp_path):
    for url in (f"sqlite:///{tmp_path}/missing.db", "mysql://me:hunter2@127.0.0.1/db"):
        with pytest.raises(ConfigurationError) as raised:
            sql(url)
        assert "hunter2" not in str(raised.value)
    assert not list(tmp_path.iterdir())
