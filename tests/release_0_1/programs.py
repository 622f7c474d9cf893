"""A user's programs and commands: run once by release 0.1.0 to store state, and again by the tests.

The state holds this module's name, its classes' names and these texts, so change none of them.
"""

import shlex
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from coquina import (
    Agent,
    BatchAgent,
    Classifier,
    Conversations,
    Failure,
    FailureKind,
    Journal,
    Outcome,
    Usage,
)
from coquina.cost import Charge
from coquina.models import (
    FallbackModel,
    GoogleModel,
    Message,
    OllamaModel,
    OpenAIModel,
    Reply,
    Text,
    ToolCall,
)
from coquina.models.batch_api import BatchApiModel
from coquina.teams import Gate, Judgement, Runs, Sequential, Step, StepResult, TeamOutcome
from coquina.testing import ScriptedModel
from coquina_privacy import Vault
from coquina_prompts import Prompt
from release_0_1.surroundings import SHARED
from support import python

LABELS = ["billing", "technical", "other"]
TEXTS = ["billing error for Dana Whitlock, dana@example.com", "technical fault in Zürich's app"]
EXAMPLES = [("I paid twice", "billing"), ("It will not start", "technical")]
WHOSE = {"client": "acme", "user": "u17", "conversation": "monday"}
TOPICS = {
    "billing": ["the invoice", "my refund", "a double charge", "the monthly fee"],
    "technical": ["a crash", "the blank screen", "an error message", "the slow app"],
    "other": ["a job opening", "your office hours", "a press enquiry", "your charity work"],
}

SIM = "--labels billing,technical,other --model openai:gpt-4o"
CLASSIFY = {
    "one client": f"classify in.csv --column text {SIM} --client acme",
    "mixed clients": f"classify in.csv --column text {SIM} --client-column account",
    "several labels": f"classify in.csv --column text {SIM} --client initech --multi",
    "stored prompt": "classify in.csv --column text --key triage --client umbrella",
}
ON_LOCAL = "classify in.csv --column text --labels billing,technical,other --model local"
BY_BATCH = f"classify batch.csv {SIM} --client stark --batch-api --budget 0.0005"
WITH_OCR = f"classify page.png {SIM} --client wayne --ocr azure -o -"


def coquina(line, **options):
    return python(Path(__file__).with_name("surroundings.py"), *shlex.split(line), **options)


def open_vault():
    return Vault("sqlite:///home/coquina.db", key=bytes.fromhex(Path("home/key").read_text()))


def at_provider(name="gpt-4o"):
    return OpenAIModel(name, base_url=f"{SHARED}/v1", api_key="shared-key")


class Verdict(BaseModel):
    """What a ticket is about."""

    label: Literal["billing", "technical", "other"]
    reason: str


class Triage(BatchAgent[str, Verdict]):
    fallback_prompt = "Sort each ticket."

    def on_failure(self, item):
        return None


class Judge(Agent[str, Verdict]):
    fallback_prompt = "Sort the ticket."

    def on_failure(self, item):
        return None


class Writer(Agent[str, str]):
    fallback_prompt = "Write the reply."

    def on_failure(self, item):
        return None


class HouseModel:
    """It states no endpoint, so the journal knows it by the name of its class."""

    name = "house"

    def __init__(self, inner):
        self.complete = inner.complete


