"""Postcodes. One that is only digits counts beside a town, a state or a label."""

import re
from collections.abc import Iterator

from coquina_privacy.detectors.reading import Reading
from coquina_privacy.everyday import EVERYDAY_WORDS
from coquina_privacy.patterns import LazyPattern, any_of, word_set

_STATES = any_of("""
    AL AK AZ AR CA CO CT DE DC FL GA HI ID IL IN IA KS KY LA ME MD MA MI MN MS MO MT NE NV NH NJ
    NM NY NC ND OH OK OR PA PR RI SC SD TN TX UT VT VA WA WV WI WY
""")
_WORDLIKE_STATES = word_set("ID IN OR OK ME HI PR MS DE CO AL LA")
_BRITISH_AREAS = any_of("""
    ab al b ba bb bd bh bl bn br bs bt ca cb cf ch cm co cr ct cv cw da dd de dg dh dl dn dt dy e
    ec eh en ex fk fy g gl gu gy ha hd hg hp hr hs hu hx ig im ip iv je ka kt kw ky l la ld le ll
    ln ls lu m me mk ml n ne ng nn np nr nw ol ox pa pe ph pl po pr rg rh rm s sa se sg sk sl sm
    sn so sp sr ss st sw sy ta td tf tn tq tr ts tw ub w wa wc wd wf wn wr ws wv yo ze
""")
_CITIES = word_set("""
    berlin münchen munich köln frankfurt stuttgart leipzig dresden hannover bremen bonn mainz kiel
    essen dortmund münster karlsruhe aachen wien graz linz innsbruck zürich bern basel genève
    lausanne luzern paris lyon marseille toulouse nice nantes strasbourg bordeaux lille rennes
    montpellier bruxelles brussel antwerpen gent liège madrid barcelona valencia sevilla zaragoza
    málaga bilbao murcia roma milano napoli torino palermo genova bologna firenze venezia verona
    københavn aarhus århus odense aalborg esbjerg frederiksberg roskilde oslo bergen trondheim
    stavanger tromsø stockholm göteborg malmö uppsala lund helsinki espoo tampere turku praha brno
    budapest amsterdam rotterdam utrecht eindhoven groningen warszawa kraków lisboa porto
""")
_TOWN_ENDINGS = tuple(
    word_set("burg berg heim dorf stadt hausen bach furt ingen ville köping borg")
)
_TOWN = r"(?P<town>[^\W\d_]{3,30}+)"
_LETTERED = LazyPattern(
    rf"""(?<![\w#/-])(?:
      {_BRITISH_AREAS}\d[a-z\d]?\ ?\d(?!gb|tb|(?-i:st|nd|rd|th)|hz|fa)[abd-hjlnp-uw-z]{{2}}
    | [abceghj-nprstvxy]\d[a-z](?:[ -]|(?-i:(?<=[A-Z])))\d[a-z]\d
    | (?-i:(?:[AC-FHKNPRTV-Y]\d\d|D6W)\ (?=\d?\d?[A-Z])[AC-FHKNPRTV-Y\d]{{3}}\d)
    )(?![\w-])""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_LETTERED_HINT = LazyPattern(r"9(?:(?<=[Aa]9)|(?<=[Aa]99))[Aa]?[ -]?(?:9[Aa][Aa9]|[A9]{4})")
_AFTER_STATE = LazyPattern(
    rf"""(?<![\w-])(?P<town>(?:[A-Z][a-z.]{{1,20}}\ ){{0,2}}[A-Z][A-Za-z]{{2,20}}(?P<comma>,)?\ )?
    (?:(?P<state>{_STATES}),?\ \d{{5}}(?:-\d{{4}})?|(?:NSW|VIC|QLD|TAS)\ \d{{4}})
    (?![\w-]|[.,]\d)""",
    re.VERBOSE,
)
_AFTER_STATE_HINT = LazyPattern(r"AA,? 9999")
_DIGITS_AND_WORD = LazyPattern(
    r"9(?<![Aa9$#.]9)(?:999?9?|9-999|999-999|99 99|9999-999)(?: ?AA)? [Aa]"
)
_BEFORE_TOWN = LazyPattern(
    rf"""(?: (?P<telling>\d\d-\d{{3}}|\d{{4,5}}-\d{{3}}
                        |[1-9]\d{{3}}\ ?(?!GB|MB|KB|TB|MS|PM|AM|AD|BC|US|UK|EU|HD|TV|PC)[A-Z]{{2}})
           | \d{{4,5}} | \d{{3}}\ \d\d )\ {_TOWN}""",
    re.VERBOSE,
)
_PLACE_BEFORE = LazyPattern(r"(?:\b(?:in|à|aus|nach|en) |\b(?:D|A|CH|F|DK|SE|NL)-)\Z")
_LINE_START = LazyPattern(r"(?:\A|[\n,])[ >]{0,8}\Z")
_LINE_END = LazyPattern(r"[ \r]{0,4}(?:[\n,.]|\Z)")
_OTHER_LABEL = LazyPattern(
    r"(?:order|ticket|invoice|error|code|case|nummer|nr\.?)[ :]{1,2}\Z", re.I
)
_LABELLED = LazyPattern(
    r"(?:\d{4} ?(?![KMG]B)[A-Z]{2}|\d{2,5}-\d{3,4}|\d{3} \d\d|\d{4,6}"
    r"|(?i:[a-z]{1,2}\d[a-z\d]?(?: ?(?=[a-z]{0,3}\d)[a-z\d]{3,4})?))(?![\w]|[.,]\d)"
    r"(?! ?(?i:[kmg]b|files|bytes)\b)"
)


def read_postcode(text: str, position: int) -> tuple[int, int] | None:
    """The postcode that a label has announced."""
    match = _LABELLED.regex.match(text, position)
    return match.span() if match else None


def find_postcodes(reading: Reading) -> Iterator[tuple[int, int]]:
    text, shape = reading.text, reading.shape
    yield from (match.span() for match in reading.matches(_LETTERED, _LETTERED_HINT, 12))
    if "999" not in shape:
        return
    for match in reading.matches(_AFTER_STATE, _AFTER_STATE_HINT, 80):
        town = (match["town"] or "").lower().strip(", ").split()
        is_town = bool(town) and town[-1] not in EVERYDAY_WORDS
        if match["state"] in _WORDLIKE_STATES and not (is_town and match["comma"]):
            continue
        skipped = next((i for i, w in enumerate(town) if w == "new" or w not in EVERYDAY_WORDS), 0)
        if is_town:
            yield match.start() + sum(len(word) + 1 for word in town[:skipped]), match.end()
        elif not _OTHER_LABEL.precedes(text, match.end("town") if town else match.start()):
            yield max(match.start(), match.end("town")), match.end()
    for hint in _DIGITS_AND_WORD.regex.finditer(shape):
        if (found := _BEFORE_TOWN.regex.match(text, hint.start())) and _is_postcode(text, found):
            yield found.span()


def _is_postcode(text: str, match: re.Match[str]) -> bool:
    town, start = match["town"], match.start()
    lower = town.lower()
    is_city = lower in _CITIES and (town.istitle() or lower not in ("nice", "essen"))
    if not is_city and (not town.istitle() or lower in EVERYDAY_WORDS):
        return False
    if _OTHER_LABEL.precedes(text, start, within=12):
        return False
    digits = match[0].partition(" ")[0]
    ends_line = _LINE_END.regex.match(text, match.end()) is not None
    if len(digits) == 4 and "1900" <= digits < "2040":  # More often a year.
        return bool(match["telling"]) and (is_city or ends_line)
    if is_city or match["telling"] or lower.endswith(_TOWN_ENDINGS):
        return True
    if digits.endswith("000") or len(digits) != 5:
        return text.endswith(("DK-", "CH-", "A-", "SE-"), 0, start)
    return _PLACE_BEFORE.precedes(text, start, within=6) or (
        ends_line and _LINE_START.precedes(text, start, within=10)
    )
