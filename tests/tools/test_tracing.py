import subprocess
import sys

from opentelemetry import trace

from coquina import Classifier
from coquina.models import ModelError
from coquina.testing import ScriptedModel, calling
from support import LABELS, Writer


def test_spans_nest_under_the_genai_names_and_hold_no_content(spans, measurements):
    def look(who: str):
        Writer(ScriptedModel(ModelError("refused", "No."))).run_sync(who)
        raise KeyError(who)

    model = ScriptedModel(calling(("look", {"who": "[PERSON_1]"})), "Secret answer.")
    with trace.get_tracer("test").start_as_current_span("request"):
        Writer(model, tools=[look]).run_sync("Dana Whitlock", client="acme", user="dana-77")
    names = {span.context.span_id: span.name for span in spans()}
    tree = [(s.name, names[s.parent.span_id], s.attributes.get("error.type")) for s in spans()[:-1]]
    agent = "invoke_agent test.agent"
    assert tree == [
        ("chat scripted", agent, None),
        ("chat scripted", agent, "refused"),
        (agent, "execute_tool look", "refused"),
        ("execute_tool look", agent, "KeyError"),
        ("chat scripted", agent, None),
        (agent, "request", None),
    ]
    assert spans()[4].attributes["gen_ai.usage.output_tokens"] > 0
    recorded = "".join(span.to_json() for span in spans()) + measurements().to_json()
    assert "gen_ai.client.token.usage" in recorded
    assert not any(word in recorded.lower() for word in ("dana", "person_1", "secret"))


def test_a_users_fingerprint_is_stable_and_differs_between_clients(spans):
    classifier = Classifier(LABELS, ScriptedModel.for_items(lambda text: "other"))
    for client in ("acme", "acme", "globex"):
        classifier.run_sync(["Hello"], client=client, user="dana")
    first, second, third = (s.attributes["user.hash"] for s in spans() if not s.parent)
    assert first == second != third


def test_with_no_sdk_opentelemetry_is_not_even_imported():
    program = (
        "import sys; from coquina import Classifier; from coquina.testing import ScriptedModel;"
        "Classifier(['a', 'b'], ScriptedModel.for_items(lambda t: 'a')).run_sync('x'.split());"
        "sys.exit('opentelemetry' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
