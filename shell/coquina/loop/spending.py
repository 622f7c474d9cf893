"""Puts a run's calls under its meter and its budget."""

from collections.abc import Callable

from coquina.cost import Budget, Meter
from coquina.models import LocalModel, Model
from coquina.models.specs import AnyModel


def as_budget(budget: Budget | float) -> Budget:
    """A number is the ceiling of one run; only a `Budget` spans several."""
    return budget if isinstance(budget, Budget) else Budget(budget)


def spending_wrappers(
    model: AnyModel, client: str | None, meter: Meter | None, budgets: tuple[Budget, ...]
) -> tuple[Callable[[Model], Model], ...]:
    if isinstance(model, LocalModel):
        return ()
    metered = () if meter is None else (meter.wrapper(model, client),)
    return (*metered, *(budget.wrapper(model) for budget in budgets))
