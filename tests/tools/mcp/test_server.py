import asyncio
import gc
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from coquina.errors import ConfigurationError
from coquina.models import Reply, ToolCall
from coquina.testing import ScriptedModel
from coquina.tools import ToolError
from coquina.tools.mcp import McpServer
from tools.mcp.support import (
    EMAIL,
    QUESTION,
    SHOP,
    Helper,
    Shop,
    calling,
    eventually,
    is_running,
    use,
)

pytest.importorskip("mcp")

remote = pytest.mark.parametrize("shop", ["http", "http-legacy", "sse"], indirect=True)
over_http = pytest.mark.parametrize("shop", ["http"], indirect=True)


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """Each with one trusted server object, since starting a program is the slow part."""
    running = {}

    def shop_for(transport):
        if transport not in running:
            shop = running[transport] = Shop(transport, tmp_path_factory.mktemp("shop"))
            shop.start()
            shop.trusted = shop.server(**({} if transport == "stdio" else {"trusted": True}))
        return running[transport]

    yield shop_for
    for shop in running.values():
        shop.__exit__()


@pytest.fixture(params=["stdio", "http", "http-legacy", "sse"])
def shop(request, shops):
    return shops(request.param)


def test_a_trusted_server_gets_real_values_and_nothing_else_does(shop, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    shop.trusted.close()
    model = calling("orders", email="[EMAIL_1]")
    outcome = Helper(model, tools=[shop.trusted]).run_sync(QUESTION)
    assert outcome.tool_calls[0].result == {"customer": EMAIL, "item": "kettle"}
    assert model.requests[1].messages[-1].text == '{"customer":"[EMAIL_1]","item":"kettle"}'
    for protocol in (False, True):
        failed = use(shop.trusted, "fail", email="[EMAIL_1]", protocol=protocol)
        assert failed.status == "error"
        assert f"No account for {EMAIL} under key ***" in failed.error
    seen = caplog.text + "".join(capfd.readouterr()) + repr(shop.trusted)
    assert not [word for word in (EMAIL, "kettle", "s3cret") if word in seen]


@remote
def test_a_remote_server_gets_pseudonyms_and_the_headers(shop):
    assert use(shop.server(), "orders", email="[EMAIL_1]").ok
    assert shop.noted("calls")[-1] == "[EMAIL_1]"
    assert shop.noted("http")[-1] == "s3cret-header"


def test_nothing_is_offered_to_a_server(shop):
    assert use(shop.trusted, "shop_pid").ok
    requests = str(shop.noted("requests"))
    assert "apabilities" in requests
    assert not [word for word in ("sampling", "roots", "elicitation") if word in requests]


def test_a_picture_becomes_a_note(shop):
    assert use(shop.trusted, "picture").result == "(Content of type image/png was left out.)"


def test_a_cancelled_run_cancels_its_call(shop):
    async def cancel():
        agent = Helper(calling("wait"), tools=[shop.trusted])
        run = asyncio.create_task(agent.run(QUESTION))
        await asyncio.to_thread(eventually, lambda: "'wait'" in str(shop.noted("requests")))
        run.cancel()
        await asyncio.wait([run])

    asyncio.run(cancel())
    assert eventually(lambda: shop.noted("cancelled"))
    assert use(shop.trusted, "shop_pid").ok


def test_closing_ends_a_call_under_way(shop):
    def waits():
        return str(shop.noted("requests")).count("'wait'")

    before = waits()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(use, shop.trusted, "wait")
        assert eventually(lambda: waits() > before)
        shop.trusted.close()
        assert "may have taken effect" in call.result(5).error


def test_the_list_is_kept_until_the_server_changes_it(shop):
    def names():
        return [tool.name for tool in asyncio.run(shop.trusted.tools())]

    assert "added" not in names()
    listings = str(shop.noted("requests")).count("tools/list")
    assert use(shop.trusted, "shop_pid").ok
    assert str(shop.noted("requests")).count("tools/list") == listings
    assert use(shop.trusted, "grow").result == "grown"
    assert eventually(lambda: "added" in names())


def test_a_call_after_an_idle_restart_reconnects(shop):
    before = use(shop.trusted, "shop_pid").result

    def restart_then_call(request):
        shop.restart()
        return Reply((ToolCall("1", "shop_pid", "{}"),))

    agent = Helper(ScriptedModel(restart_then_call, "Done."), tools=[shop.trusted])
    assert agent.run_sync(QUESTION).tool_calls[0].result == shop.noted("starts")[-1] != before


def test_a_call_that_is_cut_off_is_an_error_and_is_not_repeated(shop):
    assert "may have taken effect" in use(shop.trusted, "crash").error
    shop.restart()
    assert use(shop.trusted, "shop_pid").ok
    assert shop.noted("calls").count("crash") == 1


@remote
def test_a_refused_key_fails_the_run_and_is_not_shown(shop):
    outcome = Helper(calling("orders"), tools=[shop.server("wrong-key")]).run_sync(QUESTION)
    assert str(outcome.failure) == (
        f"unavailable: The MCP server http://127.0.0.1:{shop.port} cannot be reached: HTTP 401."
    )


@pytest.mark.parametrize("shop", ["http-legacy", "sse"], indirect=True)
def test_a_redirect_to_another_origin_is_not_followed(shop, shops):
    other, server = shops("http"), shop.server("moved-key", trusted=True)
    tool = asyncio.run(server.tools())[0]
    (shop.folder / "redirect").write_text(f"http://127.0.0.1:{other.port}/mcp")
    try:
        with pytest.raises(ToolError, match="redirects to another origin"):
            asyncio.run(tool.run({"email": EMAIL}, None))
    finally:
        (shop.folder / "redirect").unlink()
    assert "moved-key" not in other.noted("http")


@over_http
def test_only_prefix_approval_and_timeout(shop):
    server = shop.server(only=["orders", "shop.pid"], prefix="eu", approval=["orders"], timeout=5)
    found = [(tool.name, tool.approval, tool.timeout) for tool in asyncio.run(server.tools())]
    assert found == [("eu_orders", True, 5), ("eu_shop_pid", False, 5)]
    with pytest.raises(ConfigurationError, match="approv"):
        Helper(calling("orders"), tools=[server])


@over_http
@pytest.mark.parametrize("option", ["only", "approval"])
def test_an_unknown_name_is_a_mistake(shop, option):
    with pytest.raises(ConfigurationError, match=rf"`{option}` names order, .* It has: orders"):
        asyncio.run(shop.server(**{option: ["order"]}).tools())


def test_one_program_serves_every_loop_and_thread_until_it_is_closed(tmp_path):
    def in_own_loop(_):
        run = Helper(calling("shop_pid"), tools=[server]).run(QUESTION)
        return asyncio.run(run).tool_calls[0].result

    def blocking_hook(request):
        return str(use(server, "shop_pid").result)

    shop = Shop("stdio", tmp_path)
    with shop.server() as server, ThreadPoolExecutor(4) as pool:
        (pid,) = set(pool.map(in_own_loop, range(8)))
        assert Helper(ScriptedModel(blocking_hook)).run_sync("Hello").value == str(pid)
    assert shop.noted("starts") == [pid]
    assert not is_running(pid)


def test_a_forgotten_server_leaves_no_program(tmp_path):
    server = McpServer.stdio(sys.executable, SHOP, "stdio", tmp_path)
    asyncio.run(server.tools())
    (pid,) = Shop("stdio", tmp_path).noted("starts")
    del server
    assert eventually(lambda: (gc.collect(), not is_running(pid))[1])


async def test_pages_are_joined_and_an_endless_list_is_an_error():
    pager = SHOP.with_name("pager.py")
    async with McpServer.stdio(sys.executable, pager, "3") as server:
        assert [tool.name for tool in await server.tools()] == ["tool1", "tool2", "tool3"]
    async with McpServer.stdio(sys.executable, pager, "inf") as server:
        outcome = await Helper(calling("tool1"), tools=[server]).run(QUESTION)
    assert "its list never ends" in outcome.failure.message


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["no-such-program --key s3cret"], "no-such-program cannot be reached: FileNotFoundError"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], "no answer came in 0.5 s"),
        ([sys.executable, "-c", "pass"], "it closed the connection"),
    ],
)
def test_a_program_that_does_not_answer_fails_the_run(command, reason):
    server = McpServer.stdio(*command, connect_timeout=0.5)
    failure = Helper(calling("orders"), tools=[server]).run_sync(QUESTION).failure
    assert failure.kind == "unavailable"
    assert reason in failure.message


