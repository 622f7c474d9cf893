"""Servers that drop part of a prompt and answer anyway."""

import pytest

from coquina.models import Message, ModelError, Request
from models.wire import Say, ask, failure_of, model_of

LONG = "word " * 6000
ways_to_ollama = pytest.mark.parametrize("kind", ["ollama", "openai", "anthropic"])


@ways_to_ollama
def test_a_full_window_is_an_overflow(kind, server):
    model, server.window = model_of(kind, server), 700
    server.reply = Say(read=699, as_ollama=True)
    assert [ask(model).text, ask(model).text] == ["Hi.", "Hi."]
    assert (model.context_window, server.lookups) == (700, 1)
    server.reply = Say(read=700, as_ollama=True)
    assert failure_of(model).kind == "too_long"
    server.window = 1400
    assert ask(model).text == "Hi."


@ways_to_ollama
async def test_a_dropped_turn_is_an_overflow(kind, server):
    server.window, server.reply = 700, Say(read=40, as_ollama=True)
    turns = Message("user", "word " * 680), Message("assistant", "?"), Message("user", "Again.")
    with pytest.raises(ModelError, match="too long"):
        await model_of(kind, server).complete(Request(turns))


@ways_to_ollama
def test_a_cut_is_noticed_where_the_window_cannot_be_asked_for(kind, server):
    server.reply = Say(read=4096)
    assert failure_of(model_of(kind, server), LONG).kind == "too_long"


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("read", "text"),
    [(10, LONG), (1000, LONG), (1024, LONG), (4096, "Hello."), (4096, "-" * 90_000)],
    ids=range(5),
)
def test_rough_usage_is_no_alarm(kind, server, read, text):
    server.reply = Say(read=read)
    assert ask(model_of(kind, server), text).text == "Hi."
    assert not server.lookups
