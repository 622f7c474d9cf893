"""The marker for fields that hold personal data."""

from dataclasses import dataclass

from coquina_privacy.kinds import kind_name


@dataclass(frozen=True, slots=True)
class Private:
    """Marks a field as personal data: `customer: Annotated[str, Private("PERSON")]`.

    On a container or a model, it marks every value inside, and the keys of a mapping.
    """

    kind: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", kind_name(self.kind))
