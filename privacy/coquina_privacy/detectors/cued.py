"""Run the detectors that look for a cue first, on one shared reading of the text."""

from coquina_privacy.detectors.addresses import find_addresses
from coquina_privacy.detectors.addresses_east_asian import find_east_asian_addresses
from coquina_privacy.detectors.columns import find_in_columns
from coquina_privacy.detectors.fields import find_fields
from coquina_privacy.detectors.labelled import find_labelled
from coquina_privacy.detectors.national_ids import find_national_ids
from coquina_privacy.detectors.partial_cards import find_partial_cards
from coquina_privacy.detectors.reading import Reading
from coquina_privacy.detectors.secrets import find_secrets
from coquina_privacy.detectors.spelled_emails import find_spelled_emails
from coquina_privacy.spans import Span


def find_by_cue(text: str) -> list[Span]:
    reading = Reading(text)
    spans = [*find_labelled(reading), *find_secrets(reading), *find_addresses(reading)]
    if ":" in text or "=" in text or "</" in text:
        spans += find_fields(text)
    if "\n" in text:
        spans += find_in_columns(text)
    if reading.has_digit:
        spans += find_national_ids(reading)
        spans += find_partial_cards(reading)
        if not text.isascii():
            spans += find_east_asian_addresses(text)
    spans += find_spelled_emails(reading)
    return spans