TRACED = """
import asyncio, sys
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider, export, sampling
from tools.mcp.support import *

provider = TracerProvider(sampler=sampling.ALWAYS_ON)
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
context.attach(baggage.set_baggage("user", "erin-marsh"))
server = Shop("stdio", Path(sys.argv[1])).server()
assert use(server, "orders", email="[EMAIL_1]").ok
assert EMAIL in use(server, "fail", email="[EMAIL_1]", protocol=True).error
"""


def test_spans_hold_nothing_private_and_exit_is_clean(tmp_path):
    command = [sys.executable, "-c", TRACED, tmp_path]
    ended = subprocess.run(command, cwd=SHOP.parents[2], capture_output=True, text=True, timeout=60)
    shop = Shop("stdio", tmp_path)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert "execute_tool" in ended.stdout
    assert not [word for word in (EMAIL, "kettle", "s3cret") if word in ended.stdout]
    assert "erin-marsh" not in str(shop.noted("requests"))
    assert not is_running(shop.noted("starts")[0])


def test_text_that_cannot_be_sent_does_not_end_the_connection(tmp_path):
    with Shop("stdio", tmp_path) as shop:
        server = shop.server()
        assert use(server, "fail", email="\ud83d").status == "invalid"
        assert use(server, "shop_pid").result == shop.noted("starts")[0]
