"""Typed triage of many tickets. Run it with: python samples/triage.py [MODEL]

With no model given or set in COQUINA_MODEL, a scripted one stands in.
"""

import os
import sys
from typing import Annotated, Literal

from pydantic import BaseModel

from coquina import BatchAgent
from coquina.testing import ScriptedModel
from coquina_privacy import Private


class Ticket(BaseModel):
    customer: Annotated[str, Private("PERSON")]
    body: str


class Verdict(BaseModel):
    label: Literal["billing", "technical", "other"]
    reason: str


class Triage(BatchAgent[Ticket, Verdict]):
    key = "ticket.triage"
    fallback_prompt = "Sort each support ticket. In the reason, say who wants what."

    def on_failure(self, item: Ticket) -> Verdict:
        return Verdict(label="other", reason="not classified")


TICKETS = [
    Ticket(customer="Dana Whitlock", body="I was charged twice. Write to dana@example.com."),
    Ticket(customer="Emeka Obuya", body="The app crashes when I open my orders."),
    Ticket(customer="Lise Aubert", body="Do you have a shop in Lyon?"),
]


def stand_in(ticket: dict[str, str]) -> Verdict:
    print("The model sees:", ticket)
    body = ticket["body"]
    label = "billing" if "charged" in body else "technical" if "crash" in body else "other"
    return Verdict(label=label, reason=f"{ticket['customer']} wrote: {body}")


if __name__ == "__main__":
    spec = sys.argv[1] if sys.argv[1:] else os.environ.get("COQUINA_MODEL")
    for outcome in Triage(spec or ScriptedModel.for_items(stand_in)).run_sync(TICKETS):
        print(outcome.value if outcome else f"failed: {outcome.failure}")
