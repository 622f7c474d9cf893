"""OpenAI's Batch API: half the price, with answers within a day."""

from coquina.models.batch_api.model import BatchApiModel

__all__ = ["BatchApiModel"]
