import asyncio
import socket
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coquina import RunFailed
from coquina.events import Suggestions, TextDelta, ThinkingDelta
from coquina.guardrails import forbid_keywords
from coquina.models import OpenAIModel, Reply, Text
from coquina.testing import ScriptedModel, calling
from coquina.tools import tool
from support import Judge, Writer

QUESTION = "Dana Whitlock, dana@example.com"
WORDS = ["[PERSON_1]", "[EMAIL_1]", "PERSON_1", "[", "]", " ", "\n", "a", "[PER", "_1", "<", "é"]


class Chunks:
    name = "chunks"

    def __init__(self, chunks):
        self._chunks = chunks

    async def complete(self, request):
        for chunk in self._chunks if request.stream else ():
            request.stream.send(Text(chunk))
        return Reply((Text("".join(self._chunks)),))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(WORDS), max_size=12), st.booleans(), st.randoms())
def test_however_a_reply_is_cut_the_pieces_add_up_to_the_answer(words, thinks, chance):
    text = "<think>about [PERSON_1]</think>" * thinks + "".join(words) + "."
    cuts = sorted(chance.sample(range(len(text) + 1), chance.randint(0, len(text))))
    chunks = [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]
    *events, finished = Writer(Chunks(chunks), retries=0).stream_sync(QUESTION)
    shown = "".join(event.text for event in events if isinstance(event, TextDelta))
    thought = "".join(event.text for event in events if isinstance(event, ThinkingDelta))
    assert finished.outcome == Writer(Chunks(chunks), retries=0).run_sync(QUESTION)
    if finished.outcome:
        assert (shown, thought) == (finished.outcome.value, "about Dana Whitlock" * thinks)


def test_an_invented_pseudonym_is_never_shown():
    shown = []
    with pytest.raises(RunFailed, match="placeholder"):
        shown += Writer(ScriptedModel("Please ask [PERSON_9] today.")).stream_text_sync(QUESTION)
    assert "".join(shown).strip() in ("Please ask", "Please a")


def test_text_that_must_be_checked_or_parsed_waits_for_that():
    check = forbid_keywords(["free"], then="ask_again")
    agent = Writer(ScriptedModel("It is free.", "It costs little."), output_checks=[check])
    assert list(agent.stream_text_sync("Price?")) == ["It costs little."]
    agent = Judge(ScriptedModel({"label": "other", "reason": "[EMAIL_1]"}))
    assert list(agent.stream_text_sync(QUESTION)) == [
        '{"label":"other","reason":"dana@example.com"}'
    ]


def test_suggestions_are_restored_and_billed_and_their_failure_is_not_the_runs():
    model = ScriptedModel("Yes.", {"questions": ["Call [PERSON_1]?", "More?", "Extra?"]})
    *_, suggested, finished = Writer(model).stream_sync(QUESTION, suggestions=2)
    assert suggested == Suggestions(("Call Dana Whitlock?", "More?"))
    alone = Writer(ScriptedModel("Yes.")).run_sync(QUESTION)
    assert finished.outcome.usage.total_tokens > alone.usage.total_tokens
    *_, finished = Writer(ScriptedModel("Yes.", OSError())).stream_sync(QUESTION, suggestions=2)
    assert finished.outcome.value == "Yes."


async def test_closing_a_stream_cancels_its_tools_and_sends_nothing_more():
    ended = asyncio.Event()

    @tool
    async def wait():
        try:
            await asyncio.sleep(60)
        finally:
            ended.set()

    model = ScriptedModel(calling(("wait", {})))
    events = Writer(model, tools=[wait]).stream("Go.")
    assert (await anext(events)).name == "wait"
    await events.aclose()
    assert (ended.is_set(), len(model.requests)) == (True, 1)


def test_a_whole_reply_stands_if_the_connection_then_drops():
    body = 'data: {"choices":[{"delta":{"content":"héllo"},"finish_reason":"stop"}]}\n\n'
    head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: 999\r\n\r\n"
    finished = threading.Event()

    def serve():
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(f"{head}{body}data: [DONE]\n\n".encode())
            finished.wait(60)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        agent = Writer(OpenAIModel("m", base_url=url, api_key="k", timeout=30))
        assert "".join(agent.stream_text_sync("Hello.")) == "héllo"
        finished.set()
