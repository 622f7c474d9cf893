"""Detectors: each takes decoded text and gives spans of it, in any order, in linear time.

To add one, write the function, list it here and name its kind in `kinds.py`. Escapes, `keep`,
`allow`, overlaps and recurring values are dealt with elsewhere.
"""

from collections.abc import Callable, Iterable

from coquina_privacy.detectors.cued import find_by_cue
from coquina_privacy.detectors.emails import find_emails
from coquina_privacy.detectors.ibans import find_ibans
from coquina_privacy.detectors.ips import find_ips
from coquina_privacy.detectors.numbers import find_cards_and_phones
from coquina_privacy.spans import Span

Detector = Callable[[str], Iterable[Span]]

# Of two that find the same span, the earlier names its kind.
DETECTORS: tuple[Detector, ...] = (
    find_emails,
    find_ibans,
    find_ips,
    find_by_cue,
    find_cards_and_phones,
)
