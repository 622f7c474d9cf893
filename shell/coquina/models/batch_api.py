"""OpenAI's Batch API: half the price, with answers within a day."""

from coquina.batch.deferred import BatchApiModel

__all__ = ["BatchApiModel"]
