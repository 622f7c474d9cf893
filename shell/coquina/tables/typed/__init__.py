"""Rows as pydantic models: tolerant headers, and dates and numbers as people type them."""

from coquina.tables.typed.reading import Records, read_records
from coquina.tables.typed.record import Problem, Record

__all__ = ["Problem", "Record", "Records", "read_records"]
