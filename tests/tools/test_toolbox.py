"""What tools return and raise, and what becomes of it."""

import asyncio
import pickle
import sqlite3
from collections import deque, namedtuple
from collections.abc import Awaitable
from contextlib import closing
from dataclasses import dataclass, make_dataclass
from itertools import count
from typing import Annotated

import pytest
from pydantic import TypeAdapter

from coquina.listeners import on_tool
from coquina.testing import ScriptedModel, calling
from coquina.tools import tool
from coquina_privacy import Private
from support import Writer

CODE = "blue table"


@dataclass
class Account:
    code: Annotated[str, Private("ACCOUNT")]


def run(*functions, **options):
    tools = [tool(function, name=f"t{n}") for n, function in enumerate(functions)]
    model = ScriptedModel(calling(*((each.name, {}) for each in tools)), "Done.")
    outcome = Writer(model, tools=tools, **options).run_sync("Hello.")
    return outcome, [m.text for m in model.requests[-1].messages if m.role == "tool"]


def accounts():
    yield Account(CODE)


async def accounts_async():
    yield Account(CODE)


@pytest.mark.parametrize(
    "function",
    [accounts, accounts_async, lambda: [accounts()], lambda: {1: Account(CODE)}.values()],
)
def test_private_fields_are_masked_in_any_iterable(function):
    assert '{"code":"[ACCOUNT_1]"}' in run(function)[1][0]


def test_a_generator_is_part_of_the_call():
    def broken():
        yield 1
        raise ValueError("gone")

    outcome, sent = run(accounts, broken, lambda: count())
    assert pickle.loads(pickle.dumps(outcome)).tool_calls[0].result == [Account(CODE)]
    assert sent[1] == "ValueError: gone"
    assert "Ask for less" in sent[2]


def test_rows_and_frames_keep_their_column_names():
    pandas = pytest.importorskip("pandas")

    def rows():
        with closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            yield from database.execute("select 'x7kq2m' as password")

    named = namedtuple("Row", "password")("x7kq2m")
    for function in (rows, lambda: [named], lambda: pandas.DataFrame([named])):
        assert run(function)[1] == ['[{"password":"[SECRET_1]"}]']
    page = make_dataclass("Page", ["rows"])
    _, sent = run(lambda: page([named]), lambda: page({named}), lambda: page(deque([named])))
    assert sent == ['{"rows":[{"password":"[SECRET_1]"}]}'] * 3


def test_odd_results_do_not_fail_the_run():
    utf16 = "Dana Whitlock".encode("utf-16-le")
    outcome, sent = run(lambda: b"\xff", lambda: utf16, lambda: ["\ud800"], lambda: "字" * 200_000)
    assert outcome.ok
    assert sent[:3] == ["(binary data)", "(binary data)", '["?"]']
    assert sent[3].count("字") > 99_000


def test_what_one_result_declares_is_hidden_in_the_others():
    _, sent = run(lambda: f"{CODE} x7kq2m", lambda: Account(CODE), lambda: {"password": "x7kq2m"})
    assert sent[0] == "[ACCOUNT_1] [SECRET_1]"


def test_an_error_quotes_no_half_of_a_value():
    text = "please do write to dana@example.com or to our dear Dana Whitlock at the home office"
    (sent,) = run(lambda: TypeAdapter(int).validate_python(text))[1]
    assert "int_parsing" in sent
    assert "lock" not in sent


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit])
def test_a_tool_or_listener_cannot_stop_the_run(error):
    def plain(*_):
        raise error

    async def waiting():
        raise error

    outcome, _ = run(lambda: plain(), waiting, listeners=[on_tool(plain)])
    assert outcome.ok
    assert [call.status for call in outcome.tool_calls] == ["error", "error"]


def test_an_interrupt_in_a_tool_reaches_the_caller():
    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(stop)
    with pytest.raises(KeyboardInterrupt):
        list(Writer(ScriptedModel(calling(("stop", {}))), tools=[stop]).stream_sync("Hello."))
    assert run(lambda: 1)[0].ok


def test_local_types_and_callable_objects_describe_a_tool():
    @dataclass
    class Point:
        x: int

    def move(to: "Point") -> bool:
        return isinstance(to, Point)

    class Lookup:
        def __call__(self) -> None:
            """Look it up."""

    model = ScriptedModel(calling(("move", {"to": {"x": 1}})), "Done.")
    assert Writer(model, tools=[move, Lookup()]).run_sync("Go.").tool_calls[0].result is True
    assert model.requests[0].tools[1].description == "Look it up."


def test_a_private_result_is_masked_if_it_is_json_or_comes_later():
    def record() -> Annotated[str, Private("ACCOUNT")]:
        return '{"plan": "old lamp"}'

    def later() -> Awaitable[dict[str, Annotated[str, Private("ACCOUNT")]]]:
        return asyncio.sleep(0, {"plan": CODE})

    assert run(record, later)[1] == ["[ACCOUNT_1]", '{"plan":"[ACCOUNT_2]"}']


def test_json_text_keeps_its_numbers_as_spelt_unless_they_are_private():
    text = '{"version":1.10,"sums":[0.123456789012345678901,1E3,1e999,2.5]}'
    assert run(lambda: text)[1] == [text]
    private = '{"a":12.50,"card":4111111111111111.00}'
    _, sent = run(lambda: Account("12.50"), lambda: private)
    assert sent[1] == '{"a":"[ACCOUNT_1]","card":"[CARD_1]"}'
