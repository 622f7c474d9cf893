"""Runs a `BatchAgent` over a Ray dataset. Ray itself loads on the first call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from coquina.batch.agent import BatchAgent
from coquina.concurrency import run_blocking
from coquina.errors import ConfigurationError
from coquina.loop.definition import definition_of
from coquina.loop.options import RunOptions
from coquina.models import LocalModel

if TYPE_CHECKING:
    from ray.data import Dataset

__all__ = ["run_dataset"]

AgentSource = BatchAgent[Any, Any] | Callable[[], BatchAgent[Any, Any]]

_SAMPLED_ROWS = 500


def run_dataset(
    agent: AgentSource,
    dataset: Dataset,
    column: str | Sequence[str] | None = None,
    *,
    client: str | None = None,
    variables: Mapping[str, object] | None = None,
    workers: int = 2,
    batch_size: int = 2000,
) -> Dataset:
    """Return the dataset with the result columns. It is lazy only if that costs nothing more.

    A lazy dataset runs each time it is consumed, so a chat model with no journal runs here, once.

    `agent` is a `BatchAgent`, or a function that builds one, called here and on each worker.
    An agent with a journal or a database of prompts needs the function. `column` is as in
    `run_frame`. A worker takes `batch_size` rows at a time.
    """
    try:
        import ray.data
    except ImportError:
        raise ConfigurationError("Ray needs an extra: pip install 'coquina[ray]'") from None
    from coquina.batch.ray.limiter import job_limiter
    from coquina.batch.ray.worker import Worker, built, settled_column

    for name, number in (("workers", workers), ("batch_size", batch_size)):
        if not isinstance(number, int) or number < 1:
            raise ConfigurationError(f"`{name}` must be a whole number, at least 1.")
    options = RunOptions(client=client, variables=variables)
    local = built(agent)
    definition = definition_of(local)
    _check_travels(agent, options)
    # A caller's mistake should raise here, not in a worker once the job is under way.
    context = run_blocking(definition.start(options))
    if not isinstance(dataset, ray.data.Dataset):
        raise TypeError(f"Expected a Ray dataset, not a {type(dataset).__name__}.")
    if not ray.is_initialized():
        # Started by us, it would report usage statistics unasked.
        raise ConfigurationError("Ray is not running. Call ray.init first.")
    samples = list(
        dataset.limit(_SAMPLED_ROWS).iter_batches(batch_size=None, batch_format="pyarrow")
    )
    if not samples:
        return dataset
    column = settled_column(local, samples, column)
    # A block is one worker's task, so a large one would leave the others idle.
    labelled: Dataset = dataset.repartition(target_num_rows_per_block=batch_size).map_batches(
        Worker,
        fn_constructor_args=(agent, column, options, job_limiter()),
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=None,
        batch_format="pyarrow",
        # With a whole one each, a worker per core would leave Ray none to read the rows with.
        num_cpus=0.5,
    )
    labelled.context.execution_options.preserve_order = True
    is_free_to_repeat = definition.journal is not None or isinstance(context.model, LocalModel)
    return labelled if is_free_to_repeat else labelled.materialize()


def _check_travels(agent: AgentSource, options: RunOptions) -> None:
    from ray import cloudpickle

    # Ray's own report of what cannot be pickled prints the objects that it meets.
    try:
        cloudpickle.dumps((agent, options))  # type: ignore[no-untyped-call]
    except Exception:
        raise ConfigurationError(
            "The agent or its variables cannot be sent to the workers. Pass a function that "
            "builds the agent, and open its vault, journal and prompt store inside that function."
        ) from None
