"""National ids whose shape is telling enough without a label."""

import re
from collections.abc import Iterator
from importlib import import_module

from coquina_privacy.detectors.reading import Reading
from coquina_privacy.patterns import LazyPattern
from coquina_privacy.spans import Span

_HINT = LazyPattern(r"9(?:99999|99[-. ]99|9[ .]99[ .]99|9\.999\.9|[Aa]99[Aa]9|999[Aa])")
_DAY, _MONTH = r"(?:[0-2]\d|3[01])", r"(?:0[1-9]|1[0-2])"
_SHAPES = LazyPattern(
    rf"""(?<![A-Z0-9])(?<![A-Z0-9][-./])(?:
      \d{{3}}-\d\d-\d{{4}} | (?<!\d\ )(?<!\+)[1-8]\d\d\ \d\d\ \d{{4}}(?!\ \d)   # United States
    | (?:(?-i:[A-Z]{{2}})\ ?|[A-Z]{{2}})\d\d\ ?\d\d\ ?\d\d\ ?[A-D]            # United Kingdom
    | {_DAY}{_MONTH}\d\d(?:-\d{{4}}|[-+A]\d{{3}}[A-Y]|A\d{{4}})               # Denmark, Finland
    | (?:19|20)?\d\d{_MONTH}[0-36-9]\d[-+]\d{{4}}                             # Sweden
    | (?:\d{{8}}|\d\d\.\d{{3}}\.\d{{3}}|[XYZ]-?\d{{7}})-?[A-HJ-NP-TV-Z]       # Spain
    | [A-Z]{{6}}\d\d[A-EHLMPRST]\d\d[A-Z]\d{{3}}[A-Z]                         # Italy
    | [12]\ \d\d\ {_MONTH}\ \d[\dAB]\ \d{{3}}\ \d{{3}}(?:\ \d\d)?             # France
    | \d\d\.\d\d\.\d\d-\d{{3}}\.\d\d | 756\.\d{{4}}\.\d{{4}}\.\d\d            # Belgium, Switzerland
    | \d{{3}}\.\d{{3}}\.\d{{3}}-\d\d | [A-Z]{{4}}\d{{6}}[HM][A-Z]{{5}}[A-Z\d]\d  # Brazil, Mexico
    | (?-i:[A-Z]{{3}}[PCHF][A-Z]\d{{4}}[A-Z] | [STFGM]\d{{7}}[A-Z])           # India, Singapore
    | [1-8]\d{{5}}(?:19|20)\d\d{_MONTH}{_DAY}\d{{3}}[\dX]                     # China
    )(?![A-Z0-9]|[-./]\d)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_OTHER_LABEL = LazyPattern(
    r"\b(?:order|invoice|ticket|error|build|version|sku|part|serial|commit|case)"
    r"(?: no\.?| number| id)?[ :#]{1,3}\Z",
    re.IGNORECASE,
)
_ELEVEN_DIGIT_IDS = ("pl.pesel", "de.idnr", "no.fodselsnummer")


def find_national_ids(reading: Reading) -> Iterator[Span]:
    for match in reading.matches(_SHAPES, _HINT, 30):
        if not _OTHER_LABEL.precedes(reading.text, match.start(), within=20):
            yield Span(*match.span(), "NATIONAL_ID")


def has_id_checksum(digits: str) -> bool:
    """Whether eleven digits, which are hidden anyway, are better named an id than a phone."""
    if digits[0] in "01":  # A trunk prefix or a country code.
        return False
    return any(import_module(f"stdnum.{name}").is_valid(digits) for name in _ELEVEN_DIGIT_IDS)
