"""Calling one tool through an agent, to see both the real result and what the model is sent."""

import json
from types import SimpleNamespace

from coquina import Agent
from coquina.models import Reply, ToolCall
from coquina.testing import ScriptedModel


class Assistant(Agent[str, str]):
    key = "test.ready"
    fallback_prompt = "Help."

    def on_failure(self, item):
        return "failed"


def call(tool, *, item="hello", client=None, approve=None, masker=None, **arguments):
    model = ScriptedModel(Reply((ToolCall("1", tool.name, json.dumps(arguments)),)), "done")
    agent = Assistant(model, tools=[tool], approve=approve, masker=masker)
    outcome = agent.run_sync(item, client=client)
    assert outcome.ok, outcome.failure
    [use] = outcome.tool_calls
    sent = model.requests[-1].messages[-1].text
    return SimpleNamespace(status=use.status, result=use.result, error=use.error, sent=sent)
