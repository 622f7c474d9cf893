"""Find personal data in text, replace it by placeholders, and put it back."""

from coquina_privacy.detectors.custom import Detector
from coquina_privacy.kinds import BUILT_IN_KINDS
from coquina_privacy.marker import Private
from coquina_privacy.masker import Masker
from coquina_privacy.placeholders import PlaceholderError
from coquina_privacy.restorer import Restorer
from coquina_privacy.session import Masked, Session
from coquina_privacy.spans import Span

__all__ = [
    "BUILT_IN_KINDS",
    "Detector",
    "Masked",
    "Masker",
    "PlaceholderError",
    "Private",
    "Restorer",
    "Session",
    "Span",
]
