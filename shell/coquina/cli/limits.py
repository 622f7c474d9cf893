"""The limits that options put on a model."""

from coquina.models import LocalModel
from coquina.models.protocol import members_of
from coquina.models.specs import AnyModel


def set_limits(model: AnyModel, **limits: float | None) -> None:
    """Set those that are given, on each member of a chain. The embedded model has none."""
    for member in () if isinstance(model, LocalModel) else members_of(model):
        for name, limit in limits.items():
            if limit is not None:
                setattr(member, name, limit)
