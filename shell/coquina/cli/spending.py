"""How commands speak of money."""

from collections.abc import Sequence

from coquina.cost import Charge
from coquina.cost.prices import dollars


def cost_in_words(charges: Sequence[Charge]) -> str:
    """An unknown price is said to be unknown, so that it never reads as free."""
    known = [charge.cost for charge in charges if charge.cost is not None]
    unpriced = ", ".join(sorted({charge.model for charge in charges if charge.cost is None}))
    if not unpriced:
        return dollars(sum(known))
    if not known:
        return f"unknown (no price for {unpriced})"
    return f"{dollars(sum(known))}, plus an unknown amount (no price for {unpriced})"
