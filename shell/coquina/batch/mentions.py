"""The personal values that a stored record must be indexed under, so that `forget` finds it."""

from functools import cached_property
from typing import Any

from coquina.loop.context import RunContext
from coquina.loop.items import content_of
from coquina.loop.questions import Question


class Mentions:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._indexer = context.masker.without_exceptions()

    def of(self, question: Question, data: Any) -> list[str]:
        """`data` is what is stored of the answer."""
        if self._indexer is self._context.masker:
            return [value for _, value in question.session.values()]
        # What went unmasked is in the entry or its key, so `forget` must know of it too.
        session = self._indexer.session()
        session.declare(question.item, self._context.item_type)
        session.mask_data(content_of(question.plain))
        session.mask_data(data)
        return [value for _, value in session.values()] + self._in_instructions

    @cached_property
    def _in_instructions(self) -> list[str]:
        session = self._indexer.session()
        session.mask(self._context.instructions)
        return [value for _, value in session.values()]
