"""Runs a `BatchAgent` over a Ray dataset. Ray itself loads on the first call."""

from coquina.batch.ray.dataset import run_dataset

__all__ = ["run_dataset"]
