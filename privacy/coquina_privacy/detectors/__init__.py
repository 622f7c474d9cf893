"""Detectors: each takes decoded text and gives spans of it, in any order, in linear time.

To add one, write the function, call it here and name its kind in `spans.py`. Escapes, markup,
`keep`, `allow`, overlaps and recurring values are dealt with elsewhere.
"""

from collections.abc import Callable, Iterable

from coquina_privacy.detectors.addresses import find_addresses, find_east_asian_addresses
from coquina_privacy.detectors.card_codes import find_card_codes
from coquina_privacy.detectors.fields import find_fields, find_in_tables
from coquina_privacy.detectors.identifiers import (
    find_emails,
    find_ibans,
    find_ips,
    find_spelled_emails,
)
from coquina_privacy.detectors.labelled import find_labelled
from coquina_privacy.detectors.numbers import (
    find_cards_and_phones,
    find_national_ids,
    find_partial_cards,
)
from coquina_privacy.detectors.secrets import find_secrets
from coquina_privacy.detectors.spelled_names import find_spelled_names
from coquina_privacy.detectors.wrapped import find_wrapped, with_wrapped_keys
from coquina_privacy.patterns import Reading
from coquina_privacy.spans import Span

Detector = Callable[[str], Iterable[Span]]

_FEWEST_DIGITS = 7  # Of a phone, a card or an IBAN.


def _find_by_rule(text: str) -> list[Span]:
    # Of two that find the same span, the earlier names its kind.
    reading = Reading(text)
    spans = list(find_emails(text))
    has_many_digits = reading.shape.count("9") >= _FEWEST_DIGITS
    if has_many_digits:
        spans += find_ibans(text)
    if reading.has_digit:
        spans += find_ips(text)
    spans += (*find_labelled(reading), *find_secrets(reading), *find_addresses(reading))
    if ":" in text or "=" in text or "</" in text:
        spans += find_fields(text)
    if "\n" in text or "|" in text or "\t" in text:
        spans += find_in_tables(text)
    if reading.has_digit:
        spans += find_national_ids(reading)
        spans += find_partial_cards(reading)
        spans += find_card_codes(reading)
        if not text.isascii():
            spans += find_east_asian_addresses(text)
    spans += find_spelled_emails(reading)
    spans += find_spelled_names(reading)
    if has_many_digits:
        spans += find_cards_and_phones(text)
    if "\n" in text:
        spans += (*find_wrapped(text), *with_wrapped_keys(text, spans))
    return spans


DETECTORS: tuple[Detector, ...] = (_find_by_rule,)
