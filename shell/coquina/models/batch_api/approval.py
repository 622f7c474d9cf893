"""How a budget learns which calls cost money: most only collect, or go on waiting."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from coquina.models.protocol import Request

# Each is shown the requests that a call is about to submit, and may raise `ModelError`.
approvers: ContextVar[tuple[Callable[[Sequence[Request]], None], ...]] = ContextVar(
    "approvers", default=()
)
