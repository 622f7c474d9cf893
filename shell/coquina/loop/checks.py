"""Runs guardrails: checks on what goes in and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from coquina.errors import Failure, FailureKind
from coquina_privacy import Session


@dataclass(frozen=True)
class Block:
    """Fail the item as `blocked`."""

    reason: str


@dataclass(frozen=True)
class Rewrite:
    """Go on with this text or result instead."""

    value: Any = field(repr=False)


@dataclass(frozen=True)
class AskAgain:
    """Tell the model what is wrong with its answer. Where it cannot be asked, this blocks."""

    reason: str


Check = Callable[[Any], Block | Rewrite | AskAgain | None]


@dataclass(frozen=True, repr=False)
class Checked:
    """The value after any rewriting, or what stopped it, with the reason masked."""

    value: Any
    objection: Block | AskAgain | None = None

    @property
    def failure(self) -> Failure | None:
        if self.objection is None:
            return None
        return Failure(FailureKind.BLOCKED, f"A guardrail objected: {self.objection.reason}")


def checked(
    checks: Sequence[Check], value: Any, session: Session, *, unseen: Any = None
) -> Checked:
    """A check that cannot be run blocks, so that a fault never lets anything through.

    `unseen` is the input, which the session has yet to meet.
    """
    try:
        for check in checks:
            verdict: object = check(value)
            if verdict is not None and unseen is not None:
                # A rewrite or a reason may hold a value without the words that gave it away.
                session.notice(unseen)
                unseen = None
            if isinstance(verdict, Rewrite):
                value = verdict.value
            elif isinstance(verdict, Block | AskAgain):
                return Checked(None, type(verdict)(session.mask(verdict.reason)))
            elif verdict is not None:
                return Checked(None, Block("a check must return None, Block, Rewrite or AskAgain."))
    except Exception as error:
        return Checked(None, Block(f"a check raised {type(error).__name__}."))
    return Checked(value)
