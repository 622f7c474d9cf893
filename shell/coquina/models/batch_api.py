"""OpenAI's Batch API: half the price, with answers within a day."""

from coquina.batch.deferred import BatchApiModel as BatchApiModel
