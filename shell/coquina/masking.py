"""Masking as the commands set it up."""

from collections.abc import Iterable

from coquina.errors import ConfigurationError
from coquina_privacy import Masker
from coquina_privacy.ner import TransformerNames


def make_masker(keep: Iterable[str] | None, allow: Iterable[str] | None, ner: bool) -> Masker:
    """Build a masker from plain settings. An entry may list several, divided by commas."""
    try:
        return Masker(
            keep=_comma_separated(keep),
            allow=_comma_separated(allow),
            detectors=[TransformerNames()] if ner else [],
        )
    except (ValueError, ImportError) as error:
        raise ConfigurationError(str(error)) from None


def _comma_separated(values: Iterable[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]