def journalled_jobs(vault, models):
    """By name, a function that runs one job. The scripted models are added to `models`."""
    journal = Journal(vault)

    def noted(model):
        models.append(model)
        return model

    def packs(answer):
        return noted(ScriptedModel.for_items(answer))

    def first_words():
        return packs(lambda text: text.split()[0])

    def verdict(text):
        return {"label": text.split()[0], "reason": text}

    def classify(model, labels=LABELS, texts=TEXTS, client="acme", **options):
        return Classifier(labels, model, journal=journal, **options).run_sync(texts, client=client)

    def one_by_one(kind, reply):
        model = noted(ScriptedModel(lambda request: reply(request.messages[-1].text)))
        agent = kind(model, journal=journal)
        return [agent.run_sync(text, client="acme") for text in TEXTS]

    described = {label: f"About {label} matters" for label in LABELS}
    return {
        "one label": lambda: classify(first_words()),
        "no client": lambda: classify(first_words(), client=None),
        "lone items": lambda: [
            classify(first_words(), texts=[text], client="solo")[0] for text in TEXTS
        ],
        "examples": lambda: classify(
            first_words(), described, examples=EXAMPLES, instructions="Be strict.", temperature=0
        ),
        "several labels": lambda: classify(
            packs(lambda text: [text.split()[0], "other"]), multi=True, examples=EXAMPLES
        ),
        "batch agent": lambda: Triage(packs(verdict), journal=journal).run_sync(TEXTS),
        "typed agent": lambda: one_by_one(Judge, verdict),
        "text agent": lambda: one_by_one(Writer, lambda text: f"Re: {text}"),
        "own model": lambda: classify(HouseModel(first_words())),
        "own chain": lambda: classify(FallbackModel(HouseModel(first_words()), first_words())),
        "openai": lambda: classify(at_provider("small")),
        "ollama": lambda: classify(OllamaModel("smol", base_url=SHARED)),
        "google": lambda: classify(GoogleModel("gem", base_url=f"{SHARED}/v1", api_key="key")),
        "chain": lambda: classify(FallbackModel(at_provider("first"), at_provider("second"))),
    }


def cascade(vault, texts):
    model = ScriptedModel.for_items(topic_of)
    classifier = Classifier(LABELS, model, cascade=0.9, journal=Journal(vault))
    return classifier.run_sync(texts, client="cascade")


def topic_of(text):
    return next(label for label, topics in TOPICS.items() if any(t in text for t in topics))


def checking_packs(vault, model):
    return Classifier(LABELS, model, journal=Journal(vault), instructions="Check the packs.")


def by_batch(vault):
    model = BatchApiModel(at_provider(), vault, client="oscorp", gather_seconds=0.05)
    return Classifier(LABELS, model, journal=Journal(vault)).run_sync(TEXTS, client="oscorp")


def find_order(email: str) -> str:
    """Find a customer's last order."""
    return f"Order 7 of {email} is late."


def helper(vault, model):
    return Writer(model, tools=[find_order], conversations=Conversations(vault))


class Urgency(Enum):
    HIGH = "high"


@dataclass
class Claim:
    verdict: Verdict
    amount: Decimal
    due: date
    urgency: Urgency


def evidence(_):
    """A run stores each of these under its class's module and name, Coquina's own included."""
    failure, usage = Failure(FailureKind.TIMEOUT, "No reply."), Usage(12, 3)
    verdict = Verdict(label="billing", reason="Twice")
    return {
        "claim": Claim(verdict, Decimal("19.90"), date(2030, 2, 1), Urgency.HIGH),
        "plain": ({1: b"\x00"}, {"a"}),
        "outcomes": [Outcome(verdict, usage=usage), Outcome(None, failure=failure)],
        "team": TeamOutcome("Done", run_id="r", steps=(StepResult("check", output=True),)),
        "judgement": Judgement(False, "Too long."),
        "charge": Charge("r", datetime(2030, 1, 1, tzinfo=UTC), "acme", "gpt-4o", 1, usage, 0.5),
        "prompt": Prompt("triage", "Sort it."),
        "reply": Reply((Text("Hello"), ToolCall("c1", "find_order", "{}")), usage=usage),
        "message": Message("user", "Hello"),
    }


def refund_team(vault, drafter, finish):
    draft = Step(Writer(drafter, tools=[find_order]), name="draft")
    last = Step(finish, name="finish", input=lambda state: state)
    return Sequential(draft, evidence, Gate("check"), last, runs=Runs(vault))
