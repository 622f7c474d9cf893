"""Small agents for teams to be made of."""

from typing import Literal

from pydantic import BaseModel

from coquina.models import ModelError
from coquina.testing import ScriptedModel
from support import agent_for

DOWN = ModelError("refused", "No.")


class Claim(BaseModel):
    kind: Literal["refund", "repair"]
    amount: float
    customer: str = ""


def agent(name, *replies, result=str, **members):
    """With no replies it answers `name(input)`. `asked()` lists what its model was sent."""
    model = ScriptedModel(*replies or [lambda request: f"{name}({request.messages[1].text})"])
    made = agent_for(result, key=name, **members)(model)
    made.requests = model.requests
    made.asked = lambda: [request.messages[1].text for request in model.requests]
    return made


def path(outcome):
    return [step.name for step in outcome.steps]
