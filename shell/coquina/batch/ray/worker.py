"""A worker's side: one agent, given one batch of rows after another."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from coquina.batch.agent import BatchAgent
from coquina.batch.frames import frame_items, with_results
from coquina.batch.ray.arrow_frame import ArrowFrame
from coquina.batch.ray.turns import taking_turns
from coquina.batch.ray.value_column import ValueColumn
from coquina.batch.stoppages import Stoppages
from coquina.errors import ConfigurationError
from coquina.loop.options import RunOptions
from coquina.loop.shell import Shell

AnyAgent = BatchAgent[Any, Any]
Column = str | Sequence[str] | None


class Worker:
    def __init__(
        self,
        agent: AnyAgent | Callable[[], AnyAgent],
        column: Column,
        options: RunOptions,
        limiter: Any,
    ) -> None:
        self._agent = taking_turns(built(agent), limiter)
        self._column, self._options, self._stoppages = column, options, Stoppages()
        self._values = ValueColumn(self._agent._annotation())

    def __call__(self, batch: pa.Table) -> pa.Table:
        frame = ArrowFrame(batch, self._values)
        items = frame_items(frame, self._column, self._agent._item_type())
        outcomes = self._agent.run_sync(items, stoppages=self._stoppages, **self._options)
        return with_results(frame, self._values.storable(outcomes), self._agent._value_column)


def built(agent: object) -> AnyAgent:
    made = agent() if callable(agent) and not isinstance(agent, Shell) else agent
    if not isinstance(made, BatchAgent):
        raise ConfigurationError(
            f"Expected a BatchAgent, or a function that returns one, not {type(made).__name__}."
        )
    if made._budget is not None:
        raise ConfigurationError(
            "A `budget` cannot be shared between workers, so it would be exceeded. Leave it out."
        )
    return made


def settled_column(agent: AnyAgent, samples: list[pa.Table], column: Column) -> Column:
    """Check the first rows, and choose the text column once, so that batches cannot differ."""
    frame = ArrowFrame(
        pa.concat_tables(samples, promote_options="permissive"), ValueColumn(agent._annotation())
    )
    if column is None and agent._item_type() in (None, str):
        column = frame.obvious_text_column()
    frame_items(frame, column, agent._item_type())
    return column
