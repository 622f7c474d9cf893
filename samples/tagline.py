"""The smallest agent. Run it with: python samples/tagline.py [MODEL]

With no model given or set in COQUINA_MODEL, a scripted one stands in.
"""

import os
import sys

from coquina import Agent
from coquina.testing import ScriptedModel


class Tagline(Agent[str, str]):
    key = "quickstart.tagline"
    fallback_prompt = "Write one short product tagline."

    def shape_input(self, item: str) -> str:
        return f"Product: {item}"

    def on_failure(self, item: str) -> str:
        return "(no tagline)"


if __name__ == "__main__":
    spec = sys.argv[1] if sys.argv[1:] else os.environ.get("COQUINA_MODEL")
    outcome = Tagline(spec or ScriptedModel("Every key a cat can love.")).run_sync(
        "a keyboard for cats"
    )
    print(f"{outcome.model}: {outcome.value}")
    if not outcome:
        sys.exit(str(outcome.failure))
