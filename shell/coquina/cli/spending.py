"""How commands speak of money."""

from collections.abc import Sequence

from coquina.cost import Charge
from coquina.cost.prices import dollars


def cost_in_words(charges: Sequence[Charge]) -> str:
    """An unknown price is said to be unknown, so that it never reads as free."""
    known = [charge.cost for charge in charges if charge.cost is not None]
    reasons = ", ".join(sorted({_why_unknown(c) for c in charges if c.cost is None}))
    if not reasons:
        return dollars(sum(known))
    if not known:
        return f"unknown ({reasons})"
    return f"{dollars(sum(known))}, plus an unknown amount ({reasons})"


def _why_unknown(charge: Charge) -> str:
    lacking = "price for" if charge.usage.total_tokens else "token counts from"
    return f"no {lacking} {charge.model}"
