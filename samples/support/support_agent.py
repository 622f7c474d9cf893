"""A support agent with a function tool and an MCP tool, in a streamed conversation.

    pip install 'coquina[mcp]'
    python samples/support/support_agent.py openai:NAME

The tools get Dana's real name. The model only ever sees [PERSON_1].
"""

import sys
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel

from coquina import Agent, Conversations
from coquina.tools.mcp import McpServer
from coquina_privacy import Private


class Order(BaseModel):
    customer: Annotated[str, Private("PERSON")]
    product: str


ORDERS = [Order(customer="Dana Whitlock", product="a walnut desk")]
QUESTIONS = ["What did Dana Whitlock order?", "Where is it now?", "And who was that for?"]


def find_orders(customer: str) -> list[Order]:
    """List a customer's orders.

    Args:
        customer: Their full name.
    """
    return [order for order in ORDERS if order.customer == customer]


parcels = McpServer.stdio(sys.executable, str(Path(__file__).with_name("parcels_server.py")))


class Support(Agent[str, str]):
    key = "support.orders"
    fallback_prompt = "You help support staff. Look orders and parcels up; never guess."
    tools = (find_orders, parcels)

    def on_failure(self, item: str) -> str:
        return "Sorry, I cannot look that up just now."


if __name__ == "__main__":
    agent = Support(sys.argv[1] if sys.argv[1:] else None, conversations=Conversations())
    for question in QUESTIONS:
        print(f"> {question}")
        for piece in agent.stream_text_sync(question, client="acme", conversation="demo"):
            print(piece, end="", flush=True)
        print()
