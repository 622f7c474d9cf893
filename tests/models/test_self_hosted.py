"""Servers that would give a wrong answer with HTTP 200: cut prompts, and suppressed tools."""

import json

import pytest

from coquina.models import (
    AzureModel,
    GoogleModel,
    OllamaModel,
    OpenAIModel,
    ReplySchema,
)
from coquina.models.protocol import ToolSpec
from coquina_privacy import Masker
from models.turns import Turn
from models.wire import Say, model_of, request
from support import Judge, Writer

ways_to_ollama = pytest.mark.parametrize("kind", ["ollama", "openai", "anthropic"])


def outcome_of(kind, server, text):
    return Writer(model_of(kind, server), masker=Masker.off()).run_sync(text)


@ways_to_ollama
@pytest.mark.parametrize(
    ("window", "read", "text"),
    [
        (4096, 2050, "word " * 9000),
        (None, 2050, "word " * 9000),
        (512, 258, "word " * 600),
        (None, 258, "word " * 600),
        (6000, 3003, "word " * 7000),
        (4096, 1500, "word " * 5000),
        (4096, 2051, "请退还我的钱" * 1200),
        (None, 2051, "请退还我的钱" * 1200),
        (4096, 2050, "1700000000,404,1532\n" * 250),
    ],
    ids=range(9),
)
def test_a_prompt_that_ollama_cut_is_too_long(kind, server, window, read, text):
    server.window, server.reply = window, Say(read=read, as_ollama=True)
    outcome = outcome_of(kind, server, text)
    assert (outcome.ok, outcome.failure.kind) == (False, "too_long")


@ways_to_ollama
@pytest.mark.parametrize(
    ("read", "text"),
    [
        (2050, "The parcel has not come yet. " * 290),
        (3900, "word " * 3800),
        (2100, "नमस्ते दुनिया " * 1000),
    ],
    ids=range(3),
)
def test_a_prompt_that_ollama_read_whole_is_answered(kind, server, read, text):
    server.window, server.reply = 4096, Say(read=read, as_ollama=True)
    assert outcome_of(kind, server, text).value == "Hi."


def test_a_cut_is_noticed_behind_a_gateway_that_hides_ollama(server):
    server.reply = Say(read=2050)
    assert outcome_of("openai", server, "word " * 9000).failure.kind == "too_long"


@pytest.mark.parametrize("kind", ["openai", "responses", "anthropic", "google", "ollama"])
def test_a_typed_agent_can_call_its_tools_where_a_format_would_suppress_them(kind, server):
    def order_state() -> str:
        """Look the order up."""
        return "refunded"

    def like_vllm(seen):
        sent = json.dumps(seen.body)
        if seen.asks_for_a_format:
            return Say({"label": "other", "reason": "made up"})
        if "refunded" not in sent:
            return Turn("", [("order_state", {})])(seen)
        return Say({"label": "billing", "reason": "refunded"} if "technical" in sent else "?")

    server.reply = like_vllm
    outcome = Judge(model_of(kind, server), tools=[order_state]).run_sync("Where is my money?")
    assert (outcome.value.reason, len(outcome.tool_calls)) == ("refunded", 1)


@pytest.mark.parametrize(
    ("make", "url", "keeps_format"),
    [
        (OpenAIModel, None, True),
        (OpenAIModel, "https://eu.api.openai.com/v1", True),
        (OpenAIModel, "https://notapi.openai.com.example/v1", False),
        (AzureModel, "https://desk.openai.azure.com", True),
        (GoogleModel, None, True),
        (OllamaModel, None, False),
    ],
)
def test_hosts_that_take_both_keep_the_strict_format(make, url, keeps_format):
    schema, tool = ReplySchema("answer", {"type": "object"}, True), ToolSpec("find", "", {})
    model = make("m", base_url=url, api_key="k")
    assert ("response_format" in model.body(request(schema=schema, tools=(tool,)))) is keeps_format
    assert "response_format" in model.body(request(schema=schema))
