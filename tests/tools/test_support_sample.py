import json
import logging
import runpy
from pathlib import Path

import pytest

from coquina import Conversations, Meter
from coquina.events import TextDelta
from coquina_privacy import Vault
from models.turns import Turn, in_order
from models.wire import model_of

SAMPLE = Path(__file__).parents[2] / "samples/support/support_agent.py"


@pytest.fixture(scope="module")
def sample():
    pytest.importorskip("mcp")
    loaded = runpy.run_path(str(SAMPLE))
    yield loaded
    loaded["parcels"].close()


@pytest.mark.parametrize("kind", ["openai", "responses", "anthropic"])
def test_the_tools_get_the_name_and_nothing_else_does(
    sample, kind, server, spans, caplog, tmp_path
):
    caplog.set_level(logging.DEBUG)
    customer, key = {"customer": "[PERSON_1]"}, Vault.new_key()
    in_order(
        server,
        Turn(calls=[("find_orders", customer)], thinking="Look [PERSON_1] up."),
        Turn("[PERSON_1] ordered a walnut desk."),
        Turn(calls=[("track_parcel", customer)]),
        Turn("It is on its way to [ADDRESS_1]."),
        Turn("For [PERSON_1]."),
    )
    answers, calls = [], []
    for question in sample["QUESTIONS"]:
        # A new vault object and agent for each turn, as after a restart.
        with Vault(f"sqlite:///{tmp_path / 'v.db'}", key=key) as vault, Meter(vault) as meter:
            agent = sample["Support"](model_of(kind, server), conversations=Conversations(vault))
            whose = {"client": "acme", "user": "dana.whitlock", "conversation": "c"}
            *events, finished = agent.stream_sync(question, meter=meter, **whose)
        answers.append("".join(event.text for event in events if isinstance(event, TextDelta)))
        calls += finished.outcome.tool_calls

    assert answers == [
        "Dana Whitlock ordered a walnut desk.",
        "It is on its way to 14 Elm Grove, Leeds.",
        "For Dana Whitlock.",
    ]
    assert [call.arguments for call in calls] == [{"customer": "Dana Whitlock"}] * 2
    assert calls[0].result[0].product == "a walnut desk"
    assert calls[1].result["status"] == "out for delivery"
    assert "walnut desk" in json.dumps(server.calls[-1].body)
    traces = {
        "requests": json.dumps([seen.body for seen in server.calls]),
        "logs": caplog.text,
        "spans": "".join(span.to_json() for span in spans()),
        "files": "".join(path.read_bytes().decode("latin-1") for path in tmp_path.iterdir()),
    }
    for place, text in traces.items():
        assert text, place
        assert not any(word in text.lower() for word in ("whitlock", "elm grove")), place
    assert "test-key" not in traces["logs"] + traces["spans"]
